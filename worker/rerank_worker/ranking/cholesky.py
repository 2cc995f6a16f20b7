"""The part of an item that the picks do not explain, by incremental Cholesky factorisation.

`dpp` and `ssd` treat the similarities as a covariance matrix, called the kernel matrix. An item's
*residual* is its variance given the picks: near 1 if it is unlike them all, and near 0 if they
make it redundant.

The method follows Chen, Zhang and Zhou (2018), but extends an item's row of the factor only on
demand. Embeddings can do without the rows, in the dual form that `directions` describes.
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
from rerank_worker.ranking.strategy import Size, Sizes, comparisons_ns

# This limit keeps the sums finite. Only a matrix that is not positive semidefinite gets near it.
_MAX_ENTRY = 1e100
# With longer embeddings, making the directions takes more time than they save.
_MAX_DUAL_DIMENSIONS = 512
# Directions are float32, whose rounding would show in a smaller residual.
_MIN_DUAL_RIDGE = 1e-3
# Work on a residual stops once it is down to this share of what is needed. Stopping just under
# what is needed would only bring the item back at the next slot.
_STOPPING_SHARE = 0.6
_NO_ROWS = np.zeros(0, np.int32)


class Cholesky(NamedTuple):
    """The Cholesky factor of the kernel matrix, as far as it has been worked out."""

    # The least that a residual can be.
    ridge: float
    # Off its diagonal, the kernel matrix is this times the similarity.
    coupling: float
    # By item: how much of its variance is explained by the picks compared so far.
    explained: Array
    # A row for each item that has been looked at, with a column for each pick in the window.
    factor: Array
    # By item: 1 + its row of `factor`, or 0 if it has none. The last entry counts the rows in use.
    factor_rows: Array
    # By pick in the window: its direction in the dual form. Either this array is empty, or the
    # two above are.
    directions: Array


def new_cholesky(
    inputs: Sizes, ridge: float, window: int, coupling: float | None = None
) -> Cholesky:
    """Returns a factor with no picks in it, in the dual form where that is faster.

    With no `coupling`, the kernel matrix is (1 − ridge) · similarity + ridge · I.
    """
    items = inputs.items
    columns = min(inputs.slots, window or inputs.slots)
    dimensions = inputs.features.vectors.shape[1]
    dual_is_faster = dimensions <= _MAX_DUAL_DIMENSIONS and only_vectors(inputs.features)
    if dual_is_faster and coupling is None and ridge >= _MIN_DUAL_RIDGE:
        factor = NO_MATRIX
        factor_rows = _NO_ROWS
        directions = new_directions(columns, dimensions)
    else:
        factor = np.empty((items, columns))
        factor_rows = np.zeros(items + 1, np.int32)
        directions = NO_DIRECTIONS
    if coupling is None:
        coupling = 1 - ridge
    return Cholesky(ridge, coupling, np.empty(items), factor, factor_rows, directions)


def work_ns(size: Size, options: Any) -> float:
    """Returns the greedy loop's worst time, where each comparison also adds a factor's entry."""
    columns = min(size.picks, options.window or size.picks)
    comparison_ns = size.comparison_ns + 10 + columns / 6
    return comparisons_ns(size._replace(comparison_ns=comparison_ns), options)


@summation
def _dot_of_rows(factor: Array, one: int, other: int, length: int) -> float:
    """Returns the dot product of the first `length` entries of two rows."""
    total = 0.0
    first = factor[np.uint64(one)]
    second = factor[np.uint64(other)]
    for column in range(length):
        total += first[column] * second[column]
    return total


@inline
def _factor_row(cholesky: Cholesky, item: int) -> int:
    """Returns an item's row of the factor, and gives it the next free one if it has none.

    Handing out rows in turn means that memory is touched only for the items that are looked at.
    """
    if not cholesky.factor_rows[item]:
        cholesky.factor_rows[-1] += 1
        cholesky.factor_rows[item] = cholesky.factor_rows[-1]
    return int(cholesky.factor_rows[item] - 1)


@inline
def is_dual(cholesky: Cholesky) -> bool:
    """Returns whether the factor is kept as directions."""
    return len(cholesky.directions) > 0


@inline
def residual(
    cholesky: Cholesky,
    slate: Slate,
    item: int,
    variance: float,
    start: int,
    end: int,
    needed: float,
) -> float:
    """Returns an item's `variance`, less what the picks from slot `start` up to `end` explain.

    The result is exact if it is above `needed`, and otherwise an upper bound. In the dual form,
    which saves nothing by stopping early, it is always exact.
    """
    slot = slate.compared_until[item]
    explained = cholesky.explained[item] if slot > start else 0.0
    if is_dual(cholesky):
        explained += explained_by(cholesky.directions, slate, item, slot - start, end - start)
        slot = end
    else:
        row = _factor_row(cholesky, item)
        low_enough = min(needed, _STOPPING_SHARE * needed)
        while slot < end and variance - explained > low_enough:
            column = slot - start
            pick_row = cholesky.factor_rows[slate.picks[slot]] - 1
            entry = cholesky.coupling * similarity_to_pick(slate, item, slot)
            entry -= _dot_of_rows(cholesky.factor, row, pick_row, column)
            entry *= cholesky.factor[pick_row, column]
            entry = min(max(entry, -_MAX_ENTRY), _MAX_ENTRY)
            cholesky.factor[row, column] = entry
            explained += entry * entry
            slot += 1
    cholesky.explained[item] = explained
    slate.compared_until[item] = slot
    return float(max(variance - explained, cholesky.ridge))


@subroutine
def add_pick(cholesky: Cholesky, slate: Slate, variance: float, start: int, slot: int) -> None:
    """Adds the pick in `slot` to the factor of the window that opens at `start`.

    A pick's row ends in the inverse of its diagonal entry, so that `residual` need not divide.
    """
    item = slate.picks[slot]
    if is_dual(cholesky):
        add_direction(cholesky.directions, slate, item, slot - start, cholesky.ridge)
    else:
        pivot = residual(cholesky, slate, item, variance, start, slot, -np.inf)
        cholesky.factor[_factor_row(cholesky, item), slot - start] = 1 / math.sqrt(pivot)
