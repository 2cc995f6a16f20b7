"""Sets of categories or attribute values, as exact bitsets of any width.

A set keeps only its non-zero 64-bit words. With up to 64 distinct values that is one word an
item; with 50,000 it is at most one for each value that the item has.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.native.interner import encode
from rerank_worker.ranking.native.intrinsics import popcount
from rerank_worker.ranking.native.jit import Array, allocating, inline, kernel, subroutine, view
from rerank_worker.ranking.native.scanner import WEIGHTED

BEGIN, SIZE, WORDS, FORM = range(4)


class Bitsets(NamedTuple):
    """Cell `field * rows + row` is the set that an item has in a field; categories are field 0."""

    spans: Array  # for each cell: BEGIN in the arrays below, SIZE, WORDS, and the scanner's FORM
    codes: Array  # the members
    places: Array  # which word of the full bitset each of `words` is, ascending
    words: Array
    # Those of the members, scaled so that each set's have length 1. Empty if no set is weighted;
    # otherwise each set's members are in ascending order.
    weights: Array
    width: int  # how many distinct values there are
    widest: int  # the size of the largest set


def bitsets_of(text: Array) -> Bitsets:
    """A set for each cell of the columns that `scanner.write` made `text` from."""
    return Bitsets._make(_bitsets_of(text))


@kernel
def _bitsets_of(text: Array) -> tuple[Any, ...]:
    cells, codes, table = encode(text, False)
    return pack(cells.starts, cells.forms, codes, cells.weights, table.size[0])[:]


@allocating
def pack(starts: Array, forms: Array, codes: Array, weights: Array, width: int) -> Bitsets:
    """The sets of the scanner's cells, whose values are these `codes`."""
    spans, count = np.empty((len(forms), 4), np.int32), len(codes)
    members, places = np.empty(count, np.int32), np.empty(count, np.int32)
    arrays = spans, members, places, np.empty(count, np.uint64), np.empty(len(weights))
    sets = Bitsets(*arrays, width, 0)
    widest = _fill(sets, starts, forms, codes, np.zeros(width // 64 + 1, np.uint64))
    if len(weights):
        _weigh(sets, starts, codes, weights, np.zeros(width))
    return Bitsets(*arrays, width, widest)


@subroutine
def _weigh(sets: Bitsets, starts: Array, codes: Array, weights: Array, by_code: Array) -> None:
    """`by_code` is scratch, all 0. Each member of a plain set weighs the same."""
    for cell in range(len(sets.spans)):
        for at in range(starts[cell], starts[cell + 1]):
            by_code[codes[at]] = by_code[codes[at]] + weights[at] if weights[at] else 1.0
        own, squares = members(sets, cell), 0.0
        _sort(own)
        for code in own:
            squares += by_code[code] ** 2
        for at, code in enumerate(own):
            sets.weights[starts[cell] + at], by_code[code] = by_code[code] / math.sqrt(squares), 0


@subroutine
def _fill(sets: Bitsets, starts: Array, forms: Array, codes: Array, full: Array) -> int:
    """`full` is scratch: an empty bitset of the full width."""
    widest = 0
    for cell in range(len(forms)):
        begin = next_code = next_word = np.uint64(starts[cell])
        # Always writing, and moving on only if it was new, leaves no branch to mispredict.
        for at in range(begin, np.uint64(starts[cell + 1])):
            code = np.uint64(codes[at])
            place, bit = code >> np.uint64(6), np.uint64(1) << (code & np.uint64(63))
            sets.codes[next_code], sets.places[next_word] = code, place
            next_code += np.uint64((full[place] & bit) == 0)
            next_word += np.uint64(full[place] == 0)
            full[place] |= bit
        _sort(sets.places[begin:next_word])
        for at in range(begin, next_word):
            place = np.uint64(sets.places[at])
            sets.words[at], full[place] = full[place], 0
        sets.spans[cell, BEGIN], sets.spans[cell, FORM] = begin, forms[cell]
        sets.spans[cell, SIZE], sets.spans[cell, WORDS] = next_code - begin, next_word - begin
        widest = max(widest, sets.spans[cell, SIZE])
    return widest


@inline
def _sort(places: Array) -> None:
    """Shell sort, which is plain insertion for the few words that most items have."""
    gap = 1
    while 9 * gap < len(places):
        gap = 3 * gap + 1
    while gap:
        for end in range(gap, len(places)):
            place, at = places[end], end
            while at >= gap and places[at - gap] > place:
                places[at] = places[at - gap]
                at -= gap
            places[at] = place
        gap //= 3


@inline
def size_of(sets: Bitsets, cell: int) -> int:
    return int(sets.spans[np.uint64(cell), SIZE])


@view
def members(sets: Bitsets, cell: int) -> Array:
    begin = sets.spans[cell, BEGIN]
    return sets.codes[begin : begin + size_of(sets, cell)]


@inline
def shared(sets: Bitsets, one: int, other: int) -> int:
    """How many values two cells have in common."""
    # Unsigned indices spare numba its check for negative ones.
    first, second = sets.spans[np.uint64(one)], sets.spans[np.uint64(other)]
    a, b = np.uint64(first[BEGIN]), np.uint64(second[BEGIN])
    a_end, b_end = a + np.uint64(first[WORDS]), b + np.uint64(second[WORDS])
    count = 0
    while a < a_end and b < b_end:
        a_place, b_place = sets.places[a], sets.places[b]
        if a_place == b_place:
            count += popcount(sets.words[a] & sets.words[b])
        a += np.uint64(a_place <= b_place)
        b += np.uint64(b_place <= a_place)
    return count


@inline
def overlap_of(sets: Bitsets, one: int, other: int) -> float:
    """How alike two sets with members are: Jaccard, or the cosine if either is weighted."""
    if len(sets.weights) and WEIGHTED in (sets.spans[one, FORM], sets.spans[other, FORM]):
        return _cosine(sets, one, other)
    both = shared(sets, one, other)
    return both / (size_of(sets, one) + size_of(sets, other) - both)


@subroutine
def _cosine(sets: Bitsets, one: int, other: int) -> float:
    a, b, total = np.int64(sets.spans[one, BEGIN]), np.int64(sets.spans[other, BEGIN]), 0.0
    a_end, b_end = a + size_of(sets, one), b + size_of(sets, other)
    while a < a_end and b < b_end:
        a_code, b_code = sets.codes[a], sets.codes[b]
        if a_code == b_code:
            total += sets.weights[a] * sets.weights[b]
        a += a_code <= b_code
        b += b_code <= a_code
    return min(total, 1.0)


@inline
def add_to(full: Array, sets: Bitsets, cell: int) -> None:
    """Adds a cell's values to a full-width bitset."""
    begin = sets.spans[cell, BEGIN]
    for at in range(begin, begin + sets.spans[cell, WORDS]):
        full[sets.places[at]] |= sets.words[at]


@inline
def count_in(full: Array, sets: Bitsets, cell: int) -> int:
    """How many of a cell's values a full-width bitset has."""
    begin = sets.spans[cell, BEGIN]
    count = 0
    for at in range(begin, begin + sets.spans[cell, WORDS]):
        count += popcount(full[sets.places[at]] & sets.words[at])
    return count


@kernel
def overlapping(plain_sets: Any, first_cell: int, count: int, wanted: int) -> Array:
    """Which of `count` cells in a row share a value with the cell `wanted`."""
    sets = Bitsets(*plain_sets)
    full = np.zeros(sets.width // 64 + 1, np.uint64)
    add_to(full, sets, wanted)
    found = np.empty(count, np.bool_)
    for row in range(count):
        found[row] = count_in(full, sets, first_cell + row) > 0
    return found


_NO_CODES = np.zeros(0, np.int32)
NO_SETS = Bitsets(
    np.zeros((0, 4), np.int32), _NO_CODES, _NO_CODES, np.zeros(0, np.uint64), np.zeros(0), 0, 0
)
