"""The one greedy loop: each slot goes to the best candidate that the rules allow."""

from typing import Any

import numpy as np

from rerank_worker.ranking import constraints
from rerank_worker.ranking.candidates import Candidates
from rerank_worker.ranking.constraints import Rules, prepare_slot
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine
from rerank_worker.ranking.pins import release_last_pin, reserve_pins
from rerank_worker.ranking.scan import (
    ANY_RULE,
    FEATURELESS,
    NO_ITEM,
    TAKEN,
    Bounds,
    Scan,
    best_of,
    first_featureless,
    gain_of,
    least_broken,
    new_scan,
    place,
    rules_broken_by,
    sync_window,
)
from rerank_worker.ranking.similarity import features_from
from rerank_worker.ranking.slate import BY_SIMILARITY, Tradeoff, copy_vector, rise, update
from rerank_worker.ranking.strategy import RankingInput, Selection


def select(
    given: RankingInput, tradeoff: Tradeoff, state: Any, by_field: bool = False
) -> Selection:
    """Up to k picks. `state` is the strategy's named tuple, whose methods give the gains."""
    if tradeoff.gain_weight and not hasattr(state, "gain"):
        raise TypeError(f"{type(state).__name__} needs a method named gain")
    features, candidates, k, rules = given[:4]
    field = given.field if by_field else BY_SIMILARITY
    # Plain tuples: numba takes longer to work out the types of named ones than to rank a short
    # list. Together with the same in `metrics`, that saves 5% of a small event's time.
    picked = _select(features.plain(), candidates[:], rules[:], tradeoff[:], state, field, k)
    return Selection(*picked)


@kernel
def _select(
    features: Any, candidates: Any, rules: Any, tradeoff: Any, state: Any, field: int, k: int
) -> Any:
    named = features_from(features), Candidates(*candidates), Rules(*rules), Tradeoff(*tradeoff)
    scan = new_scan(*named, field, k)
    slots, first = scan.constraints.slots, scan.constraints.first
    gains, deciding = np.zeros(len(slots)), np.zeros(len(slots), np.int64)
    overridden = reserve_pins(scan, deciding)
    end, relaxed = _fill(state, scan, gains, deciding)
    broken = constraints.broken_by_list(scan.constraints, end - first, k, overridden | relaxed)
    listed = slice(first, end)
    picks, ending = (slots[listed], gains[listed], deciding[listed]), _conclude(scan, end)
    return *picks, broken, scan.eligible, scan.no_features, ending, scan.blocked_by


@subroutine
def _conclude(scan: Scan, end: int) -> int:
    """Completes `blocked_by`, and returns the hard rules that left the slot `end` empty."""
    state, ending = scan.constraints, 0
    if not len(state.rules.table):
        return 0
    for item, row in enumerate(scan.slate.rows):
        if scan.status[item] == TAKEN:
            scan.blocked_by[row] = 0
        elif end < len(state.slots):
            broken = rules_broken_by(scan, item) & state.rules.hard
            scan.blocked_by[row] |= broken
            ending |= broken
    return ending


@subroutine
def _fill(state: Any, scan: Scan, gains: Array, deciding: Array) -> tuple[int, int]:
    """Fills the slots in turn. Returns where the list ends, and the rules that gave way."""
    slot, window, bound = scan.constraints.first, scan.tradeoff.window, scan.tradeoff.max_gain
    start = new = copied = relaxed = 0
    drift = 0.0
    while slot < len(scan.constraints.slots):
        while copied < slot:
            copy_vector(scan.slate, copied)
            copied += 1
        if window and slot - window + 1 > start:
            start = new = slot - window + 1
        for item in scan.slate.picks[new:slot]:
            sync_window(scan, item, start)
        if not scan.no_features:
            bound = min(update(state, scan.slate, start, new, slot), scan.tradeoff.max_gain)
        if start:  # the window has moved
            drift = np.inf
        elif not scan.tradeoff.diminishing:
            drift += rise(state)
        new = slot

        pick, broken = scan.slate.picks[slot], 0
        if pick != NO_ITEM:
            gains[slot] = gain_of(state, scan, pick, start, slot)
        else:
            pick, gains[slot], deciding[slot], broken = _choose(
                state, scan, start, slot, (bound, drift)
            )
        if pick == NO_ITEM:
            if release_last_pin(scan, slot):
                continue
            break
        place(scan, slot, pick)
        relaxed |= broken
        slot += 1
    return slot, relaxed


@inline
def _choose(
    state: Any, scan: Scan, start: int, slot: int, bounds: Bounds
) -> tuple[int, float, int, int]:
    """The pick for an empty slot, its gain, the rules that decided it, and those that it breaks."""
    first_allowed, tolerated = NO_ITEM, 0
    if len(scan.constraints.rules.table):
        prepare_slot(scan.constraints, slot)
        first_allowed, tolerated = least_broken(scan, ANY_RULE)
        if tolerated & scan.constraints.rules.hard:
            return NO_ITEM, 0.0, 0, 0

    due = _featureless_due(scan, slot, tolerated)
    if due == NO_ITEM:
        items = 0, len(scan.slate.rows) - scan.constraints.first
        pick, best, deciding = best_of(state, scan, items, tolerated, start, slot, bounds)
        if pick != NO_ITEM:
            if best < scan.tradeoff.stop_below and not constraints.quota_forces(scan.constraints):
                return NO_ITEM, 0.0, 0, 0
            return pick, best, deciding, tolerated
        due = first_allowed if len(scan.constraints.rules.table) else first_featureless(scan)
    return due, gain_of(state, scan, due, start, slot), 0, tolerated


@subroutine
def _featureless_due(scan: Scan, slot: int, tolerated: int) -> int:
    """An item with no features is neither lifted nor buried: it keeps its place by relevance."""
    for item, ahead in scan.featureless:
        if ahead > scan.shown + slot - scan.constraints.first:
            break
        if scan.status[item] == FEATURELESS:
            broken = rules_broken_by(scan, item) & ~tolerated
            if not broken:
                return int(item)
            scan.blocked_by[scan.slate.rows[item]] |= broken
    return NO_ITEM
