"""A ban on a field that is not there, or not there under that name."""

import json

import pytest

from rerank_worker.errors import ConfigError, InputError
from rerank_worker.formats.inputs import read_input
from tests.bans.ways import ITEM, Worker, avro_event_schema, served
from tests.catalog.support import Shop, answer, excluding, ids, loaded, scored, written
from tests.pipeline.forms import by_score, each_form, each_inline_form, exclude
from tests.pipeline.serving import event_of, ranked, serve

FLAGGED = ranked({"adult": True}, {"adult": False}, {})


@each_inline_form
@pytest.mark.parametrize("match", [True, "x", ["x", 1], {"gt": 17}, {"gt": 17, "not": 21}])
def test_a_misspelt_field_is_refused_with_the_nearest_keys(send, match):
    error = send(FLAGGED, by_score(exclude(adlut=match))).error
    assert error["code"] == "invalid_event"
    assert "no candidate has adlut; the nearest keys are adult, " in error["message"]
    assert "if_missing" in error["message"]


@each_form
@pytest.mark.parametrize(("if_missing", "kept"), [(None, "bc"), ("keep", "bc"), ("exclude", "b")])
def test_an_item_with_no_value_for_a_known_field(send, if_missing, kept):
    rule = exclude(adult=True) | {"if_missing": if_missing}
    assert send(FLAGGED, by_score(rule)).ids == list(kept)


@pytest.mark.parametrize("nothing", [None, "", " ", [], [None]])
def test_every_spelling_of_nothing_is_missing_but_makes_the_field_known(nothing):
    event = ranked({"rating": nothing}, {})
    for match in "R", {"gt": 17}, True:
        assert serve(event, by_score(exclude(rating=match))).ids == ["a", "b"]
        assert serve(event, by_score(exclude(rating=match), if_missing="exclude")).ids == []


def test_a_profiles_default_holds_for_its_bans_and_its_requests_unless_they_have_their_own():
    event = ranked({}, {})
    brought = event | {"rules": [exclude(author="x")]}
    assert serve(brought).error["message"].startswith("request.rules[0] (exclude): no candidate")
    assert serve(brought, by_score(exclude(adult=True), if_missing="keep")).ids == ["a", "b"]
    strict = exclude(adult=True) | {"if_missing": "exclude"}
    assert serve(event, by_score(strict, if_missing="keep")).ids == []


@pytest.mark.parametrize(
    ("match", "kept"), [({"not": "x"}, ""), ({"exists": False}, ""), ({"exists": True}, "ab")]
)
@pytest.mark.parametrize("if_missing", [None, "keep", "exclude"])
def test_a_condition_about_missing_values_decides_for_itself(match, kept, if_missing):
    profile = by_score(exclude(adlut=match), if_missing=if_missing)
    assert serve(ranked({}, {}), profile).ids == list(kept)


def test_an_empty_list_is_never_refused_and_other_rules_only_warn():
    assert serve(event_of([]), by_score(exclude(adlut=True))).ids == []
    boost = {"type": "boost", "add": 1, "where": {"adlut": True}}
    assert "rule_field_missing" in serve(FLAGGED, by_score(boost)).warnings


@pytest.mark.parametrize(
    "event",
    [
        ranked({"attributes": None}, {}),
        ranked({}, {}, history=[{"id": "z", "adult": True}]),
        ranked({}, {}, adult=True),
        ranked({"payload": {"adult": True}}),
    ],
)
def test_a_field_elsewhere_in_the_event_is_not_known(event):
    assert "no candidate has adult" in serve(event, by_score(exclude(adult=True))).error["message"]


@each_inline_form
def test_a_key_that_only_some_candidates_spell_otherwise_is_refused(send):
    event = ranked({"is_adult": False}, {"Is Adult": True})
    message = send(event, by_score(exclude(is_adult=True))).error["message"]
    assert "reads is_adult, which a candidate spells Is Adult" in message


def test_a_mapped_path_that_leads_nowhere_is_refused():
    mapping = {"fields": {"attributes.author": "by.hnadle"}}
    event = ranked({"by": {"handle": "x"}}, {"by": None})
    message = serve(event, by_score(exclude(author="x")), input=mapping).error["message"]
    assert "the nearest keys are by.handle" in message


AUTHORS = ({"handle": "x"}, {"handle": None}, None, {}, {"handle": "y"})


@pytest.mark.parametrize("authors", [AUTHORS, AUTHORS[1:3], AUTHORS[2:3]])
def test_a_null_on_a_mapped_path_is_no_value(authors, write):
    event = ranked(*({"author": author} for author in authors))
    expected = [item["id"] for item in event["candidates"] if item["author"] != AUTHORS[0]]
    mapping = {"fields": {"attributes.author": "author.handle"}}
    assert serve(event, by_score(exclude(author="x")), input=mapping).ids == expected

    lines = [*event["candidates"], {"id": "other", "author": {"handle": "z"}}]
    path = write("items.jsonl", "".join(json.dumps(item) + "\n" for item in lines))
    handler = loaded(path, profiles=excluding(author="x"), input=mapping)
    assert ids(answer(handler, scored(*"abcde"[: len(authors)]))) == expected


@pytest.mark.parametrize("holder", ["payload", "attributes", "meta"])
def test_a_rule_may_name_a_path(holder):
    event = ranked({holder: {"flags": {"adult": True}}}, {holder: {"flags": None}})
    assert serve(event, by_score(exclude(**{f"{holder}.flags.adult": True}))).ids == ["b"]


def test_a_rule_on_a_list_of_objects_is_told_to_name_a_key():
    message = serve(ranked({"tags": [{"name": "x"}]}), by_score(exclude(tags="x"))).error["message"]
    assert message.startswith("candidates[0].tags: ")
    assert '"tags.KEY"' in message


@pytest.mark.parametrize(
    ("name", "content", "is_known"),
    [
        ("a.csv", "id,adult\na,\nb,\nz,1\n", True),
        ("a.csv", "id,adult\na,\nb,\n", False),
        ("a.csv", "id,is_adult\na,1\nb,0\n", False),
        ("a.jsonl", '{"id": "a", "adult": null}\n{"id": "b"}\n', True),
        ("a.jsonl", '{"id": "a", "attributes": {"adult": null}}\n{"id": "b"}\n', True),
        ("a.jsonl", '{"id": "a", "attributes": {"adlut": true}}\n{"id": "b"}\n', False),
    ],
)
def test_a_catalog_makes_a_field_known_if_an_item_has_it(write, name, content, is_known):
    handler = loaded(write(name, content), profiles=excluding(adult=True))
    if is_known:
        assert ids(answer(handler, scored("a", "b"))) == ["a", "b"]
    else:
        with pytest.raises(InputError, match=r"no item of the catalog has adult; .* \S*ad"):
            answer(handler, scored("a", "b"))


def test_items_that_a_catalog_lacks_are_left_out_and_not_refused():
    assert ids(Shop(**by_score(exclude(adult=True))).answer(scored("a", "b"))) == []


def test_a_requests_ban_is_refused_only_on_a_column_that_was_not_loaded(write):
    handler = loaded(write("a.csv", "id,Seller\na,x\nb,y\n"))
    partly_given = [{"id": "a"}, {"id": "b", "seller": "y"}]
    with pytest.raises(InputError, match="the catalog has not loaded it"):
        answer(handler, partly_given, rules=[exclude(seller="x") | {"if_missing": "keep"}])
    sparse = exclude(hidden=True) | {"if_missing": "keep"}
    assert ids(answer(handler, scored("a", "b"), rules=[sparse])) == ["a", "b"]


def test_a_schema_makes_its_fields_known_even_where_they_are_unset(tmp_path):
    flags = {"type": "record", "name": "Flags", "fields": [{"name": "hidden", "type": "boolean"}]}
    fields = [*ITEM["fields"][:2], {"name": "attributes", "type": ["null", flags]}]
    schema = avro_event_schema(ITEM | {"fields": fields})
    items = [{"id": "a"}]
    assert Worker(tmp_path, [exclude(hidden=True)]).avro(items, schema) == ["a"]
    assert Worker(tmp_path, [exclude(rating={"lt": 3}, weight=1)]).protobuf(items) == ["a"]
    with pytest.raises(InputError, match="no candidate has hiden"):
        Worker(tmp_path, [exclude(hiden=True)]).avro(items, schema)
    # A map, such as this message's attributes, could have any key, and so vouches for none.
    with pytest.raises(InputError, match="no candidate has ratng"):
        Worker(tmp_path, [exclude(ratng={"lt": 3})]).protobuf(items)


def test_a_table_is_one_source_for_all_of_its_lists(tmp_path):
    rows = ["u,a,1,,01/02/2026", "u,b,0,,02/01/2026", "v,c,1,yes,31/01/2026"]
    path = written(tmp_path / "t.csv", "\n".join(["user_id,id,score,adult,day", *rows]))
    handler = Worker(tmp_path, [exclude(adult=True), exclude(day={"gt": "2026-01-31"})]).handler()
    events = read_input(path, handler.settings)
    assert [served(handler.handle_events([event])[0]) for _, event in events] == [["b"], []]


def test_a_tables_value_that_a_ban_cannot_read_stops_it_before_any_list(tmp_path):
    path = written(tmp_path / "t.csv", "user_id,id,score,adult\nu,a,1,no\nv,b,1,maybe\n")
    with pytest.raises(ConfigError, match="line 3, column adult: 'maybe' is not a flag"):
        read_input(path, Worker(tmp_path, [exclude(adult=True)]).handler().settings)


@pytest.mark.parametrize("history", [["z"], [{"id": "z"}], {"id": ["z"]}])
def test_a_cap_cannot_count_a_history_of_bare_ids(history):
    cap = {"type": "cap", "field": "author", "max": 1, "window": 3}
    event = ranked({"author": "x"}, {"author": "y"}, history=history)
    assert "history_unknown" in serve(event, by_score(cap)).warnings
    message = serve(event, by_score(cap | {"hard": True})).error["message"]
    assert message.startswith("history")
    assert "has only an id, and rules[0] (cap) must count its author" in message


@pytest.mark.parametrize(
    ("history", "window", "expected"),
    [
        (["a"], 2, "cb"),
        (["z", {"id": "y", "author": "x"}], 2, "ca"),
        ([{"id": "z", "author": None}], 2, "ac"),
        (["z"], None, "ac"),
    ],
)
def test_a_history_that_a_cap_can_count_or_does_not_reach_is_served(history, window, expected):
    cap = {"type": "cap", "field": "author", "max": 1, "window": window, "hard": True}
    event = ranked({"author": "x"}, {"author": "x"}, {"author": "y"}, history=history, k=2)
    assert serve(event, by_score(cap)).ids == list(expected)


def test_a_ban_on_any_row_of_a_repeated_id_leaves_it_out():
    event = ranked(
        {"id": "x"}, {"id": "y", "adult": False}, {"id": "x", "adult": True}, {"id": "z"}
    )
    assert serve(event, by_score(exclude(adult=True))).ids == ["y", "z"]


def test_a_ban_on_a_standard_field_is_kept_or_refused():
    event = ranked({"payload": "x", "embedding": [1]}, {"payload": "y", "embedding": [2]})
    assert serve(event, by_score(exclude(payload="x"))).ids == ["b"]
    assert "no candidate has" in serve(event, by_score(exclude(embedding=1))).error["message"]


def test_a_catalogs_attribute_that_is_spelt_otherwise_is_a_bad_row(write):
    lines = '{"id": 1, "attributes": {"adult": false}}\n{"id": 2, "attributes": {"Adult": true}}\n'
    with pytest.raises(ConfigError, match=r"line 2, column attributes\.Adult: spell it adult"):
        loaded(write("a.jsonl", lines), profiles=excluding(adult=True))


def test_a_list_that_a_json_catalog_has_as_text_is_refused_under_a_ban_on_a_part(write):
    path = write("a.jsonl", '{"id": "a", "categories": "Adult|Drama"}\n')
    with pytest.raises(
        ConfigError, match=r"line 1, column categories: 'Adult\|Drama' is ambiguous"
    ):
        loaded(path, profiles=excluding(categories="adult"))
    handler = loaded(
        path, {"separators": {"categories": "|"}}, profiles=excluding(categories="adult")
    )
    assert ids(answer(handler, scored("a"))) == []
