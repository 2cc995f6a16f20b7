"""From scores as sent to the candidates that can be ranked, best first."""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.native.jit import Array, kernel, subroutine
from rerank_worker.ranking.native.sorting import descending

ELIGIBLE, SHOWN, EXCLUDED = range(3)
MASK_BELOW = -1e9
NO_IDS = np.zeros(0, np.int32)


class Candidates(NamedTuple):
    order: Array  # the rows of the tidy candidates, most relevant first
    relevance: Array  # by row
    status: Array  # by row: ELIGIBLE, SHOWN or EXCLUDED
    history: Array  # the rows that count as picks already made, oldest first


Dropped = tuple[int, int, int]  # how many candidates were repeated, had no score, were masked


def tidy(
    scores: Array, mask_below: float, ids: Array = NO_IDS, remembered: int = 0
) -> tuple[Candidates, Dropped]:
    """The candidates in score order, with min-max relevance. A missing score is NaN.

    `ids` has the codes of the candidates and then of the history. The last `remembered` of those
    have rows of their own after the candidates', for when they are not candidates themselves.
    """
    arrays, dropped = _tidy(scores, descending(scores), mask_below, ids, remembered)
    return Candidates._make(arrays), dropped


def reordered(candidates: Candidates, relevance: Array) -> Candidates:
    """The candidates in order of a new relevance. Ties stay as they were."""
    order = candidates.order[descending(relevance[candidates.order])]
    return Candidates(order, relevance, candidates.status, candidates.history)


@kernel
def _tidy(
    scores: Array, order: Array, mask_below: float, ids: Array, remembered: int
) -> tuple[tuple[Array, ...], Dropped]:
    count = len(scores)
    rows, row_of = np.empty(count, np.int64), np.full(len(ids), -1, np.int64)
    kept = missing = masked = distinct = 0
    for place in range(count):
        row = order[place]
        if not scores[row] < np.inf:
            missing += 1
        elif scores[row] <= mask_below:
            masked += 1
        elif not len(ids) or row_of[ids[row]] < 0:
            rows[kept] = row
            kept += 1
            if len(ids):
                row_of[ids[row]] = row
    for code in ids[:count]:
        distinct = max(distinct, code + 1)

    candidates = Candidates(
        rows[:kept],
        np.ones(count + remembered),
        np.zeros(count + remembered, np.uint8),
        np.empty(remembered, np.int64),
    )
    if kept:
        low, high = scores[rows[kept - 1]], scores[rows[0]]
        _scale_to_unit(scores, candidates.order, low, high, candidates.relevance)
    for at in range(count, len(ids)):
        row, recent = row_of[ids[at]], at - (len(ids) - remembered)
        if row >= 0:
            candidates.status[row] = SHOWN
        if recent >= 0:
            candidates.history[recent] = row if row >= 0 else count + recent
    return candidates[:], (count - distinct if len(ids) else 0, missing, masked)


@subroutine
def _scale_to_unit(values: Array, rows: Array, low: float, high: float, out: Array) -> None:
    half = 0.5 if high - low == np.inf else 1.0
    for row in rows:
        out[row] = (
            (values[row] * half - low * half) / (high * half - low * half) if high > low else 1
        )


@kernel
def min_max(values: Array, rows: Array) -> Array:
    """`values` scaled to 0..1 over `rows`. Other rows are 1, as are all where none differ."""
    scaled = np.ones(len(values))
    low, high = np.inf, -np.inf
    for row in rows:
        low, high = min(low, values[row]), max(high, values[row])
    _scale_to_unit(values, rows, low, high, scaled)
    return scaled
