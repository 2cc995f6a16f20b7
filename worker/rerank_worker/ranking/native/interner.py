"""Gives each distinct value a code: 0, 1, 2 and so on. Values are compared, never just hashed."""

from typing import Any, NamedTuple

import numpy as np
import orjson

from rerank_worker.ranking.native.intrinsics import load_word, store_word
from rerank_worker.ranking.native.jit import Array, allocating, inline, kernel, subroutine
from rerank_worker.ranking.native.scanner import WORD, Cells, hash_of, read, same_bytes, seed_of

# This marks an empty bucket, and stands in for the code of a value that a table lacks.
UNKNOWN = -1

_QUOTE = ord('"')
_COMMA = ord(",")


class InternTable(NamedTuple):
    """A hash table from values to codes, with linear probing."""

    # By bucket: a code, or UNKNOWN. At most half are in use, and their number is a power of two.
    buckets: Array
    # The value with code c is `spelling[bounds[c] : bounds[c + 1]]`.
    bounds: Array
    # The bytes of all the values, end to end, with a stride to spare after the last.
    spelling: Array
    # One number: how many codes there are.
    size: Array


@inline
def bucket_of(table: InternTable, text: Array, begin: int, end: int, hashed: int) -> int:
    """Returns the bucket that holds a value's code, or else the empty one where it belongs."""
    length = end - begin
    mask = len(table.buckets) - 1
    bucket = hashed & mask
    while table.buckets[bucket] != UNKNOWN:
        code = table.buckets[bucket]
        known_begin = table.bounds[code]
        known_length = table.bounds[code + 1] - known_begin
        if known_length == length and same_bytes(text, begin, table.spelling, known_begin, length):
            break
        bucket = (bucket + 1) & mask
    return bucket


@subroutine
def intern(
    table: InternTable, text: Array, begins: Array, ends: Array, seed: Any, codes: Array
) -> None:
    """Fills in `codes` for the values in `text`, and adds new ones to the table.

    The table must have room for them all.
    """
    for value in range(len(begins)):
        begin = begins[value]
        end = ends[value]
        bucket = bucket_of(table, text, begin, end, hash_of(text, begin, end, seed))
        if table.buckets[bucket] == UNKNOWN:
            code = table.size[0]
            new_begin = table.bounds[code]
            for offset in range(0, end - begin, WORD):
                store_word(table.spelling, new_begin + offset, load_word(text, begin + offset))
            table.bounds[code + 1] = new_begin + end - begin
            table.buckets[bucket] = code
            table.size[0] += 1
        codes[value] = table.buckets[bucket]


@allocating
def encode(text: Array, are_ids: bool) -> tuple[Cells, Array, InternTable]:
    """Returns the cells of a text, the codes of their values, and a new table of those codes."""
    cells = read(text, are_ids)
    values = len(cells.begins)
    buckets = 16
    while buckets < 2 * values:
        buckets *= 2
    table = InternTable(
        buckets=np.full(buckets, UNKNOWN, np.int32),
        bounds=np.empty(values + 1, np.int64),
        spelling=np.empty(len(text), np.uint8),
        size=np.zeros(1, np.int64),
    )
    table.bounds[0] = 0
    codes = np.empty(values, np.int32)
    intern(table, text, cells.begins, cells.ends, seed_of(text), codes)
    return cells, codes, table


@kernel
def identify(text: Array) -> tuple[Array, Array]:
    """Returns where each cell's ids start in a text from `scanner.write`, and each id's code."""
    cells, codes, _ = encode(text, True)
    return cells.starts, codes


def values_of(table: Any, codes: Array) -> list[str]:
    """Returns the strings that have these codes in an `InternTable`."""
    _, bounds, spelling, _ = table
    joined = _quote_and_join(bounds, spelling, codes.astype(np.int64))
    # The values still have the escapes of JSON.
    values: list[str] = orjson.loads(b"[%b]" % joined[:-1].tobytes())
    return values


@kernel
def _quote_and_join(bounds: Array, spelling: Array, codes: Array) -> Array:
    """Returns the bytes of these values, each in quotes and followed by a comma."""
    size = 0
    for code in codes:
        size += bounds[code + 1] - bounds[code] + 3
    joined = np.empty(size, np.uint8)
    cursor = 0
    for code in codes:
        joined[cursor] = _QUOTE
        cursor += 1
        for index in range(bounds[code], bounds[code + 1]):
            joined[cursor] = spelling[index]
            cursor += 1
        joined[cursor] = _QUOTE
        joined[cursor + 1] = _COMMA
        cursor += 2
    return joined
