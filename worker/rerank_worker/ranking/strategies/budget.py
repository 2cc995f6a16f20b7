"""The most relevant items whose pairwise similarity stays within a budget.

Greedy lists of rising diversity are each improved by swaps, and the best one is kept.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from rerank_worker.ranking.candidates import ELIGIBLE
from rerank_worker.ranking.constraints import (
    EMPTY,
    PIN,
    ConstraintState,
    broken_by,
    new_constraints,
    prepare_slot,
)
from rerank_worker.ranking.native.jit import Array, kernel, subroutine
from rerank_worker.ranking.options import Options, Windowed
from rerank_worker.ranking.similarity import Features, featured, similarity
from rerank_worker.ranking.strategies import mmr, msd
from rerank_worker.ranking.strategy import RankingInput, Selection, Size, Strategy

_STARTS = [
    *(partial(mmr.select, options=Windowed(diversity=d)) for d in (0, 0.5)),
    *(partial(msd.select, options=Windowed(diversity=d)) for d in (0.5, 0.7, 0.85, 1)),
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
        movable = start.deciding_rules & rules.mask_of(PIN) == 0
        rows, total = _swap((features, candidates, rules), start.rows, movable, others, budget)
        excess = total - budget if total > budget + SLACK else 0
        relevance = round(math.fsum(candidates.relevance[rows]), 9)
        merit = len(rows), -start.broken_rules, -excess, relevance
        found.append((merit, start._replace(rows=rows, over_budget=excess > 0)))
        if greedy is _STARTS[0] and not excess and (rows == start.rows).all():
            break
    best = max(found, key=lambda entry: entry[0])[1]
    best.blocked_by[best.rows if len(best.blocked_by) else []] = 0
    best = best._replace(gains=np.zeros(len(best.rows)))
    return best if rules.about_position() else best.in_order_of(order)


def work_ns(size: Size, _options: Options) -> float:
    return len(_STARTS) * size.candidates * size.picks * (4 * size.comparison_ns + 16 * size.picks)


class _Search(NamedTuple):
    """A list that is being improved by swaps. Arrays by column follow `others`."""

    features: Features
    constraints: ConstraintState
    others: Array  # the rows that may be swapped in, most relevant first
    columns: Array  # by row: its place in `others`, or -1
    table: Array  # by slot and column: their similarity, never below 0
    load: Array  # by column: the sum of those over the slots


@kernel
def _swap(given: Any, rows: Array, movable: Array, others: Array, budget: float) -> Any:
    """Swaps to get within the budget, then to gain relevance. Gives the rows and their cost."""
    features, candidates, rules = given
    constraints = new_constraints(rules, candidates, len(rows))
    columns, load = np.full(features.rows, -1, np.int64), np.zeros(len(others))
    for column in range(len(others)):
        columns[others[column]] = column
    search = _Search(features, constraints, others, columns, np.zeros((len(rows), len(load))), load)
    for slot in range(len(rows)):
        _put(search, slot, rows[slot])
    listed, swaps_left = constraints.slots[constraints.first :], 10 * len(rows) + 20
    while True:
        total = 0.0
        for row in listed:
            total += load[columns[row]] / 2 if columns[row] >= 0 else 0.0
        slot, column = _best_swap(search, candidates.relevance, movable, budget + SLACK - total)
        if slot < 0 or not swaps_left:
            return listed, total
        _put(search, slot, others[column])
        swaps_left -= 1


@subroutine
def _put(search: _Search, slot: int, row: int) -> None:
    features, constraints, others, _, table, load = search
    constraints.slots[constraints.first + slot] = row
    for column in range(len(others)):
        load[column] -= table[slot, column]
        table[slot, column] = max(similarity(features, row, others[column]), 0.0)
        table[slot, column] *= others[column] != row
        load[column] += table[slot, column]


@subroutine
def _best_swap(search: _Search, relevance: Array, movable: Array, room: float) -> tuple[int, int]:
    features, constraints, others, columns, table, load = search
    listed = constraints.slots[constraints.first :]
    best_slot, best_column, best = -1, -1, (1e-12 if room >= 0 else -np.inf)
    for slot, row in enumerate(listed):
        if not movable[slot] or columns[row] < 0:
            continue
        listed[slot] = EMPTY
        prepare_slot(constraints, constraints.first + slot)
        listed[slot] = row
        for column, other in enumerate(others):
            added = load[column] - table[slot, column] - load[columns[row]]
            merit = relevance[other] - relevance[row]
            if room >= 0 and merit <= best:
                break
            if added > (room if room >= 0 else -SLACK):
                continue
            if room < 0 and merit < 0:
                merit /= min(-added, -room)  # relevance lost for each unit of excess removed
            is_new_best = merit > best + 1e-12 and other not in listed
            if is_new_best and not broken_by(features, constraints, other):
                best_slot, best_column, best = slot, column, merit
    return best_slot, best_column


STRATEGY = Strategy(
    BudgetOptions,
    "similarity",
    select,
    work_ns,
    picks_a_set=True,
    swept_option="budget",
    trial_strengths=(0.1, 0.2, 0.3),
)
