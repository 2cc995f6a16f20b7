"""Caps, pins and quotas: which candidates may fill a slot.

Rules come in order of rank: hard ones first, then as listed. A set of rules is a bit mask whose
highest bit is the first rule, so the smaller of two masks is the better one to break.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.bitsets import members
from rerank_worker.ranking.candidates import ELIGIBLE, Candidates
from rerank_worker.ranking.native.jit import Array, allocating, inline, subroutine
from rerank_worker.ranking.similarity import Features

CAP, PIN, QUOTA = range(3)
KIND, NUMBER, FIELD, WINDOW = range(4)
POSITION, FREE = range(2)
MOST_RULES = 62
EMPTY = -1


class Rules(NamedTuple):
    table: Array  # for each rule: KIND, NUMBER (max, position or min), and a cap's FIELD and WINDOW
    matches: Array  # for each pin or quota, the rows that match it
    hard: int  # a mask

    def pins(self) -> int:
        kinds = self.table[:, KIND].tolist()
        return sum(1 << at for at, kind in enumerate(reversed(kinds)) if kind == PIN)

    def about_position(self) -> bool:
        return bool(self.pins() or self.table[:, WINDOW].any())


NO_RULES = Rules(np.zeros((0, 4), np.int64), np.zeros((0, 0), np.bool_), 0)


class ConstraintState(NamedTuple):
    """A list in the making, and what the rules ask of the slot that was last prepared."""

    rules: Rules
    slots: Array  # the rows of the history, then of the list; EMPTY where there is none yet
    first: int  # where the list starts in `slots`
    counts: Array  # scratch, by value
    full: Array  # for each cap, the values that have reached it
    wanted: Array  # for each quota, how many matches it can hope for
    owed: Array  # for each quota, how many it lacks
    prepared: Array  # the slot's POSITION in the list, from 1, and how many slots are FREE


@inline
def bit(rules: Rules, rule: int) -> int:
    return 1 << (len(rules.table) - 1 - rule)


@allocating
def new_constraints(
    features: Features, rules: Rules, candidates: Candidates, length: int
) -> ConstraintState:
    count, history = len(rules.table), candidates.history
    width = features.sets.width if count else 0
    slots = np.full(len(history) + length, EMPTY, np.int64)
    for at in range(len(history)):
        slots[at] = history[at]
    wanted = np.zeros(count, np.int64)
    for rule in range(count):
        if rules.table[rule, KIND] == QUOTA:
            wanted[rule] = rules.table[rule, NUMBER]
            if not rules.hard & bit(rules, rule):
                available = 0
                for row in candidates.order:
                    available += candidates.status[row] == ELIGIBLE and rules.matches[rule, row]
                wanted[rule] = min(wanted[rule], available)
    counts, full = np.zeros(width, np.int32), np.zeros((count, width), np.bool_)
    owed, prepared = np.zeros(count, np.int64), np.zeros(2, np.int64)
    return ConstraintState(rules, slots, len(history), counts, full, wanted, owed, prepared)


@subroutine
def matching(rules: Rules, rule: int, rows: Array) -> int:
    count = 0
    for row in rows:
        count += row != EMPTY and rules.matches[rule, row]
    return count


@subroutine
def prepare_slot(features: Features, constraints: ConstraintState, slot: int) -> None:
    """Works out what the rules ask of an empty slot, given every slot that is filled."""
    listed = constraints.slots[constraints.first :]
    constraints.prepared[POSITION], constraints.prepared[FREE] = slot - constraints.first + 1, 0
    for row in listed:
        constraints.prepared[FREE] += row == EMPTY
    for rule in range(len(constraints.rules.table)):
        if constraints.rules.table[rule, KIND] == CAP:
            _find_full_values(features, constraints, rule, slot)
        elif constraints.rules.table[rule, KIND] == QUOTA:
            constraints.owed[rule] = constraints.wanted[rule] - matching(
                constraints.rules, rule, listed
            )


@inline
def _find_full_values(
    features: Features, constraints: ConstraintState, rule: int, slot: int
) -> None:
    most, window = constraints.rules.table[rule, NUMBER], constraints.rules.table[rule, WINDOW]
    cells = constraints.rules.table[rule, FIELD] * features.rows
    # Windows reach ahead too, where pins have been reserved.
    begin = max(slot - window + 1, 0) if window else constraints.first
    end = min(slot + window, len(constraints.slots)) if window else len(constraints.slots)
    for code in range(len(constraints.counts)):
        constraints.counts[code] = constraints.full[rule, code] = 0
    for at in range(begin, end):
        if window and at - window >= begin and constraints.slots[at - window] != EMPTY:
            for code in members(features.sets, cells + constraints.slots[at - window]):
                constraints.counts[code] -= 1
        if constraints.slots[at] != EMPTY:
            for code in members(features.sets, cells + constraints.slots[at]):
                constraints.counts[code] += 1
                constraints.full[rule, code] |= constraints.counts[code] >= most


@inline
def broken_by(features: Features, constraints: ConstraintState, row: int) -> int:
    """The rules that a candidate would break in the prepared slot."""
    rules, free = constraints.rules, constraints.prepared[FREE]
    broken = owed_so_far = 0
    helps_some_quota = False
    for rule in range(len(rules.table)):
        if rules.table[rule, KIND] == CAP:
            for code in members(features.sets, rules.table[rule, FIELD] * features.rows + row):
                if constraints.full[rule, code]:
                    broken |= bit(rules, rule)
        elif rules.table[rule, KIND] == PIN:
            if (
                rules.table[rule, NUMBER] == constraints.prepared[POSITION]
                and not rules.matches[rule, row]
            ):
                broken |= bit(rules, rule)
        elif constraints.owed[rule] > 0:
            # Quotas also force together, or two could both be waiting for the last slot.
            owed_so_far += constraints.owed[rule]
            helps_some_quota |= rules.matches[rule, row]
            alone = constraints.owed[rule] >= free and not rules.matches[rule, row]
            if alone or (owed_so_far >= free and not helps_some_quota):
                broken |= bit(rules, rule)
    return broken


@inline
def quota_forces(constraints: ConstraintState) -> bool:
    owed = 0
    for lacking in constraints.owed:
        owed += max(lacking, 0)
    return owed > 0 and bool(owed >= constraints.prepared[FREE])


@subroutine
def broken_by_list(constraints: ConstraintState, length: int, k: int, relaxed: int) -> int:
    """The rules that a finished list does not keep. A quota that gave way may yet have been met."""
    rules, listed = (
        constraints.rules,
        constraints.slots[constraints.first : constraints.first + length],
    )
    mask = 0
    for rule in range(len(rules.table)):
        kind, number = rules.table[rule, KIND], rules.table[rule, NUMBER]
        if kind == CAP:
            mask |= relaxed & bit(rules, rule)
        if kind == QUOTA and matching(rules, rule, listed) < min(number, k):
            mask |= bit(rules, rule)
        if kind == PIN and number <= k and not matching(rules, rule, listed[number - 1 : number]):
            mask |= bit(rules, rule)
    return mask
