"""The part of an item that the picks do not explain, by incremental Cholesky factorisation.

After Chen, Zhang and Zhou (2018), but an item's row of the factor is extended only on demand.
The constants are the ridge, and the factor on similarity off the kernel's diagonal.
"""

import math

import numpy as np

from rerank_worker.ranking.native.jit import Array, inline, step, summation
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.state import State, Workspace, similarity_to_pick
from rerank_worker.ranking.strategy import Problem, Size, comparisons_ns

# Only a kernel that is not positive semidefinite gets near this. It keeps the sums finite.
_HUGE = 1e100
_WORKSPACE = Workspace(factored=True)


def workspace(_problem: Problem, _field: int) -> Workspace:
    return _WORKSPACE


def work_ns(size: Size, options: Options) -> float:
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
def _row_of(state: State, position: int) -> int:
    """Rows are handed out in turn, so that memory is touched only for the items looked at."""
    if not state.factor_row[position]:
        state.factor_row[-1] += 1
        state.factor_row[position] = state.factor_row[-1]
    return int(state.factor_row[position] - 1)


@inline
def residual(
    state: State, position: int, diagonal: float, start: int, end: int, needed: float
) -> float:
    """Exact if it is above `needed`. It is never under the ridge."""
    ridge, coupling, _ = state.method.constants
    explained, pick, row = (
        state.running[position],
        state.compared[position],
        _row_of(state, position),
    )
    # Stopping just under what is needed would only bring the item back at the next slot.
    while pick < end and diagonal - explained > min(needed, 0.6 * needed):
        column, pick_row = pick - start, state.factor_row[state.picks[pick]] - 1
        entry = coupling * similarity_to_pick(state, position, pick)
        entry -= _inner(state.factor, row, pick_row, column)
        entry = min(max(entry * state.factor[pick_row, column], -_HUGE), _HUGE)
        state.factor[row, column] = entry
        explained += entry * entry
        pick += 1
    state.running[position], state.compared[position] = explained, pick
    return float(max(diagonal - explained, ridge))


@step
def absorb(state: State, diagonal: float, start: int, pick: int) -> None:
    """Completes a pick's row of the factor, with 1 / pivot on the diagonal."""
    position = state.picks[pick]
    pivot = residual(state, position, diagonal, start, pick, -np.inf)
    state.factor[_row_of(state, position), pick - start] = 1 / math.sqrt(pivot)
