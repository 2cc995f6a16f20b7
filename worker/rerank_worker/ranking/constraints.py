"""Caps, pins, quotas, dedupes and totals: which candidates may fill a slot.

Rules come in order of rank. A set of rules is a bit mask whose highest bit is the first rule, so
the smaller of two masks is the better one to break.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.candidates import ELIGIBLE, Candidates
from rerank_worker.ranking.native.jit import Array, allocating, inline, subroutine, view
from rerank_worker.ranking.similarity import Features, similarity

# ONLY_AT keeps the matches of an exclusive pin out of other positions.
CAP, PIN, ONLY_AT, QUOTA, DEDUPE, TOTAL = range(6)
KIND, LIMIT, WINDOW = range(3)
MOST_RULES = 62
EMPTY = -1
_ROUNDING = 1e-6  # a float32 cosine is good to about seven digits


class Rules(NamedTuple):
    """The constraints of one event. Each array but the last two goes by rule."""

    table: Array  # KIND, LIMIT (a max, a min or a similarity), and a cap's WINDOW
    amounts: (
        Array  # by row: 1 or 0 for whether it matches a pin or a quota; what it adds to a total
    )
    positions: Array  # by place in the list: whether a pin is about it
    groups: Array  # by row: where in `codes` a cap's groups for that row begin, and how many
    codes: Array  # a group is a value, a combination of values, or all of a cap's matches
    earlier: Array  # the rows of the history before the remembered part, for caps to look back on
    group_count: int
    hard: int  # a mask

    def mask_of(self, kind: int) -> int:
        kinds = self.table[::-1, KIND].tolist()
        return sum(1 << at for at, each in enumerate(kinds) if each == kind)

    def about_position(self) -> bool:
        return bool(self.mask_of(PIN) or self.table[:, WINDOW].any())


NO_RULES = Rules(
    table=np.zeros((0, 3)),
    amounts=np.zeros((0, 0)),
    positions=np.zeros((0, 0), np.bool_),
    groups=np.zeros((0, 0, 2), np.int32),
    codes=np.zeros(0, np.int32),
    earlier=np.zeros(0, np.int64),
    group_count=0,
    hard=0,
)
PLACE, FREE, ROUND, SEEN = range(4)


class ConstraintState(NamedTuple):
    """A list in the making, and what the rules ask of the slot that was last prepared."""

    rules: Rules
    slots: Array  # the rows of the history, then of the list; EMPTY where there is none yet
    first: int  # where the list starts in `slots`
    # The slot's PLACE in the list, how many slots are FREE, the ROUND of preparing, and how many
    # rows are SEEN in `arrivals`.
    now: Array
    counts: Array  # by group; all 0 between calls
    full_in: Array  # by cap and group: the last ROUND in which the group had reached the cap
    wanted: Array  # by quota: how many matches it can hope for
    room: Array  # by rule: the matches that a quota lacks, or what a total has left
    # For dedupe, so that no pair is compared twice:
    arrivals: Array  # the slot and the row of each item in `slots`, in the order first seen
    compared: Array  # by row: how many of those it has been compared with
    nearest: Array  # by row: its highest similarity to them


@inline
def bit(rules: Rules, rule: int) -> int:
    return 1 << (len(rules.table) - 1 - rule)


@allocating
def new_constraints(rules: Rules, candidates: Candidates, length: int) -> ConstraintState:
    count, history, rows = len(rules.table), candidates.history, 0
    slots = np.full(len(history) + length, EMPTY, np.int64)
    for at in range(len(history)):
        slots[at] = history[at]
    wanted = np.zeros(count)
    for rule in range(count):
        if rules.table[rule, KIND] == DEDUPE:
            rows = len(candidates.status)
        elif rules.table[rule, KIND] == QUOTA:
            available = 0.0
            for row in candidates.order:
                available += rules.amounts[rule, row] * (candidates.status[row] == ELIGIBLE)
            least = rules.table[rule, LIMIT]
            wanted[rule] = least if rules.hard & bit(rules, rule) else min(least, available)
    groups, now = rules.group_count, np.zeros(4, np.int64)
    for_caps = np.zeros(groups, np.int32), np.zeros((count, groups), np.int32)
    for_dedupe = np.empty((len(slots), 2), np.int64), np.zeros(rows, np.int32), np.zeros(rows)
    return ConstraintState(
        rules, slots, len(history), now, *for_caps, wanted, np.zeros(count), *for_dedupe
    )


@subroutine
def _sum_over(rules: Rules, rule: int, rows: Array) -> float:
    total = 0.0
    for row in rows:
        if row != EMPTY:
            total += rules.amounts[rule, row]
    return total


@subroutine
def prepare_slot(state: ConstraintState, slot: int) -> None:
    """Works out what the rules ask of an empty slot, given every slot that is filled."""
    rules, listed = state.rules, state.slots[state.first :]
    state.now[PLACE], state.now[FREE] = slot - state.first, 0
    state.now[ROUND] += 1
    for row in listed:
        state.now[FREE] += row == EMPTY
    for rule in range(len(rules.table)):
        kind = rules.table[rule, KIND]
        if kind == CAP:
            _find_full_groups(state, rule, slot)
        elif kind == QUOTA:
            state.room[rule] = state.wanted[rule] - _sum_over(rules, rule, listed)
        elif kind == TOTAL:  # with a hair to spare, or 0.1 + 0.2 would not fit in 0.3
            most = rules.table[rule, LIMIT] * (1 + 1e-13)
            state.room[rule] = most - _sum_over(rules, rule, listed)
    if len(state.compared):
        _note_arrivals(state)


@view
def _groups_of(rules: Rules, rule: int, row: int) -> Array:
    begin = rules.groups[rule, row, 0]
    return rules.codes[begin : begin + rules.groups[rule, row, 1]]


@inline
def _count_slot(state: ConstraintState, rule: int, slot: int, change: int) -> None:
    """Negative slots count back into the earlier history."""
    row = state.slots[slot] if slot >= 0 else state.rules.earlier[slot]
    if row != EMPTY:
        for group in _groups_of(state.rules, rule, row):
            state.counts[group] += change
            if state.counts[group] >= state.rules.table[rule, LIMIT]:
                state.full_in[rule, group] = state.now[ROUND]


@subroutine
def _find_full_groups(state: ConstraintState, rule: int, slot: int) -> None:
    """Slides the cap's window over every stretch that holds the slot."""
    window, begin, end = int(state.rules.table[rule, WINDOW]), state.first, len(state.slots)
    if window:  # it reaches ahead too, where pins have been reserved
        begin, end = max(slot - window + 1, -len(state.rules.earlier)), min(slot + window, end)
    window = window or end - begin
    for at in range(begin, end):
        if at - window >= begin:
            _count_slot(state, rule, at - window, -1)
        _count_slot(state, rule, at, 1)
    for at in range(max(begin, end - window), end):
        _count_slot(state, rule, at, -1)


@subroutine
def _note_arrivals(state: ConstraintState) -> None:
    seen = state.now[SEEN]
    for at in range(seen):
        if state.slots[state.arrivals[at, 0]] != state.arrivals[at, 1]:  # it has left again
            seen = 0
    if seen < state.now[SEEN]:
        for row in range(len(state.compared)):
            state.compared[row] = state.nearest[row] = 0
    for at in range(seen):  # hidden for a moment, so that only new ones show
        state.slots[state.arrivals[at, 0]] = EMPTY
    for slot, row in enumerate(state.slots):
        if row != EMPTY:
            state.arrivals[seen, 0], state.arrivals[seen, 1] = slot, row
            seen += 1
    for at in range(seen):
        state.slots[state.arrivals[at, 0]] = state.arrivals[at, 1]
    state.now[SEEN] = seen


@subroutine
def _is_duplicate(features: Features, state: ConstraintState, row: int, least: float) -> bool:
    least -= min(_ROUNDING, least / 2)
    while state.nearest[row] < least and state.compared[row] < state.now[SEEN]:
        other = state.arrivals[state.compared[row], 1]
        state.nearest[row] = max(state.nearest[row], similarity(features, row, other))
        state.compared[row] += 1
    return bool(state.nearest[row] >= least)


@subroutine
def broken_by(features: Features, state: ConstraintState, row: int) -> int:
    """The rules that a candidate would break in the prepared slot."""
    rules, place, free = state.rules, state.now[PLACE], state.now[FREE]
    broken, owed_so_far = 0, 0.0
    serves_a_pin = helps_a_quota = False
    for rule in range(len(rules.table)):
        kind, breaks = rules.table[rule, KIND], False
        if kind == CAP:
            for group in _groups_of(rules, rule, row):
                breaks |= state.full_in[rule, group] == state.now[ROUND]
        elif kind == DEDUPE:
            breaks = _is_duplicate(features, state, row, rules.table[rule, LIMIT])
        elif kind == TOTAL:
            breaks = not rules.amounts[rule, row] <= state.room[rule]  # as NaN is not
        elif kind == ONLY_AT:
            breaks = rules.amounts[rule, row] > 0 and not rules.positions[rule, place]
        elif kind == PIN:
            # Where pins share a position, the first keeps it.
            if rules.positions[rule, place] and not serves_a_pin:
                serves_a_pin = rules.amounts[rule, row] > 0
                breaks = not serves_a_pin
        elif state.room[rule] > 0:
            # Quotas also force together, or two could both be waiting for the last slot.
            owed_so_far += state.room[rule]
            helps_a_quota |= rules.amounts[rule, row] > 0
            alone = state.room[rule] >= free and not rules.amounts[rule, row]
            breaks = alone or (owed_so_far >= free and not helps_a_quota)
        if breaks:
            broken |= bit(rules, rule)
    return broken


@subroutine
def quota_forces(state: ConstraintState) -> bool:
    owed = 0.0
    for rule in range(len(state.room)):
        if state.rules.table[rule, KIND] == QUOTA:
            owed += max(state.room[rule], 0)
    return owed > 0 and bool(owed >= state.now[FREE])


@subroutine
def broken_by_list(state: ConstraintState, length: int, k: int, relaxed: int) -> int:
    """The rules that a finished list does not keep. A quota that gave way may yet have been met."""
    rules, listed, mask = state.rules, state.slots[state.first : state.first + length], 0
    for rule in range(len(rules.table)):
        kind = rules.table[rule, KIND]
        if kind == CAP:
            mask |= relaxed & bit(rules, rule)
        if kind == QUOTA and _sum_over(rules, rule, listed) < min(rules.table[rule, LIMIT], k):
            mask |= bit(rules, rule)
        for place in range(k if kind == PIN else 0):
            if rules.positions[rule, place] and not _sum_over(
                rules, rule, listed[place : place + 1]
            ):
                mask |= bit(rules, rule)
    return mask
