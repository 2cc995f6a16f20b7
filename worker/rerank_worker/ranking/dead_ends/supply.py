"""Shows by counting that the empty slots cannot be filled, which spares a search.

The empty slots *demand* a number of items, and so does each quota and pin. Each cap limits how many
of those the pool can *supply*: three sellers under a cap of 2 supply six. A supply is never counted
too low, so a shortage is proof. It may be counted too high, and then only a search can tell.
"""

from typing import NamedTuple

from rerank_worker.ranking.constraints import (
    CAP,
    KIND,
    LIMIT,
    ONLY_AT,
    PIN,
    QUOTA,
    WINDOW,
    Rules,
    bit_of,
    lasting_rules,
    rules_of_kind,
)
from rerank_worker.ranking.dead_ends.pool import Pool
from rerank_worker.ranking.native.jit import Array, inline, subroutine
from rerank_worker.ranking.rule_checks import (
    EMPTY,
    ConstraintState,
    broken_by,
    groups_of,
    row_in_slot,
    spend,
    steps_taken,
)
from rerank_worker.ranking.similarity import Features

# This stands for the demand of the empty slots themselves, or for a supply that no cap limits.
_NO_RULE = -1
# Shares such as 1/3 do not add up exactly.
_ROUNDING = 1e-6

# The columns of `tallies`, which has a row for each group. The first is when the row was last
# reset, so that a count need not clear the groups that it does not meet.
_STAMP = 0
# How many of the group's items are just before the first empty slot, and how many after it.
_BEHIND = 1
_AHEAD = 2
# An item in n groups has a share of 1/n in each. These are the sum of the shares, and the largest.
_SHARES = 3
_LARGEST_SHARE = 4
TALLY_COLUMNS = 5


class _Stretch(NamedTuple):
    """The slots from the first empty one on, cut into a cap's windows from the list's end."""

    # The most items that a group may have in one window.
    limit: float
    whole_windows: int
    # How many slots are left over at the start. Their window reaches back into filled slots.
    odd_slots: int


@subroutine
def shortage(
    features: Features, state: ConstraintState, binding: int, pool: Pool, first: int, tallies: Array
) -> int:
    """Returns the rules that leave too few items for the empty slots, or 0 if there may be enough.

    Only the rules in the mask `binding` count, and only the pool's rows from index `first` on. A
    slot must have been prepared. `tallies` is scratch space.
    """
    rules = state.rules
    caps = binding & rules_of_kind(rules, CAP)
    for asker in range(_NO_RULE, len(rules.table)):
        if asker != _NO_RULE and not binding & bit_of(rules, asker):
            continue
        demand = _demand(state, asker)
        if demand <= 0:
            continue
        for cap in range(_NO_RULE, len(rules.table)):
            # The supply under any cap is no higher than that under none.
            applies = caps == 0 if cap == _NO_RULE else caps & bit_of(rules, cap) != 0
            if applies:
                at_fault = _fall_short(features, state, pool, first, tallies, asker, demand, cap)
                if at_fault:
                    return at_fault
    return 0


@subroutine
def _demand(state: ConstraintState, asker: int) -> int:
    """Returns how many more items the rule `asker` needs, of those that `_serves` accepts."""
    rules = state.rules
    kind = _NO_RULE if asker == _NO_RULE else int(rules.table[asker, KIND])
    demand = 0
    for position, row in enumerate(state.slots[state.list_start :]):
        if row != EMPTY:
            continue
        if kind == PIN:
            demand += _first_pin(rules, position) == asker
        elif kind == ONLY_AT:
            demand += not rules.positions[asker, position]
        elif kind == QUOTA or asker == _NO_RULE:
            demand += 1
    return min(demand, int(state.remaining[asker])) if kind == QUOTA else demand


@inline
def _first_pin(rules: Rules, position: int) -> int:
    """Returns the pin that keeps a position, or _NO_RULE."""
    for rule in range(len(rules.table)):
        if rules.table[rule, KIND] == PIN and rules.positions[rule, position]:
            return rule
    return _NO_RULE


@inline
def _serves(rules: Rules, asker: int, row: int) -> bool:
    """Returns whether a row helps to meet a demand. An exclusive pin demands all other items."""
    if asker == _NO_RULE:
        return True
    matches = bool(rules.amounts[row, asker] > 0)
    return not matches if rules.table[asker, KIND] == ONLY_AT else matches


@subroutine
def _fall_short(
    features: Features,
    state: ConstraintState,
    pool: Pool,
    first: int,
    tallies: Array,
    asker: int,
    demand: int,
    cap: int,
) -> int:
    """Returns the rules at fault if the supply under one cap is below a demand, and otherwise 0."""
    rules = state.rules
    lasting = lasting_rules(rules)
    spend(state, 1)
    stamp = steps_taken(state)
    stretch = _Stretch(0.0, 0, 0)
    at_fault = 0 if asker == _NO_RULE else bit_of(rules, asker)
    if cap != _NO_RULE:
        stretch = _tally_slots(state, cap, tallies, stamp)
        at_fault |= bit_of(rules, cap)

    supply = 0.0
    for row in pool.rows[first:]:
        spend(state, 1)
        if pool.is_listed[row] or not _serves(rules, asker, row):
            continue
        ruled_out_by = broken_by(features, state, row) & lasting
        if ruled_out_by:
            at_fault |= ruled_out_by
        elif cap == _NO_RULE or not rules.groups[row, cap, 1]:
            supply += 1
        else:
            groups = groups_of(rules, cap, row)
            for group in groups:
                _reset_if_stale(tallies, group, stamp)
                supply += _add_share(tallies[group], stretch, 1 / len(groups))
        if supply >= demand - _ROUNDING:
            return 0
    # With no rule at fault, the rows before `first` were needed, and the search has tried those.
    return at_fault or rules.hard


@subroutine
def _tally_slots(state: ConstraintState, cap: int, tallies: Array, stamp: int) -> _Stretch:
    """Counts the filled slots that share one of a cap's windows with an empty one."""
    rules = state.rules
    end = len(state.slots)
    first_empty = state.list_start
    while state.slots[first_empty] != EMPTY:
        first_empty += 1
    window = int(rules.table[cap, WINDOW]) or end - state.list_start
    odd_slots = (end - first_empty) % window
    begin = first_empty
    if odd_slots:
        begin = max(first_empty + odd_slots - window, -len(rules.earlier))
    spend(state, end - begin)
    for slot in range(begin, end):
        row = row_in_slot(state, slot)
        if row != EMPTY:
            for group in groups_of(rules, cap, row):
                _reset_if_stale(tallies, group, stamp)
                tallies[group, _BEHIND if slot < first_empty else _AHEAD] += 1
    return _Stretch(rules.table[cap, LIMIT], (end - first_empty) // window, odd_slots)


@inline
def _reset_if_stale(tallies: Array, group: int, stamp: int) -> None:
    if tallies[group, _STAMP] != stamp:
        for column in range(TALLY_COLUMNS):
            tallies[group, column] = 0
        tallies[group, _STAMP] = stamp


@inline
def _add_share(tally: Array, stretch: _Stretch, share: float) -> float:
    """Adds an item's share to one of its groups, and returns how much more that group supplies."""
    in_odd_slots = min(stretch.odd_slots, max(stretch.limit - tally[_BEHIND], 0))
    room = max(stretch.whole_windows * stretch.limit + in_odd_slots - tally[_AHEAD], 0)
    before = min(tally[_SHARES], room * tally[_LARGEST_SHARE])
    tally[_SHARES] += share
    tally[_LARGEST_SHARE] = max(tally[_LARGEST_SHARE], share)
    return float(min(tally[_SHARES], room * tally[_LARGEST_SHARE]) - before)
