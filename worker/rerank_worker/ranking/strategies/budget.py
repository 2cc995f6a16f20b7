"""The most relevant items whose pairwise similarity stays within a budget.

Greedy lists of rising diversity are each improved by swaps, and the best one is kept.
"""

import math
from functools import partial

import numpy as np
from pydantic import Field

from rerank_worker.ranking.candidates import ELIGIBLE, Candidates
from rerank_worker.ranking.constraints import (
    EMPTY,
    ConstraintState,
    Rules,
    broken_by,
    new_constraints,
    prepare_slot,
)
from rerank_worker.ranking.native.jit import Array, kernel, subroutine
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.similarity import Features, featured, fill_similarities
from rerank_worker.ranking.strategies import mmr, msd
from rerank_worker.ranking.strategy import RankingInput, Selection, Size, Strategy

_STARTS = [
    *(partial(mmr.select, options=mmr.MmrOptions(diversity=d)) for d in (0, 0.5)),
    *(partial(msd.select, options=msd.MsdOptions(diversity=d)) for d in (0.5, 0.7, 0.85, 1)),
]
SLACK = 1e-6  # for rounding in a sum of similarities


class BudgetOptions(Options):
    budget: float = Field(ge=0, examples=[1.1])  # the most similarity to allow


def select(given: RankingInput, options: BudgetOptions) -> Selection:
    features, candidates, _, rules = given[:4]
    order, budget = candidates.order, options.budget
    others = order[(candidates.status[order] == ELIGIBLE) & featured(features, order)]
    found = []
    for greedy in _STARTS:
        start = greedy(given)
        movable = start.deciding_rules & rules.pins() == 0
        rows, total = _swap(features, candidates, rules, start.rows, movable, others, budget)
        excess = total - budget if total > budget + SLACK else 0
        relevance = round(math.fsum(candidates.relevance[rows]), 9)
        merit = len(rows), -start.broken_rules, -excess, relevance
        found.append((merit, start._replace(rows=rows, over_budget=excess > 0)))
        if greedy is _STARTS[0] and not excess and (rows == start.rows).all():
            break
    best = max(found, key=lambda entry: entry[0])[1]
    best = best._replace(gains=np.zeros(len(best.rows)))
    return best if rules.about_position() else best.in_order_of(order)


def work_ns(size: Size, _options: Options) -> float:
    return len(_STARTS) * size.candidates * size.picks * (4 * size.comparison_ns + 16 * size.picks)


@kernel
def _swap(
    features: Features,
    candidates: Candidates,
    rules: Rules,
    rows: Array,
    movable: Array,
    others: Array,
    budget: float,
) -> tuple[Array, float]:
    """Swaps to get within the budget, then to gain relevance. Returns the similarity spent too."""
    constraints = new_constraints(features, rules, candidates, len(rows))
    listed = constraints.slots[constraints.first :]
    column_of = np.full(features.rows, -1, np.int64)
    for column in range(len(others)):
        column_of[others[column]] = column
    table = np.zeros((len(rows), len(others)))
    load = np.zeros(len(others))
    for slot in range(len(rows)):
        _put_in_slot(features, table, load, others, listed, slot, rows[slot])
    swaps_left = 10 * len(rows) + 20
    while True:
        total = 0.0
        for row in listed:
            total += load[column_of[row]] / 2 if column_of[row] >= 0 else 0.0
        slot, column = _best_swap(
            features,
            candidates,
            constraints,
            table,
            load,
            others,
            column_of,
            movable,
            budget + SLACK - total,
        )
        if slot < 0 or not swaps_left:
            return listed, total
        _put_in_slot(features, table, load, others, listed, slot, others[column])
        swaps_left -= 1


@subroutine
def _put_in_slot(
    features: Features, table: Array, load: Array, others: Array, listed: Array, slot: int, row: int
) -> None:
    """`table` has each slot's sim⁺ to the other items, and `load` its sums over the slots."""
    listed[slot] = row
    for column in range(len(others)):
        load[column] -= table[slot, column]
    fill_similarities(features, row, others, table[slot])
    for column in range(len(others)):
        table[slot, column] = max(table[slot, column], 0.0) if others[column] != row else 0.0
        load[column] += table[slot, column]


@subroutine
def _best_swap(
    features: Features,
    candidates: Candidates,
    constraints: ConstraintState,
    table: Array,
    load: Array,
    others: Array,
    column_of: Array,
    movable: Array,
    room: float,
) -> tuple[int, int]:
    listed = constraints.slots[constraints.first :]
    best_slot, best_column, best = -1, -1, (1e-12 if room >= 0 else -np.inf)
    for slot in range(len(listed)):
        row = listed[slot]
        if not movable[slot] or column_of[row] < 0:
            continue
        listed[slot] = EMPTY
        prepare_slot(features, constraints, constraints.first + slot)
        listed[slot] = row
        for column in range(len(others)):
            added = load[column] - table[slot, column] - load[column_of[row]]
            merit = candidates.relevance[others[column]] - candidates.relevance[row]
            if room >= 0 and merit <= best:
                break
            if added > (room if room >= 0 else -SLACK):
                continue
            if room < 0 and merit < 0:
                merit /= min(-added, -room)  # relevance lost for each unit of excess removed
            if merit > best + 1e-12 and _may_enter(features, constraints, others[column]):
                best_slot, best_column, best = slot, column, merit
    return best_slot, best_column


@subroutine
def _may_enter(features: Features, constraints: ConstraintState, row: int) -> bool:
    for listed in constraints.slots[constraints.first :]:
        if listed == row:
            return False
    return not broken_by(features, constraints, row)


STRATEGY = Strategy(
    BudgetOptions,
    "similarity",
    select,
    work_ns,
    picks_a_set=True,
    swept_option="budget",
    trial_strengths=(0.1, 0.2, 0.3),
)
