"""Columns of ids, categories or attribute values, in a form that compiled code can read.

orjson writes Python lists out far faster than a Python loop can walk them, and spells equal
values alike. So columns reach the kernels as JSON text: a list of columns, each a list of cells,
each null, a value or a list of values. A cell is one item's entry in one column.
Quotes are left out, which makes 12 and "12" one value.
"""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from rerank_worker.errors import InputError
from rerank_worker.ranking.native.intrinsics import load_word, popcount
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine

QUOTE, BACKSLASH, COMMA, OPEN, CLOSE, NULL = b'"\\,[]n'
WORD = 8
STRIDE = 2 * WORD  # most values fit in one, so loops over them are easy to predict

# Text ends in a secret stride. Values can then be read a stride at a time, and nobody can send
# values that were chosen to share a hash.
_SEED = secrets.token_bytes(STRIDE)
SEED = np.frombuffer(_SEED, np.uint64)[0]
_BYTE = np.dtype(np.uint8)
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Cells(NamedTuple):
    starts: Array  # cell c holds the values starts[c] to starts[c + 1]
    absent: Array  # whether a cell was null
    begins: Array  # where each value lies in the text
    ends: Array


def write(columns: Sequence[Any]) -> Array:
    try:
        return np.frombuffer(orjson.dumps(columns) + _SEED, _BYTE)
    except orjson.JSONEncodeError:  # only from Python: JSON that parsed has no lone surrogates
        raise InputError("ids, categories or attributes: not valid Unicode") from None


@kernel
def read(text: Array) -> Cells:
    most = len(text) // 2
    cells = Cells(
        np.empty(most + 1, np.int64),
        np.empty(most, np.bool_),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
    )
    count = _split(text, cells)
    values = cells.starts[count]
    return Cells(
        cells.starts[: count + 1], cells.absent[:count], cells.begins[:values], cells.ends[:values]
    )


@subroutine
def _split(text: Array, cells: Cells) -> int:
    at = depth = count = values = 0
    while at < len(text) - STRIDE:
        byte = text[at]
        if byte == COMMA or byte == CLOSE:  # noqa: SIM109
            depth -= byte == CLOSE
            at += 1
            continue
        if depth == 2:
            cells.starts[count] = values
            cells.absent[count] = byte == NULL
            count += 1
        if byte == OPEN:
            depth += 1
            at += 1
        elif byte == NULL:
            at += 4
        else:
            quoted = byte == QUOTE
            cells.begins[values] = at + quoted
            at = _string_end(text, at + 1) if quoted else _bare_end(text, at)
            cells.ends[values] = at
            at += quoted
            values += 1
    cells.starts[count] = values
    return count


@inline
def _marks(word: Any, byte: int) -> Any:
    """A word whose lowest set bit lies in the first byte of `word` that equals `byte`."""
    difference = word ^ (_ONES * np.uint64(byte))
    return (difference - _ONES) & ~difference & _HIGH_BITS


@inline
def _string_end(text: Array, at: int) -> int:
    while True:
        word = load_word(text, at)
        marks = _marks(word, QUOTE) | _marks(word, BACKSLASH)
        if marks == 0:
            at += WORD
            continue
        at += popcount(~marks & (marks - np.uint64(1))) >> 3
        if text[at] == QUOTE:
            return at
        at += 2


@inline
def _bare_end(text: Array, at: int) -> int:
    while text[at] != COMMA and text[at] != CLOSE:
        at += 1
    return at


@inline
def _chunk(text: Array, at: int, left: int) -> Any:
    """The next word of a value that has `left` bytes to go."""
    spare = np.uint64(4 * (WORD - min(max(left, 0), WORD)))  # in halves: a shift by 64 is undefined
    return load_word(text, at) << spare << spare


@inline
def seed_of(text: Array) -> Any:
    return load_word(text, len(text) - STRIDE)


@inline
def _stirred(mixed: Any, chunk: Any) -> Any:
    mixed = (mixed ^ chunk ^ (chunk >> np.uint64(32))) * _MIX
    return mixed ^ (mixed >> np.uint64(29))


@inline
def hash_of(text: Array, begin: int, end: int, seed: Any) -> int:
    mixed = seed + np.uint64(end - begin)
    for at in range(begin, end, STRIDE):
        mixed = _stirred(mixed, _chunk(text, at, end - at))
        mixed = _stirred(mixed, _chunk(text, at + WORD, end - at - WORD))
    return np.int64((mixed * _MIX) >> np.uint64(32))  # type: ignore[return-value]


@inline
def same(text: Array, begin: int, other: Array, other_begin: int, length: int) -> bool:
    differing = np.uint64(0)
    for stride in range(0, length, STRIDE):
        for at in (stride, stride + WORD):
            left = length - at
            differing |= _chunk(text, begin + at, left) ^ _chunk(other, other_begin + at, left)
    return bool(differing == 0)
