"""Makes a total leave room for the matches that a quota is still owed.

A quota claims slots as late as it can, but by then a total may have been spent. So each quota
holds as much of each total as its cheapest matches need. A candidate that would cut into that
breaks the quota.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.constraints import KIND, QUOTA, TOTAL, Rules, bit_of, lasting_rules
from rerank_worker.ranking.native.jit import Array, allocating, inline, separate
from rerank_worker.ranking.rule_checks import ConstraintState, broken_by
from rerank_worker.ranking.similarity import Features

# The last index of `QuotaRoom.held`: the sum of the held matches' amounts, and the largest one.
_SUM = 0
_LARGEST = 1


class QuotaRoom(NamedTuple):
    """What the quotas hold of the totals. The arrays are empty unless there are rules of both."""

    # By total and quota: the _SUM and the _LARGEST of the amounts that are held.
    held: Array
    # By row: whether it is an eligible candidate that is not in the list.
    is_on_offer: Array


@allocating
def new_quota_room(rules: Rules) -> QuotaRoom:
    """Returns a room in which nothing is held, and no row is on offer yet."""
    row_count, rule_count = rules.cheapest_first.shape
    return QuotaRoom(np.zeros((rule_count, rule_count, 2)), np.zeros(row_count, np.bool_))


@inline
def is_in_use(room: QuotaRoom) -> bool:
    return len(room.held) > 0


@separate
def hold_room(features: Features, state: ConstraintState, room: QuotaRoom) -> None:
    """Works out what each quota holds of each total, for the slot that was last prepared.

    Quotas take their turn in order of rank, and each holds room for as many matches as still fit.
    """
    rules = state.rules
    lasting = lasting_rules(rules)
    for total in range(len(rules.table)):
        if rules.table[total, KIND] != TOTAL:
            continue
        left = state.remaining[total]
        for quota in range(len(rules.table)):
            if rules.table[quota, KIND] != QUOTA:
                continue
            held = room.held[total, quota]
            held[_SUM] = 0
            held[_LARGEST] = 0
            owed = state.remaining[quota]
            for row in rules.cheapest_first[:, total]:
                amount = rules.amounts[row, total]
                # A row with no amount has NaN, which comes last and does not fit.
                fits = amount <= left
                if owed <= 0 or not fits:
                    break
                is_match = room.is_on_offer[row] and rules.amounts[row, quota] > 0
                if is_match and not broken_by(features, state, row) & lasting:
                    held[_SUM] += amount
                    held[_LARGEST] = amount
                    left -= amount
                    owed -= 1


@separate
def quotas_crowded_out(state: ConstraintState, room: QuotaRoom, row: int) -> int:
    """Returns the quotas whose room in a total a row would cut into."""
    rules = state.rules
    crowded_out = 0
    for total in range(len(rules.table)):
        if rules.table[total, KIND] != TOTAL:
            continue
        needed = rules.amounts[row, total]
        # The total alone is to blame for a row that would not fit anyway.
        if needed > state.remaining[total]:
            continue
        for quota in range(len(rules.table)):
            held = room.held[total, quota]
            if not held[_SUM]:
                continue
            needed += held[_SUM]
            if rules.amounts[row, quota] > 0:
                # The row takes the place of the largest match that is held.
                needed -= held[_LARGEST]
            if needed > state.remaining[total]:
                crowded_out |= bit_of(rules, quota)
    return crowded_out
