"""Results and metric events as the contract shows them, through the handler and `Reranker`."""

import pytest

from rerank_schemas import CandidateList, DiversifiedList, MetricEvent
from rerank_worker import Reranker
from rerank_worker.config import load_settings
from rerank_worker.errors import InputError
from tests.pipeline.serving import as_columns, encode, ranked, serve, server, tagged

EVENT = tagged("x x y", k=2, user_id="u-7", diversity=0.6)


def test_a_result():
    result = serve(EVENT).result
    assert len(result.pop("config_version")) == 8
    assert result == {
        "schema_version": 1,
        "request_id": "r-1",
        "user_id": "u-7",
        "profile": "default",
        "strategy": "mmr",
        "items": [
            {"id": "a", "score": 3, "rank": 1, "original_rank": 1},
            {"id": "c", "score": 1, "rank": 2, "original_rank": 3},
        ],
        "warnings": [],
    }


def test_a_metric_event():
    served = serve(EVENT)
    shared = ("schema_version", "request_id", "profile", "strategy", "config_version")
    expected = {name: served.result[name] for name in shared}
    expected |= {"outcome": "ok", "candidates": 3, "returned": 2, "warnings": []}
    assert {name: served.metric[name] for name in expected} == expected
    assert MetricEvent.model_validate(served.metric).rerank_us >= 0


@pytest.mark.parametrize(
    "value", [0, False, "", [], {}, 2**64 - 1, -(2**63), 0.1, {"z": [None, "é🎩"], "a": {"b": 1}}]
)
def test_context_and_payload_are_echoed(value):
    event = ranked({"score": 0}, {"payload": value}, context=value)
    for result in (serve(event).result, serve(as_columns(event)).result):
        assert repr(result["context"]) == repr(result["items"][0]["payload"]) == repr(value)
        assert "payload" not in result["items"][1]


def test_config_version_follows_the_profile_alone():
    def version(profile, event=EVENT, **sections):
        return serve(event, profile, **sections).result["config_version"]

    rule = {"type": "cap", "field": "categories", "max": 1}
    profiles = [{}, {"k": 3}, {"diversity": 0.5}, {"rules": [rule]}, {"rules": [rule | {"max": 2}]}]
    assert len(set(map(version, profiles))) == len(profiles)
    assert version({}) == version({"strategy": "mmr"}, tagged("x"), limits={"max_k": 50})


def test_no_event_leaves_a_trace_on_the_next():
    handle = server()
    first = handle(EVENT).raw
    handle(tagged("y z w x", k=1, diversity=0, history=["a"]))
    handle(EVENT | {"k": -1})
    assert handle(EVENT).raw == first


def test_reranker_takes_bytes_a_dict_or_a_model():
    reranker = Reranker(load_settings())
    expected = DiversifiedList.model_validate_json(serve(EVENT).raw)
    for event in (EVENT, as_columns(EVENT)):
        for form in (encode(event), event, CandidateList.model_validate(event)):
            assert reranker.rerank(form) == expected


def test_reranker_reads_a_config_file(tmp_path):
    path = tmp_path / "rerank.toml"
    path.write_text('[profiles.default]\nstrategy = "relevance"\n')
    for given in (path, str(path)):
        assert [item.id for item in Reranker.from_config(given).rerank(EVENT).items] == ["a", "b"]


@pytest.mark.parametrize(
    ("event", "code", "named"),
    [
        (b"{", "invalid_json", "JSON"),
        (EVENT | {"profile": "x"}, "unknown_profile", "profile"),
        (EVENT | {"k": 1001}, "too_large", "max_k"),
        (ranked({}, {"score": float("nan")}), "invalid_event", r"candidates\[1\].score"),
        (ranked({"embedding": [float("inf")]}), "invalid_event", r"candidates\[0\].embedding"),
    ],
)
def test_reranker_raises_what_the_worker_would_report(event, code, named):
    with pytest.raises(InputError, match=named) as raised:
        Reranker(load_settings()).rerank(event)
    assert raised.value.code == code
