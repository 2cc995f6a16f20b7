"""The part of an item that the picks do not explain, by incremental Cholesky factorisation.

After Chen, Zhang and Zhou (2018), but an item's row of the factor is extended only on demand.
Embeddings can do without the rows: see `directions`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.directions import (
    NO_DIRECTIONS,
    add_direction,
    explained_by,
    new_directions,
)
from rerank_worker.ranking.native.jit import Array, inline, subroutine, summation
from rerank_worker.ranking.similarity import NO_MATRIX, only_vectors
from rerank_worker.ranking.slate import Slate, similarity_to_pick
from rerank_worker.ranking.strategy import RankingInput, Size, comparisons_ns

# Only a kernel that is not positive semidefinite gets near this. It keeps the sums finite.
_HUGE = 1e100
# With longer embeddings, making the directions takes more time than they save.
_MOST_DUAL_DIMENSIONS = 512
# Directions are float32, whose rounding would show in a smaller residual.
_LEAST_DUAL_RIDGE = 1e-3
_NO_ROWS = np.zeros(0, np.int32)


class Cholesky(NamedTuple):
    ridge: float  # the least that a residual can be
    coupling: float  # off its diagonal, the kernel is this times the similarity
    explained: Array  # by item: the variance that the picks compared so far explain
    factor: Array
    factor_rows: Array  # by item, 1 + its row of `factor`; last, how many rows are in use
    directions: Array  # the dual form. Either this is empty, or the two above are.


def new_cholesky(
    given: RankingInput, ridge: float, window: int, coupling: float | None = None
) -> Cholesky:
    """With no `coupling`, the kernel is (1 − ridge) · similarity + ridge · I."""
    slots = len(given.candidates.history) + min(given.k, len(given.candidates.order))
    depth, items, width = min(slots, window or slots), given.items, given.features.vectors.shape[1]
    dual_pays = width <= _MOST_DUAL_DIMENSIONS and only_vectors(given.features)
    if dual_pays and coupling is None and ridge >= _LEAST_DUAL_RIDGE:
        arrays = NO_MATRIX, _NO_ROWS, new_directions(depth, width)
    else:
        arrays = np.empty((items, depth)), np.zeros(items + 1, np.int32), NO_DIRECTIONS
    return Cholesky(ridge, 1 - ridge if coupling is None else coupling, np.empty(items), *arrays)


def work_ns(size: Size, options: Any) -> float:
    depth = min(size.picks, options.window or size.picks)
    return comparisons_ns(size._replace(comparison_ns=size.comparison_ns + 10 + depth / 6), options)


@summation
def _inner(factor: Array, one: int, other: int, length: int) -> float:
    total = 0.0
    first, second = factor[np.uint64(one)], factor[np.uint64(other)]
    for column in range(length):
        total += first[column] * second[column]
    return total


@inline
def _row_of(own: Cholesky, item: int) -> int:
    """Rows are handed out in turn, so that memory is touched only for the items looked at."""
    if not own.factor_rows[item]:
        own.factor_rows[-1] += 1
        own.factor_rows[item] = own.factor_rows[-1]
    return int(own.factor_rows[item] - 1)


@inline
def is_dual(own: Cholesky) -> bool:
    return len(own.directions) > 0


@inline
def residual(
    own: Cholesky, slate: Slate, item: int, diagonal: float, start: int, end: int, needed: float
) -> float:
    """The item's variance, `diagonal`, less what the picks explain.

    It is exact if above `needed`, and always in the dual form, which gains nothing by stopping.
    """
    slot = slate.compared[item]
    explained = own.explained[item] if slot > start else 0.0
    if is_dual(own):
        explained += explained_by(own.directions, slate, item, slot - start, end - start)
        slot = end
    else:
        row = _row_of(own, item)
        # Stopping just under what is needed would only bring the item back at the next slot.
        while slot < end and diagonal - explained > min(needed, 0.6 * needed):
            column, pick_row = slot - start, own.factor_rows[slate.picks[slot]] - 1
            entry = own.coupling * similarity_to_pick(slate, item, slot)
            entry -= _inner(own.factor, row, pick_row, column)
            entry = min(max(entry * own.factor[pick_row, column], -_HUGE), _HUGE)
            own.factor[row, column] = entry
            explained += entry * entry
            slot += 1
    own.explained[item], slate.compared[item] = explained, slot
    return float(max(diagonal - explained, own.ridge))


@subroutine
def add_pick(own: Cholesky, slate: Slate, diagonal: float, start: int, slot: int) -> None:
    """Adds a pick's direction, or completes its row of the factor, which ends in 1 / pivot."""
    item = slate.picks[slot]
    if is_dual(own):
        add_direction(own.directions, slate, item, slot - start, own.ridge)
    else:
        pivot = residual(own, slate, item, diagonal, start, slot, -np.inf)
        own.factor[_row_of(own, item), slot - start] = 1 / math.sqrt(pivot)
