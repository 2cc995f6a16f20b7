"""Gives each distinct value a code: 0, 1, 2 and so on. Values are compared, never just hashed."""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.native.intrinsics import load_word, store_word
from rerank_worker.ranking.native.jit import Array, builder, inline, kernel, step
from rerank_worker.ranking.native.scanner import WORD, Cells, hash_of, read, same, seed_of

UNKNOWN = -1


class Vocabulary(NamedTuple):
    slots: Array  # a hash table of codes, at most half full; its length is a power of two
    bounds: Array  # value c is spelling[bounds[c] : bounds[c + 1]]
    spelling: Array  # with a stride to spare at the end
    size: Array  # one number: how many codes there are


@inline
def slot_of(vocabulary: Vocabulary, text: Array, begin: int, end: int, hashed: int) -> int:
    """The slot that holds the value's code, or else the empty one where it belongs."""
    mask = len(vocabulary.slots) - 1
    slot = hashed & mask
    while vocabulary.slots[slot] != UNKNOWN:
        code = vocabulary.slots[slot]
        known = vocabulary.bounds[code]
        if vocabulary.bounds[code + 1] - known == end - begin and same(
            text, begin, vocabulary.spelling, known, end - begin
        ):
            break
        slot = (slot + 1) & mask
    return slot


@step
def learn(
    vocabulary: Vocabulary, text: Array, begins: Array, ends: Array, seed: Any, codes: Array
) -> None:
    """Fills in `codes`, adding the values that are new. The vocabulary must have room."""
    for value in range(len(begins)):
        begin, end = begins[value], ends[value]
        slot = slot_of(vocabulary, text, begin, end, hash_of(text, begin, end, seed))
        if vocabulary.slots[slot] == UNKNOWN:
            code = vocabulary.size[0]
            at = vocabulary.bounds[code]
            for offset in range(0, end - begin, WORD):
                store_word(vocabulary.spelling, at + offset, load_word(text, begin + offset))
            vocabulary.bounds[code + 1] = at + end - begin
            vocabulary.slots[slot] = code
            vocabulary.size[0] += 1
        codes[value] = vocabulary.slots[slot]


@builder
def encode(text: Array) -> tuple[Cells, Array, Vocabulary]:
    """Reads cells, and codes their values in a vocabulary of their own."""
    cells = read(text)
    values = len(cells.begins)
    slots = 16
    while slots < 2 * values:
        slots *= 2
    vocabulary = Vocabulary(
        np.full(slots, UNKNOWN, np.int32),
        np.empty(values + 1, np.int64),
        np.empty(len(text), np.uint8),
        np.zeros(1, np.int64),
    )
    vocabulary.bounds[0] = 0
    codes = np.empty(values, np.int32)
    learn(vocabulary, text, cells.begins, cells.ends, seed_of(text), codes)
    return cells, codes, vocabulary


@kernel
def identify(text: Array) -> Array:
    """The code of each value in `text`."""
    return encode(text)[1]
