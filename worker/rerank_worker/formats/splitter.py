"""A kernel that splits Protobuf messages of one type into their fields, with no Python object.

It takes messages as writers write them. The format allows more, such as a field that comes twice,
and the splitter gives up on those. The library then reads them and writes them out again.
"""

import numpy as np

from rerank_worker.formats.typed.kernels import BEGIN, END, as_data, is_utf8
from rerank_worker.formats.walkers import varint
from rerank_worker.ranking.native.intrinsics import load_word
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine

# Protobuf's wire types.
VARINT = 0
FIXED64 = 1
LENGTH = 2
START_GROUP = 3
END_GROUP = 4
FIXED32 = 5

# The columns of a table of fields, whose rows are in order of NUMBER. ONEOF is -1 for a field that
# is in none. A closed enum takes only the values from LOWEST to HIGHEST.
NUMBER, WIRE_TYPE, IS_REPEATED, IS_TEXT, ONEOF, LOWEST, HIGHEST = range(7)

_GIVE_UP = -1
_UNKNOWN_FIELD = -1
# The library takes a tag or a length of no more bytes than this.
_LONGEST_PREFIX = 5


def warm_up() -> None:
    """Compiles or loads the kernel before a record needs it."""
    split(*as_data([]), np.zeros((0, HIGHEST + 1), np.int64), True, False, 0)


@kernel
def split(
    data: Array, spans: Array, table: Array, takes_unknown: bool, is_rewritten: bool, room: int
) -> tuple[bool, Array, Array, Array, Array]:
    """Splits the messages that lie in these spans of `data`.

    A value is a pair: where it begins and ends, or else its number and 0.

    Args:
        data: Bytes from `as_data`.
        spans: Where each message begins and ends.
        table: The fields of their type.
        takes_unknown: Whether a field that is not in the table can simply be passed over.
        is_rewritten: Whether the library wrote them. Only text that is not UTF-8 can fail then.
        room: The most values that their repeated fields may have.

    Returns:
        Whether it succeeded. Then, by field and message, how many values there are, and the value
        of a singular field. Then all the repeated fields' values in order, and the field of each.
    """
    counts = np.zeros((len(table), len(spans)), np.int64)
    singles = np.zeros((len(table), len(spans), 2), np.int64)
    repeats = np.empty((room, 2), np.int64)
    owners = np.empty(room, np.int32)
    # By oneof: the last message in which it was set.
    set_in = np.full(len(table), -1, np.int64)
    used = 0
    for message in range(len(spans)):
        cursor = spans[message, BEGIN]
        end = spans[message, END]
        while cursor < end:
            tag, after_tag = varint(data, cursor, end)
            if not cursor < after_tag <= cursor + _LONGEST_PREFIX or not 8 <= tag < 2**32:
                return False, counts, singles, repeats, owners
            wire_type = tag & 7
            first, second, cursor = _read(data, after_tag, end, wire_type, is_rewritten)
            field = _find(table, tag >> 3)
            if cursor == _GIVE_UP or (field == _UNKNOWN_FIELD and not takes_unknown):
                return False, counts, singles, repeats, owners
            if field == _UNKNOWN_FIELD:
                continue

            row = table[field]
            before = used
            if wire_type != row[WIRE_TYPE]:
                is_packed = (
                    wire_type == LENGTH and row[IS_REPEATED] and row[WIRE_TYPE] != START_GROUP
                )
                used = (
                    _unpack(data, first, second, row, is_rewritten, repeats, used)
                    if is_packed
                    else _GIVE_UP
                )
            elif not _is_sound(data, first, second, row, is_rewritten):
                used = _GIVE_UP
            elif row[IS_REPEATED]:
                used = _append(repeats, used, first, second)
            elif counts[field, message] or (row[ONEOF] >= 0 and set_in[row[ONEOF]] == message):
                used = _GIVE_UP
            else:
                counts[field, message] = 1
                singles[field, message, 0] = first
                singles[field, message, 1] = second
                if row[ONEOF] >= 0:
                    set_in[row[ONEOF]] = message
            if used == _GIVE_UP:
                return False, counts, singles, repeats, owners
            counts[field, message] += used - before
            for index in range(before, used):
                owners[index] = field
    return True, counts, singles, repeats[:used], owners[:used]


@inline
def _find(table: Array, number: int) -> int:
    """Returns the row of the field with this number."""
    # Fields are mostly numbered from 1 with no gaps.
    if number <= len(table) and table[number - 1, NUMBER] == number:
        return number - 1
    low = 0
    high = len(table)
    while low < high:
        middle = (low + high) // 2
        if table[middle, NUMBER] < number:
            low = middle + 1
        else:
            high = middle
    return low if low < len(table) and table[low, NUMBER] == number else _UNKNOWN_FIELD


@inline
def _read(
    data: Array, cursor: int, end: int, wire_type: int, is_rewritten: bool
) -> tuple[int, int, int]:
    """Returns the pair for the value at `cursor`, and then where the value ends."""
    if wire_type == LENGTH:
        size, begin = varint(data, cursor, end)
        if cursor < begin <= cursor + _LONGEST_PREFIX and 0 <= size <= end - begin:
            return begin, begin + size, begin + size
    elif wire_type == VARINT:
        number, after = varint(data, cursor, end)
        return number, 0, after if after > cursor else _GIVE_UP
    elif wire_type == FIXED64 and cursor + 8 <= end:
        return int(np.int64(load_word(data, cursor))), 0, cursor + 8
    elif wire_type == FIXED32 and cursor + 4 <= end:
        return int(np.int64(load_word(data, cursor))) & 0xFFFFFFFF, 0, cursor + 4
    elif wire_type == START_GROUP and is_rewritten:
        content_end, after = _end_of_group(data, cursor, end)
        return cursor, content_end, after
    return 0, 0, _GIVE_UP


@subroutine
def _end_of_group(data: Array, cursor: int, end: int) -> tuple[int, int]:
    """Returns where the tag that closes a sound group begins, and where it ends."""
    depth = 1
    tag_begin = cursor
    while depth:
        tag_begin = cursor
        tag, cursor = varint(data, cursor, end)
        wire_type = tag & 7
        if wire_type == VARINT or wire_type == LENGTH:  # noqa: SIM109
            size, cursor = varint(data, cursor, end)
            cursor += size if wire_type == LENGTH else 0
        cursor += 8 if wire_type == FIXED64 else 4 if wire_type == FIXED32 else 0
        depth += 1 if wire_type == START_GROUP else -1 if wire_type == END_GROUP else 0
    return tag_begin, cursor


@inline
def _is_sound(data: Array, first: int, second: int, row: Array, is_rewritten: bool) -> bool:
    if row[IS_TEXT]:
        return is_utf8(data, first, second)
    return is_rewritten or bool(row[LOWEST] <= first <= row[HIGHEST])


@inline
def _append(repeats: Array, used: int, first: int, second: int) -> int:
    if used == len(repeats):
        return _GIVE_UP
    repeats[used, 0] = first
    repeats[used, 1] = second
    return used + 1


@subroutine
def _unpack(
    data: Array, cursor: int, end: int, row: Array, is_rewritten: bool, repeats: Array, used: int
) -> int:
    """Appends the numbers of a packed field, and returns how many values there are then."""
    while cursor < end and used != _GIVE_UP:
        number, _, cursor = _read(data, cursor, end, row[WIRE_TYPE], False)
        if cursor == _GIVE_UP or not _is_sound(data, number, 0, row, is_rewritten):
            return _GIVE_UP
        used = _append(repeats, used, number, 0)
    return used
