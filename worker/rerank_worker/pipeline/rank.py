"""Runs a profile's strategies on a prepared batch, and measures the lists."""

from dataclasses import replace
from typing import NamedTuple

from rerank_worker.pipeline.prepare import Prepared, boosted
from rerank_worker.pipeline.profile import FALLBACK_SHARES
from rerank_worker.ranking.batch import Selections
from rerank_worker.ranking.metrics import RELEVANCE_KEPT, Measures, measure
from rerank_worker.ranking.relevance import Scale
from rerank_worker.ranking.stages import SCORE_ORDER, run_stages


class Ranking(NamedTuple):
    selections: Selections
    measures: Measures


def rank(prepared: Prepared) -> Ranking:
    """Returns each event's list, and its measures."""
    ranking = _measured(prepared, _select(prepared, 1.0))
    floor = prepared.profile.config.min_relevance
    if not floor:
        return ranking
    # Each list that keeps too little relevance is made again, with less and less diversity.
    for share in (*FALLBACK_SHARES, None):
        is_too_low = ranking.measures.figures[:, RELEVANCE_KEPT] < floor
        if not is_too_low.any():
            break
        selections = list(ranking.selections)
        retried = _select(prepared, share) if share else _in_score_order(prepared)
        for number, selection in enumerate(retried):
            if is_too_low[number]:
                # Score order reads no features, so it cannot tell whether there are any.
                no_features = selection.no_features if share else selections[number].no_features
                selections[number] = selection._replace(no_features=no_features)
        ranking = _measured(prepared, Selections.of(selections, prepared.batch.layout))
    return ranking


def _select(prepared: Prepared, share: float) -> Selections:
    """Returns the lists at a `share` of each event's diversity."""
    batch = prepared.batch
    profile = prepared.profile
    diversities = [event.envelope.diversity for event in prepared.events]
    stages = profile.stages(diversities[0], share)
    if len(stages) == 1 and diversities.count(diversities[0]) == len(diversities):
        return stages[0].select_all(batch)
    each = [
        run_stages(batch[number], profile.stages(diversity, share))
        for number, diversity in enumerate(diversities)
    ]
    return Selections.of(each, batch.layout)


def _in_score_order(prepared: Prepared) -> Selections:
    """Returns the lists that plain scores give, under the rules."""
    scores = prepared.scores
    rows = prepared.items.rows
    scale = Scale(rows.layout, scores.by_score)
    relevance = scores.by_score.relevance
    candidates = boosted(prepared.profile, rows, scores, prepared.matches, scale, relevance)
    return SCORE_ORDER.select_all(replace(prepared.batch, candidates=candidates))


def _measured(prepared: Prepared, selections: Selections) -> Ranking:
    by_score = prepared.scores.by_score
    if prepared.profile.config.order == "score":
        selections = selections.in_order_of(by_score)
    return Ranking(selections, measure(prepared.batch.features, by_score, selections))
