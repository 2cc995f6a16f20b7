"""A cut, made by moving a record's own bytes. Nothing is encoded again, so nothing can change."""

import io
from itertools import pairwise

from fastavro import schemaless_reader, schemaless_writer

from rerank_worker.errors import InputError
from rerank_worker.formats.avro.schema import Schema
from rerank_worker.formats.documents import Cut, Places
from rerank_worker.formats.walkers import BYTES, FIXED, RECORD, TEXT, UNION


class Rewrite:
    """One pass over a record that `Schema.read` took. Each method moves past what it returns."""

    def __init__(self, schema: Schema, data: bytes, at: int, cut: Cut) -> None:
        self._schema, self._types, self._data, self._cut = schema, schema.types, data, cut
        self._stream = io.BytesIO(data)
        self._stream.seek(at)

    def value(self, node: int, places: Places) -> bytes:
        kind, children = self._types.kinds[node], self._types.children[node]
        if kind == UNION:
            branch = self._long()
            return _encoded("long", branch) + self.value(children[branch], places)
        if kind in (BYTES, TEXT):
            return self._vectors(self._stream.read(self._long()), node)
        if kind == FIXED:
            raise InputError("the embeddings are of a fixed size, so they cannot be cut")
        if places is None:
            return _block(self._cut.of(self._items(children[0], {})))
        if kind == RECORD:
            fields = zip(self._types.field_names[node], children, strict=True)
            return b"".join(self._field(name, child, places) for name, child in fields)
        return _block(self._items(children[0], places))

    def _field(self, name: str, node: int, places: dict[str, Places]) -> bytes:
        return self.value(node, places[name]) if name in places else self._copies(node, 1)[0]

    def _items(self, node: int, places: dict[str, Places]) -> list[bytes]:
        """An array's items as they are, or a map's entries with those in `places` changed."""
        items = []
        while count := self._long():
            if count < 0:
                self._long()  # the block's size in bytes
            if places:
                items += [self._entry(node, places) for _ in range(abs(count))]
            else:
                items += self._copies(node, abs(count))
        return items

    def _entry(self, node: int, places: dict[str, Places]) -> bytes:
        key = self._stream.read(self._long())
        value = self._field(key.decode(), self._types.children[node][1], places)
        return _encoded("bytes", key) + value

    def _vectors(self, packed: bytes, node: int) -> bytes:
        if self._types.definitions[node]["type"] == "string":
            return _encoded("string", self._cut.of(packed.decode()))
        return _encoded("bytes", self._cut.of(packed))

    def _copies(self, node: int, count: int) -> list[bytes]:
        bounds = self._schema.bounds(self._data, self._stream.tell(), node, count)
        self._stream.seek(bounds[-1])
        return [self._data[begin:end] for begin, end in pairwise(bounds)]

    def _long(self) -> int:
        number: int = schemaless_reader(self._stream, "long", None)  # type: ignore[assignment]
        return number


def _block(items: list[bytes]) -> bytes:
    return b"".join((_encoded("long", len(items)), *items, b"\0")) if items else b"\0"


def _encoded(primitive: str, value: object) -> bytes:
    stream = io.BytesIO()
    schemaless_writer(stream, primitive, value)
    return stream.getvalue()
