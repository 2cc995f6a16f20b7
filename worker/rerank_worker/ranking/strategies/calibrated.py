"""Calibrated recommendations (Steck, 2018): match the list's mix of categories to a target.

The weights are the target p. The tally is the picks' mass in each category, and the totals are
their whole mass and the two gains that `prepare` works out.
"""

import math

import numpy as np

from rerank_worker.ranking.bitsets import members
from rerank_worker.ranking.candidates import Candidates
from rerank_worker.ranking.native.jit import Array, inline, kernel, step
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.similarity import Features
from rerank_worker.ranking.state import Method, State, Workspace, cell_of, code_of
from rerank_worker.ranking.strategy import Problem, Size, Strategy

CODE = code_of("calibrated")
SMOOTHING = 0.01


def method(options: Options) -> Method:
    return Method(CODE, 1 - options.diversity, options.diversity, falls=False)


def workspace(problem: Problem, field: int) -> Workspace:
    pool, mix = problem.pool, problem.target
    if not problem.features.sets.width:
        return Workspace()
    if mix is None:
        mix = _mix(problem.features, pool, field)
    if not mix.any():
        mix = _mix(problem.features, pool._replace(relevance=np.ones_like(pool.relevance)), field)
    mix = mix / (mix.max() or 1)
    return Workspace(weights=mix / (mix.sum() or 1))


def work_ns(size: Size, options: Options) -> float:
    return size.picks * (size.candidates * size.comparison_ns * 3 + size.values * 40)


@kernel
def _mix(features: Features, pool: Candidates, field: int) -> Array:
    mix = np.zeros(features.sets.width)
    for row in pool.order:
        codes = members(features.sets, field * features.rows + row)
        for code in codes:
            mix[code] += pool.relevance[row] / len(codes)
    return mix


@inline
def _smoothed(state: State, code: int, added: float, mass: float) -> float:
    share = (state.tally[code] + added) / max(mass, 1.0)
    return float((1 - SMOOTHING) * share + SMOOTHING * state.weights[code])


@step
def prepare(state: State) -> None:
    """The gain of an item with no categories, and that of one whose categories are off target."""
    for extra in range(2):
        total = 0.0
        for code in range(len(state.weights)):
            target = state.weights[code]
            if target > 0:
                total += target * math.log(
                    _smoothed(state, code, 0.0, state.totals[0] + extra) / target
                )
        state.totals[1 + extra] = total


@inline
def gain(state: State, position: int) -> float:
    codes = members(state.features.sets, cell_of(state, position))
    total, mass = state.totals[2 if len(codes) else 1], state.totals[0] + 1
    for code in codes:
        if state.weights[code] > 0:
            lift = _smoothed(state, code, 1 / len(codes), mass) / _smoothed(state, code, 0.0, mass)
            total += state.weights[code] * math.log(lift)
    return float(total)


@inline
def absorb(state: State, position: int) -> None:
    codes = members(state.features.sets, cell_of(state, position))
    state.totals[0] += len(codes) > 0
    for code in codes:
        state.tally[code] += 1 / len(codes)


STRATEGY = Strategy(
    ("diversity", "window", "field"),
    "field",
    method,
    workspace,
    work_ns=work_ns,
    weighs_by_relevance=True,
)
