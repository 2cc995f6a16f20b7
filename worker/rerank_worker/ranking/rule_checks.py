"""Says which rules a candidate would break in a slot, and which a finished list breaks.

Call `prepare_slot` once for a slot, and then `broken_by` for each candidate. Sets of rules are bit
masks, as `constraints` describes.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.candidates import ELIGIBLE, Candidates
from rerank_worker.ranking.constraints import (
    CAP,
    DEDUPE,
    KIND,
    LIMIT,
    ONLY_AT,
    PIN,
    QUOTA,
    SOURCE,
    TOTAL,
    WINDOW,
    Rules,
    bit_of,
)
from rerank_worker.ranking.native.jit import Array, allocating, inline, separate, subroutine, view
from rerank_worker.ranking.similarity import Features, similarity_by

# This stands in for the row of a slot that is not filled.
EMPTY = -1

# The entries of `ConstraintState.counters`.
_POSITION = 0
_EMPTY_SLOTS = 1
_ROUND = 2
_ARRIVALS = 3
_STEPS = 4

# A float32 cosine is good to about seven digits.
_SIMILARITY_ROUNDING = 1e-6
# A total is allowed this share over its limit, or 0.1 + 0.2 would not fit in 0.3.
_TOTAL_ROUNDING = 1e-13


class ConstraintState(NamedTuple):
    """A list in the making, and what the rules ask of the slot that was last prepared."""

    rules: Rules
    # By slot: the row that fills it, or EMPTY. The history's slots come before the list's.
    slots: Array
    # The first slot of the list.
    list_start: int
    # Five numbers: the prepared slot's _POSITION in the list, how many _EMPTY_SLOTS the list has,
    # the _ROUND, which counts the calls of `prepare_slot`, how many _ARRIVALS there are, and the
    # _STEPS that the checks have taken.
    counters: Array
    # By group: its items in the stretch of slots that a cap is counting. All are 0 between calls.
    group_counts: Array
    # By rule and group: the last round in which the group had reached that cap.
    full_in_round: Array
    # By rule: how many matches a quota aims for.
    quota_targets: Array
    # By rule: how many matches a quota still lacks, or how much a total has left.
    remaining: Array
    # The last three arrays let a dedupe compare no pair twice. This one has the slot and the row
    # of each item in `slots`, in the order in which they were first seen there.
    arrivals: Array
    # By rule and row: how many arrivals it has been compared with. It is empty without a dedupe.
    arrivals_compared: Array
    # By rule and row: whether it is a duplicate of the last of those arrivals.
    is_duplicate: Array


@allocating
def new_constraint_state(rules: Rules, candidates: Candidates, length: int) -> ConstraintState:
    """Returns the state for a list of `length` empty slots, which follow the history's."""
    history = candidates.history
    slots = np.full(len(history) + length, EMPTY, np.int64)
    for slot in range(len(history)):
        slots[slot] = history[slot]

    rule_count = len(rules.table)
    quota_targets = np.zeros(rule_count)
    dedupe_rows = 0
    for rule in range(rule_count):
        if rules.table[rule, KIND] == DEDUPE:
            dedupe_rows = len(candidates.status)
        elif rules.table[rule, KIND] == QUOTA:
            quota_targets[rule] = _quota_target(rules, rule, candidates)

    return ConstraintState(
        rules=rules,
        slots=slots,
        list_start=len(history),
        counters=np.zeros(5, np.int64),
        group_counts=np.zeros(rules.group_count, np.int32),
        full_in_round=np.zeros((rule_count, rules.group_count), np.int32),
        quota_targets=quota_targets,
        remaining=np.zeros(rule_count),
        arrivals=np.empty((len(slots), 2), np.int64),
        arrivals_compared=np.zeros((rule_count, dedupe_rows), np.int32),
        is_duplicate=np.zeros((rule_count, dedupe_rows), np.bool_),
    )


@inline
def spend(state: ConstraintState, steps: int) -> None:
    """Counts steps of work, by which `dead_ends` bounds a search."""
    state.counters[_STEPS] += steps


@inline
def steps_taken(state: ConstraintState) -> int:
    return int(state.counters[_STEPS])


def steps_to_compare(dimensions: int) -> int:
    """Returns how many steps a dedupe's comparison of two rows counts as."""
    return 3 + dimensions // 16


# This is the same function, compiled for kernels to call.
compiled_steps_to_compare = inline(steps_to_compare)


@inline
def comparison_steps(features: Features) -> int:
    """Returns `steps_to_compare` for one event."""
    dimensions: int = features.vectors.shape[1]
    # An event with no embeddings has room for them if another event of its batch has some.
    for scale in features.scales:
        if scale > 0:
            return compiled_steps_to_compare(dimensions)
    return compiled_steps_to_compare(0)


@inline
def _quota_target(rules: Rules, rule: int, candidates: Candidates) -> float:
    """Returns a quota's minimum. A soft quota settles for the eligible matches that there are."""
    minimum = float(rules.table[rule, LIMIT])
    if rules.hard & bit_of(rules, rule):
        return minimum
    available = 0.0
    for row in candidates.order:
        available += rules.amounts[row, rule] * (candidates.status[row] == ELIGIBLE)
    return min(minimum, available)


@subroutine
def _sum_amounts(rules: Rules, rule: int, rows: Array) -> float:
    """Returns how many of `rows` match a pin or a quota, or what they add to a total."""
    total = 0.0
    for row in rows:
        if row != EMPTY:
            total += rules.amounts[row, rule]
    return total


@separate
def prepare_slot(state: ConstraintState, slot: int) -> None:
    """Works out what the rules ask of an empty slot, given every slot that is filled."""
    rules = state.rules
    listed = state.slots[state.list_start :]
    state.counters[_POSITION] = slot - state.list_start
    state.counters[_ROUND] += 1
    spend(state, len(rules.table) * len(state.slots))
    state.counters[_EMPTY_SLOTS] = 0
    for row in listed:
        state.counters[_EMPTY_SLOTS] += row == EMPTY
    for rule in range(len(rules.table)):
        kind = rules.table[rule, KIND]
        if kind == CAP:
            _mark_full_groups(state, rule, slot)
        elif kind == QUOTA:
            state.remaining[rule] = state.quota_targets[rule] - _sum_amounts(rules, rule, listed)
        elif kind == TOTAL:
            limit = rules.table[rule, LIMIT] * (1 + _TOTAL_ROUNDING)
            state.remaining[rule] = limit - _sum_amounts(rules, rule, listed)
    has_dedupe = state.arrivals_compared.size > 0
    if has_dedupe:
        _note_arrivals(state)


@view
def groups_of(rules: Rules, rule: int, row: int) -> Array:
    """Returns the codes of the groups that a cap counts a row in."""
    begin = rules.groups[row, rule, 0]
    count = rules.groups[row, rule, 1]
    return rules.codes[begin : begin + count]


@inline
def row_in_slot(state: ConstraintState, slot: int) -> int:
    """Returns a slot's row, or EMPTY. A negative slot counts back into the earlier history."""
    return int(state.slots[slot] if slot >= 0 else state.rules.earlier[slot])


@inline
def _count_slot(state: ConstraintState, rule: int, slot: int, change: int) -> None:
    """Adds `change` to the count of each group of a slot's item, and marks those that are full."""
    row = row_in_slot(state, slot)
    if row != EMPTY:
        for group in groups_of(state.rules, rule, row):
            state.group_counts[group] += change
            if state.group_counts[group] >= state.rules.table[rule, LIMIT]:
                state.full_in_round[rule, group] = state.counters[_ROUND]


@subroutine
def _mark_full_groups(state: ConstraintState, rule: int, slot: int) -> None:
    """Marks the groups that have reached a cap in any of its windows that holds the slot."""
    window = int(state.rules.table[rule, WINDOW])
    if window:
        begin = max(slot - window + 1, -len(state.rules.earlier))
        # The window reaches ahead too, where pins may have reserved slots.
        end = min(slot + window, len(state.slots))
    else:
        begin = state.list_start
        end = len(state.slots)
        window = end - begin
    spend(state, end - begin)
    for entering in range(begin, end):
        leaving = entering - window
        if leaving >= begin:
            _count_slot(state, rule, leaving, -1)
        _count_slot(state, rule, entering, 1)
    # Taking the last window out again leaves every count at 0.
    for leaving in range(max(begin, end - window), end):
        _count_slot(state, rule, leaving, -1)


@subroutine
def _note_arrivals(state: ConstraintState) -> None:
    """Appends to `arrivals` the slots that have been filled since the last call."""
    count = 0
    while count < state.counters[_ARRIVALS]:
        if state.slots[state.arrivals[count, 0]] != state.arrivals[count, 1]:
            # This item has left its slot, so it and the later arrivals are forgotten.
            _forget_comparisons(state, count)
            break
        count += 1

    # The known arrivals are taken out of their slots for a moment, so that only new ones show.
    for arrival in range(count):
        slot = state.arrivals[arrival, 0]
        state.slots[slot] = EMPTY
    for slot, row in enumerate(state.slots):
        if row != EMPTY:
            state.arrivals[count, 0] = slot
            state.arrivals[count, 1] = row
            count += 1
    for arrival in range(count):
        slot = state.arrivals[arrival, 0]
        state.slots[slot] = state.arrivals[arrival, 1]
    state.counters[_ARRIVALS] = count


@inline
def _forget_comparisons(state: ConstraintState, kept: int) -> None:
    """Forgets how the rows compared with all but the first `kept` arrivals."""
    compared = state.arrivals_compared
    for rule in range(len(compared)):
        if state.rules.table[rule, KIND] == DEDUPE:
            spend(state, compared.shape[1])
            for row in range(compared.shape[1]):
                if compared[rule, row] > kept:
                    compared[rule, row] = kept
                    state.is_duplicate[rule, row] = False


@separate
def _is_duplicate(features: Features, state: ConstraintState, rule: int, row: int) -> bool:
    """Returns whether a row's similarity to the item in any slot reaches a dedupe's limit."""
    source = int(state.rules.table[rule, SOURCE])
    threshold = state.rules.table[rule, LIMIT]
    threshold -= min(_SIMILARITY_ROUNDING, threshold / 2)
    is_duplicate = state.is_duplicate[rule]
    compared = state.arrivals_compared[rule]
    while not is_duplicate[row] and compared[row] < state.counters[_ARRIVALS]:
        other_row = state.arrivals[compared[row], 1]
        is_duplicate[row] = similarity_by(features, source, row, other_row) >= threshold
        compared[row] += 1
        spend(state, comparison_steps(features))
    return bool(is_duplicate[row])


@subroutine
def broken_by(features: Features, state: ConstraintState, row: int) -> int:
    """Returns the rules that a candidate would break in the slot that was last prepared."""
    rules = state.rules
    position = state.counters[_POSITION]
    empty_slots = state.counters[_EMPTY_SLOTS]
    spend(state, len(rules.table))
    broken = 0
    owed_to_quotas = 0.0
    serves_a_pin = False
    helps_a_quota = False
    for rule in range(len(rules.table)):
        kind = rules.table[rule, KIND]
        breaks = False
        if kind == CAP:
            for group in groups_of(rules, rule, row):
                breaks |= state.full_in_round[rule, group] == state.counters[_ROUND]
        elif kind == DEDUPE:
            breaks = _is_duplicate(features, state, rule, row)
        elif kind == TOTAL:
            # An amount that is NaN does not fit either.
            fits = rules.amounts[row, rule] <= state.remaining[rule]
            breaks = not fits
        elif kind == ONLY_AT:
            breaks = rules.amounts[row, rule] > 0 and not rules.positions[rule, position]
        elif kind == PIN:
            # Where pins share a position, the first keeps it.
            if rules.positions[rule, position] and not serves_a_pin:
                serves_a_pin = rules.amounts[row, rule] > 0
                breaks = not serves_a_pin
        elif state.remaining[rule] > 0:
            # The rule is a quota that is not met yet. It claims the slot if it needs every slot
            # that is left. Quotas also claim together, or two could both wait for the last slot.
            owed_to_quotas += state.remaining[rule]
            helps_a_quota |= rules.amounts[row, rule] > 0
            fails_alone = state.remaining[rule] >= empty_slots and not rules.amounts[row, rule]
            breaks = fails_alone or (owed_to_quotas >= empty_slots and not helps_a_quota)
        if breaks:
            broken |= bit_of(rules, rule)
    return broken


@subroutine
def quotas_need_slot(state: ConstraintState) -> bool:
    """Returns whether the quotas together need every slot that is still empty."""
    owed = 0.0
    for rule in range(len(state.remaining)):
        if state.rules.table[rule, KIND] == QUOTA:
            owed += max(state.remaining[rule], 0)
    return owed > 0 and bool(owed >= state.counters[_EMPTY_SLOTS])


@subroutine
def broken_by_list(state: ConstraintState, length: int, k: int, relaxed: int) -> int:
    """Returns the rules that a finished list of `length` items, out of k, does not keep.

    `relaxed` has the rules that gave way for some slot. That settles it for a cap. Quotas and pins
    are checked against the list, since a quota that gave way may yet have been met.
    """
    rules = state.rules
    listed = state.slots[state.list_start : state.list_start + length]
    broken = 0
    for rule in range(len(rules.table)):
        kind = rules.table[rule, KIND]
        if kind == CAP:
            broken |= relaxed & bit_of(rules, rule)
        elif kind == QUOTA:
            if _sum_amounts(rules, rule, listed) < min(rules.table[rule, LIMIT], k):
                broken |= bit_of(rules, rule)
        elif kind == PIN:
            for position in range(k):
                # The slice is empty if the list ends before this position.
                occupant = listed[position : position + 1]
                if rules.positions[rule, position] and not _sum_amounts(rules, rule, occupant):
                    broken |= bit_of(rules, rule)
    return broken
