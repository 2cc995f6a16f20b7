"""Kernels that step through a binary record and build nothing, before a library is trusted with it.

The libraries believe what a record claims. Ten bytes of Avro can claim 2⁶⁰ nulls, and two bytes
of Protobuf make a whole message. A walk finds such a record, or a broken one, in linear time.
"""

import numpy as np

from rerank_worker.errors import InputError
from rerank_worker.formats.documents import too_many
from rerank_worker.formats.typed.kernels import BEGIN, END, is_utf8
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine

# What a walk returns in place of a position.
BROKEN, TOO_MANY_VALUES, TOO_MANY_CONTAINERS, TOO_DEEP, NOT_UTF8 = -1, -2, -3, -4, -5
MAX_DEPTH = 100
_NO_BYTES, _NO_NUMBERS = np.frombuffer(b"", np.uint8), np.zeros(0, np.int64)
_NO_LIMIT = 2**62
# Nulls and empty records take no bytes, so a tiny Avro record could claim millions of them.
_VALUES_PER_BYTE = 16
_FREE_VALUES = 4096

# An Avro type is a row of (kind, size, first child). Its size is in bytes, symbols or children.
FIXED, NUMBER, ENUM, BYTES, TEXT, UNION, RECORD, ARRAY = range(8)
KIND, SIZE, CHILD = range(3)
# A value that was found has a span, and then this column:
# its number, symbol or branch, or an array's count of items.
VALUE = 2


def most_avro_values(values: int, size: int) -> int:
    """Returns how many values a record of `size` bytes may hold, if any may hold `values`."""
    return min(values, _FREE_VALUES + _VALUES_PER_BYTE * size)


_most_avro_values = inline(most_avro_values)


def refusal(result: int, name: str, values: int, containers: int) -> InputError:
    """Why a walk of a record in the format `name` gave no position."""
    if result == TOO_MANY_VALUES:
        return too_many("values", values)
    if result == TOO_MANY_CONTAINERS:
        return too_many("arrays and objects", containers)
    if result == NOT_UTF8:
        return InputError(f"not {name}: a string is not UTF-8", "invalid_record")
    if result == TOO_DEEP:
        return InputError("the event is nested too deeply")
    return InputError(
        f"not {name}: it is cut short, damaged or of another schema", "invalid_record"
    )


def warm_up_avro() -> None:
    """Compiles or loads the kernels before a record needs them."""
    spans = np.zeros((1, 2), np.int64)
    schema = (0, np.zeros((1, 3), np.int64), _NO_NUMBERS)
    _, counts = count_avro(_NO_BYTES, spans, *schema, 1, 1)
    locate_avro(_NO_BYTES, spans, *schema, counts)
    avro_bounds(_NO_BYTES, 0, *schema, 0)


def warm_up_protobuf() -> None:
    walk_protobuf(_NO_BYTES, 0, _NO_NUMBERS, _NO_NUMBERS, _NO_NUMBERS, 1, 1)


@inline
def varint(data: Array, at: int, end: int) -> tuple[int, int]:
    """The number and the position after it, which is BROKEN unless it ends within 64 bits."""
    if at < end and data[np.uint64(at)] < 0x80:
        return int(np.int64(data[np.uint64(at)])), at + 1
    number = 0
    for shift in range(0, 70, 7):
        if at >= end:
            break
        byte = np.int64(data[at])
        number |= int((byte & 0x7F) << shift)
        at += 1
        if byte < 0x80:
            return number, at if shift < 63 or byte < 2 else BROKEN
    return 0, BROKEN


@inline
def _zigzag(data: Array, at: int, end: int) -> tuple[int, int]:
    number, at = varint(data, at, end)
    return ((number >> 1) & (2**63 - 1)) ^ -(number & 1), at


@kernel
def count_avro(
    data: Array,
    spans: Array,
    root: int,
    types: Array,
    children: Array,
    values: int,
    containers: int,
) -> tuple[Array, Array]:
    """Walks the record in each span, which may hold so many `values` and `containers`.

    Returns, for each, where it ends and how many of each it holds. Then comes how many values of
    each type they have together.
    """
    counts = np.zeros(len(types), np.int64)
    nowhere = np.empty((0, 3), np.int64)
    stack = np.empty((MAX_DEPTH, 3), np.int64)
    results = np.empty((len(spans), 3), np.int64)
    for record in range(len(spans)):
        begin = spans[record, BEGIN]
        end = spans[record, END]
        allowed = _most_avro_values(values, end - begin)
        results[record, 0], values_left, containers_left = _walk_avro(
            data, begin, end, root, types, children, allowed, containers, counts, nowhere, stack
        )
        results[record, 1] = allowed - values_left
        results[record, 2] = containers - containers_left
    return results, counts


@kernel
def locate_avro(
    data: Array, spans: Array, root: int, types: Array, children: Array, counts: Array
) -> tuple[Array, Array]:
    """Returns a row for each counted value, type by type; and where each type's rows end."""
    rows = np.empty(len(counts), np.int64)
    total = 0
    for node, count in enumerate(counts):
        rows[node] = total
        total += count
    found = np.empty((total, 3), np.int64)
    stack = np.empty((MAX_DEPTH, 3), np.int64)
    for record in range(len(spans)):
        begin = spans[record, BEGIN]
        end = spans[record, END]
        _walk_avro(
            data, begin, end, root, types, children, _NO_LIMIT, _NO_LIMIT, rows, found, stack
        )
    return found, rows


@subroutine
def _walk_avro(
    data: Array,
    at: int,
    end: int,
    root: int,
    types: Array,
    children: Array,
    values: int,
    containers: int,
    rows: Array,
    found: Array,
    stack: Array,
) -> tuple[int, int, int]:
    """Returns where the value of type `root` at `at` ends, and what it leaves of the two limits.

    It may hold up to `values` values, of which `containers` are records, arrays or maps. Each value
    takes its type's next row in `rows`, and is noted there in `found` unless that is empty.
    """
    # `stack` has each open record or array: its type, its fields done or items left, and its row.
    depth, node = 0, root
    while True:
        kind, size, row = types[node, KIND], types[node, SIZE], rows[node]
        rows[node], begin, number = row + 1, at, 0
        if kind == FIXED:
            if size > end - at:
                return BROKEN, 0, 0
            at += size
        elif kind >= RECORD:
            containers -= 1
            if containers < 0 or depth == MAX_DEPTH:
                return (TOO_DEEP if containers >= 0 else TOO_MANY_CONTAINERS), 0, 0
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = node, 0, row
            depth += 1
        else:
            number, at = _zigzag(data, at, end)
            if at < 0 or (kind != NUMBER and not 0 <= number < size):
                return BROKEN, 0, 0
            if kind == BYTES or kind == TEXT:  # noqa: SIM109
                if number > end - at:
                    return BROKEN, 0, 0
                begin, at = at, at + number
                if kind == TEXT and not len(found) and not is_utf8(data, begin, at):
                    return NOT_UTF8, 0, 0
        if len(found):
            found[row, BEGIN], found[row, END], found[row, VALUE] = begin, at, number
        if kind == UNION:
            node = children[types[node, CHILD] + number]
            continue
        values -= 1
        if values < 0:
            return TOO_MANY_VALUES, 0, 0

        while depth:  # close whatever has ended, and find the next value's type
            parent, count = stack[depth - 1, 0], stack[depth - 1, 1]
            if types[parent, KIND] == RECORD:
                if count < types[parent, SIZE]:
                    node, stack[depth - 1, 1] = children[types[parent, CHILD] + count], count + 1
                    break
            else:
                if count == 0:
                    count, at = _zigzag(data, at, end)
                    if count < 0:  # the block's size in bytes follows
                        count, at = -count, _zigzag(data, at, end)[1]
                    if at < 0 or count < 0:
                        return BROKEN, 0, 0
                    if len(found):
                        row = stack[depth - 1, 2]
                        found[row, END], found[row, VALUE] = at, found[row, VALUE] + count
                if count:
                    node, stack[depth - 1, 1] = children[types[parent, CHILD]], count - 1
                    break
            depth -= 1
        else:
            return at, values, containers


@kernel
def avro_bounds(
    data: Array, at: int, node: int, types: Array, children: Array, count: int
) -> Array:
    """Where each of `count` values in a row begins, and the last one ends. They must be sound."""
    bounds, limits = np.full(count + 1, at), (_NO_LIMIT, _NO_LIMIT)
    rows, nowhere = np.zeros(len(types), np.int64), np.empty((0, 3), np.int64)
    stack = np.empty((MAX_DEPTH, 3), np.int64)
    for n in range(count):
        at, _, _ = _walk_avro(
            data, at, len(data), node, types, children, *limits, rows, nowhere, stack
        )
        bounds[n + 1] = at
    return bounds


@kernel
def walk_protobuf(
    data: Array, at: int, widths: Array, fields: Array, kinds: Array, values: int, containers: int
) -> tuple[int, int, int]:
    """Where the message that begins at `at` ends, and what it leaves of `values` and `containers`.

    Message types are numbered from 0, the record's own. `widths` has each one's count of fields,
    all of which take room in every message. `fields` is sorted, and has `type << 32 | number` for
    each field that holds messages or packed numbers. `kinds` then has the messages' type, or minus
    the fewest bytes of a number.
    """
    stack = np.empty((MAX_DEPTH, 2), np.int64)  # the type and end of each enclosing message
    depth, message, end = 0, 0, len(data)
    while at < end or depth:
        if at == end:
            depth -= 1
            message, end = stack[depth, 0], stack[depth, 1]
            continue
        tag, at = varint(data, at, end)
        wire_type, size = tag & 7, 0
        if at < 0 or not 8 <= tag < 2**32 or wire_type > 5:
            return BROKEN, 0, 0
        if wire_type in (0, 2):
            size, at = varint(data, at, end)
        if wire_type != 2:
            size = 8 if wire_type == 1 else 4 if wire_type == 5 else 0
        if at < 0 or not 0 <= size <= end - at:
            return BROKEN, 0, 0
        values -= 1
        kind = _kind(fields, kinds, message << 32 | tag >> 3) if wire_type in (2, 3) else _OTHER
        if wire_type == 4:  # the end of a group, which is a message that does not give its size
            if not depth:
                return BROKEN, 0, 0
            depth -= 1
            message, end = stack[depth, 0], stack[depth, 1]
        elif wire_type == 3 or kind >= 0:
            if depth == MAX_DEPTH:
                return TOO_DEEP, 0, 0
            stack[depth, 0], stack[depth, 1] = message, end
            depth, message = depth + 1, kind if kind >= 0 else len(widths)
            end = at + size if wire_type == 2 else end
            containers -= 1
            values -= widths[kind] if kind >= 0 else 0
        else:
            values -= size // -kind
            at += size
        if values < 0 or containers < 0:
            return (TOO_MANY_VALUES if values < 0 else TOO_MANY_CONTAINERS), 0, 0
    return (at if at == end else BROKEN), values, containers


_OTHER = -(2**62)  # text, bytes or an unknown field: one value, whatever its size


@inline
def _kind(fields: Array, kinds: Array, field: int) -> int:
    low, high = 0, len(fields)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if fields[middle] < field else (low, middle)
    return int(kinds[low]) if low < len(fields) and fields[low] == field else _OTHER
