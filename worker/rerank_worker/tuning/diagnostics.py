"""Checks of the events' scores and features, which read no labels."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from rerank_worker.ranking.candidates import ranked_rows
from rerank_worker.ranking.relevance import Normalization
from rerank_worker.ranking.similarity import all_pairs, featured
from rerank_worker.tuning.dataset import Query
from rerank_worker.tuning.replay import Replay
from rerank_worker.tuning.space import SearchSpace, Setting

# One setting suits all lists only if no list's scores range over this many times another's range.
_MAX_RANGE_RATIO = 100
# Beyond this range, or below its inverse, diversity has too few digits to tune.
_MAX_RANGE = 1e9
# The pairs of the best candidates of about this many lists stand for all the pairs.
_SAMPLED_LISTS = 200
_SAMPLED_CANDIDATES = 50
# Features are weak if similarity has a lower standard deviation. Film genres have about 0.2.
_WEAK_SPREAD = 0.08


def relevance_ranges(
    replay: Replay, space: SearchSpace, queries: Sequence[Query]
) -> tuple[dict[str, float], str | None]:
    """Returns how far a typical list's relevance ranges under each `normalize` worth trying.

    The second value is a sentence that says why some are not worth trying, or None if all are.
    """
    current = replay.profile.normalize
    names = get_args(Normalization)
    not_tried = None
    if reason := _reason_to_keep_normalize(replay):
        names = (current,)
        not_tried = f"Not tried, other values of normalize: {reason}."
    ranges = {}
    for name in names:
        list_ranges = _list_ranges(replay, space.score_order(normalize=name), queries)
        low, typical, high = np.quantile(list_ranges or [1.0], (0.05, 0.5, 0.95))
        usable = high / _MAX_RANGE_RATIO <= low and 1 / _MAX_RANGE <= typical <= _MAX_RANGE
        if usable or name == current:
            ranges[name] = float(np.clip(typical, 1 / _MAX_RANGE, _MAX_RANGE))
        else:
            not_tried = (
                f'Not tried, normalize = "{name}": the lists\' scores are not on one usable scale.'
            )
    return ranges, not_tried


def _reason_to_keep_normalize(replay: Replay) -> str | None:
    """Says which of the user's own numbers would mean something else on another scale, if any."""
    profile = replay.profile
    if profile.objectives:
        return "they would change what the objectives' weights mean"
    if "boost" in {rule.type for rule in profile.rules} | replay.dataset.rule_types:
        return "they would change what the boosts do"
    if replay.dataset.events_with_diversity:
        return "they would change what the events' own diversity does"
    return None


def _list_ranges(replay: Replay, setting: Setting, queries: Sequence[Query]) -> list[float]:
    """Returns the highest relevance less the lowest, for each query in which the two differ."""
    prepare = replay.preparer(setting)
    ranges = []
    for query in queries:
        candidates = prepare(query).batch[0].candidates
        relevance = candidates.relevance[candidates.order]
        width = np.ptp(relevance) if len(relevance) else 0
        if width:
            ranges.append(float(width))
    return ranges


def weak_features_warning(replay: Replay, setting: Setting) -> str | None:
    """Returns a warning if every pair of candidates is about as similar as any other."""
    prepare = replay.preparer(setting)
    queries = replay.dataset.queries
    stride = max(len(queries) // _SAMPLED_LISTS, 1)
    means = []
    spreads = []
    for query in queries[::stride]:
        prepared = prepare(query)
        features = prepared.batch[0].features
        rows = ranked_rows(prepared.batch.layout, prepared.scores.by_score)[:_SAMPLED_CANDIDATES]
        rows = rows[featured(features, rows)]
        if len(rows) > 2:
            similarities = all_pairs(features, rows)[np.triu_indices(len(rows), 1)]
            means.append(similarities.mean())
            spreads.append(similarities.std())
    if not spreads or np.mean(spreads) >= _WEAK_SPREAD:
        return None
    mean = np.mean(means)
    if mean < 0.5:
        looks = "unlike"
        remedy = "If items have many tags, send the five that matter most, or give them weights"
    else:
        looks = "alike"
        remedy = "Drop tags that all items have, or subtract the mean from embeddings"
    return (
        f"The features hardly tell items apart: nearly all pairs look equally {looks} (similarity "
        f"{mean:z.2f} ± {np.mean(spreads):.2f}), so no setting has much to go by. {remedy}."
    )
