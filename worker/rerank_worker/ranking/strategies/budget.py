"""The most relevant items whose pairwise similarity stays within a budget.

Greedy lists of rising diversity are each improved by swaps, and the best one is kept.
"""

import math

import numpy as np

from rerank_worker.ranking.candidates import OPEN, Candidates
from rerank_worker.ranking.constraints import (
    EMPTY,
    ConstraintState,
    Rules,
    broken_by,
    new_board,
    survey,
)
from rerank_worker.ranking.greedy import select
from rerank_worker.ranking.native.jit import Array, kernel, step
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.similarity import Features, featured, fill_similarities
from rerank_worker.ranking.strategies import mmr, msd
from rerank_worker.ranking.strategy import Problem, Selection, Size, Strategy

STARTS = [
    strategy.method(Options(diversity=diversity))
    for strategy, diversity in ((mmr, 0), (mmr, 0.5), (msd, 0.5), (msd, 0.7), (msd, 0.85), (msd, 1))
]
SLACK = 1e-6  # for rounding in a sum of similarities


def choose(problem: Problem, options: Options) -> Selection:
    features, pool, k, rules = problem[:4]
    assert options.budget is not None
    others = pool.order[(pool.status[pool.order] == OPEN) & featured(features, pool.order)]
    found = []
    for method in STARTS:
        start = select(features, pool, rules, method, msd.workspace(problem, -1), k)
        movable = start.deciders & rules.pins() == 0
        rows, total = _swap(features, pool, rules, start.rows, movable, others, options.budget)
        excess = total - options.budget if total > options.budget + SLACK else 0
        merit = (len(rows), -start.unkept, -excess, round(math.fsum(pool.relevance[rows]), 9))
        found.append((merit, start._replace(rows=rows, over_budget=excess > 0)))
        if method is STARTS[0] and not excess and (rows == start.rows).all():
            break
    best = max(found, key=lambda entry: entry[0])[1]
    best = best._replace(gains=np.zeros(len(best.rows)))
    return best if rules.about_position() else best.in_order_of(pool.order)


def work_ns(size: Size, _options: Options) -> float:
    return len(STARTS) * size.candidates * size.picks * (4 * size.comparison_ns + 16 * size.picks)


@kernel
def _swap(
    features: Features,
    pool: Candidates,
    rules: Rules,
    rows: Array,
    movable: Array,
    others: Array,
    budget: float,
) -> tuple[Array, float]:
    """Swaps to get within the budget, then to gain relevance. Returns the similarity spent too."""
    board = new_board(features, rules, pool.history, pool.order, len(rows))
    listed = board.slots[board.first :]
    column_of = np.full(features.rows, -1, np.int64)
    for column in range(len(others)):
        column_of[others[column]] = column
    table = np.zeros((len(rows), len(others)))
    load = np.zeros(len(others))
    for slot in range(len(rows)):
        _seat(features, table, load, others, listed, slot, rows[slot])
    swaps_left = 10 * len(rows) + 20
    while True:
        total = 0.0
        for row in listed:
            total += load[column_of[row]] / 2 if column_of[row] >= 0 else 0.0
        slot, column = _best_swap(
            features, pool, board, table, load, others, column_of, movable, budget + SLACK - total
        )
        if slot < 0 or not swaps_left:
            return listed, total
        _seat(features, table, load, others, listed, slot, others[column])
        swaps_left -= 1


@step
def _seat(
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


@step
def _best_swap(
    features: Features,
    pool: Candidates,
    board: ConstraintState,
    table: Array,
    load: Array,
    others: Array,
    column_of: Array,
    movable: Array,
    room: float,
) -> tuple[int, int]:
    listed = board.slots[board.first :]
    best_slot, best_column, best = -1, -1, (1e-12 if room >= 0 else -np.inf)
    for slot in range(len(listed)):
        row = listed[slot]
        if not movable[slot] or column_of[row] < 0:
            continue
        listed[slot] = EMPTY
        survey(features, board, board.first + slot)
        listed[slot] = row
        for column in range(len(others)):
            added = load[column] - table[slot, column] - load[column_of[row]]
            merit = pool.relevance[others[column]] - pool.relevance[row]
            if room >= 0 and merit <= best:
                break
            if added > (room if room >= 0 else -SLACK):
                continue
            if room < 0 and merit < 0:
                merit /= min(-added, -room)  # relevance lost for each unit of excess removed
            if merit > best + 1e-12 and _may_enter(features, board, others[column]):
                best_slot, best_column, best = slot, column, merit
    return best_slot, best_column


@step
def _may_enter(features: Features, board: ConstraintState, row: int) -> bool:
    for listed in board.slots[board.first :]:
        if listed == row:
            return False
    return not broken_by(features, board, row)


STRATEGY = Strategy(("budget",), "similarity", choose=choose, work_ns=work_ns)
