"""Topics that exist already: renamed fields and Schema Registry framing."""

import pytest

from tests.pipeline.serving import as_columns, encode, event_of, serve, tagged

EVENT = tagged("x x y", k=2, diversity=0.6)
NAMES = {"request_id": "trace", "candidates": "hits", "id": "item_id", "score": "ctr"}


def renamed(value, names):
    if isinstance(value, dict):
        return {names.get(key, key): renamed(inner, names) for key, inner in value.items()}
    return [renamed(inner, names) for inner in value] if isinstance(value, list) else value


@pytest.mark.parametrize("names", [NAMES, {"k": "size"}, {"id": "score", "score": "id"}])
@pytest.mark.parametrize("event", [EVENT, as_columns(EVENT), EVENT | {"history": [{"id": "a"}]}])
def test_renamed_fields_give_the_same_result(names, event):
    assert serve(renamed(event, names), input={"fields": names}).raw == serve(event).raw


def test_a_field_with_the_usual_name_is_ignored_once_renamed():
    event = event_of([{"id": "row", "sku": "a", "score": 9, "ctr": 1}, {"sku": "b", "ctr": 2}])
    assert serve(event, input={"fields": {"id": "sku", "score": "ctr"}}).ids == ["b", "a"]


def test_payloads_are_not_renamed():
    event = {"trace": "r", "hits": [{"item_id": "a", "payload": {"item_id": 1}}]}
    assert serve(event, input={"fields": NAMES}).result["items"][0]["payload"] == {"item_id": 1}


@pytest.mark.parametrize(
    ("event", "field"),
    [
        ({"trace": "r", "hits": [{"item_id": "a", "ctr": "high"}]}, "hits[0].ctr"),
        ({"trace": "r", "hits": [{"id": "a"}]}, "hits[0].item_id"),
        ({"trace": "r", "hits": {"item_id": ["a"], "ctr": [1, 2]}}, "hits.ctr"),
        ({"trace": "r", "hits": [{"item_id": "a", "embedding": "?"}]}, "hits[0].embedding"),
        ({"hits": []}, "trace"),
    ],
)
def test_errors_name_fields_as_the_producer_does(event, field):
    assert serve(event, input={"fields": NAMES}).error["message"].startswith(field)


@pytest.mark.parametrize("schema_id", [0, 1, ord("{"), 100_042, 2**32 - 1])
def test_a_schema_registry_frame_is_skipped(schema_id):
    framed = b"\0" + schema_id.to_bytes(4, "big") + encode(EVENT)
    assert serve(framed).raw == serve(EVENT).raw


@pytest.mark.parametrize(("k", "diversity"), [(2.0, 1), ("2", "1.0")])
def test_k_and_diversity_may_be_spelt_as_data_frames_and_forms_spell_them(k, diversity):
    assert serve(tagged("x x y", k=k, diversity=diversity)).ids == ["a", "c"]
