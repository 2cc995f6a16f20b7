from hypothesis import given
from hypothesis import strategies as st

from rerank_worker.formats.paths import columns, has_key, read

KEYS = st.sampled_from(["a", "b", "a.b", "b.a"])
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["a", ""]),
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
    column = columns(rows, [path]).get(path, [None] * len(rows))
    assert column == [read(row, path) for row in rows]


def test_within_an_item_a_path_through_a_list_gives_every_value():
    cells = [
        [{"name": "a"}, {"name": None}, {"name": ["b", "c"]}, "stray"],
        [[{"name": "d"}]],
        {"name": "e"},
        [{"name": None}],
        [],
        None,
    ]
    found = columns([{"tags": cell} for cell in cells], ["tags.name", "tags.nmae"])
    assert found["tags.name"] == [["a", "b", "c"], ["d"], "e", None, [], None]
    assert not any(found["tags.nmae"])


def test_a_key_is_there_even_as_a_null_or_behind_one():
    assert has_key([{"a": 1}, {"b": None}], "b")
    assert has_key([{"a": None}, {"a": []}], "a.b")
    assert not has_key([{"a": None}, {"a": {"c": 1}}], "a.b")


def test_columns_may_nest_or_hold_objects():
    table = {"item": {"sku": ["A", "B"]}, "model": [{"p": 1}, None]}
    found = columns(table, ["item.sku", "model.p", "model.q", "other"])
    assert found == {"item.sku": ["A", "B"], "model.p": [1, None]}
