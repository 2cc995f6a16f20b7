"""Finds the best candidate for a slot, exactly but lazily.

Candidates are scanned in order of relevance until even the highest gain could not win, and one's
gain is worked out again only while its last gain could.
"""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.candidates import ELIGIBLE, EXCLUDED, SHOWN, Candidates
from rerank_worker.ranking.constraints import ConstraintState, broken_by
from rerank_worker.ranking.native.jit import Array, allocating, inline, subroutine
from rerank_worker.ranking.similarity import Features, has_features
from rerank_worker.ranking.slate import BY_SIMILARITY, Slate, Tradeoff, gain

FREE, FEATURELESS, TAKEN = range(3)
NO_ITEM = -1
ANY_RULE = -1


class Scan(NamedTuple):
    """The loop's own bookkeeping."""

    tradeoff: Tradeoff
    status: Array  # by item: FREE, FEATURELESS or TAKEN
    last_gains: Array  # by item
    window_starts: Array  # by item: where the window started when it was last looked at
    featureless: Array  # the items with no features, each with how many rank above it
    shown: int  # how many candidates the history holds
    eligible: int
    no_features: bool  # no candidate has any, so no gain is asked for


@allocating
def new_scan(
    features: Features, candidates: Candidates, tradeoff: Tradeoff, field: int, no_features: bool
) -> Scan:
    items = len(candidates.order) + len(candidates.history)
    status, featureless = np.full(items, TAKEN, np.uint8), np.empty((items, 2), np.int64)
    eligible = lacking = shown = ahead = 0
    for item in range(len(candidates.order)):
        row = candidates.order[item]
        if candidates.status[row] == ELIGIBLE:
            eligible += 1
            status[item] = FREE
            if tradeoff.gain_weight and field == BY_SIMILARITY and not has_features(features, row):
                status[item] = FEATURELESS
                featureless[lacking, 0], featureless[lacking, 1] = item, ahead
                lacking += 1
        shown += candidates.status[row] == SHOWN
        ahead += candidates.status[row] != EXCLUDED
    gains, starts = np.empty(items), np.full(items, -1, np.int32)
    return Scan(
        tradeoff, status, gains, starts, featureless[:lacking], shown, eligible, no_features
    )


@inline
def place(slate: Slate, scan: Scan, constraints: ConstraintState, slot: int, item: int) -> None:
    slate.picks[slot], constraints.slots[slot] = item, slate.rows[item]
    scan.status[item] = TAKEN


@inline
def sync_window(slate: Slate, scan: Scan, item: int, start: int) -> None:
    """Drops what is known of an item, if that includes picks that have left the window."""
    if scan.window_starts[item] != start:
        scan.window_starts[item] = slate.compared[item] = start
        scan.last_gains[item] = scan.tradeoff.max_gain


@subroutine
def best_of(
    state: Any,
    slate: Slate,
    scan: Scan,
    constraints: ConstraintState,
    items: tuple[int, int],
    tolerated: int,
    start: int,
    slot: int,
    bound: float,
) -> tuple[int, float, int]:
    """The best of a range of items, its gain, and the rules that kept a better one out.

    The `tolerated` rules may be broken, and no gain is above `bound`.
    """
    weight, tolerance = scan.tradeoff.gain_weight, scan.tradeoff.tolerance
    if slate.features.vector_weight and slate.field == BY_SIMILARITY:
        tolerance = 1e-6  # a float32 dot product is good to about seven digits
    pick, best, deciding = NO_ITEM, 0.0, 0
    to_beat = best_blocked = -np.inf
    for item in range(max(items[0], 0), items[1]):
        base = scan.tradeoff.relevance_weight * slate.relevance[item]
        if base + weight * bound <= to_beat:
            break
        if scan.status[item] != FREE:
            continue
        sync_window(slate, scan, item, start)
        if scan.tradeoff.diminishing and base + weight * scan.last_gains[item] <= to_beat:
            continue
        needed = (to_beat - base) / weight
        found = 0.0 if scan.no_features else gain(state, slate, item, start, slot, needed)
        scan.last_gains[item] = found
        if found <= needed:
            continue
        value = base + weight * found
        value += weight * tolerance + 1e-14 * abs(value)
        broken = broken_by(slate.features, constraints, slate.rows[item]) & ~tolerated
        if not broken:
            pick, best, to_beat = item, found, value
        elif value > best_blocked:
            deciding, best_blocked = broken, value
    return pick, best, deciding if best_blocked >= to_beat else 0


@inline
def gain_of(
    state: Any,
    slate: Slate,
    scan: Scan,
    constraints: ConstraintState,
    item: int,
    start: int,
    slot: int,
) -> float:
    """The gain of an item that is getting the slot regardless."""
    scan.status[item] = FREE
    only = item, item + 1
    return best_of(state, slate, scan, constraints, only, ANY_RULE, start, slot, 0.0)[1]


@subroutine
def least_broken(
    slate: Slate, scan: Scan, constraints: ConstraintState, pin: int
) -> tuple[int, int]:
    """The most relevant of the items that break the least, among those that match `pin`."""
    pick, least = NO_ITEM, 0
    for item in range(len(slate.rows)):
        row = slate.rows[item]
        if scan.status[item] != TAKEN and (pin == ANY_RULE or constraints.rules.matches[pin, row]):
            broken = broken_by(slate.features, constraints, row)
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
