"""What the events' scores and features are like, found before the search. No label is read."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from rerank_worker.ranking.relevance import Normalization
from rerank_worker.ranking.similarity import all_pairs, featured
from rerank_worker.tuning.dataset import Query
from rerank_worker.tuning.replay import Replay
from rerank_worker.tuning.space import SearchSpace, Setting

_COMPARABLE = 100  # how many times wider one list's scores may range than another's
_WIDEST = 1e9  # beyond this range, or below its inverse, diversity has too few digits to tune
_LISTS, _CANDIDATES = 200, 50  # whose pairs stand for the rest
_WEAK_SPREAD = 0.08  # the standard deviation of similarity; film genres have about 0.2


def relevance_ranges(
    replay: Replay, space: SearchSpace, queries: Sequence[Query]
) -> tuple[dict[str, float], str | None]:
    """How far a typical list's relevance ranges under each `normalize` that is worth trying.

    The second value says why any are left out.
    """
    profile, ranges, why = replay.profile, {}, None
    fixed = _depends_on_normalize(replay)
    for name in (profile.normalize,) if fixed else get_args(Normalization):
        found = _ranges(replay, space.score_order(normalize=name), queries)
        low, typical, high = np.quantile(found or [1.0], (0.05, 0.5, 0.95))
        comparable = high / _COMPARABLE <= low and 1 / _WIDEST <= typical <= _WIDEST
        if comparable or name == profile.normalize:
            ranges[name] = float(np.clip(typical, 1 / _WIDEST, _WIDEST))
        else:
            why = (
                f'Not tried, normalize = "{name}": the lists\' scores are not on one usable scale.'
            )
    return ranges, f"Not tried, other values of normalize: {fixed}." if fixed else why


def _depends_on_normalize(replay: Replay) -> str | None:
    """A number of the user's own that would mean something else on another scale."""
    profile = replay.profile
    if profile.objectives:
        return "they would change what the objectives' weights mean"
    if "boost" in {rule.type for rule in profile.rules} | replay.dataset.rule_types:
        return "they would change what the boosts do"
    if replay.dataset.own_diversity:
        return "they would change what the events' own diversity does"
    return None


def _ranges(replay: Replay, setting: Setting, queries: Sequence[Query]) -> list[float]:
    request_for, ranges = replay.requests(setting), []
    for query in queries:
        candidates = request_for(query).ranking_input.candidates
        if len(candidates.order) and (width := np.ptp(candidates.relevance[candidates.order])):
            ranges.append(float(width))
    return ranges


def weak_features(replay: Replay, setting: Setting) -> str | None:
    """A warning, if every pair of candidates is about as similar as any other."""
    request_for, queries = replay.requests(setting), replay.dataset.queries
    means, spreads = [], []
    for query in queries[:: max(len(queries) // _LISTS, 1)]:
        request = request_for(query)
        request.run()  # which is when texts are compared
        features, rows = request.ranking_input.features, request.by_score.order[:_CANDIDATES]
        rows = rows[featured(features, rows)]
        if len(rows) > 2:
            pairs = all_pairs(features, rows)[np.triu_indices(len(rows), 1)]
            means.append(pairs.mean())
            spreads.append(pairs.std())
    if not spreads or np.mean(spreads) >= _WEAK_SPREAD:
        return None
    mean = np.mean(means)
    looks, remedy = (
        ("unlike", "If items have many tags, send the five that matter most, or give them weights")
        if mean < 0.5
        else ("alike", "Drop tags that all items have, or subtract the mean from embeddings")
    )
    return (
        f"The features hardly tell items apart: nearly all pairs look equally {looks} (similarity "
        f"{mean:z.2f} ± {np.mean(spreads):.2f}), so no setting has much to go by. {remedy}."
    )
