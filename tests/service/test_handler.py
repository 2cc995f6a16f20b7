import orjson

from rerank_worker.config import Settings
from rerank_worker.config.budget import ON_THE_LOOP, TooSlow
from rerank_worker.formats.framing import Incoming
from rerank_worker.pipeline.rank import rank
from rerank_worker.service.handler import Handler
from rerank_worker.service.outcome import Outcome


def event(request_id, count=3, **fields):
    columns = {"id": list(range(count)), "score": list(range(count))} | fields.pop("columns", {})
    return orjson.dumps({"request_id": request_id, "k": 1, "candidates": columns} | fields)


def test_a_fault_in_any_phase_leaves_its_neighbours_served(monkeypatch):
    def buggy(prepared):
        return 1 / 0 if "bug" in prepared.batch.request_ids else rank(prepared)

    monkeypatch.setattr("rerank_worker.service.handler.rank", buggy)
    deep = event("deep")[:-1] + b',"context":' + b"[" * 300 + b"]" * 300 + b"}"
    values = [event("a"), b"{", None, event("p", profile="x"), event("bug"), deep, event("z", 5)]
    outcomes = Handler(Settings()).handle_many(list(map(Incoming, values)))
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
    outcomes = handler.handle_many(list(map(Incoming, [*slow, event("light")])), ON_THE_LOOP)
    assert list(map(type, outcomes)) == [TooSlow, TooSlow, TooSlow, Outcome]
    assert all(handler.handle(value).result for value in slow)
