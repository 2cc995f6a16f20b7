"""Messages as typed columns, a field at a time for all the messages of one type in a batch."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pybase64
from google.protobuf.descriptor import FieldDescriptor as Field

from rerank_worker.formats import splitter
from rerank_worker.formats.documents import iso_time
from rerank_worker.formats.typed.columns import (
    NULL,
    Blobs,
    Column,
    Converted,
    Pairs,
    Records,
    Scalars,
    Selected,
    Texts,
    lists_of,
    with_nulls,
)
from rerank_worker.formats.typed.kernels import BEGIN, END
from rerank_worker.ranking.native.jit import Array

_WRAPPING_FILES = ("google/protobuf/wrappers.proto", "google/protobuf/struct.proto")
# Messages that nest deeper than this go to the library first, which has the limit on depth.
_USUAL_DEPTH = 32
_ANY_NUMBER = (-(2**63), 2**63 - 1)


def _zigzag(numbers: Array) -> Array:
    return np.asarray((numbers.view(np.uint64) >> np.uint64(1)).view(np.int64) ^ -(numbers & 1))


# Each type's wire type, and the function that makes its values of the splitter's numbers.
_NUMBER_TYPES: dict[int, tuple[int, Callable[[Array], Array]]] = {
    Field.TYPE_DOUBLE: (splitter.FIXED64, lambda bits: bits.view(np.float64)),
    Field.TYPE_FLOAT: (splitter.FIXED32, lambda bits: bits.astype(np.uint32).view(np.float32)),
    Field.TYPE_FIXED64: (splitter.FIXED64, lambda bits: bits.view(np.uint64)),
    Field.TYPE_SFIXED64: (splitter.FIXED64, lambda bits: bits),
    Field.TYPE_FIXED32: (splitter.FIXED32, lambda bits: bits),
    Field.TYPE_SFIXED32: (splitter.FIXED32, lambda bits: bits.astype(np.int32)),
    Field.TYPE_INT64: (splitter.VARINT, lambda bits: bits),
    Field.TYPE_UINT64: (splitter.VARINT, lambda bits: bits.view(np.uint64)),
    Field.TYPE_SINT64: (splitter.VARINT, _zigzag),
    Field.TYPE_INT32: (splitter.VARINT, lambda bits: bits.astype(np.int32)),
    Field.TYPE_UINT32: (splitter.VARINT, lambda bits: bits.astype(np.uint32)),
    Field.TYPE_SINT32: (splitter.VARINT, lambda bits: _zigzag(bits & 0xFFFFFFFF)),
    Field.TYPE_ENUM: (splitter.VARINT, lambda bits: bits.astype(np.int32)),
    Field.TYPE_BOOL: (splitter.VARINT, lambda bits: bits != 0),
}


class Unusual(Exception):
    """Some message is broken, or is not written as writers write it."""


def is_wrapper(descriptor: Any) -> bool:
    """Returns whether a message stands for the one field that it has set, as `Struct` does."""
    return descriptor.file.name in _WRAPPING_FILES


class _Type(NamedTuple):
    """What is worked out once for a type of message.

    Attributes:
        table: Its fields, as the splitter takes them.
        fields: Each field in the order of the schema, after its row in the table.
        optional: The names of the fields that are left out of a message unless it sets them.
    """

    table: Array
    fields: list[tuple[int, Any]]
    optional: tuple[str, ...]
    takes_unknown: bool
    repeated_count: int


@cache
def _type_of(descriptor: Any) -> _Type:
    in_order = sorted(descriptor.fields, key=lambda field: field.number)
    oneofs = list(descriptor.oneofs)
    rows = []
    for field in in_order:
        wire_type = splitter.START_GROUP if field.type == Field.TYPE_GROUP else splitter.LENGTH
        if field.type in _NUMBER_TYPES:
            wire_type, _ = _NUMBER_TYPES[field.type]
        oneof = oneofs.index(field.containing_oneof) if field.containing_oneof else -1
        is_text = field.type == Field.TYPE_STRING
        rows.append((field.number, wire_type, field.is_repeated, is_text, oneof, *_range_of(field)))
    # The library checks an extension, and drops a map's entry that has an unknown field.
    takes_unknown = not (descriptor.extension_ranges or descriptor.GetOptions().map_entry)
    return _Type(
        table=np.array(rows, np.int64).reshape(-1, splitter.HIGHEST + 1),
        fields=[(in_order.index(field), field) for field in descriptor.fields],
        optional=tuple(field.name for field in in_order if _is_optional(field)),
        takes_unknown=takes_unknown,
        repeated_count=sum(field.is_repeated for field in in_order),
    )


def _range_of(field: Any) -> tuple[int, int]:
    """Returns some numbers that a field surely takes. A closed enum drops unnamed ones."""
    if not field.enum_type or not field.enum_type.is_closed:
        return _ANY_NUMBER
    numbers = field.enum_type.values_by_number
    lowest = min(numbers)
    highest = lowest
    while highest + 1 in numbers:
        highest += 1
    return lowest, highest


def _is_optional(field: Any) -> bool:
    is_in_a_map = field.containing_type.GetOptions().map_entry
    return bool(field.has_presence and not field.has_default_value and not is_in_a_map)


class Reader:
    """Reads the messages in one batch's `data`.

    Args:
        data: Bytes from `as_data`.
        is_rewritten: Whether the library wrote them.
        most_values: The most values that they may have.
    """

    def __init__(self, data: Array, is_rewritten: bool, most_values: int) -> None:
        self._data = data
        self._is_rewritten = is_rewritten
        self._room = min(len(data), most_values)

    def messages(self, descriptor: Any, spans: Array, depth: int = 0) -> Column:
        """Returns the messages in these spans. Raises `Unusual`."""
        if not len(spans):
            return Records({}, 0)
        records = self._records(descriptor, spans, depth)
        if descriptor.full_name == "google.protobuf.Timestamp":
            return Converted(records, _as_time)
        if not is_wrapper(descriptor):
            return records
        only, *others = records.fields.values()
        return Converted(records, _first_value) if others else only

    def _records(self, descriptor: Any, spans: Array, depth: int) -> Records:
        table, fields, optional, takes_unknown, repeated_count = _type_of(descriptor)
        room = self._room if repeated_count else 0
        is_split, counts, singles, repeats, owners = splitter.split(
            self._data, spans, table, takes_unknown, self._is_rewritten, room
        )
        if not is_split or (depth > _USUAL_DEPTH and not self._is_rewritten):
            raise Unusual
        columns = {}
        for row, field in fields:
            if field.is_repeated:
                values = repeats if repeated_count == 1 else repeats[owners == row]
                columns[field.name] = self._repeated(field, counts[row], values, depth)
            elif field.name in optional:
                is_set = counts[row] > 0
                columns[field.name] = with_nulls(
                    is_set, self._values(field, singles[row][is_set], depth)
                )
            else:
                columns[field.name] = self._with_default(field, counts[row], singles[row], depth)
        return Records(columns, len(spans), optional)

    def _repeated(self, field: Any, sizes: Array, values: Array, depth: int) -> Column:
        entry = field.message_type
        if not (entry and entry.GetOptions().map_entry):
            return lists_of(sizes, self._values(field, values, depth))
        entries = self._records(entry, values, depth + 1).fields
        return Converted(lists_of(sizes, Pairs(entries["key"], entries["value"])), _as_map)

    def _with_default(self, field: Any, counts: Array, values: Array, depth: int) -> Column:
        """Returns a singular field that has its default wherever it is unset."""
        if field.has_default_value and field.cpp_type != Field.CPPTYPE_STRING:
            _, convert = _NUMBER_TYPES[field.type]
            numbers = convert(values[:, 0])
            default = np.array(field.default_value, numbers.dtype)
            return _named(field, Scalars(np.where(counts > 0, numbers, default)))
        column = self._values(field, values, depth)
        if field.cpp_type != Field.CPPTYPE_STRING or field.containing_type.GetOptions().map_entry:
            return column
        # An empty string was left out, for all that one can tell.
        is_given = values[:, END] > values[:, BEGIN]
        if field.default_value:
            text = field.default_value
            if isinstance(text, bytes):
                text = pybase64.b64encode_as_string(text)
            return Converted(Pairs(Scalars(counts), column), partial(_or_default, text))
        if np.count_nonzero(is_given) == len(is_given):
            return column
        return Selected(np.where(is_given, np.arange(len(is_given)), NULL), column)

    def _values(self, field: Any, values: Array, depth: int) -> Column:
        if field.message_type:
            return self.messages(field.message_type, values, depth + 1)
        if field.type == Field.TYPE_STRING:
            return Texts(self._data, values)
        if field.type == Field.TYPE_BYTES:
            return Blobs(self._data, values)
        _, convert = _NUMBER_TYPES[field.type]
        return _named(field, Scalars(convert(values[:, 0])))


def _named(field: Any, numbers: Column) -> Column:
    """Returns an enum's numbers as their names, and any other numbers as they are."""
    if not field.enum_type:
        return numbers
    names = _names_in(field.enum_type)
    return Converted(numbers, lambda number: names.get(number, number))


@cache
def _names_in(enum: Any) -> dict[int, str | None]:
    is_null = enum.full_name == "google.protobuf.NullValue"
    return {value.number: None if is_null else value.name for value in enum.values}


def _or_default(default: str, cell: tuple[int, str]) -> str | None:
    is_set, text = cell
    return (text or None) if is_set else default


def _as_time(time: dict[str, int]) -> str | None:
    # Code that makes a timestamp and never sets it sends 0, which is no date.
    microseconds = time["seconds"] * 10**6 + time["nanos"] // 1000
    return iso_time(microseconds) if microseconds else None


def _first_value(message: dict[str, Any]) -> Any:
    return next(iter(message.values()), None)


def _as_map(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    """Returns a map in order of its keys. Of two entries with one key, the later wins."""
    by_key = dict(pairs)
    return {str(key): by_key[key] for key in sorted(by_key)}
