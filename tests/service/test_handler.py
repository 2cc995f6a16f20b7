import orjson
import pytest

from rerank_worker.config import Settings
from rerank_worker.config.budget import ON_THE_LOOP, TooSlow
from rerank_worker.pipeline import request
from rerank_worker.service.handler import Handler


def event(request_id, count=3, **fields):
    columns = {"id": list(range(count)), "score": list(range(count))} | fields.pop("columns", {})
    return orjson.dumps({"request_id": request_id, "k": 1, "candidates": columns} | fields)


def test_a_fault_in_any_phase_leaves_its_neighbours_served(monkeypatch):
    run = request.Request.run
    monkeypatch.setattr(
        request.Request, "run", lambda self: 1 / 0 if self.event.request_id == "bug" else run(self)
    )
    deep = event("deep")[:-1] + b',"context":' + b"[" * 300 + b"]" * 300 + b"}"
    values = [event("a"), b"{", None, event("p", profile="x"), event("bug"), deep, event("z", 5)]
    outcomes = list(map(Handler(Settings()).handle, values))
    assert [
        (each.metric["request_id"], each.metric.get("error", {}).get("code")) for each in outcomes
    ] == [
        ("a", None),
        (None, "invalid_json"),
        (None, "tombstone"),
        ("p", "unknown_profile"),
        ("bug", "internal_error"),
        ("deep", "invalid_event"),
        ("z", None),
    ]
    assert [orjson.loads(outcomes[at].result)["items"][0]["id"] for at in (0, -1)] == [2, 4]


def test_slow_events_are_left_for_a_thread_and_served_there():
    profiles = {"cover": {"strategy": "cover"}, "text": {"similarity": {"text": 1}}}
    handler = Handler(Settings.model_validate({"profiles": profiles | {"default": {}}}))
    slow = [
        event("large", context="x" * 2**20),
        event("pairs", 2000, profile="cover"),
        event("text", 50, profile="text", columns={"text": ["abc" * 300] * 50}),
    ]
    with pytest.raises(TooSlow):
        handler.prepare(slow[0], patience=ON_THE_LOOP)
    assert all(handler.prepare(value).is_slow for value in slow[1:])
    assert not handler.prepare(event("light"), patience=ON_THE_LOOP).is_slow
    assert all(handler.handle(value).result for value in slow)
