"""Sets of categories or attribute values, as exact bitsets of any width.

Each distinct value has a code, which is its bit in a *dense* bitset. A stored set is sparse: it
keeps only the 64-bit words that are not zero. The codes 1, 3 and 130, for example, are kept as the
words 0b1010 and 0b100, with the word indices 0 and 2.

`native/jit.py` explains the decorators, and why indices are cast to `np.uint64`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.native.folding import CodedCells
from rerank_worker.ranking.native.intrinsics import popcount
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine, view
from rerank_worker.ranking.native.scanner import WEIGHTED

# The columns of `Bitsets.spans`.
BEGIN = 0
SIZE = 1
WORDS = 2
FORM = 3


class Bitsets(NamedTuple):
    """The sets of all items in all set fields, laid end to end.

    Cell `field * rows + row` is the set that an item has in a field. Categories are field 0.
    A batch has each event's cells in turn, and each event has codes of its own.
    """

    # By cell: where it BEGINs in each of the four arrays below, its SIZE in members, how many
    # WORDS it has, and its FORM: the scanner's PLAIN, ABSENT or WEIGHTED.
    spans: Array
    # The codes of each set's members. If any set is weighted, they ascend within each set.
    codes: Array
    # For each stored word: its index in the dense bitset. They ascend within a set.
    word_indices: Array
    # The words of each set that are not zero.
    words: Array
    # For each of `codes`: its weight. The weights of one set form a unit vector. The array is
    # empty if no set is weighted.
    weights: Array
    # How many distinct values there are. A batch has its events' highest of this and the next.
    width: int
    # The size of the largest set.
    max_size: int


NO_SETS = Bitsets(
    spans=np.zeros((0, 4), np.int32),
    codes=np.zeros(0, np.int32),
    word_indices=np.zeros(0, np.int32),
    words=np.zeros(0, np.uint64),
    weights=np.zeros(0),
    width=0,
    max_size=0,
)


def pack(layout: Array, cells: CodedCells, fields: int) -> tuple[Bitsets, Array]:
    """Returns the sets of a batch, and fills in the layout's figures for them.

    `cells` begins with each of the `fields` in column order. It ends with a cell for each category
    of each event's target, whose codes are returned too. A blank one has -1.
    """
    plain_sets, target_codes = _pack(
        layout, cells.starts, cells.forms, cells.codes, cells.weights, cells.width, fields
    )
    return Bitsets._make(plain_sets), target_codes


class _Recoder(NamedTuple):
    """Gives one event's values codes of its own, so that its list cannot depend on its batch."""

    # By the batch's code: 1 + the event's code, or 0 if it has none yet.
    own_codes: Array
    # By the event's code: the batch's.
    batch_codes: Array


@kernel
def _pack(
    layout: Array,
    starts: Array,
    forms: Array,
    codes: Array,
    weights: Array,
    width: int,
    fields: int,
) -> tuple[Any, Array]:
    """Does the work of `pack`. `starts`, `forms` and `weights` are as in `scanner.Cells`."""
    rows = layout[-1]["first_row"] + layout[-1]["rows"]
    candidates = layout[-1]["first_candidate"] + layout[-1]["candidates"]
    room = starts[fields * rows]
    sets = Bitsets(
        spans=np.empty((fields * rows, 4), np.int32),
        codes=np.empty(room, np.int32),
        word_indices=np.empty(room, np.int32),
        words=np.empty(room, np.uint64),
        weights=np.empty(room if len(weights) else 0),
        width=0,
        max_size=0,
    )
    recoder = _Recoder(np.zeros(width, np.int32), np.empty(width, np.int32))
    dense = np.zeros(width // 64 + 1, np.uint64)
    weight_of_code = np.zeros(width if len(weights) else 0)
    sources = np.empty(fields * rows, np.int64)
    target_count = 0
    for event in layout:
        target_count += event["targets"]
    target_codes = np.empty(target_count, np.int64)

    widest = 0
    largest = 0
    cursor = 0
    target = 0
    for event in layout:
        first_cell = fields * event["first_row"]
        own_sources = sources[first_cell : first_cell + fields * event["rows"]]
        _find_sources(event, fields, rows, candidates, own_sources)
        cursor = _fill_sets(
            sets, event, first_cell, cursor, own_sources, starts, forms, codes, recoder, dense
        )
        if event["is_weighted"]:
            _fill_weights(
                sets, first_cell, own_sources, starts, codes, weights, recoder, weight_of_code
            )
        for _ in range(event["targets"]):
            cell = len(forms) - target_count + target
            target_codes[target] = -1
            if starts[cell] < starts[cell + 1]:
                target_codes[target], event["width"] = _recode(
                    recoder, codes[starts[cell]], event["width"]
                )
            target += 1
        for code in recoder.batch_codes[: event["width"]]:
            recoder.own_codes[code] = 0
        widest = max(widest, event["width"])
        largest = max(largest, event["max_size"])
    plain = (sets.spans, sets.codes, sets.word_indices, sets.words, sets.weights, widest, largest)
    return plain, target_codes


@inline
def _recode(recoder: _Recoder, batch_code: int, width: int) -> tuple[int, int]:
    """Returns the event's code for a value, and how many codes it has then. It had `width`."""
    index = np.uint64(batch_code)
    if not recoder.own_codes[index]:
        recoder.batch_codes[width] = batch_code
        width += 1
        recoder.own_codes[index] = width
    return np.int64(recoder.own_codes[index] - 1), width  # type: ignore[return-value]


@subroutine
def _find_sources(event: Any, fields: int, rows: int, candidates: int, sources: Array) -> None:
    """Writes where each of an event's cells is among the batch's, which are in column order."""
    for field in range(fields):
        for row in range(event["rows"]):
            source = event["first_candidate"] + row
            if row >= event["candidates"]:
                source = candidates + event["first_recent"] + row - event["candidates"]
            sources[field * event["rows"] + row] = field * rows + source


@subroutine
def _fill_sets(
    sets: Bitsets,
    event: Any,
    first_cell: int,
    cursor: int,
    sources: Array,
    starts: Array,
    forms: Array,
    codes: Array,
    recoder: _Recoder,
    dense: Array,
) -> int:
    """Fills in all of one event's sets but their weights, from `cursor` on. Returns where they end.

    `dense` is scratch space: a dense bitset with no bit set.
    """
    width = 0
    max_size = 0
    is_weighted = False
    for offset in range(len(sources)):
        source = np.uint64(sources[offset])
        begin = np.uint64(cursor)
        next_code = begin
        next_word = begin
        for index in range(np.uint64(starts[source]), np.uint64(starts[source + np.uint64(1)])):
            own_code, width = _recode(recoder, codes[index], width)
            code = np.uint64(own_code)
            word_index = code >> np.uint64(6)
            bit = np.uint64(1) << (code & np.uint64(63))
            # Always writing, and moving on only if it was new, leaves no branch to mispredict.
            sets.codes[next_code] = code
            sets.word_indices[next_word] = word_index
            next_code += np.uint64((dense[word_index] & bit) == 0)
            next_word += np.uint64(dense[word_index] == 0)
            dense[word_index] |= bit
        _sort(sets.word_indices[begin:next_word])
        for index in range(begin, next_word):
            word_index = np.uint64(sets.word_indices[index])
            sets.words[index] = dense[word_index]
            dense[word_index] = 0
        cell = np.uint64(first_cell + offset)
        sets.spans[cell, BEGIN] = begin
        sets.spans[cell, FORM] = forms[source]
        sets.spans[cell, SIZE] = next_code - begin
        sets.spans[cell, WORDS] = next_word - begin
        max_size = max(max_size, sets.spans[cell, SIZE])
        is_weighted |= bool(forms[source] == WEIGHTED and next_code > begin)
        cursor = np.int64(next_code)  # type: ignore[assignment]
    event["width"] = width
    event["max_size"] = max_size
    event["is_weighted"] = is_weighted
    return cursor


@subroutine
def _fill_weights(
    sets: Bitsets,
    first_cell: int,
    sources: Array,
    starts: Array,
    codes: Array,
    weights: Array,
    recoder: _Recoder,
    weight_of_code: Array,
) -> None:
    """Sorts the members of each of one event's sets, and fills in their weights.

    The weights of a repeated value add up. A weight of 0 marks a member of a plain set, all of
    whose members weigh the same.
    `weight_of_code` is scratch space, all 0.
    """
    for position, source in enumerate(sources):
        cell = first_cell + position
        for index in range(starts[source], starts[source + 1]):
            code = recoder.own_codes[codes[index]] - 1
            if weights[index]:
                weight_of_code[code] += weights[index]
            else:
                weight_of_code[code] = 1.0
        member_codes = members(sets, cell)
        _sort(member_codes)
        squares = 0.0
        for code in member_codes:
            squares += weight_of_code[code] ** 2
        for offset, code in enumerate(member_codes):
            weight = weight_of_code[code] / math.sqrt(squares)
            sets.weights[sets.spans[cell, BEGIN] + offset] = weight
            weight_of_code[code] = 0


@inline
def _sort(values: Array) -> None:
    """Sorts in place by Shell sort, which is plain insertion for the few values of most items."""
    gap = 1
    while 9 * gap < len(values):
        gap = 3 * gap + 1
    while gap:
        for end in range(gap, len(values)):
            value = values[end]
            hole = end
            while hole >= gap and values[hole - gap] > value:
                values[hole] = values[hole - gap]
                hole -= gap
            values[hole] = value
        gap //= 3


@inline
def size_of(sets: Bitsets, cell: int) -> int:
    """Returns how many values a cell has."""
    return int(sets.spans[np.uint64(cell), SIZE])


@view
def members(sets: Bitsets, cell: int) -> Array:
    """Returns the codes of a cell's values."""
    begin = sets.spans[cell, BEGIN]
    return sets.codes[begin : begin + size_of(sets, cell)]


@inline
def count_shared(sets: Bitsets, one: int, other: int) -> int:
    """Returns how many values two cells have in common."""
    left_span = sets.spans[np.uint64(one)]
    right_span = sets.spans[np.uint64(other)]
    left = np.uint64(left_span[BEGIN])
    right = np.uint64(right_span[BEGIN])
    left_end = left + np.uint64(left_span[WORDS])
    right_end = right + np.uint64(right_span[WORDS])
    count = 0
    # The two runs of words are merged: whichever is behind moves on, or both if they are level.
    while left < left_end and right < right_end:
        left_word_index = sets.word_indices[left]
        right_word_index = sets.word_indices[right]
        if left_word_index == right_word_index:
            count += popcount(sets.words[left] & sets.words[right])
        left += np.uint64(left_word_index <= right_word_index)
        right += np.uint64(right_word_index <= left_word_index)
    return count


@inline
def set_similarity(sets: Bitsets, one: int, other: int) -> float:
    """Returns the Jaccard index of two cells, or their cosine if either is weighted.

    Neither cell may be empty.
    """
    if len(sets.weights) and WEIGHTED in (sets.spans[one, FORM], sets.spans[other, FORM]):
        return _weighted_cosine(sets, one, other)
    shared = count_shared(sets, one, other)
    return shared / (size_of(sets, one) + size_of(sets, other) - shared)


@subroutine
def _weighted_cosine(sets: Bitsets, one: int, other: int) -> float:
    left = np.int64(sets.spans[one, BEGIN])
    right = np.int64(sets.spans[other, BEGIN])
    left_end = left + size_of(sets, one)
    right_end = right + size_of(sets, other)
    total = 0.0
    while left < left_end and right < right_end:
        left_code = sets.codes[left]
        right_code = sets.codes[right]
        if left_code == right_code:
            total += sets.weights[left] * sets.weights[right]
        left += left_code <= right_code
        right += right_code <= left_code
    return min(total, 1.0)


@inline
def add_to(dense: Array, sets: Bitsets, cell: int) -> None:
    """Adds a cell's values to a dense bitset."""
    begin = sets.spans[cell, BEGIN]
    for index in range(begin, begin + sets.spans[cell, WORDS]):
        dense[sets.word_indices[index]] |= sets.words[index]


@inline
def count_in(dense: Array, sets: Bitsets, cell: int) -> int:
    """Returns how many of a cell's values a dense bitset has."""
    begin = sets.spans[cell, BEGIN]
    count = 0
    for index in range(begin, begin + sets.spans[cell, WORDS]):
        count += popcount(dense[sets.word_indices[index]] & sets.words[index])
    return count


@kernel
def spans_of_field(layout: Array, spans: Array, fields: int, field: int) -> Array:
    """Returns the BEGIN and SIZE of each row's set in one of a batch's fields, in event order."""
    result = np.empty((len(spans) // fields, 2), np.int32)
    for event in layout:
        first_cell = fields * event["first_row"] + field * event["rows"]
        for row in range(event["rows"]):
            result[event["first_row"] + row, BEGIN] = spans[first_cell + row, BEGIN]
            result[event["first_row"] + row, SIZE] = spans[first_cell + row, SIZE]
    return result
