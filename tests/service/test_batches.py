"""However events are cut into batches, each gets the outcome that it gets alone."""

import gc
import json
import struct
from functools import cache

import orjson
import pytest
from hypothesis import given, settings

from rerank_worker import InputError, Reranker
from rerank_worker.api.reranker import load_catalog
from rerank_worker.config import load_settings
from rerank_worker.config.budget import ON_THE_LOOP
from rerank_worker.formats.framing import Incoming
from rerank_worker.formats.inputs import read_input
from rerank_worker.formats.json import Json
from rerank_worker.service import engine
from rerank_worker.service.batching import cut, size_in_a_batch
from rerank_worker.service.handler import Handler
from tests.formats import support
from tests.pipeline.serving import encode, event_of, tagged
from tests.ranking import generate
from tests.ranking.generate import RANDOMS, one_in


def figures(outcome):
    metric = {name: value for name, value in outcome.metric.items() if name != "rerank_us"}
    metric.get("shadow", {}).pop("rerank_us", None)
    assert outcome.cause is None, outcome.cause.frames
    return outcome.result, metric


def assert_batches_change_nothing(handler, values, rng):
    alone = [figures(handler.handle(value)) for value in values]
    together = []
    while len(together) < len(values):
        batch = values[len(together) :][: rng.choice([2, 3, 5, 100])]
        together += map(figures, handler.handle_many(list(map(Incoming, batch))))
    assert together == alone


def as_columns(candidates):
    keys = dict.fromkeys(key for candidate in candidates for key in candidate)
    return {key: [candidate.get(key) for candidate in candidates] for key in keys}


def spoil(rng, event):
    """Puts one fault, or one oddity, into an event."""
    candidate = rng.choice(event["candidates"])
    changes = [
        (candidate, "id", None),
        (candidate, "id", "i0"),
        (candidate, "score", "high"),
        (candidate, "score", None),
        (candidate, "score", -1e10),
        (candidate, "price", "cheap"),
        (candidate, "price", "1,5"),
        (candidate, "price", "1,234"),
        (candidate, "Price", 3),
        (candidate, "embedding", [1, 2]),
        (candidate, "embedding", [1e30, 0, 0, 1]),
        (candidate, "categories", [["nested"]]),
        (candidate, "payload", {"url": "u"}),
        (event, "candidates", []),
        (event, "candidates", [{"id": "bare"}, {"id": "too"}]),
        (event, "k", rng.choice([0, -1, 5000])),
        (event, "profile", "unknown"),
    ]
    holder, key, value = rng.choice(changes)
    holder[key] = value


def with_own_values(rng, rules):
    """Returns a request's rules again, with other values and bounds."""
    others = {
        "author": [rng.choice(generate.AUTHORS), 7],
        "id": [f"i{rng.randrange(5)}"],
        "price": rng.choice([{"lt": rng.choice([10, 30])}, [rng.choice([5, 10, 30])]]),
    }
    field = rng.choice(list(others))
    return [*rules, {"type": "exclude", "if_missing": "keep", "where": {field: others[field]}}]


def random_value(rng, extras, request_rules):
    if one_in(rng, 25):
        return rng.choice([b"{", None, b"[]", b"{}"])
    matrix = "matrix" in extras and one_in(rng, 2)
    event = generate.event(rng, history="history" in extras and one_in(rng, 2), matrix=matrix)
    event["request_id"] = rng.randrange(1000)
    optional = {
        "diversity": rng.choice([0.2, 0.9]),
        "explain": True,
        "query_embedding": [1, 0, 1, 0],
        "target": {"news": 2, "other": 1, " ": 1},
    }
    event |= {name: value for name, value in optional.items() if name in extras and one_in(rng, 2)}
    if "query_embedding" in event and one_in(rng, 2):
        for candidate in event["candidates"]:
            del candidate["score"]
    if "rules" in extras:
        event["rules"] = with_own_values(rng, request_rules)
    if one_in(rng, 6):
        spoil(rng, event)
    if "columns" in extras and not one_in(rng, 5):
        event["candidates"] = as_columns(event["candidates"])
    return encode(event)


EXTRAS = [
    "history",
    "matrix",
    "diversity",
    "explain",
    "query_embedding",
    "target",
    "rules",
    "columns",
]
SETTINGS = [
    {"min_relevance": 0.98},
    {"objectives": {"score": 2, "price": -1}},
    {"distinct_n": 1},
    {"history_window": 1},
    {"shadow": "other", "shadow_share": 0.6},
    {"if_missing": "keep"},
]


@pytest.mark.parametrize("name", generate.EVERY)
@settings(max_examples=25)
@given(rng=RANDOMS)
def test_json_events(name, rng, tmp_path_factory):
    profile = generate.profile(rng, name, window=one_in(rng, 3))
    kinds = ("boost", "exclude") if name in generate.WITHOUT_CONSTRAINTS else generate.KINDS
    if one_in(rng, 2):
        profile["rules"] = generate.rules(rng, kinds)
    for more in SETTINGS:
        profile |= more if one_in(rng, 5) else {}
    tables = {"profiles": {"default": profile, "other": {"strategy": "msd"}}}
    if one_in(rng, 4):
        path = tmp_path_factory.getbasetemp() / "batched.jsonl"
        items = [{"id": f"i{n}"} | generate.features(rng, gaps=False) for n in range(1, 8)]
        path.write_text("\n".join(map(json.dumps, items)))
        tables["catalog"] = {"path": path, "unknown_items": rng.choice(["keep", "drop"])}
    handler = Handler(load_settings(overrides=tables))
    load_catalog(handler)
    extras = [extra for extra in EXTRAS if one_in(rng, 3)]
    request_rules = generate.rules(rng, ("boost", "exclude"), most=1) if one_in(rng, 2) else []
    values = [random_value(rng, extras, request_rules) for _ in range(rng.randint(2, 12))]
    assert_batches_change_nothing(handler, values, rng)


def random_record(rng, encoder):
    event = support.recs(rng.randrange(1000), rng.randint(0, 8))
    for row in event["page"]["recs"]:
        if one_in(rng, 12):
            row["item"]["sku"] = rng.choice(["sku-0", "", 'q"\\\n\x01é'])
        if one_in(rng, 12):
            row["score"] = rng.choice(["NaN", "Infinity", "-Infinity"])
            if encoder is support.as_avro:
                row["score"] = float(row["score"])
        if one_in(rng, 20):
            row["embedding"] = rng.choice([b"", b"odd", struct.pack("<3f", 1, 2, float("nan"))])
    value = bytearray(encoder(event))
    if one_in(rng, 6):
        value[rng.randrange(len(value))] = rng.randrange(256)
    return bytes(value)


@cache
def binary_handler(name, rule_count, shape):
    rules = [*support.PROFILE["rules"], {"type": "exclude", "where": {"adult": True}}]
    profile = support.PROFILE | {"rules": rules[:rule_count]}
    return support.handler_for(support.INPUTS[name], profile, output={"shape": shape})


@pytest.mark.parametrize("name", ["avro", "protobuf"])
@settings(max_examples=150)
@given(rng=RANDOMS)
def test_binary_records(name, rng):
    handler = binary_handler(name, rng.randint(0, 2), rng.choice(["list", "input"]))
    encoder = getattr(support, f"as_{name}")
    values = [random_record(rng, encoder) for _ in range(rng.randint(2, 10))]
    assert_batches_change_nothing(handler, values, rng)


@pytest.fixture
def batch_sizes(monkeypatch):
    """The size of each batch that is prepared, whether or not it fails."""
    sizes = []
    prepare = engine.Engine._prepare

    def counted(self, events, *rest):
        sizes.append(len(events))
        return prepare(self, events, *rest)

    monkeypatch.setattr(engine.Engine, "_prepare", counted)
    return sizes


GOOD = encode(tagged("x x y"))
BAD = encode(event_of([{"id": "a", "score": "high"}]))


def served(values, handler=None):
    outcomes = (handler or Handler(load_settings())).handle_many(list(map(Incoming, values)))
    return [outcome.result is not None for outcome in outcomes]


def test_events_share_a_batch_whatever_values_their_rules_name(batch_sizes):
    def banning(item):
        return encode(tagged("x x y", rules=[{"type": "exclude", "where": {"id": [item]}}]))

    outcomes = Handler(load_settings()).handle_many([Incoming(banning(item)) for item in "abc"])
    lists = [{item["id"] for item in orjson.loads(each.result)["items"]} for each in outcomes]
    assert lists == [{"b", "c"}, {"a", "c"}, {"a", "b"}]
    assert batch_sizes == [3]


@pytest.mark.parametrize("name", ["json", "avro", "protobuf"])
def test_sound_records_of_each_format_share_one_batch(name, batch_sizes):
    handler = support.handler_for(support.INPUTS[name])
    values = [getattr(support, f"as_{name}")(support.recs(seed)) for seed in range(10)]
    assert all(served(values, handler))
    assert batch_sizes == [10]


def test_one_bad_event_leaves_most_of_the_others_in_batches(batch_sizes):
    assert served([GOOD] * 20 + [BAD] + [GOOD] * 15) == [True] * 20 + [False] + [True] * 15
    assert batch_sizes.count(1) == 6


def test_bad_events_are_each_tried_no_more_than_three_times(batch_sizes):
    assert not any(served([BAD] * 64))
    assert sum(batch_sizes) == 3 * 64


def test_rerank_many_gives_each_event_what_rerank_does():
    reranker = Reranker()
    events = [GOOD, BAD.decode(), tagged("x y y", request_id="dict"), b"{", GOOD.decode()]
    first, bad, third, broken, last = reranker.rerank_many(iter(events))
    assert [item.id for item in first.items] == ["a", "c", "b"]
    assert (last, third) == (first, reranker.rerank(events[2]))
    assert isinstance(bad, InputError)
    assert (str(bad), broken.code) == ("candidates[0].score: not a number", "invalid_json")
    assert reranker.rerank_many([]) == []


def test_batches_shrink_for_a_profile_whose_events_are_too_slow_together(batch_sizes):
    handler = Handler(load_settings(overrides={"profiles": {"default": {"strategy": "cover"}}}))
    records = [Incoming(encode(event_of({"id": list(range(400))}, k=20)))] * 30
    assert all(outcome.result for outcome in handler.handle_many(records, ON_THE_LOOP))
    assert sum(batch_sizes) > len(records)
    for _ in range(2):
        batch_sizes.clear()
        handler.handle_many(records, ON_THE_LOOP)
    assert sum(batch_sizes) == len(records)
    assert max(batch_sizes) > 1


def test_refused_events_are_freed_without_the_collector():
    handler = Handler(load_settings())
    values = [GOOD, BAD, b"{", b"{}", None]
    served(values, handler)
    gc.collect()
    gc.disable()
    try:
        served(values, handler)
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_a_table_of_long_lists_is_not_held_many_lists_at_a_time(tmp_path):
    rows = (f"{user},{item},1" for user in range(3) for item in range(5000))
    (tmp_path / "recs.csv").write_text("\n".join(["user_id,id,score", *rows]))
    events = [event for _, event in read_input(tmp_path / "recs.csv", load_settings())]
    assert list(map(len, cut(events, size_in_a_batch, Json.batch_bytes))) == [1, 1, 1]
