"""Gives each distinct value a code: 0, 1, 2 and so on. Values are compared, never just hashed."""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.native.intrinsics import load_word, store_word
from rerank_worker.ranking.native.jit import Array, allocating, inline, kernel, subroutine
from rerank_worker.ranking.native.scanner import (
    WORD,
    Cells,
    hash_of,
    read,
    same,
    seed_of,
    value_at,
    write,
)

UNKNOWN = -1


class InternTable(NamedTuple):
    buckets: Array  # a hash table of codes, at most half full; its length is a power of two
    bounds: Array  # value c is spelling[bounds[c] : bounds[c + 1]]
    spelling: Array  # with a stride to spare at the end
    size: Array  # one number: how many codes there are


@inline
def bucket_of(table: InternTable, text: Array, begin: int, end: int, hashed: int) -> int:
    """The bucket that holds the value's code, or else the empty one where it belongs."""
    mask = len(table.buckets) - 1
    bucket = hashed & mask
    while table.buckets[bucket] != UNKNOWN:
        code = table.buckets[bucket]
        known = table.bounds[code]
        if table.bounds[code + 1] - known == end - begin and same(
            text, begin, table.spelling, known, end - begin
        ):
            break
        bucket = (bucket + 1) & mask
    return bucket


@subroutine
def intern(
    table: InternTable, text: Array, begins: Array, ends: Array, seed: Any, codes: Array
) -> None:
    """Fills in `codes`, adding the values that are new. The table must have room."""
    for value in range(len(begins)):
        begin, end = begins[value], ends[value]
        bucket = bucket_of(table, text, begin, end, hash_of(text, begin, end, seed))
        if table.buckets[bucket] == UNKNOWN:
            code = table.size[0]
            at = table.bounds[code]
            for offset in range(0, end - begin, WORD):
                store_word(table.spelling, at + offset, load_word(text, begin + offset))
            table.bounds[code + 1] = at + end - begin
            table.buckets[bucket] = code
            table.size[0] += 1
        codes[value] = table.buckets[bucket]


@allocating
def encode(text: Array, are_ids: bool) -> tuple[Cells, Array, InternTable]:
    """Reads cells, and codes their values in a table of their own."""
    cells = read(text, are_ids)
    values = len(cells.begins)
    buckets = 16
    while buckets < 2 * values:
        buckets *= 2
    table = InternTable(
        np.full(buckets, UNKNOWN, np.int32),
        np.empty(values + 1, np.int64),
        np.empty(len(text), np.uint8),
        np.zeros(1, np.int64),
    )
    table.bounds[0] = 0
    codes = np.empty(values, np.int32)
    intern(table, text, cells.begins, cells.ends, seed_of(text), codes)
    return cells, codes, table


@kernel
def identify(text: Array) -> Array:
    """The code of each id in `text`."""
    return encode(text, True)[1]


def distinct_values(cell: Any) -> list[str]:
    """A cell's values as ranking tells them apart."""
    text = write([[cell]])
    _, _, begins, ends, _ = read(text, False)
    return list(dict.fromkeys(value_at(text, *span) for span in zip(begins, ends, strict=True)))
