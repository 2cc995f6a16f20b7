"""The one greedy loop: each slot goes to the best candidate that the rules allow."""

from typing import Any

import numpy as np

from rerank_worker.ranking.bitsets import size_of
from rerank_worker.ranking.candidates import Candidates
from rerank_worker.ranking.constraints import (
    ConstraintState,
    Rules,
    broken_by,
    broken_by_list,
    new_constraints,
    prepare_slot,
    quota_forces,
)
from rerank_worker.ranking.native.jit import Array, allocating, inline, kernel, subroutine
from rerank_worker.ranking.pins import release_last_pin, reserve_pins
from rerank_worker.ranking.scan import (
    ANY_RULE,
    FEATURELESS,
    NO_ITEM,
    Scan,
    best_of,
    first_featureless,
    gain_of,
    least_broken,
    new_scan,
    place,
    sync_window,
)
from rerank_worker.ranking.similarity import Features, features_from, has_features
from rerank_worker.ranking.slate import BY_SIMILARITY, Slate, Tradeoff, update
from rerank_worker.ranking.strategy import RankingInput, Selection

SCORE_ORDER = Tradeoff(relevance_weight=1.0, gain_weight=0.0)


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
    plain_features: Any,
    plain_candidates: Any,
    plain_rules: Any,
    plain_tradeoff: Any,
    state: Any,
    field: int,
    k: int,
) -> tuple[Array, Array, Array, int, int, bool]:
    features, candidates = features_from(plain_features), Candidates(*plain_candidates)
    slate, scan, constraints = _start(
        features, candidates, Rules(*plain_rules), Tradeoff(*plain_tradeoff), field, k
    )
    slots, first = constraints.slots, constraints.first
    gains, deciding = np.zeros(len(slots)), np.zeros(len(slots), np.int64)
    overridden = reserve_pins(slate, scan, constraints, deciding)
    end, relaxed = _fill(state, slate, scan, constraints, gains, deciding)
    broken = broken_by_list(constraints, end - first, k, overridden | relaxed)
    listed = slice(first, end)
    return slots[listed], gains[listed], deciding[listed], broken, scan.eligible, scan.no_features


@allocating
def _start(
    features: Features, candidates: Candidates, rules: Rules, tradeoff: Tradeoff, field: int, k: int
) -> tuple[Slate, Scan, ConstraintState]:
    no_features = not _any_features(features, candidates.order, field)
    scan = new_scan(
        features, candidates, SCORE_ORDER if no_features else tradeoff, field, no_features
    )
    constraints = new_constraints(features, rules, candidates, min(k, scan.eligible))
    count, first = len(candidates.order), constraints.first
    rows, relevance = np.empty(count + first, np.int64), np.empty(count + first)
    for item in range(len(rows)):
        rows[item] = candidates.order[item] if item < count else candidates.history[item - count]
        relevance[item] = candidates.relevance[rows[item]]
    picks = np.full(len(constraints.slots), NO_ITEM, np.int64)
    for slot in range(first):
        picks[slot] = count + slot
    compared = np.empty(len(rows), np.int64)
    slate = Slate(features, field, rows, relevance, picks, constraints.slots, compared)
    return slate, scan, constraints


@subroutine
def _any_features(features: Features, rows: Array, field: int) -> bool:
    for row in rows:
        if field == BY_SIMILARITY:
            if has_features(features, row):
                return True
        elif features.sets.width and size_of(features.sets, field * features.rows + row):
            return True
    return False


@subroutine
def _fill(
    state: Any,
    slate: Slate,
    scan: Scan,
    constraints: ConstraintState,
    gains: Array,
    deciding: Array,
) -> tuple[int, int]:
    """Fills the slots in turn. Returns where the list ends, and the rules that gave way."""
    slot, window, bound = constraints.first, scan.tradeoff.window, scan.tradeoff.max_gain
    start = new = relaxed = 0
    while slot < len(constraints.slots):
        if window and slot - window + 1 > start:
            start = new = slot - window + 1
        for item in slate.picks[new:slot]:
            sync_window(slate, scan, item, start)
        if not scan.no_features:
            bound = min(update(state, slate, start, new, slot), scan.tradeoff.max_gain)
        new = slot

        pick, broken = slate.picks[slot], 0
        if pick != NO_ITEM:
            gains[slot] = gain_of(state, slate, scan, constraints, pick, start, slot)
        else:
            pick, gains[slot], deciding[slot], broken = _choose(
                state, slate, scan, constraints, start, slot, bound
            )
        if pick == NO_ITEM:
            if release_last_pin(slate, scan, constraints, slot):
                continue
            break
        place(slate, scan, constraints, slot, pick)
        relaxed |= broken
        slot += 1
    return slot, relaxed


@inline
def _choose(
    state: Any,
    slate: Slate,
    scan: Scan,
    constraints: ConstraintState,
    start: int,
    slot: int,
    bound: float,
) -> tuple[int, float, int, int]:
    """The pick for an empty slot, its gain, the rules that decided it, and those that it breaks."""
    first_allowed, tolerated = NO_ITEM, 0
    if len(constraints.rules.table):
        prepare_slot(slate.features, constraints, slot)
        first_allowed, tolerated = least_broken(slate, scan, constraints, ANY_RULE)
        if tolerated & constraints.rules.hard:
            return NO_ITEM, 0.0, 0, 0

    due = _featureless_due(slate, scan, constraints, slot, tolerated)
    if due == NO_ITEM:
        items = 0, len(slate.rows) - constraints.first
        pick, best, deciding = best_of(
            state, slate, scan, constraints, items, tolerated, start, slot, bound
        )
        if pick != NO_ITEM:
            if best < scan.tradeoff.stop_below and not quota_forces(constraints):
                return NO_ITEM, 0.0, 0, 0
            return pick, best, deciding, tolerated
        due = first_allowed if len(constraints.rules.table) else first_featureless(scan)
    return due, gain_of(state, slate, scan, constraints, due, start, slot), 0, tolerated


@subroutine
def _featureless_due(
    slate: Slate, scan: Scan, constraints: ConstraintState, slot: int, tolerated: int
) -> int:
    """An item with no features is neither lifted nor buried: it keeps its place by relevance."""
    for item, ahead in scan.featureless:
        if ahead > scan.shown + slot - constraints.first:
            break
        if scan.status[item] == FEATURELESS and not (
            broken_by(slate.features, constraints, slate.rows[item]) & ~tolerated
        ):
            return int(item)
    return NO_ITEM
