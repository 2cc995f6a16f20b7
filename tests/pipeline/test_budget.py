"""All of an event's steps pay from one budget, before they run."""

import pytest

from rerank_worker import InputError, Reranker
from rerank_worker.api.reranker import load_catalog
from rerank_worker.config import load_settings
from rerank_worker.config.budget import ON_A_THREAD, ON_THE_LOOP, TooSlow
from rerank_worker.formats.framing import Incoming
from rerank_worker.service.handler import Handler
from tests.pipeline.serving import encode, event_of, serve

IDS = list(range(25_000))
# One embedding gives every row room for one: 25,000 × 4,096 × 4 bytes is 410 MB.
SPARSE = {"id": IDS, "embedding": [[1] * 4096] + [None] * 24_999}


def boosts(count, match):
    return [{"type": "boost", "add": 1, "where": {f"f{n}": match}} for n in range(count)]


def too_large(served):
    return served.error["code"] == "too_large" and "max_work" in served.error["message"]


def test_what_fits_alone_may_not_fit_together():
    objects = [{"a": 1}] * 900_000
    assert serve(event_of(SPARSE, k=1)).ids == [0]
    assert serve(event_of([], context=objects)).ids == []
    assert too_large(serve(event_of(SPARSE, k=1, context=objects)))


def test_a_second_copy_of_the_embeddings_is_paid_for():
    with_history = event_of(SPARSE, k=1, history=[{"id": "h", "embedding": [1] * 4096}])
    assert too_large(serve(with_history))
    to_rescale = SPARSE | {"embedding": [[1e20] * 4096] + [None] * 24_999}
    assert too_large(serve(event_of(to_rescale, k=1)))
    assert serve(event_of(to_rescale, k=1), limits={"max_work": 10**10}).ids == [0]


def test_a_shadow_gets_what_is_left_and_the_list_is_served():
    served = serve(event_of(SPARSE, k=1), profiles={"default": {"shadow": "b"}, "b": {}})
    assert served.ids == [0]
    assert served.metric["shadow"]["error"]["code"] == "too_large"


def test_an_explanation_cannot_repeat_a_huge_id_for_every_candidate():
    event = event_of({"id": ["x" * 10**6, *IDS], "categories": [1] * 25_001}, k=1)
    assert len(serve(event).ids) == 1
    assert too_large(serve(event | {"explain": True}))
    with pytest.raises(InputError, match="max_work"):
        Reranker().rerank(event | {"explain": True})


def test_the_history_counts_among_the_texts_to_compare():
    rules = [
        {"type": "dedupe", "by": "text", "similarity": 0.9},
        {"type": "cap", "field": "categories", "max": 1, "window": 10_000},
    ]
    history = [{"id": f"h{n}", "text": "a", "categories": n} for n in range(10_000)]
    assert too_large(serve(event_of([{"id": 1, "text": "b"}], rules=rules, history=history)))


def test_values_from_the_catalog_are_paid_for(tmp_path):
    path = tmp_path / "items.jsonl"
    path.write_bytes(encode({"id": "a", "categories": list(range(2000))}))
    reranker = Reranker(load_settings(overrides={"catalog": {"path": path}}))
    assert len(reranker.rerank(event_of({"id": ["a"] * 100})).items) == 1
    with pytest.raises(InputError, match="max_work"):
        reranker.rerank(event_of({"id": ["a"] * 50_000}))


SLOW_TO_READ = {
    "many rules": event_of({"id": list(range(10_000))}, rules=boosts(99, {"gt": 1})),
    "many values": event_of([], context=[1] * 300_000),
    "prices": event_of(
        {"id": [1], "f0": [[f"${n}.50" for n in range(10_000)]]}, rules=boosts(1, {"gt": 1})
    ),
    "embeddings": event_of(SPARSE),
}


@pytest.mark.parametrize("patience", [ON_THE_LOOP, ON_A_THREAD], ids=["loop", "thread"])
@pytest.mark.parametrize("name", SLOW_TO_READ)
def test_an_event_that_would_keep_others_waiting_is_handed_on(name, patience):
    handler = Handler(load_settings())
    with pytest.raises(TooSlow):
        handler.handle(encode(SLOW_TO_READ[name]), patience=patience)


def test_letters_past_latin_1_cost_more_to_compare():
    handler = Handler(
        load_settings(overrides={"profiles": {"default": {"similarity": {"text": 1}}}})
    )

    def is_slow(letter):
        event = event_of({"id": list(range(100)), "text": [letter * 200] * 100})
        return isinstance(handler.handle_many([Incoming(encode(event))], ON_THE_LOOP)[0], TooSlow)

    assert is_slow("語")
    assert not is_slow("é")


def test_a_column_of_the_catalog_is_not_read_on_the_loop(tmp_path):
    path = tmp_path / "items.jsonl"
    path.write_bytes(encode({"id": "a", "price": "$4.50"}))
    catalog = {"path": path, "fields": {"attributes.price": "price"}}
    handler = Handler(load_settings(overrides={"catalog": catalog}))
    load_catalog(handler)
    event = encode(
        event_of([{"id": "a"}], rules=[{"type": "exclude", "where": {"price": {"gt": 4}}}])
    )
    with pytest.raises(TooSlow):
        handler.handle(event, patience=ON_THE_LOOP)
    assert handler.handle(event, patience=ON_A_THREAD).metric["returned"] == 0
    assert handler.handle(event, patience=ON_THE_LOOP).metric["returned"] == 0
