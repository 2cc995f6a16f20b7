from hypothesis import given
from hypothesis import strategies as st

from rerank_worker.formats.paths import column, columns, read

KEYS = st.sampled_from(["a", "b", "a.b", "b.a"])
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["a", [], [{"a": 1}]]),
    lambda inner: st.dictionaries(KEYS, inner),
    max_leaves=6,
)


def test_a_key_spelt_with_the_dot_wins_at_every_level():
    assert read({"a": {"b": 2}, "a.b": 1}, "a.b") == 1
    assert read({"x": {"a": {"b": 2}, "a.b": 1}}, "x.a.b") == 1
    assert read({"a": {"b": {"c": 2}}, "a.b": {"c": 1}}, "a.b.c") == 1
    assert read({"a": {"b": 2}}, "a.b") == 2


def test_a_path_through_anything_but_objects_finds_nothing():
    assert [read({"a": value}, "a.b") for value in (None, 1, "b", ["b"], [{"b": 1}])] == [None] * 5


@given(st.lists(VALUES, max_size=4), st.lists(KEYS, min_size=1, max_size=2).map(".".join))
def test_a_column_is_what_each_row_has(rows, path):
    assert column(rows, path) == [read(row, path) for row in rows]


def test_columns_may_nest_or_hold_objects():
    table = {"item": {"sku": ["A", "B"]}, "model": [{"p": 1}, None]}
    found = columns(table, ["item.sku", "model.p", "model.q", "other"])
    assert found == {"item.sku": ["A", "B"], "model.p": [1, None]}
