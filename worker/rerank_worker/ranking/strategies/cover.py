"""Saturating coverage (Lin and Bilmes, 2011): represent all the candidates."""

import math

import numpy as np

from rerank_worker.ranking.native.jit import Array, inline, kernel, summation
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.similarity import all_pairs
from rerank_worker.ranking.state import Method, State, Workspace, code_of
from rerank_worker.ranking.strategy import Problem, Size, Strategy

CODE = code_of("cover")


def method(options: Options) -> Method:
    return Method(CODE, 1 - options.diversity, options.diversity, top_gain=1.0, rounding=1e-6)


def workspace(problem: Problem, _field: int) -> Workspace:
    """The table has each position's sim⁺ to each candidate. The weights scale the gains to 1."""
    order, history = problem.pool.order, problem.pool.history
    pairs = all_pairs(problem.features, np.concatenate((order, history)))
    table = np.ascontiguousarray(pairs[:, : len(order)], np.float32)
    largest = _clip_and_find_largest_gain(table)
    return Workspace(table, np.full(len(order), 1 / (largest or 1)))


@kernel
def _clip_and_find_largest_gain(table: Array) -> float:
    count = table.shape[1]
    largest, nothing = 0.0, np.zeros(count)
    for row in range(len(table)):
        for other in range(count):
            # A square root would blow float32's noise around 0 up into a real gain.
            table[row, other] = table[row, other] if table[row, other] > 1e-6 else np.float32(0)
        if row < count:
            largest = max(largest, _covered(nothing, table[row]))
    return largest


def work_ns(size: Size, options: Options) -> float:
    return size.candidates**2 * (size.comparison_ns + size.picks)


@summation
def _covered(tally: Array, added: Array) -> float:
    total = 0.0
    for other in range(len(tally)):
        total += math.sqrt(tally[other] + added[other])
    return total


@inline
def gain(state: State, position: int) -> float:
    return float(
        (_covered(state.tally, state.table[position]) - state.totals[0]) * state.weights[0]
    )


@inline
def absorb(state: State, position: int) -> None:
    state.totals[0] = _covered(state.tally, state.table[position])
    for other in range(len(state.tally)):
        state.tally[other] += state.table[position, other]


STRATEGY = Strategy(
    ("diversity", "window"), "similarity", method, workspace, work_ns=work_ns, all_pairs=True
)
