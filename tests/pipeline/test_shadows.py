"""A shadow ranks an event a second time, and shows only in the metric event."""

from pkgutil import resolve_name

import pytest

from rerank_schemas import MetricEvent
from rerank_worker.config import load_settings
from rerank_worker.config.budget import ON_THE_LOOP, TooSlow
from rerank_worker.service.handler import Handler
from tests.pipeline.serving import encode, ranked, serve, server, tagged

PLAIN = {"strategy": "relevance"}
VARIED = {"diversity": 0.9}
EVENT = tagged("x x x x y z", k=4)
RICH = ranked(
    *(
        {"categories": [tag], "embedding": [at + 1, 3 - at], "text": tag * at, "price": price}
        for at, (tag, price) in enumerate(zip("xxyzx", [1, 2, "free", 4, 5], strict=True))
    ),
    k=3,
    explain=True,
    history=[{"id": "z", "categories": ["y"]}],
    rules=[{"type": "cap", "field": "categories", "max": 2}],
)


def shadowed(shadow, profile=PLAIN, share=1, **sections):
    own = profile | {"shadow": "trial", "shadow_share": share}
    return server(profiles={"default": own, "trial": shadow}, **sections)


def untimed(metric):
    return {name: value for name, value in metric.items() if name not in ("shadow", "rerank_us")}


def test_the_metric_event_has_the_figures_that_the_shadow_would_serve_with():
    served = shadowed(VARIED)(EVENT)
    alone = serve(EVENT, VARIED)
    assert (served.ids, alone.ids) == (list("abcd"), list("aefb"))
    shadow = served.metric["shadow"]
    assert (shadow["profile"], shadow["overlap"]) == ("trial", 2 / 4)
    for name in ("strategy", "config_version", "returned", "after", "relevance_kept", "warnings"):
        assert shadow[name] == alone.metric[name]
    assert MetricEvent(**served.metric).shadow.model_dump(exclude_unset=True) == shadow


@pytest.mark.parametrize(
    ("shadow", "event", "overlap"),
    [
        (PLAIN | {"k": 1}, tagged("x x x x"), 1 / 4),
        (PLAIN | {"lower_is_better": True}, ranked({"id": 1}, {"id": "1"}), 1),
        (PLAIN, tagged(""), None),
    ],
)
def test_overlap_is_the_share_of_the_served_ids(shadow, event, overlap):
    assert shadowed(shadow)(event).metric["shadow"]["overlap"] == overlap


@pytest.mark.parametrize("shape", ["list", "input"])
@pytest.mark.parametrize(
    ("shadow", "code"),
    [
        ({"similarity": {"text": 1, "embedding": 1}, "normalize": "rank"}, None),
        ({"rules": [{"type": "exclude", "where": {"categories": "x"}}]}, None),
        ({"lower_is_better": True, "shadow": "default"}, None),
        ({"rules": [{"type": "exclude", "where": {"price": {"lt": 3}}}]}, "invalid_event"),
        ({"similarity": {"text": 1}}, "too_large"),
    ],
)
def test_it_changes_nothing_else_even_when_it_fails(shadow, code, shape):
    limits = {"max_candidates_all_pairs": 2} if code == "too_large" else {}
    sections = {"limits": limits, "output": {"shape": shape}}
    served = shadowed(shadow, VARIED, **sections)(RICH)
    alone = serve(RICH, VARIED, **sections)
    assert served.raw is not None
    assert (served.raw, untimed(served.metric)) == (alone.raw, untimed(alone.metric))
    error = MetricEvent(**served.metric).shadow.error
    assert (error and error.code) == code
    if code:
        assert error.message == serve(RICH, shadow, **sections).error["message"]


@pytest.mark.parametrize(
    "step", ["rerank_worker.service.engine.prepare", "rerank_worker.pipeline.shadows.rank"]
)
def test_a_bug_in_the_shadow_spares_the_list_and_quotes_nothing(monkeypatch, step):
    real = resolve_name(step)

    def broken(*arguments):
        done = real(*arguments)
        prepared = done if step.endswith("prepare") else arguments[0]
        if prepared.profile.name == "trial":
            raise KeyError("a user's secret")
        return done

    monkeypatch.setattr(step, broken)
    outcome = handler(default=PLAIN | {"shadow": "trial"}, trial=VARIED).handle(encode(EVENT))
    assert (outcome.result, outcome.metric["outcome"]) == (serve(EVENT, PLAIN).raw, "ok")
    assert outcome.metric["shadow"]["error"]["code"] == "internal_error"
    assert outcome.cause.error == "KeyError"
    assert "secret" not in str(outcome.metric)


def test_a_share_is_sampled_alike_on_replay_and_a_larger_one_holds_it():
    def sample(share):
        handle = shadowed(VARIED, share=share)
        return {n for n in range(1000) if "shadow" in handle(EVENT | {"request_id": n}).metric}

    assert len(sample(0.2)) == pytest.approx(200, abs=40)
    assert set() == sample(0) < sample(0.2) == sample(0.2) < sample(0.5)


def handler(**profiles):
    return Handler(load_settings(overrides={"profiles": profiles}))


def test_its_work_can_send_an_event_to_a_thread():
    event = encode(ranked(*({"id": n, "text": f"{n} words" * 20} for n in range(1000))))
    by_text = {"similarity": {"text": 1}}
    assert handler(default={}, trial=by_text).handle(event, patience=ON_THE_LOOP).result
    with pytest.raises(TooSlow):
        handler(default={"shadow": "trial"}, trial=by_text).handle(event, patience=ON_THE_LOOP)
