"""Keeps the greedy loop out of dead ends, by turning down an item that no full list can follow.

There is always a *plan*: a full list that has every pick so far. So the list is sure to fill, even
when the effort runs out. From then on a slot takes only items of the kind that the plan has there.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.candidates import ELIGIBLE, Candidates
from rerank_worker.ranking.constraints import DEDUPE, KIND, PIN, TOTAL, Rules, rules_of_kind
from rerank_worker.ranking.dead_ends.completion import Search, complete
from rerank_worker.ranking.dead_ends.effort import (
    MAX_LIST_STEPS,
    compiled_list_steps,
    compiled_max_refusals,
    compiled_patience,
    compiled_step_limit,
)
from rerank_worker.ranking.dead_ends.pool import Pool, new_pool
from rerank_worker.ranking.dead_ends.supply import TALLY_COLUMNS
from rerank_worker.ranking.native.jit import Array, allocating, inline, separate
from rerank_worker.ranking.rule_checks import (
    EMPTY,
    comparison_steps,
    new_constraint_state,
    steps_taken,
)
from rerank_worker.ranking.scan import NO_ITEM, Scan
from rerank_worker.ranking.similarity import Features
from rerank_worker.ranking.slate import clear


class Lookahead(NamedTuple):
    """What the greedy loop needs to avoid dead ends. Its arrays are empty if there is no plan."""

    search: Search
    # One number: how many more choices may be turned down one kind at a time.
    refusals_left: Array
    # The caps, pins and quotas that ended the first list. They are named if no others can be.
    ending_rules: int


@allocating
def no_lookahead() -> Lookahead:
    """Returns a lookahead with no plan, which accepts every choice."""
    nothing = np.empty(0, np.int64)
    pool = Pool(nothing, nothing, nothing, nothing)
    search = Search(0, 0, 0, pool, nothing, nothing, nothing, np.zeros((0, 0)))
    return Lookahead(search, nothing, 0)


@inline
def has_plan(lookahead: Lookahead) -> bool:
    return len(lookahead.search.plan) > 0


@allocating
def new_lookahead(
    features: Features,
    candidates: Candidates,
    rules: Rules,
    length: int,
    ending_rules: int,
    relaxed: int,
) -> Lookahead:
    """Searches for a full list of `length`, and returns a lookahead with it as the plan, if any.

    `ending_rules` ended the first list, and `relaxed` gave way in it.
    """
    steps = compiled_list_steps(len(candidates.order), length, _steps_per_check(features, rules))
    if steps > MAX_LIST_STEPS:
        return no_lookahead()

    eligible = np.empty(len(candidates.order), np.int64)
    count = 0
    for row in candidates.order:
        eligible[count] = row
        count += candidates.status[row] == ELIGIBLE
    state = new_constraint_state(rules, candidates, length)
    binding = _binding_rules(rules, relaxed)
    search = Search(
        binding=binding,
        step_limit=compiled_step_limit(steps),
        patience=compiled_patience(steps),
        pool=new_pool(rules, binding, eligible[:count], length),
        plan=np.empty(len(state.slots), np.int64),
        slot_order=np.empty(length, np.int64),
        next_tries=np.empty(length, np.int64),
        tallies=np.zeros((rules.group_count, TALLY_COLUMNS)),
    )
    is_found, _ = complete(features, state, search)
    if not is_found:
        return no_lookahead()

    # The second list counts its steps from 0, so the stamps of this search would mislead it.
    for group in range(len(search.tallies)):
        clear(search.tallies[group])
    refusals_left = np.full(1, compiled_max_refusals(length), np.int64)
    return Lookahead(search, refusals_left, _searchable(rules, ending_rules))


@inline
def _steps_per_check(features: Features, rules: Rules) -> int:
    """Returns the steps to check one candidate against every rule, given one new pick."""
    steps = len(rules.table)
    for rule in range(len(rules.table)):
        if rules.table[rule, KIND] == DEDUPE:
            steps += comparison_steps(features)
    return steps


@inline
def _searchable(rules: Rules, mask: int) -> int:
    """Returns the hard caps, pins and quotas in a mask."""
    return mask & rules.hard & ~rules_of_kind(rules, TOTAL) & ~rules_of_kind(rules, DEDUPE)


@inline
def _binding_rules(rules: Rules, relaxed: int) -> int:
    """Returns the rules that a full list must keep.

    Besides the hard ones, those are a profile's soft caps and quotas where a request has a hard
    rule, which must not make them give way. One that has given way by itself is not binding.
    """
    last_hard = rules.hard & -rules.hard
    down_to_last_hard = (1 << len(rules.table)) - last_hard
    return rules.hard | (down_to_last_hard & ~relaxed & ~rules_of_kind(rules, PIN))


@separate
def accepts(lookahead: Lookahead, scan: Scan, slot: int, item: int) -> bool:
    """Returns whether a full list can follow if an item takes an empty slot. There must be a plan.

    If so, the plan now has the item there. If not, `scan.dead_ends` now bars the item and its
    kind, and the caller must prepare the slot again.
    """
    search = lookahead.search
    state = scan.constraints
    kinds = search.pool.kinds
    row = scan.slate.rows[item]
    planned_row = search.plan[slot]
    if kinds[row] == kinds[planned_row]:
        for other_slot in range(state.list_start, len(search.plan)):
            if search.plan[other_slot] == row:
                search.plan[other_slot] = planned_row
        search.plan[slot] = row
        return True

    in_the_way = 0
    may_search = lookahead.refusals_left[0] > 0 and steps_taken(state) < search.step_limit
    if may_search:
        state.slots[slot] = row
        is_found, in_the_way = complete(scan.slate.features, state, search)
        state.slots[slot] = EMPTY
        if is_found:
            return True
        lookahead.refusals_left[0] -= 1

    at_fault = _searchable(state.rules, in_the_way) or lookahead.ending_rules
    for other_item, other_row in enumerate(scan.slate.rows):
        kind = kinds[other_row]
        if kind == kinds[row] or (not may_search and kind != kinds[planned_row]):
            scan.dead_ends[other_item] = at_fault
    return False


@inline
def planned_item(lookahead: Lookahead, scan: Scan, slot: int) -> int:
    """Returns the item that the plan has in a slot."""
    for item, row in enumerate(scan.slate.rows):
        if row == lookahead.search.plan[slot]:
            return item
    return NO_ITEM
