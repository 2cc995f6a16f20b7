"""Picks the most relevant items whose similarity to each other stays within a budget.

A list's *cost* is the sum of the similarities of all its pairs, where a negative one counts as 0.
The search starts from several greedy lists of rising diversity. It improves each by swapping one
item at a time, first to get within the budget and then to gain relevance, and keeps the best.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import Field

from rerank_worker.ranking import greedy
from rerank_worker.ranking.candidates import ELIGIBLE, Candidates
from rerank_worker.ranking.constraints import PIN, Rules
from rerank_worker.ranking.native.jit import Array, kernel, subroutine
from rerank_worker.ranking.options import GreedyOptions, Options
from rerank_worker.ranking.rule_checks import (
    EMPTY,
    ConstraintState,
    broken_by,
    new_constraint_state,
    prepare_slot,
)
from rerank_worker.ranking.similarity import Features, featured, similarity
from rerank_worker.ranking.strategies import mmr, msd
from rerank_worker.ranking.strategy import RankingInput, Selection, Size, Strategy

_SCORE_ORDER = partial(mmr.plan, options=GreedyOptions(diversity=0))
# The functions that plan the lists to start from.
_STARTS = (
    _SCORE_ORDER,
    partial(mmr.plan, options=GreedyOptions(diversity=0.5)),
    partial(msd.plan, options=GreedyOptions(diversity=0.5)),
    partial(msd.plan, options=GreedyOptions(diversity=0.7)),
    partial(msd.plan, options=GreedyOptions(diversity=0.85)),
    partial(msd.plan, options=GreedyOptions(diversity=1)),
)
# A cost may pass the budget by this much, for rounding in a sum of similarities.
_SLACK = 1e-6
# Swaps whose merits are this close are ties, and a swap must gain more relevance than this.
_TOLERANCE = 1e-12


class BudgetOptions(Options):
    budget: float = Field(ge=0, examples=[1.1])
    """The most similarity to allow, summed over all pairs of items in the list. If no list is
    found within it, the least similar one found is returned with the warning `budget_exceeded`."""


class _Quality(NamedTuple):
    """How good a list is. Higher is better, and an earlier field outranks all later ones."""

    length: int
    minus_broken_rules: int
    minus_excess_cost: float
    relevance: float


def select(inputs: RankingInput, options: BudgetOptions) -> Selection:
    features = inputs.features
    candidates = inputs.candidates
    rules = inputs.rules
    order = candidates.order
    budget = options.budget
    pool = order[(candidates.status[order] == ELIGIBLE) & featured(features, order)]

    qualities: list[_Quality] = []
    selections: list[Selection] = []
    for plan_start in _STARTS:
        start = greedy.select(inputs, plan_start(inputs))
        movable = (start.deciding_rules & rules.mask_of(PIN)) == 0
        rows, cost = _improve(features, candidates, rules, start.rows, movable, pool, budget)
        excess = cost - budget if cost > budget + _SLACK else 0
        relevance = round(math.fsum(candidates.relevance[rows]), 9)
        qualities.append(_Quality(len(rows), -start.broken_rules, -excess, relevance))
        selections.append(start._replace(rows=rows, over_budget=excess > 0))
        if plan_start is _SCORE_ORDER and not excess and (rows == start.rows).all():
            # Score order fits the budget as it is, so there is no need to look further.
            break

    best = selections[qualities.index(max(qualities))]
    if len(best.blocked_by):
        best.blocked_by[best.rows] = 0
    best = best._replace(gains=np.zeros(len(best.rows)))
    return best if rules.about_position() else best.in_order_of(order)


def work_ns(size: Size, _options: Options) -> float:
    """Returns the time to make each starting list and to improve it."""
    return len(_STARTS) * size.candidates * size.picks * (4 * size.comparison_ns + 16 * size.picks)


class _Search(NamedTuple):
    """A list that is being improved by swaps. Slots here count from the start of the list."""

    features: Features
    # The list itself is in these constraints' slots.
    constraints: ConstraintState
    # By column: the row of an eligible candidate with features, most relevant first.
    pool: Array
    # By row: its column, or -1 if it is not in the pool.
    column_of_row: Array
    # By slot and column: the similarity of those two items. It is never below 0, and is 0 between
    # an item and itself.
    similarities: Array
    # By column: the sum of its `similarities` over the slots.
    similarity_to_list: Array


@kernel
def _improve(
    features: Features,
    candidates: Candidates,
    rules: Rules,
    rows: Array,
    movable: Array,
    pool: Array,
    budget: float,
) -> tuple[Array, float]:
    """Swaps items of `pool` into the `movable` slots of the list `rows`, while that improves it.

    Returns the new list's rows and its cost.
    """
    constraints = new_constraint_state(rules, candidates, len(rows))
    column_of_row = np.full(features.rows, -1, np.int64)
    for column in range(len(pool)):
        column_of_row[pool[column]] = column
    search = _Search(
        features=features,
        constraints=constraints,
        pool=pool,
        column_of_row=column_of_row,
        similarities=np.zeros((len(rows), len(pool))),
        similarity_to_list=np.zeros(len(pool)),
    )
    for slot in range(len(rows)):
        _put_in_slot(search, slot, rows[slot])

    listed = constraints.slots[constraints.list_start :]
    swaps_left = 10 * len(rows) + 20
    while True:
        cost = 0.0
        for row in listed:
            if column_of_row[row] >= 0:
                # Each pair is met from both of its ends.
                cost += search.similarity_to_list[column_of_row[row]] / 2
        slot, column = _best_swap(search, candidates.relevance, movable, budget + _SLACK - cost)
        if slot < 0 or not swaps_left:
            return listed, cost
        _put_in_slot(search, slot, pool[column])
        swaps_left -= 1


@subroutine
def _put_in_slot(search: _Search, slot: int, row: int) -> None:
    """Puts a row in a slot, in place of any other, and brings the similarities up to date."""
    pool = search.pool
    similarities = search.similarities
    search.constraints.slots[search.constraints.list_start + slot] = row
    for column in range(len(pool)):
        search.similarity_to_list[column] -= similarities[slot, column]
        similarities[slot, column] = max(similarity(search.features, row, pool[column]), 0.0)
        if pool[column] == row:
            similarities[slot, column] = 0
        search.similarity_to_list[column] += similarities[slot, column]


@subroutine
def _best_swap(search: _Search, relevance: Array, movable: Array, room: float) -> tuple[int, int]:
    """Returns the slot and the column of the best swap that the rules allow, or -1 for both.

    `room` is how much of the budget is left. Within the budget, the best swap gains the most
    relevance and still fits. Over it, a swap must lower the cost, and the best one loses the least
    relevance for what it saves.
    """
    constraints = search.constraints
    to_list = search.similarity_to_list
    listed = constraints.slots[constraints.list_start :]
    within_budget = room >= 0
    max_added_cost = room if within_budget else -_SLACK
    best_slot = -1
    best_column = -1
    best_merit = _TOLERANCE if within_budget else -np.inf
    for slot, old_row in enumerate(listed):
        old_column = search.column_of_row[old_row]
        if not movable[slot] or old_column < 0:
            continue
        # The rules must judge the slot as if it were empty.
        listed[slot] = EMPTY
        prepare_slot(constraints, constraints.list_start + slot)
        listed[slot] = old_row
        for column, new_row in enumerate(search.pool):
            added_cost = to_list[column] - search.similarities[slot, column] - to_list[old_column]
            merit = relevance[new_row] - relevance[old_row]
            if within_budget and merit <= best_merit:
                # The rest of the pool is no more relevant.
                break
            if added_cost > max_added_cost:
                continue
            if not within_budget and merit < 0:
                excess_removed = min(-added_cost, -room)
                merit /= excess_removed
            is_new_best = merit > best_merit + _TOLERANCE and new_row not in listed
            if is_new_best and not broken_by(search.features, constraints, new_row):
                best_slot = slot
                best_column = column
                best_merit = merit
    return best_slot, best_column


STRATEGY = Strategy(
    options=BudgetOptions,
    reads="similarity",
    select=select,
    work_ns=work_ns,
    keeps_pairs=True,
    picks_a_set=True,
    greedy_runs=len(_STARTS),
    swept_option="budget",
    trial_strengths=(0.1, 0.2, 0.3),
)
