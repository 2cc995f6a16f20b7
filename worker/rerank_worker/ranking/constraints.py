"""Caps, pins and quotas: which candidates may fill a slot.

Rules come in order of rank: hard ones first, then as listed. A set of rules is a bit mask whose
highest bit is the first rule, so the smaller of two masks is the better one to break.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.bitsets import members
from rerank_worker.ranking.native.jit import Array, builder, inline, step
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
        return sum(bit_of(rule, len(kinds)) for rule, kind in enumerate(kinds) if kind == PIN)

    def about_position(self) -> bool:
        return bool(self.pins() or self.table[:, WINDOW].any())


NO_RULES = Rules(np.zeros((0, 4), np.int64), np.zeros((0, 0), np.bool_), 0)


class ConstraintState(NamedTuple):
    """A list in the making, and what the rules ask of the slot that was last surveyed."""

    rules: Rules
    slots: Array  # the rows of the history, then of the list; EMPTY where there is none yet
    first: int  # where the list starts in `slots`
    counts: Array  # scratch, by value
    full: Array  # for each cap, the values that have reached it
    wanted: Array  # for each quota, how many matches it can hope for
    owed: Array  # for each quota, how many it lacks
    surveyed: Array  # the slot's POSITION in the list, from 1, and how many slots are FREE


def bit_of(rule: int, count: int) -> int:
    return 1 << (count - 1 - rule)


_bit_of = inline(bit_of)


@inline
def bit(rules: Rules, rule: int) -> int:
    return _bit_of(rule, len(rules.table))


@builder
def new_board(
    features: Features, rules: Rules, history: Array, eligible: Array, k: int
) -> ConstraintState:
    count = len(rules.table)
    width = features.sets.width if count else 0
    slots = np.full(len(history) + min(k, len(eligible)), EMPTY, np.int64)
    for at in range(len(history)):
        slots[at] = history[at]
    wanted = np.zeros(count, np.int64)
    for rule in range(count):
        if rules.table[rule, KIND] == QUOTA:
            wanted[rule] = rules.table[rule, NUMBER]
            if not rules.hard & bit(rules, rule):
                wanted[rule] = min(wanted[rule], matching(rules, rule, eligible))
    counts, full = np.zeros(width, np.int32), np.zeros((count, width), np.bool_)
    owed, surveyed = np.zeros(count, np.int64), np.zeros(2, np.int64)
    return ConstraintState(rules, slots, len(history), counts, full, wanted, owed, surveyed)


@step
def matching(rules: Rules, rule: int, rows: Array) -> int:
    count = 0
    for row in rows:
        count += row != EMPTY and rules.matches[rule, row]
    return count


@step
def survey(features: Features, board: ConstraintState, slot: int) -> None:
    """Works out what the rules ask of an empty slot, given every slot that is filled."""
    listed = board.slots[board.first :]
    board.surveyed[POSITION], board.surveyed[FREE] = slot - board.first + 1, 0
    for row in listed:
        board.surveyed[FREE] += row == EMPTY
    for rule in range(len(board.rules.table)):
        if board.rules.table[rule, KIND] == CAP:
            _survey_cap(features, board, rule, slot)
        elif board.rules.table[rule, KIND] == QUOTA:
            board.owed[rule] = board.wanted[rule] - matching(board.rules, rule, listed)


@inline
def _survey_cap(features: Features, board: ConstraintState, rule: int, slot: int) -> None:
    most, window = board.rules.table[rule, NUMBER], board.rules.table[rule, WINDOW]
    cells = board.rules.table[rule, FIELD] * features.rows
    # Windows reach ahead too, where pins have been reserved.
    begin = max(slot - window + 1, 0) if window else board.first
    end = min(slot + window, len(board.slots)) if window else len(board.slots)
    for code in range(len(board.counts)):
        board.counts[code] = board.full[rule, code] = 0
    for at in range(begin, end):
        if window and at - window >= begin and board.slots[at - window] != EMPTY:
            for code in members(features.sets, cells + board.slots[at - window]):
                board.counts[code] -= 1
        if board.slots[at] != EMPTY:
            for code in members(features.sets, cells + board.slots[at]):
                board.counts[code] += 1
                board.full[rule, code] |= board.counts[code] >= most


@inline
def broken_by(features: Features, board: ConstraintState, row: int) -> int:
    """The rules that a candidate would break in the surveyed slot."""
    rules, free = board.rules, board.surveyed[FREE]
    broken = owed_so_far = 0
    helps_some_quota = False
    for rule in range(len(rules.table)):
        if rules.table[rule, KIND] == CAP:
            for code in members(features.sets, rules.table[rule, FIELD] * features.rows + row):
                if board.full[rule, code]:
                    broken |= bit(rules, rule)
        elif rules.table[rule, KIND] == PIN:
            if (
                rules.table[rule, NUMBER] == board.surveyed[POSITION]
                and not rules.matches[rule, row]
            ):
                broken |= bit(rules, rule)
        elif board.owed[rule] > 0:
            # Quotas also force together, or two could both be waiting for the last slot.
            owed_so_far += board.owed[rule]
            helps_some_quota |= rules.matches[rule, row]
            alone = board.owed[rule] >= free and not rules.matches[rule, row]
            if alone or (owed_so_far >= free and not helps_some_quota):
                broken |= bit(rules, rule)
    return broken


@inline
def quota_forces(board: ConstraintState) -> bool:
    owed = 0
    for lacking in board.owed:
        owed += max(lacking, 0)
    return owed > 0 and bool(owed >= board.surveyed[FREE])


@step
def unkept(board: ConstraintState, length: int, k: int, relaxed: int) -> int:
    """The rules that a finished list does not keep. A quota that gave way may yet have been met."""
    rules, listed = board.rules, board.slots[board.first : board.first + length]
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
