"""The kernels that copy text out of binary records, held to Python's decoder and to orjson."""

import numpy as np
import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank_worker.formats.typed.arrays import as_json
from rerank_worker.formats.typed.columns import NULL, Selected, Texts, lists_of
from rerank_worker.formats.typed.kernels import as_data, is_utf8
from rerank_worker.ranking.native.jit import kernel

TEXTS = st.lists(st.text('ab"\\/ !#[]\0\n\t\x08\x0b\x1f\x7f\x80é商😀', max_size=20), max_size=8)
# These are the bytes at which the table of well-formed sequences changes.
EDGES = [
    0x41,
    0x7F,
    0x80,
    0x8F,
    0x90,
    0x9F,
    0xA0,
    0xBF,
    0xC1,
    0xC2,
    0xE0,
    0xED,
    0xEF,
    0xF0,
    0xF4,
    0xF5,
]


def column_of(texts):
    return Texts(*as_data([text.encode() for text in texts]))


@given(TEXTS)
def test_texts_come_back_as_they_were(texts):
    assert column_of(texts).values() == texts


@given(TEXTS)
def test_texts_are_written_as_orjson_writes_them(texts):
    with_null = Selected(np.array([NULL, *range(len(texts))]), column_of(texts))
    assert orjson.dumps(as_json(with_null, keeps_empty=True)) == orjson.dumps([None, *texts])
    expected = [text or None for text in texts]
    assert orjson.dumps(as_json(column_of(texts))) == orjson.dumps(expected)


@given(st.lists(TEXTS, max_size=5))
def test_lists_are_written_as_orjson_writes_them(lists):
    sizes = np.array(list(map(len, lists)), np.int64)
    column = lists_of(sizes, column_of([text for texts in lists for text in texts]))
    assert orjson.dumps(as_json(column)) == orjson.dumps(lists)
    backwards = Selected(np.array([*reversed(range(len(lists))), NULL]), column)
    assert orjson.dumps(as_json(backwards)) == orjson.dumps([*reversed(lists), None])


@kernel
def _is_utf8(data, begin, end):
    return is_utf8(data, begin, end)


@settings(max_examples=1000)
@given(st.integers(0, 9), st.lists(st.sampled_from(EDGES), max_size=4))
def test_text_is_valid_just_if_python_can_decode_it(padding, edges):
    text = b"a" * padding + bytes(edges)
    # The next value could complete a letter that this one leaves open.
    data, _ = as_data([text, b"\x80\x80\x80"])
    assert _is_utf8(data, 0, len(text)) == (text.decode(errors="ignore").encode() == text)
