"""One Avro schema, ready to read and write values."""

import io
from collections.abc import Sequence
from typing import Any

import fastavro
import numpy as np

from rerank_worker.config.budget import Patience, RecordSize, TooSlow
from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError
from rerank_worker.formats import walkers
from rerank_worker.formats.avro.columns import Reader
from rerank_worker.formats.avro.logical import converted
from rerank_worker.formats.avro.types import Types
from rerank_worker.formats.documents import Decoded, binary, most_containers, most_values
from rerank_worker.formats.paths import Keys
from rerank_worker.formats.typed.kernels import END, as_data
from rerank_worker.formats.typed.placeholder import with_placeholders
from rerank_worker.ranking.native.jit import Array

TOO_LONG = "not Avro: it is longer than its schema allows"
# Records that hold more values than this together are decoded one by one.
_BATCH_VALUES = 2**20


class BadSchema(Exception):
    """The message says what is wrong with it."""


class Schema:
    def __init__(self, definition: Any, limits: Limits, references: Sequence[Any] = ()) -> None:
        """`references` define the named types that it uses, each after those that it needs."""
        self._values, self._containers = most_values(limits), most_containers(limits)
        named: dict[str, Any] = {}
        try:
            # fastavro parses any schema but a record's again for each value, without `references`.
            fields = [{"name": "value", "type": definition}]
            for each in (*references, {"type": "record", "name": "_", "fields": fields}):
                # Java's writers allow a default of the wrong type, and reading uses none.
                self._parsed: Any = fastavro.parse_schema(
                    _converted(each), named, _ignore_default_error=True
                )
            self.types = Types(self._parsed["fields"][0]["type"], named)
        except Exception as error:  # fastavro checks little, so a bad schema raises anything
            raise BadSchema(ascii(f"{type(error).__name__}: {error}"[:200])[1:-1]) from None

    def bounds(self, data: bytes, at: int, node: int, count: int) -> list[int]:
        """Where `count` values of type `node` begin, and the last ends, in data that was `read`."""
        array = np.frombuffer(data, np.uint8)
        return list(walkers.avro_bounds(array, at, node, *self.types.tables, count).tolist())

    def read(self, data: bytes, at: int) -> tuple[Any, int]:
        """Returns the document that begins at `at`, and where it ends. Raises `InputError`."""
        spans = np.array([[at, len(data)]])
        results, _ = self._count(np.frombuffer(data, np.uint8), spans)
        ((end, values, containers),) = results.tolist()
        if end < 0:
            raise self._refusal(end, len(data) - at)
        size = RecordSize(end - at, values, containers)
        return binary(self._document(data, at), self.types, size), end

    def read_many(
        self, values: list[bytes], patience: Patience, columns_at: Keys
    ) -> list[Decoded | Exception]:
        """Returns the document in each of some whole records, or the exception that stops it.

        The candidates at `columns_at` are left in typed columns.
        """
        data, spans = as_data(values)
        results, counts = self._count(data, spans)
        sizes: list[Any] = []
        for value, last, (end, *held) in zip(
            values, spans[:, END].tolist(), results.tolist(), strict=True
        ):
            size = RecordSize(len(value), *held)
            if end < 0:
                sizes.append(self._refusal(end, len(value)))
            elif end < last:
                sizes.append(InputError(TOO_LONG, "invalid_record"))
            else:
                sizes.append(size if patience.allows(size) else TooSlow())
        sound = [place for place, size in enumerate(sizes) if isinstance(size, RecordSize)]
        if len(sound) < len(values):
            spans = spans[sound]
            _, counts = self._count(data, spans)
        if len(sound) > 1 and counts.sum() > _BATCH_VALUES:
            return [self.read_many([value], patience, columns_at)[0] for value in values]

        # A type that holds itself has no one place in a tree of columns.
        if self.types.shared:
            documents = [self._document(values[place], 0) for place in sound]
        else:
            found = walkers.locate_avro(data, spans, self.types.root, *self.types.tables, counts)
            records = Reader(self.types, data, *found).column(self.types.root)
            documents = (with_placeholders(records, columns_at) if columns_at else records).values()
        for place, document in zip(sound, documents, strict=True):
            sizes[place] = Decoded(binary(document, self.types, sizes[place]), sizes[place])
        return sizes

    def write(self, document: Any) -> bytes:
        stream, holder = io.BytesIO(), {"value": document}
        try:
            fastavro.schemaless_writer(stream, self._parsed, holder, strict_allow_default=True)
        except Exception as error:
            problem = ascii(str(error)[:200])[1:-1]
            raise InputError(f"it does not fit the Avro schema: {problem}") from None
        return stream.getvalue()

    def _count(self, data: Array, spans: Array) -> tuple[Array, Array]:
        types = self.types
        return walkers.count_avro(
            data, spans, types.root, *types.tables, self._values, self._containers
        )

    def _refusal(self, result: int, size: int) -> InputError:
        values = walkers.most_avro_values(self._values, size)
        return walkers.refusal(result, "Avro", values, self._containers)

    def _document(self, data: bytes, at: int) -> Any:
        stream = io.BytesIO(data)
        stream.seek(at)
        holder: Any = fastavro.schemaless_reader(stream, self._parsed, None)
        return holder["value"]


def fingerprint_of(definition: Any) -> bytes:
    """Returns the 8 bytes by which Avro's single-object encoding names a valid schema."""
    parsed = fastavro.parse_schema(definition, _ignore_default_error=True)
    canonical = fastavro.schema.to_parsing_canonical_form(parsed)
    return bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))


def _converted(avro_type: Any) -> Any:
    if isinstance(avro_type, list):
        return [*map(_converted, avro_type)]
    if not isinstance(avro_type, dict):
        needs_conversion = avro_type in ("bytes", "float", "double")
        return converted({"type": avro_type}) if needs_conversion else avro_type
    ours = converted(avro_type)
    for key in ours.keys() & {"items", "values"}:
        ours[key] = _converted(ours[key])
    if "fields" in ours:
        ours["fields"] = [field | {"type": _converted(field["type"])} for field in ours["fields"]]
    return ours
