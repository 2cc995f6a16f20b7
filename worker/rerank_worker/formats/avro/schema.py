"""One Avro schema, ready to read and write values."""

import io
from collections.abc import Sequence
from typing import Any

import fastavro
import numpy as np

from rerank_worker.config.budget import Budget, RecordSize
from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError
from rerank_worker.formats import walkers
from rerank_worker.formats.avro.columns import Columns
from rerank_worker.formats.avro.logical import converted
from rerank_worker.formats.avro.types import Types
from rerank_worker.formats.documents import binary, most_containers, most_values
from rerank_worker.formats.paths import Keys
from rerank_worker.ranking.native.jit import Array

# Nulls and empty records take no bytes, so a tiny record could claim millions of them.
_VALUES_PER_BYTE, _FREE_VALUES = 16, 4096


class BadSchema(Exception):
    """The message says what is wrong with it."""


class Schema:
    def __init__(
        self, definition: Any, limits: Limits, references: Sequence[Any] = (), columns_at: Keys = ()
    ) -> None:
        """`references` define the named types that it uses, each after those that it needs.

        A list of records at `columns_at` is read as `Transposed` columns.
        """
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
            self.types = types = Types(self._parsed["fields"][0]["type"], named)
        except Exception as error:  # fastavro checks little, so a bad schema raises anything
            raise BadSchema(ascii(f"{type(error).__name__}: {error}"[:200])[1:-1]) from None
        self._columns_at, self._list = columns_at, None
        if columns_at and not types.shared:
            self._list = types.list_of_records(types.root, columns_at)

    def bounds(self, data: bytes, at: int, node: int, count: int) -> list[int]:
        """Where `count` values of type `node` begin, and the last ends, in data that was `read`."""
        array = np.frombuffer(data, np.uint8)
        return list(walkers.avro_bounds(array, at, node, *self.types.tables, count).tolist())

    def read(self, data: bytes, at: int, budget: Budget | None = None) -> tuple[Any, int]:
        """The document that begins at `at`, and where it ends. Raises `InputError`."""
        bounds = min(self._values, _FREE_VALUES + _VALUES_PER_BYTE * len(data)), self._containers
        array = np.frombuffer(data, np.uint8)
        types = self.types
        end, has_nan, counts, values, containers = walkers.count_avro(
            array, at, types.root, *types.tables, *bounds
        )
        if end < 0:
            raise walkers.refusal(end, "Avro", *bounds)
        size = RecordSize(end - at, values, containers)
        if budget:
            budget.pay_for_record(size)
        try:
            if self._list is not None and counts[self.types.children[self._list][0]]:
                document = self._with_columns(data, at, has_nan, counts, self._list)
            else:
                document = self._document(data, at, has_nan)
        except UnicodeDecodeError:
            raise InputError("not Avro: a string is not UTF-8", "invalid_record") from None
        return binary(document, types, size), end

    def write(self, document: Any) -> bytes:
        stream, holder = io.BytesIO(), {"value": document}
        try:
            fastavro.schemaless_writer(stream, self._parsed, holder, strict_allow_default=True)
        except Exception as error:
            problem = ascii(str(error)[:200])[1:-1]
            raise InputError(f"it does not fit the Avro schema: {problem}") from None
        return stream.getvalue()

    def _document(self, data: bytes, at: int, has_nan: bool) -> Any:
        stream = io.BytesIO(data)
        stream.seek(at)
        holder: Any = fastavro.schemaless_reader(stream, self._parsed, None)
        return (_without_nan(holder) if has_nan else holder)["value"]

    def _with_columns(self, data: bytes, at: int, has_nan: bool, counts: Array, node: int) -> Any:
        """fastavro reads all but the list, in place of which it is given an empty one."""
        array, types = np.frombuffer(data, np.uint8), self.types
        found = walkers.locate_avro(array, at, types.root, *types.tables, counts)
        columns = Columns(types, data, *found)
        ((begin, end, _),) = columns.found(node).tolist()
        document = holder = self._document(b"\0".join((data[at:begin], data[end:])), 0, has_nan)
        for key in self._columns_at[:-1]:
            holder = holder[key]
        holder[self._columns_at[-1]] = columns.of_records(types.children[node][0])
        return document


def fingerprint_of(definition: Any) -> bytes:
    """Returns the 8 bytes by which Avro's single-object encoding names a valid schema."""
    parsed = fastavro.parse_schema(definition, _ignore_default_error=True)
    canonical = fastavro.schema.to_parsing_canonical_form(parsed)
    return bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))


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
