"""Finds the best candidate for one slot, exactly but lazily.

Candidates are scanned in order of relevance until even the highest gain could not win. A
candidate's gain is worked out again only if its last gain leaves it a chance of winning.
"""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.native.jit import inline, subroutine
from rerank_worker.ranking.scan import (
    FEATURELESS,
    FREE,
    NO_ITEM,
    TAKEN,
    Scan,
    rules_broken_by,
    sync_window,
)
from rerank_worker.ranking.similarity import BY_SIMILARITY
from rerank_worker.ranking.slate import gain

NO_PIN = -1
# As a mask, -1 has every bit set.
_ALL_RULES = -1
# A float32 dot product is good to about seven digits.
_EMBEDDING_TOLERANCE = 1e-6
# Values that differ by no more than this share of their size differ only by float64's rounding.
_RELATIVE_TOLERANCE = 1e-14


class GainBounds(NamedTuple):
    """What is known of all the gains for a slot, before any is worked out."""

    # No gain is higher than this.
    highest: float
    # The most that any gain can have risen since the first slot. Once this is infinite, old gains
    # say nothing about new ones.
    drift: float


@subroutine
def best_item(
    state: Any,
    scan: Scan,
    first_item: int,
    end_item: int,
    tolerated: int,
    window_start: int,
    slot: int,
    bounds: GainBounds,
) -> tuple[int, float, int]:
    """Returns the best item for a slot, its gain, and the rules that kept a better one out.

    It considers the free items from `first_item` up to `end_item` that break only `tolerated`
    rules. If there are none, the item is NO_ITEM.
    """
    gain_weight = scan.tradeoff.gain_weight
    tolerance = scan.tradeoff.tolerance
    if scan.slate.features.vector_weight and scan.slate.field == BY_SIMILARITY:
        tolerance = _EMBEDDING_TOLERANCE
    highest_weighted_gain = gain_weight * bounds.highest
    # The test avoids 0 × infinity, which is NaN.
    weighted_drift = gain_weight * bounds.drift if bounds.drift < np.inf else np.inf

    best = NO_ITEM
    best_gain = 0.0
    value_to_beat = -np.inf
    contenders = 0
    # `max` shows the compiler that no index is negative, which spares it a check for each.
    for item in range(max(first_item, 0), end_item):
        if scan.ceilings[item] <= value_to_beat - weighted_drift:
            continue
        weighted_relevance = scan.tradeoff.relevance_weight * scan.slate.relevance[item]
        if weighted_relevance + highest_weighted_gain <= value_to_beat:
            # Later items are no more relevant, so none of them can win either.
            break
        if scan.status[item] != FREE:
            continue

        sync_window(scan, item, window_start)
        needed = (value_to_beat - weighted_relevance) / gain_weight
        item_gain = 0.0
        if not scan.no_features:
            item_gain = gain(state, scan.slate, item, window_start, slot, needed)
        if weighted_drift < np.inf:
            scan.ceilings[item] = weighted_relevance + gain_weight * item_gain - weighted_drift
        if item_gain <= needed:
            continue

        value = weighted_relevance + gain_weight * item_gain
        # A later item must win by more than rounding error, so ties go to the more relevant.
        value += gain_weight * tolerance + _RELATIVE_TOLERANCE * abs(value)
        broken = 0 if tolerated == _ALL_RULES else rules_broken_by(scan, item) & ~tolerated
        if not broken:
            best = item
            best_gain = item_gain
            value_to_beat = value
        else:
            scan.contenders[contenders, 0] = item
            scan.contenders[contenders, 1] = broken
            scan.contender_values[contenders] = value
            contenders += 1
    deciding_rules = _note_blocked(scan, contenders, value_to_beat) if contenders else 0
    return best, best_gain, deciding_rules


@subroutine
def _note_blocked(scan: Scan, contenders: int, picked_value: float) -> int:
    """Notes in `scan.blocked_by` the contenders that were worth at least as much as the pick.

    Returns the rules that blocked the best of them.
    """
    deciding_rules = 0
    best_value = -np.inf
    for contender in range(contenders):
        item = scan.contenders[contender, 0]
        broken = scan.contenders[contender, 1]
        value = scan.contender_values[contender]
        if value >= picked_value:
            scan.blocked_by[scan.slate.rows[item]] |= broken
            if value > best_value:
                deciding_rules = broken
                best_value = value
    return deciding_rules


@inline
def forced_gain(state: Any, scan: Scan, item: int, window_start: int, slot: int) -> float:
    """Returns the gain of an item that gets the slot whatever its value, such as a pinned one."""
    status = scan.status[item]
    scan.status[item] = FREE
    # With no other item to beat, the bounds are never used to skip this one.
    bounds = GainBounds(0.0, np.inf)
    _, item_gain, _ = best_item(state, scan, item, item + 1, _ALL_RULES, window_start, slot, bounds)
    scan.status[item] = status
    return item_gain


@subroutine
def least_breaking_item(scan: Scan, pin: int, waived: int) -> tuple[int, int]:
    """Returns the item that does least harm to the rules, and the rules that it breaks.

    Only items that match the rule `pin` count, unless that is NO_PIN. The `waived` rules are
    left out. Of equals, the most relevant item is returned.
    """
    best = NO_ITEM
    least_broken = 0
    for item in range(len(scan.slate.rows)):
        row = scan.slate.rows[item]
        if scan.status[item] == TAKEN:
            continue
        if pin == NO_PIN or scan.constraints.rules.amounts[row, pin] > 0:
            broken = rules_broken_by(scan, item) & ~waived
            if best == NO_ITEM or broken < least_broken:
                best = item
                least_broken = broken
            if not broken:
                break
    return best, least_broken


@subroutine
def overdue_featureless(scan: Scan, slot: int, tolerated: int) -> int:
    """Returns an item without features whose turn has come and that the rules allow, or NO_ITEM.

    Such an item is neither lifted nor buried. Its turn comes once as many candidates have been
    shown or picked as rank above it.
    """
    shown_or_picked = scan.shown + slot - scan.constraints.list_start
    for item, ranked_above in scan.featureless:
        if ranked_above > shown_or_picked:
            break
        if scan.status[item] == FEATURELESS:
            broken = rules_broken_by(scan, item) & ~tolerated
            if not broken:
                return int(item)
            scan.blocked_by[scan.slate.rows[item]] |= broken
    return NO_ITEM


@inline
def first_featureless(scan: Scan) -> int:
    """Returns the most relevant item without features that is still on offer, or NO_ITEM."""
    for index in range(len(scan.featureless)):
        item = scan.featureless[index, 0]
        if scan.status[item] == FEATURELESS:
            return int(item)
    return NO_ITEM
