"""Kernels that copy values out of the bytes of a batch's records."""

from itertools import accumulate, pairwise

import numpy as np

from rerank_worker.ranking.native.intrinsics import load_word, store_word
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine
from rerank_worker.ranking.native.scanner import WORD

# Bytes are read a word at a time, so a batch's records are followed by this.
PADDING = bytes(WORD)
# The first two columns of a table of spans.
BEGIN = 0
END = 1

_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_SPACE = ord(" ")
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
# By control character: the letter that stands for it after a backslash, as orjson writes it.
_ESCAPES = np.frombuffer(b"uuuuuuuubtnufr" + b"u" * 18, np.uint8)
_LONGEST_ESCAPE = len(r"\u0000")
_NULL = np.frombuffer(b"null\0\0\0\0", np.uint64)[0]
_EACH_BYTE = np.uint64(0x0101010101010101)
_HIGH_BITS = np.uint64(0x8080808080808080)


def as_data(values: list[bytes]) -> tuple[Array, Array]:
    """Returns some records' values end to end, as these kernels read them, and the span of each."""
    bounds = list(accumulate(map(len, values), initial=0))
    spans = np.array(list(pairwise(bounds)), np.int64).reshape(-1, 2)
    return np.frombuffer(b"".join([*values, PADDING]), np.uint8), spans


@kernel
def joined(data: Array, spans: Array, zeros: int) -> Array:
    """Returns the bytes in these spans end to end, each followed by up to a word of zeros."""
    size = 0
    for row in range(len(spans)):
        size += spans[row, END] - spans[row, BEGIN] + zeros
    result = np.empty(size + 2 * WORD, np.uint8)
    cursor = 0
    for row in range(len(spans)):
        length = spans[row, END] - spans[row, BEGIN]
        for offset in range(0, length, WORD):
            store_word(result, cursor + offset, load_word(data, spans[row, BEGIN] + offset))
        store_word(result, cursor + length, np.uint64(0))
        cursor += length + zeros
    return result[:size]


@kernel
def json_of_texts(data: Array, spans: Array, rows: Array, keeps_empty: bool) -> Array:
    """Returns the texts in these rows as a JSON array, exactly as orjson would write them.

    A negative row is a null, and so is an empty text unless it `keeps_empty`.
    """
    size = 0
    for row in rows:
        size += _room_for(spans, row, row + 1)
    text = np.empty(size + _LONGEST_ESCAPE * len(rows) + 2 * WORD, np.uint8)
    text[0] = ord("[")
    cursor = 1
    for row in rows:
        if row < 0 or not (keeps_empty or spans[row, END] > spans[row, BEGIN]):
            cursor = _write_null(text, cursor)
        else:
            cursor = _write_string(data, spans[row, BEGIN], spans[row, END], text, cursor)
    return text[: _close(text, cursor) - 1]


@kernel
def json_of_lists(data: Array, spans: Array, firsts: Array, sizes: Array) -> Array:
    """Returns lists of texts as a JSON array of arrays. A negative size is a null."""
    size = 0
    for cell in range(len(sizes)):
        size += _room_for(spans, firsts[cell], firsts[cell] + sizes[cell])
    text = np.empty(size + _LONGEST_ESCAPE * len(sizes) + 2 * WORD, np.uint8)
    text[0] = ord("[")
    cursor = 1
    for cell in range(len(sizes)):
        if sizes[cell] < 0:
            cursor = _write_null(text, cursor)
            continue
        text[cursor] = ord("[")
        cursor += 1
        for row in range(firsts[cell], firsts[cell] + sizes[cell]):
            cursor = _write_string(data, spans[row, BEGIN], spans[row, END], text, cursor)
        cursor = _close(text, cursor)
    return text[: _close(text, cursor) - 1]


@inline
def _room_for(spans: Array, first: int, end: int) -> int:
    """Returns the most bytes that these rows take as JSON. Room that is not used costs nothing."""
    size = 0
    for row in range(max(first, 0), end):
        size += _LONGEST_ESCAPE * (spans[row, END] - spans[row, BEGIN]) + len('"",')
    return size


@inline
def _write_null(text: Array, cursor: int) -> int:
    store_word(text, cursor, _NULL)
    text[cursor + 4] = ord(",")
    return cursor + 5


@inline
def _close(text: Array, cursor: int) -> int:
    """Writes the end of an array over the comma after its last value, and then a comma."""
    if text[cursor - 1] == ord(","):
        cursor -= 1
    text[cursor] = ord("]")
    text[cursor + 1] = ord(",")
    return cursor + 2


@inline
def _write_string(data: Array, begin: int, end: int, text: Array, cursor: int) -> int:
    """Writes a string in quotes and a comma, and returns where they end."""
    text[np.uint64(cursor)] = _QUOTE
    cursor += 1
    special = np.uint64(0)
    for offset in range(0, end - begin, WORD):
        word = load_word(data, begin + offset)
        store_word(text, cursor + offset, word)
        special |= _special_bytes(word) & _first_bytes(end - begin - offset)
    cursor = _write_escaped(data, begin, end, text, cursor) if special else cursor + end - begin
    text[np.uint64(cursor)] = _QUOTE
    text[np.uint64(cursor + 1)] = ord(",")
    return cursor + 2


@inline
def _first_bytes(count: int) -> np.uint64:
    """Returns a mask of the high bits of a word's first `count` bytes, which is 1 or more."""
    return _HIGH_BITS >> np.uint64(8 * (WORD - min(count, WORD)))


@inline
def _special_bytes(word: np.uint64) -> np.uint64:
    """Returns a word in which the first byte that JSON must escape has its high bit set."""
    quotes = word ^ (_EACH_BYTE * np.uint64(_QUOTE))
    backslashes = word ^ (_EACH_BYTE * np.uint64(_BACKSLASH))
    # A subtraction borrows only from a byte that is less than what is taken from it.
    borrows = (word - _EACH_BYTE * np.uint64(_SPACE)) | (quotes - _EACH_BYTE)
    return (borrows | (backslashes - _EACH_BYTE)) & ~word


@subroutine
def _write_escaped(data: Array, begin: int, end: int, text: Array, cursor: int) -> int:
    for byte in data[begin:end]:
        if byte == _QUOTE or byte == _BACKSLASH:  # noqa: SIM109
            text[cursor] = _BACKSLASH
            cursor += 1
        if byte >= _SPACE:
            text[cursor] = byte
            cursor += 1
            continue
        text[cursor] = _BACKSLASH
        text[cursor + 1] = _ESCAPES[byte]
        cursor += 2
        if _ESCAPES[byte] == ord("u"):
            text[cursor] = text[cursor + 1] = _HEX_DIGITS[0]
            text[cursor + 2] = _HEX_DIGITS[byte >> 4]
            text[cursor + 3] = _HEX_DIGITS[byte & 15]
            cursor += 4
    return cursor


@inline
def is_utf8(data: Array, begin: int, end: int) -> bool:
    """Returns whether these bytes are valid UTF-8."""
    if end + WORD > len(data):
        return _has_valid_sequences(data, begin, end)
    high_bits = np.uint64(0)
    for cursor in range(begin, end, WORD):
        high_bits |= load_word(data, cursor) & _first_bytes(end - cursor)
    return not high_bits or _has_valid_sequences(data, begin, end)


@subroutine
def _has_valid_sequences(data: Array, cursor: int, end: int) -> bool:
    """Checks each sequence against the table of well-formed ones in the Unicode Standard."""
    while cursor < end:
        lead = data[cursor]
        cursor += 1
        if lead < 0x80:
            continue
        following = 1 if lead < 0xE0 else 2 if lead < 0xF0 else 3
        if lead < 0xC2 or lead > 0xF4 or cursor + following > end:
            return False
        # These bounds leave out overlong forms, surrogates, and all that is past U+10FFFF.
        lowest = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        highest = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        for byte in data[cursor : cursor + following]:
            if byte < lowest or byte > highest:
                return False
            lowest = 0x80
            highest = 0xBF
        cursor += following
    return True


def warm_up() -> None:
    """Compiles or loads these kernels before a record needs them."""
    data, spans = as_data([])
    rows = np.zeros(0, np.int64)
    joined(data, spans, 0)
    json_of_texts(data, spans, rows, False)
    json_of_lists(data, spans, rows, rows)
