"""What holds for nested JSON, Avro and Protobuf alike."""

import json
import math
import sys

import pytest

from rerank_worker import Reranker
from tests.formats.support import (
    INPUTS,
    PROFILE,
    WRITERS,
    as_json,
    as_standard,
    expected_ids,
    from_avro,
    handler_for,
    messages,
    recs,
    with_only,
)

every_format = pytest.mark.parametrize("name", INPUTS)
binary_formats = pytest.mark.parametrize("name", ["avro", "protobuf"])
READERS = {
    "json": json.loads,
    "avro": from_avro,
    "protobuf": lambda data: messages()["shop.Recs"].FromString(data),
}


def with_scores(*scores):
    event = recs(0, len(scores))
    for row, score in zip(event["page"]["recs"], scores, strict=True):
        row["score"] = score
    return event


def written(name, event):
    """JSON, which the Protobuf writer goes through, spells these as strings."""
    if name == "protobuf":
        spelt = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
        for row in event["page"]["recs"]:
            row["score"] = spelt.get(str(row["score"]), row["score"])
    return WRITERS[name](event)


@every_format
def test_lists_and_metrics_are_those_of_the_standard_event(name):
    handler = handler_for(INPUTS[name])
    standard = handler_for({})
    for event in (recs(seed, seed % 15) for seed in range(30)):
        got = handler.handle(WRITERS[name](event))
        wanted = standard.handle(as_json(as_standard(event)))
        assert got.result == wanted.result is not None
        assert got.metric | {"rerank_us": 0} == wanted.metric | {"rerank_us": 0}


@every_format
def test_the_input_shape_keeps_all_but_the_candidates_left_out(name):
    handler = handler_for(INPUTS[name], output={"shape": "input"})
    for event in (recs(seed, seed) for seed in range(10)):
        outcome = handler.handle(WRITERS[name](event))
        wanted = WRITERS[name](with_only(event, expected_ids(event)))
        assert READERS[name](outcome.result) == READERS[name](wanted)


@binary_formats
def test_nan_is_missing_and_minus_infinity_is_masked(name):
    event = with_scores(0.2, math.nan, -math.inf, 0.9)
    result = json.loads(handler_for(INPUTS[name]).handle(written(name, event)).result)
    assert [item["id"] for item in result["items"]] == ["sku-3", "sku-0"]
    assert {each["code"] for each in result["warnings"]} == {"missing_scores", "masked_scores"}


@binary_formats
def test_an_infinitely_good_score_is_refused(name):
    outcome = handler_for(INPUTS[name]).handle(written(name, with_scores(0.2, math.inf)))
    assert outcome.metric["error"]["message"] == "page.recs[1].score: is infinite"


@every_format
def test_errors_use_the_senders_paths(name):
    event = recs(0)
    event["page"]["recs"][3]["embedding"] = b"12345678"
    metric = handler_for(INPUTS[name]).handle(WRITERS[name](event)).metric
    assert metric["error"]["message"].startswith("page.recs[3].embedding: has 2 dimensions")
    assert metric["request_id"] == "r-0"


@every_format
def test_too_many_candidates_are_refused(name):
    handler = handler_for(INPUTS[name], limits={"max_candidates": 11})
    error = handler.handle(WRITERS[name](recs(0))).metric["error"]
    message = "page.recs: 12 items, and limits.max_candidates is 11"
    assert error == {"code": "too_large", "message": message}


@binary_formats
def test_json_sent_to_a_binary_topic_is_refused_and_json_from_a_file_is_served(name):
    handler = handler_for(INPUTS[name])
    event = recs(1)
    assert handler.handle(as_json(event)).metric["error"]["code"] == "invalid_record"
    assert (
        handler.handle_events([as_json(event)])[0].result
        == handler.handle(WRITERS[name](event)).result
    )


@binary_formats
def test_what_send_writes_the_other_library_reads(name):
    event = recs(2)
    value = handler_for(INPUTS[name]).format.encode(json.loads(as_json(event)), "any")
    assert READERS[name](value) == READERS[name](WRITERS[name](event))


@every_format
def test_the_python_api_takes_records_text_and_dicts(name):
    reranker = Reranker(handler_for(INPUTS[name]).settings)
    event = recs(3)
    for form in WRITERS[name](event), as_json(event).decode(), event:
        assert [item.id for item in reranker.rerank(form).items] == expected_ids(event, PROFILE)


@binary_formats
def test_a_missing_extra_is_one_line(name, monkeypatch):
    monkeypatch.setitem(sys.modules, f"rerank_worker.formats.{name}", None)
    with pytest.raises(ValueError, match=rf"^{name} needs an extra: .*\[{name}\]'$"):
        handler_for(INPUTS[name])


@every_format
def test_a_ban_on_a_candidates_own_key_holds(name):
    event = recs(4, 30) | {"k": 30}
    banning = {"rules": [{"type": "exclude", "where": {"adult": True}}]}
    result = handler_for(INPUTS[name], banning).handle(WRITERS[name](event)).result
    allowed = {row["item"]["sku"] for row in event["page"]["recs"] if not row["adult"]}
    assert {item["id"] for item in json.loads(result)["items"]} == allowed
    assert len(allowed) < 30


@binary_formats
def test_the_infinities_swap_roles_for_distances(name):
    handler = handler_for(INPUTS[name], {"lower_is_better": True})
    result = json.loads(handler.handle(written(name, with_scores(0.9, math.inf, 0.2))).result)
    assert [item["id"] for item in result["items"]] == ["sku-2", "sku-0"]
    refused = handler.handle(written(name, with_scores(0.2, -math.inf)))
    assert refused.metric["error"]["message"] == "page.recs[1].score: is infinite"
