"""Finds the best candidate for a slot, exactly but lazily.

Candidates are scanned in order of relevance until even the highest gain could not win, and one's
gain is worked out again only while its last gain could.
"""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.bitsets import size_of
from rerank_worker.ranking.candidates import ELIGIBLE, EXCLUDED, SHOWN, Candidates
from rerank_worker.ranking.constraints import ConstraintState, Rules, broken_by, new_constraints
from rerank_worker.ranking.native.jit import Array, allocating, inline, subroutine
from rerank_worker.ranking.similarity import Features, has_features, vectors_alone
from rerank_worker.ranking.slate import BY_SIMILARITY, Slate, Tradeoff, gain
from rerank_worker.ranking.vectors import new_aligned_rows

FREE, FEATURELESS, TAKEN = range(3)
NO_ITEM = -1
ANY_RULE = -1
SCORE_ORDER = Tradeoff(relevance_weight=1.0, gain_weight=0.0)

# The highest that a gain can be, and the drift: how far one can have risen since the first slot.
# Once the drift is infinite, old gains say nothing.
Bounds = tuple[float, float]


class Scan(NamedTuple):
    """All that the loop keeps about one list, but for the strategy's own state."""

    slate: Slate
    constraints: ConstraintState
    tradeoff: Tradeoff
    no_features: bool  # no candidate has any, so no gain is asked for
    status: Array  # by item: FREE, FEATURELESS or TAKEN
    ceilings: Array  # by item: what it was last worth, less the weighted drift until then
    window_starts: Array  # by item: where the window started when it was last looked at
    featureless: Array  # the items with no features, each with how many rank above it
    # With rules. By row: the rules that kept it from a slot that it would have won. And scratch for
    # one slot: the items that broke a rule, with those rules, and what they were worth.
    blocked_by: Array
    contenders: Array
    contender_values: Array
    shown: int  # how many candidates the history holds
    eligible: int


@allocating
def new_scan(
    features: Features, candidates: Candidates, rules: Rules, tradeoff: Tradeoff, field: int, k: int
) -> Scan:
    no_features = not _any_features(features, candidates.order, field)
    tradeoff = SCORE_ORDER if no_features else tradeoff
    count, items = len(candidates.order), len(candidates.order) + len(candidates.history)
    rows, relevance = np.empty(items, np.int64), np.empty(items)
    status, featureless = np.empty(items, np.uint8), np.empty((items, 2), np.int64)
    eligible, shown = _gather(candidates, rows, relevance, status)
    lacking = 0
    if tradeoff.gain_weight and field == BY_SIMILARITY:
        lacking = _find_featureless(features, candidates, status, featureless)

    constraints = new_constraints(rules, candidates, min(k, eligible))
    picks = np.full(len(constraints.slots), NO_ITEM, np.int64)
    for slot in range(constraints.first):
        picks[slot] = count + slot
    width = features.vectors.shape[1] if vectors_alone(features) else 0
    by_slot = picks, constraints.slots, new_aligned_rows(len(picks), width)
    slate = Slate(features, field, rows, relevance, *by_slot, np.empty(items, np.int64))
    by_item = status, np.full(items, np.inf), np.full(items, -1, np.int32), featureless[:lacking]
    size = features.rows + items if len(rules.table) else 0
    blocked = (
        np.zeros(min(size, features.rows), np.int64),
        np.empty((size, 2), np.int64),
        np.empty(size),
    )
    return Scan(slate, constraints, tradeoff, no_features, *by_item, *blocked, shown, eligible)


@subroutine
def _gather(
    candidates: Candidates, rows: Array, relevance: Array, status: Array
) -> tuple[int, int]:
    """Fills in the arrays by item. Returns how many candidates are eligible, and how many shown."""
    eligible = shown = 0
    for item, row in enumerate(candidates.order):
        own = candidates.status[np.uint64(row)]
        rows[item], relevance[item] = row, candidates.relevance[np.uint64(row)]
        status[item] = FREE if own == ELIGIBLE else TAKEN
        eligible += own == ELIGIBLE
        shown += own == SHOWN
    for slot, row in enumerate(candidates.history):
        item = len(candidates.order) + slot
        rows[item], relevance[item], status[item] = row, candidates.relevance[row], TAKEN
    return eligible, shown


@subroutine
def _find_featureless(
    features: Features, candidates: Candidates, status: Array, featureless: Array
) -> int:
    """Marks and lists the free items that have no features, and returns how many there are."""
    lacking = ahead = 0
    for item, row in enumerate(candidates.order):
        if not has_features(features, row) and status[item] == FREE:
            status[item] = FEATURELESS
            featureless[lacking, 0], featureless[lacking, 1] = item, ahead
            lacking += 1
        ahead += candidates.status[np.uint64(row)] != EXCLUDED
    return lacking


@subroutine
def _any_features(features: Features, rows: Array, field: int) -> bool:
    for row in rows:
        if field == BY_SIMILARITY:
            if has_features(features, row):
                return True
        elif features.sets.width and size_of(features.sets, field * features.rows + row):
            return True
    return False


@inline
def place(scan: Scan, slot: int, item: int) -> None:
    scan.slate.picks[slot], scan.constraints.slots[slot] = item, scan.slate.rows[item]
    scan.status[item] = TAKEN


@inline
def sync_window(scan: Scan, item: int, start: int) -> None:
    """Drops what is known of an item, if that includes picks that have left the window."""
    if scan.window_starts[item] != start:
        scan.window_starts[item] = scan.slate.compared[item] = start


@subroutine
def best_of(
    state: Any,
    scan: Scan,
    items: tuple[int, int],
    tolerated: int,
    start: int,
    slot: int,
    bounds: Bounds,
) -> tuple[int, float, int]:
    """The best of a range of items, its gain, and the rules that kept a better one out.

    The `tolerated` rules may be broken.
    """
    weight, tolerance = scan.tradeoff.gain_weight, scan.tradeoff.tolerance
    if scan.slate.features.vector_weight and scan.slate.field == BY_SIMILARITY:
        tolerance = 1e-6  # a float32 dot product is good to about seven digits
    highest, drift = weight * bounds[0], weight * bounds[1] if bounds[1] < np.inf else np.inf
    pick, best, to_beat, contenders = NO_ITEM, 0.0, -np.inf, 0
    for item in range(max(items[0], 0), items[1]):
        if scan.ceilings[item] <= to_beat - drift:
            continue
        base = scan.tradeoff.relevance_weight * scan.slate.relevance[item]
        if base + highest <= to_beat:
            break
        if scan.status[item] != FREE:
            continue
        sync_window(scan, item, start)
        needed = (to_beat - base) / weight
        found = 0.0 if scan.no_features else gain(state, scan.slate, item, start, slot, needed)
        if drift < np.inf:
            scan.ceilings[item] = base + weight * found - drift
        if found <= needed:
            continue
        value = base + weight * found
        value += weight * tolerance + 1e-14 * abs(value)
        broken = 0 if tolerated == ANY_RULE else rules_broken_by(scan, item) & ~tolerated
        if not broken:
            pick, best, to_beat = item, found, value
        else:
            scan.contenders[contenders, 0], scan.contenders[contenders, 1] = item, broken
            scan.contender_values[contenders] = value
            contenders += 1
    return pick, best, _note_blocked(scan, contenders, to_beat) if contenders else 0


@subroutine
def _note_blocked(scan: Scan, contenders: int, picked_value: float) -> int:
    """Notes the contenders that were worth more than the pick. Returns what blocked the best."""
    deciding, best = 0, -np.inf
    for at in range(contenders):
        item, broken = scan.contenders[at, 0], scan.contenders[at, 1]
        if scan.contender_values[at] >= picked_value:
            scan.blocked_by[scan.slate.rows[item]] |= broken
            if scan.contender_values[at] > best:
                deciding, best = broken, scan.contender_values[at]
    return deciding


@inline
def rules_broken_by(scan: Scan, item: int) -> int:
    if not len(scan.constraints.rules.table):
        return 0
    return broken_by(scan.slate.features, scan.constraints, scan.slate.rows[item])


@inline
def gain_of(state: Any, scan: Scan, item: int, start: int, slot: int) -> float:
    """The gain of an item that is getting the slot regardless."""
    scan.status[item] = FREE
    only = item, item + 1
    return best_of(state, scan, only, ANY_RULE, start, slot, (0.0, np.inf))[1]


@subroutine
def least_broken(scan: Scan, pin: int) -> tuple[int, int]:
    """The most relevant of the items that break the least, among those that match `pin`."""
    pick, least = NO_ITEM, 0
    for item in range(len(scan.slate.rows)):
        row = scan.slate.rows[item]
        if scan.status[item] != TAKEN and (
            pin == ANY_RULE or scan.constraints.rules.amounts[pin, row] > 0
        ):
            broken = rules_broken_by(scan, item)
            if pick == NO_ITEM or broken < least:
                pick, least = item, broken
            if not broken:
                break
    return pick, least


@inline
def first_featureless(scan: Scan) -> int:
    for at in range(len(scan.featureless)):
        if scan.status[scan.featureless[at, 0]] == FEATURELESS:
            return int(scan.featureless[at, 0])
    return NO_ITEM
