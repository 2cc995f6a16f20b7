"""Columns of ids, categories or attribute values, in a form that compiled code can read.

orjson writes Python lists out far faster than a Python loop can walk them. So columns reach the
kernels as JSON text: a list of columns, each a list of cells. A cell is one item's entry in one
column: null, a value, a list of values, or an object of values and their weights.

This is also where two values become the same. 7, 7.0 and "7" are all read as the text 7. Values
other than ids are in Unicode's NFC form, and "" is no value.
"""

import re
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple
from unicodedata import is_normalized, normalize

import numpy as np
import orjson

from rerank_worker.errors import InputError
from rerank_worker.ranking.native.intrinsics import load_word, popcount
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine

QUOTE, BACKSLASH, COMMA, COLON, NULL, POINT, ZERO, MINUS, EXPONENT = b'"\\,:n.0-e'
OPEN, CLOSE, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
PLAIN, ABSENT, WEIGHTED = range(3)
_LEAST_WEIGHT = 1e-30  # float32 still holds it
WORD = 8
STRIDE = 2 * WORD  # most values fit in one, so loops over them are easy to predict

# Text ends in a secret stride. Values can then be read a stride at a time, and nobody can send
# values that were chosen to share a hash.
_SEED = secrets.token_bytes(STRIDE)
SEED = np.frombuffer(_SEED, np.uint64)[0]
_ESCAPE = re.compile(r"(\\u....|\\.)")
_BYTE = np.dtype(np.uint8)
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Cells(NamedTuple):
    starts: Array  # cell c holds the values starts[c] to starts[c + 1]
    forms: Array  # by cell: PLAIN, ABSENT if it was null, or WEIGHTED
    begins: Array  # where each value lies in the text
    ends: Array
    weights: Array  # by value, and 0 in a plain cell; empty if no cell is weighted


def write_ids(columns: Sequence[Any]) -> Array:
    return np.frombuffer(_as_json(columns) + _SEED, _BYTE)


def write(columns: Sequence[Any]) -> Array:
    """For categories and attributes."""
    json = _as_json(columns)
    if not json.isascii() and not is_normalized("NFC", text := json.decode()):
        # Piece by piece, or an accent could join the last letter of an escape such as \n.
        json = "".join(normalize("NFC", piece) for piece in _ESCAPE.split(text)).encode()
    return np.frombuffer(json + _SEED, _BYTE)


def _as_json(columns: Sequence[Any]) -> bytes:
    try:
        return orjson.dumps(columns)
    except orjson.JSONEncodeError:  # only from Python: JSON that parsed has no lone surrogates
        raise InputError("ids, categories or attributes: not valid Unicode") from None


def value_at(text: Array, begin: int, end: int) -> str:
    return str(orjson.loads(b'"%b"' % text[begin:end].tobytes()))


@kernel
def read(text: Array, are_ids: bool) -> Cells:
    most = len(text) // 2
    starts, forms = np.empty(most + 1, np.int64), np.empty(most, np.uint8)
    begins, ends = np.empty(most, np.int64), np.empty(most, np.int64)
    count, weighted = _split(text, are_ids, starts, forms, begins, ends)
    values = starts[count]
    weights = np.zeros(values if weighted else 0, np.float32)
    for value in range(len(weights)):
        weights[value] = _weight_after(text, begins[value], ends[value])
    return Cells(starts[: count + 1], forms[:count], begins[:values], ends[:values], weights)


@subroutine
def _split(
    text: Array, are_ids: bool, starts: Array, forms: Array, begins: Array, ends: Array
) -> tuple[int, bool]:
    """Fills in the arrays. Gives the number of cells, and whether any is weighted."""
    at = depth = count = values = 0
    in_object = weighted = False
    while at < len(text) - STRIDE:
        byte = text[at]
        if byte == COMMA or byte == CLOSE:  # noqa: SIM109
            depth -= byte == CLOSE
            at += 1
            continue
        if depth == 2:
            starts[count], forms[count] = values, byte == NULL
            count += 1
        if byte == QUOTE:
            begin, end = at + 1, _string_end(text, at + 1)
            begins[values], ends[values], at = begin, end, end + 1
            counts = are_ids or end > begin
            if in_object:
                counts &= _weight_after(text, begin, end) > 0
                at = _bare_end(text, at)
            values += counts
        elif byte == OPEN:
            depth += 1
            at += 1
        elif byte == NULL:
            at += 4
        elif byte == OPEN_OBJECT or byte == CLOSE_OBJECT:  # noqa: SIM109
            in_object = byte == OPEN_OBJECT
            forms[count - 1], weighted = WEIGHTED, True
            depth += 1 if in_object else -1
            at += 1
        else:
            begin, at = at, _bare_end(text, at)
            end = at - 2 if text[at - 2] == POINT and text[at - 1] == ZERO else at
            is_minus_zero = end - begin == 2 and text[begin] == MINUS and text[begin + 1] == ZERO
            begins[values], ends[values] = begin + is_minus_zero, end
            values += 1
    starts[count] = values
    return count, weighted


@subroutine
def _weight_after(text: Array, begin: int, end: int) -> float:
    """The number that follows the value, if that is an object's key. Else 0, as for null."""
    if text[begin - 1] != QUOTE or text[end + 1] != COLON:
        return 0.0
    digits, power, exponent, sign, part = 0.0, 0, 0, 1, 0
    for byte in text[end + 2 : _bare_end(text, end + 2)]:
        if byte == POINT or byte == EXPONENT:  # noqa: SIM109
            part = byte
        elif byte == MINUS:
            sign = -1
        elif ZERO <= byte <= ZERO + 9 and part == EXPONENT:
            exponent = 10 * exponent + byte - ZERO
        elif ZERO <= byte <= ZERO + 9:
            digits, power = 10 * digits + (byte - ZERO), power - (part == POINT)
    return max(digits * 10.0 ** (power + sign * exponent), _LEAST_WEIGHT) if digits else 0.0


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
    while text[at] != COMMA and text[at] != CLOSE and text[at] != CLOSE_OBJECT:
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
