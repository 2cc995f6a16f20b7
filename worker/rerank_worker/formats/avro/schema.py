"""One Avro schema, ready to read and write values."""

import io
from collections.abc import Sequence
from typing import Any

import fastavro
import numpy as np

from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError
from rerank_worker.formats import walkers
from rerank_worker.formats.avro.logical import converted
from rerank_worker.formats.documents import Binary, most_containers, most_values
from rerank_worker.formats.walkers import ARRAY, BYTES, ENUM, FIXED, FLOAT, NUMBER, RECORD, UNION

_PRIMITIVES = {
    "null": (FIXED, 0),
    "boolean": (FIXED, 1),
    "int": (NUMBER, 0),
    "long": (NUMBER, 0),
    "float": (FLOAT, 4),
    "double": (FLOAT, 8),
    "bytes": (BYTES, 2**62),
    "string": (BYTES, 2**62),
}
# Nulls and empty records take no bytes, so a tiny record could claim millions of them.
_VALUES_PER_BYTE, _FREE_VALUES = 16, 4096


class BadSchema(Exception):
    """The message says what is wrong with it."""


class Schema:
    """Types are numbered, as `walkers` wants them. A map is an array of (key, value) records."""

    def __init__(self, definition: Any, limits: Limits, references: Sequence[Any] = ()) -> None:
        """`references` define the named types that it uses, each after those that it needs."""
        self._values, self._containers = most_values(limits), most_containers(limits)
        self.kinds: list[int] = []
        self.children: list[list[int]] = []
        self.field_names: dict[int, list[str]] = {}
        self.strings: set[int] = set()
        self._sizes: list[int] = []
        self._named: dict[str, Any] = {}
        self._numbers: dict[str, int] = {}
        try:
            # fastavro parses any schema but a record's again for each value, without `references`.
            fields = [{"name": "value", "type": definition}]
            for each in (*references, {"type": "record", "name": "_", "fields": fields}):
                # Java's writers allow a default of the wrong type, and reading uses none.
                self._parsed = fastavro.parse_schema(
                    _converted(each), self._named, _ignore_default_error=True
                )
            (self.root,) = self.children[self._number(self._parsed)]
            firsts = np.cumsum([0, *map(len, self.children)])[:-1]
            self._types = np.column_stack((self.kinds, self._sizes, firsts)).astype(np.int64)
        except Exception as error:  # fastavro checks little, so a bad schema raises anything
            raise BadSchema(ascii(f"{type(error).__name__}: {error}"[:200])[1:-1]) from None
        self._children = np.array([each for inner in self.children for each in inner], np.int64)

    def bounds(self, data: bytes, at: int, node: int, count: int) -> list[int]:
        """Where `count` values of type `node` begin, and the last ends, in data that was `read`."""
        array = np.frombuffer(data, np.uint8)
        bounds = walkers.avro_bounds(array, at, node, self._types, self._children, count)
        return list(bounds.tolist())

    def read(self, data: bytes, at: int) -> tuple[Any, int]:
        """The document that begins at `at`, and where it ends. Raises `InputError`."""
        end, has_nan = self._walk(data, at)
        stream = io.BytesIO(data)
        stream.seek(at)
        try:
            holder: Any = fastavro.schemaless_reader(stream, self._parsed, None)
        except UnicodeDecodeError:
            raise InputError("not Avro: a string is not UTF-8", "invalid_record") from None
        document = (_without_nan(holder) if has_nan else holder)["value"]
        return Binary(document) if isinstance(document, dict) else document, end

    def write(self, document: Any) -> bytes:
        stream, holder = io.BytesIO(), {"value": document}
        try:
            fastavro.schemaless_writer(stream, self._parsed, holder, strict_allow_default=True)
        except Exception as error:
            problem = ascii(str(error)[:200])[1:-1]
            raise InputError(f"it does not fit the Avro schema: {problem}") from None
        return stream.getvalue()

    def _walk(self, data: bytes, at: int) -> tuple[int, bool]:
        values = min(self._values, _FREE_VALUES + _VALUES_PER_BYTE * len(data))
        bounds = values, self._containers
        array = np.frombuffer(data, np.uint8)
        end, has_nan = walkers.walk_avro(array, at, self.root, self._types, self._children, *bounds)
        if end < 0:
            raise walkers.refusal(end, "Avro", *bounds)
        return end, has_nan

    def _number(self, avro_type: Any) -> int:
        if isinstance(avro_type, list):
            return self._add(UNION, len(avro_type), [*map(self._number, avro_type)])
        kind = avro_type if isinstance(avro_type, str) else avro_type["type"]
        if kind in _PRIMITIVES:
            if kind == "string":
                self.strings.add(len(self.kinds))
            return self._add(*_PRIMITIVES[kind], [])
        if isinstance(avro_type, str):
            known = self._numbers.get(kind)
            return self._number(self._named[kind]) if known is None else known
        if kind == "array":
            return self._add(ARRAY, 1, [self._number(avro_type["items"])])
        if kind == "map":
            entry = self._add(RECORD, 2, [*map(self._number, ("string", avro_type["values"]))])
            return self._add(ARRAY, 1, [entry])
        if kind == "enum":
            return self._add(ENUM, len(avro_type["symbols"]), [])
        if kind == "fixed":
            return self._add(FIXED, max(avro_type["size"], 0), [])
        fields = avro_type["fields"]
        # Numbered before its fields, which may hold records of its own type.
        record = self._numbers[avro_type["name"]] = self._add(RECORD, len(fields), [])
        self.children[record] = [self._number(field["type"]) for field in fields]
        self.field_names[record] = [field["name"] for field in fields]
        return record

    def _add(self, kind: int, size: int, children: list[int]) -> int:
        self.kinds.append(kind)
        self._sizes.append(size)
        self.children.append(children)
        return len(self.kinds) - 1


def _converted(avro_type: Any) -> Any:
    if isinstance(avro_type, list):
        return [*map(_converted, avro_type)]
    if not isinstance(avro_type, dict):
        return converted({"type": "bytes"}) if avro_type == "bytes" else avro_type
    ours = converted(avro_type)
    for key in ours.keys() & {"items", "values"}:
        ours[key] = _converted(ours[key])
    if "fields" in ours:
        ours["fields"] = [field | {"type": _converted(field["type"])} for field in ours["fields"]]
    return ours


def _without_nan(container: Any) -> Any:
    """Changes it in place."""
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        if isinstance(value, dict | list):
            _without_nan(value)
        elif value != value:
            container[key] = None
    return container
