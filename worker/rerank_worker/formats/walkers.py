"""Kernels that step through a binary record and build nothing, before a library is trusted with it.

The libraries believe what a record claims. Ten bytes of Avro can claim 2⁶⁰ nulls, and two bytes
of Protobuf make a whole message. A walk finds such a record, or a broken one, in linear time.

Every kernel is in this file, since their cache goes stale only when it changes.
"""

import numpy as np

from rerank_worker.errors import InputError
from rerank_worker.formats.documents import too_many
from rerank_worker.ranking.native.jit import Array, allocating, inline, kernel

# What a walk returns in place of a position.
BROKEN, TOO_MANY_VALUES, TOO_MANY_CONTAINERS, TOO_DEEP = -1, -2, -3, -4
MAX_DEPTH = 100
_NO_BYTES, _NO_NUMBERS = np.frombuffer(b"", np.uint8), np.zeros(0, np.int64)
_NO_LIMIT = 2**62

# An Avro type is a row of (kind, size, first child). Its size is in bytes, symbols or children.
FIXED, FLOAT, NUMBER, ENUM, BYTES, UNION, RECORD, ARRAY = range(8)
KIND, SIZE, CHILD = range(3)
# Where a value was found. VALUE is its number, symbol or branch, or an array's count of items.
BEGIN, END, VALUE = range(3)


def refusal(result: int, name: str, values: int, containers: int) -> InputError:
    """Why a walk of a record in the format `name` gave no position."""
    if result == TOO_MANY_VALUES:
        return too_many("values", values)
    if result == TOO_MANY_CONTAINERS:
        return too_many("arrays and objects", containers)
    if result == TOO_DEEP:
        return InputError("the event is nested too deeply")
    return InputError(
        f"not {name}: it is cut short, damaged or of another schema", "invalid_record"
    )


def warm_up_avro() -> None:
    """Compiles or loads the kernels before a record needs them."""
    null = (_NO_BYTES, 0, 0, np.zeros((1, 3), np.int64), _NO_NUMBERS)
    found, _ = locate_avro(*null, count_avro(*null, 1, 1)[2])
    joined(_NO_BYTES, found, 0)
    avro_bounds(*null, 0)


def warm_up_protobuf() -> None:
    walk_protobuf(_NO_BYTES, 0, _NO_NUMBERS, _NO_NUMBERS, _NO_NUMBERS, 1, 1)


@inline
def _varint(data: Array, at: int, end: int) -> tuple[int, int]:
    """The number and the position after it, which is BROKEN unless it ends within 64 bits."""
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
def _zigzag(data: Array, at: int) -> tuple[int, int]:
    number, at = _varint(data, at, len(data))
    return ((number >> 1) & (2**63 - 1)) ^ -(number & 1), at


@inline
def _is_nan(data: Array, at: int, size: int) -> bool:
    bits = 0
    for byte in range(size):
        bits |= int(np.int64(data[at + byte]) << (8 * byte))
    if size == 4:
        return bits & 0x7FFFFFFF > 0x7F800000
    return bits & (2**63 - 1) > 0x7FF0000000000000


@kernel
def count_avro(
    data: Array, at: int, root: int, types: Array, children: Array, values: int, containers: int
) -> tuple[int, bool, Array, int, int]:
    """As `_walk_avro`, then how many values there are: by type, in all, and that are containers."""
    counts, nowhere = np.zeros(len(types), np.int64), np.empty((0, 3), np.int64)
    end, has_nan = _walk_avro(data, at, root, types, children, values, containers, counts, nowhere)
    all_values = 0
    all_containers = 0
    for node, count in enumerate(counts):
        kind = types[node, KIND]
        all_values += 0 if kind == UNION else int(count)
        all_containers += int(count) if kind in (RECORD, ARRAY) else 0
    return end, has_nan, counts, all_values, all_containers


@kernel
def locate_avro(
    data: Array, at: int, root: int, types: Array, children: Array, counts: Array
) -> tuple[Array, Array]:
    """A row for each value that was counted, type by type; and where each type's rows end."""
    rows, total = np.empty(len(counts), np.int64), 0
    for node, count in enumerate(counts):
        rows[node] = total
        total += count
    found = np.empty((total, 3), np.int64)
    _walk_avro(data, at, root, types, children, _NO_LIMIT, _NO_LIMIT, rows, found)
    return found, rows


@kernel
def joined(data: Array, found: Array, zeros: int) -> Array:
    """The bytes of these values in a row, each followed by so many zeros."""
    size = at = 0
    for row in range(len(found)):
        size += found[row, END] - found[row, BEGIN] + zeros
    result = np.zeros(size, np.uint8)
    for row in range(len(found)):
        for source in range(found[row, BEGIN], found[row, END]):
            result[np.uint64(at)] = data[np.uint64(source)]
            at += 1
        at += zeros
    return result


@allocating
def _walk_avro(
    data: Array,
    at: int,
    root: int,
    types: Array,
    children: Array,
    values: int,
    containers: int,
    rows: Array,
    found: Array,
) -> tuple[int, bool]:
    """Where the value of type `root` that begins at `at` ends, and whether it holds a NaN.

    It may hold up to `values` values, of which `containers` are records, arrays or maps. Each value
    takes its type's next row in `rows`, and is noted there in `found` unless that is empty.
    """
    # For each open record or array: its type, its fields done or its block's items left, its row.
    stack = np.empty((MAX_DEPTH, 3), np.int64)
    depth, node, has_nan = 0, root, False
    while True:
        kind, size, row = types[node, KIND], types[node, SIZE], rows[node]
        rows[node], begin, number = row + 1, at, 0
        if kind in (FIXED, FLOAT):
            if size > len(data) - at:
                return BROKEN, False
            has_nan |= kind == FLOAT and _is_nan(data, at, size)
            at += size
        elif kind in (RECORD, ARRAY):
            containers -= 1
            if containers < 0 or depth == MAX_DEPTH:
                return (TOO_DEEP if containers >= 0 else TOO_MANY_CONTAINERS), False
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = node, 0, row
            depth += 1
        else:
            number, at = _zigzag(data, at)
            if at < 0 or (kind != NUMBER and not 0 <= number < size):
                return BROKEN, False
            if kind == BYTES:
                if number > len(data) - at:
                    return BROKEN, False
                begin, at = at, at + number
        if len(found):
            found[row, BEGIN], found[row, END], found[row, VALUE] = begin, at, number
        if kind == UNION:
            node = children[types[node, CHILD] + number]
            continue
        values -= 1
        if values < 0:
            return TOO_MANY_VALUES, False

        while depth:  # close whatever has ended, and find the next value's type
            parent, count = stack[depth - 1, 0], stack[depth - 1, 1]
            if types[parent, KIND] == RECORD:
                if count < types[parent, SIZE]:
                    node, stack[depth - 1, 1] = children[types[parent, CHILD] + count], count + 1
                    break
            else:
                if count == 0:
                    count, at = _zigzag(data, at)
                    if count < 0:  # the block's size in bytes follows
                        count, at = -count, _zigzag(data, at)[1]
                    if at < 0 or count < 0:
                        return BROKEN, False
                    if len(found):
                        row = stack[depth - 1, 2]
                        found[row, END], found[row, VALUE] = at, found[row, VALUE] + count
                if count:
                    node, stack[depth - 1, 1] = children[types[parent, CHILD]], count - 1
                    break
            depth -= 1
        else:
            return at, has_nan


@kernel
def avro_bounds(
    data: Array, at: int, node: int, types: Array, children: Array, count: int
) -> Array:
    """Where each of `count` values in a row begins, and the last one ends. They must be sound."""
    bounds, limits = np.full(count + 1, at), (_NO_LIMIT, _NO_LIMIT)
    rows, nowhere = np.zeros(len(types), np.int64), np.empty((0, 3), np.int64)
    for n in range(count):
        bounds[n + 1] = at = _walk_avro(data, at, node, types, children, *limits, rows, nowhere)[0]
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
        tag, at = _varint(data, at, end)
        wire_type, size = tag & 7, 0
        if at < 0 or not 8 <= tag < 2**32 or wire_type > 5:
            return BROKEN, 0, 0
        if wire_type in (0, 2):
            size, at = _varint(data, at, end)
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
