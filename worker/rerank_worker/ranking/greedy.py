"""The greedy loop: each slot in turn goes to the best candidate that the rules allow.

A strategy supplies only the gains, as `slate` describes. The loop adds the history, windows, rules
and the handling of items that have no features. If caps, pins or quotas end the list early, it runs
a second time with the help of `dead_ends`.
"""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.batch import LIST, Batch, Selections
from rerank_worker.ranking.candidates import Candidates, compiled_candidates_of
from rerank_worker.ranking.constraints import (
    DEDUPE,
    PIN,
    TOTAL,
    Rules,
    compiled_rules_of,
    has_rules,
    rules_of_kind,
)
from rerank_worker.ranking.dead_ends.lookahead import (
    Lookahead,
    accepts,
    has_plan,
    new_lookahead,
    no_lookahead,
    planned_item,
)
from rerank_worker.ranking.native.jit import Array, allocating, inline, kernel, subroutine
from rerank_worker.ranking.pins import release_last_pin, reserve_pins
from rerank_worker.ranking.rule_checks import broken_by_list, quotas_need_slot
from rerank_worker.ranking.scan import (
    NO_ITEM,
    TAKEN,
    Scan,
    new_scan,
    prepare_choice,
    put_in_slot,
    rules_broken_by,
    sync_window,
)
from rerank_worker.ranking.search import (
    NO_PIN,
    GainBounds,
    best_item,
    first_featureless,
    forced_gain,
    least_breaking_item,
    overdue_featureless,
)
from rerank_worker.ranking.similarity import (
    BY_SIMILARITY,
    Features,
    compiled_features_of,
    features_from,
)
from rerank_worker.ranking.slate import Tradeoff, clear, copy_picked_vector, rise, update
from rerank_worker.ranking.strategy import Plan, RankingInput, Selection


class _Choice(NamedTuple):
    """The item that is chosen for a slot, or NO_ITEM if the list cannot go on."""

    item: int
    gain: float
    # The rules that pinned the item, or kept a better one out. With no item, they are the hard
    # rules that stand in the way, or 0 if the strategy itself ends the list.
    deciding_rules: int
    # The soft rules that gave way, since no item could keep them.
    relaxed_rules: int


class _Attempt(NamedTuple):
    """A list that the loop has made."""

    # The fields of a `Selection`, as a plain tuple.
    selection: Any
    # How many items a full list has.
    full_length: int
    is_full: bool
    # The hard rules that ended the list, if that was a dead end that a search may avoid, or else 0.
    dead_end_rules: int
    # The soft rules that gave way.
    relaxed_rules: int


def select_all(batch: Batch, plan: Plan, field: int = BY_SIMILARITY) -> Selections:
    """Picks up to k items for each event, in one call to a kernel.

    `field` is the number of the set field that the strategy reads, if it does not read similarity.
    """
    if plan.tradeoff.gain_weight and not hasattr(plan.state, "gain"):
        raise TypeError(f"{type(plan.state).__name__} needs a method named gain")
    lists = np.zeros(len(batch), LIST)
    # `[:]` makes a named tuple plain. numba takes longer to work out the types of named tuples
    # than to rank a short list.
    rows, gains, deciding_rules, blocked_by = _select_all(
        batch.layout,
        batch.features.plain(),
        batch.candidates[:],
        batch.rules[:],
        plan.tradeoff[:],
        plan.state,
        field,
        lists,
    )
    return Selections(rows, gains, deciding_rules, lists, blocked_by, batch.layout)


def select(inputs: RankingInput, plan: Plan, field: int = BY_SIMILARITY) -> Selection:
    """Picks up to k items for one event."""
    (selection,) = select_all(Batch.of(inputs), plan, field)
    return selection


@kernel
def _select_all(
    layout: Array,
    features: Any,
    candidates: Any,
    rules: Any,
    tradeoff: Any,
    state: Any,
    field: int,
    lists: Array,
) -> tuple[Array, Array, Array, Array]:
    """Does the work of `select_all` on plain tuples, and fills in `lists`."""
    features = features_from(features)
    candidates = Candidates(*candidates)
    rules = Rules(*rules)
    tradeoff = Tradeoff(*tradeoff)
    picks = _new_picks(layout, len(rules.amounts))
    count = 0
    for number in range(len(layout)):
        event = layout[number]
        selection = _select(
            compiled_features_of(features, event),
            compiled_candidates_of(candidates, event),
            compiled_rules_of(rules, candidates.history, event, number),
            tradeoff,
            state,
            field,
            event["k"],
        )
        count = _append(selection, event["first_row"], count, picks, lists[number])
    rows, gains, deciding_rules, blocked_by = picks
    return rows[:count], gains[:count], deciding_rules[:count], blocked_by


@allocating
def _new_picks(layout: Array, blockable_rows: int) -> tuple[Array, Array, Array, Array]:
    """Returns room for the `rows`, `gains`, `deciding_rules` and `blocked_by` of `Selections`."""
    room = 0
    for event in layout:
        room += min(event["k"], event["ranked"])
    rows = np.empty(room, np.int64)
    return rows, np.empty(room), np.empty(room, np.int64), np.empty(blockable_rows, np.int64)


@subroutine
def _append(selection: Any, first_row: int, count: int, picks: Any, figures: Any) -> int:
    """Adds one list after the `count` that are in `picks`, and returns how many there are then."""
    rows, gains, deciding, broken, eligible, no_features, ending, blocked_by = selection
    all_rows, all_gains, all_deciding, all_blocked_by = picks
    for slot in range(len(rows)):
        all_rows[count + slot] = rows[slot]
        all_gains[count + slot] = gains[slot]
        all_deciding[count + slot] = deciding[slot]
    for row in range(len(blocked_by)):
        all_blocked_by[first_row + row] = blocked_by[row]
    figures["length"] = len(rows)
    figures["broken_rules"] = broken
    figures["eligible"] = eligible
    figures["no_features"] = no_features
    figures["ending_rules"] = ending
    return count + len(rows)


@allocating
def _select(
    features: Features,
    candidates: Candidates,
    rules: Rules,
    tradeoff: Tradeoff,
    state: Any,
    field: int,
    k: int,
) -> Any:
    """Makes one event's list, and returns the fields of a `Selection`."""
    first = _attempt(features, candidates, rules, tradeoff, state, field, k, no_lookahead())
    if first.dead_end_rules:
        lookahead = new_lookahead(
            features,
            candidates,
            rules,
            first.full_length,
            first.dead_end_rules,
            first.relaxed_rules,
        )
        if has_plan(lookahead):
            second = _attempt(features, candidates, rules, tradeoff, state, field, k, lookahead)
            # Even with a plan, a strategy may end the list itself.
            if second.is_full:
                return second.selection
    return first.selection


@allocating
def _attempt(
    features: Features,
    candidates: Candidates,
    rules: Rules,
    tradeoff: Tradeoff,
    state: Any,
    field: int,
    k: int,
    lookahead: Lookahead,
) -> _Attempt:
    """Makes one list. The strategy's state needs no reset, as its first `update` does that."""
    scan = new_scan(features, candidates, rules, tradeoff, field, k)
    slots = scan.constraints.slots
    list_start = scan.constraints.list_start
    gains = np.zeros(len(slots))
    deciding_rules = np.zeros(len(slots), np.int64)

    relaxed_by_pins = reserve_pins(scan, lookahead, deciding_rules)
    list_end, relaxed, is_blocked = _fill_slots(state, scan, lookahead, gains, deciding_rules)
    relaxed |= relaxed_by_pins

    broken_rules = broken_by_list(scan.constraints, list_end - list_start, k, relaxed)
    ending_rules, is_dead_end = _finish_blocked_by(scan, list_end)
    selection = (
        slots[list_start:list_end],
        gains[list_start:list_end],
        deciding_rules[list_start:list_end],
        broken_rules,
        scan.eligible,
        scan.no_features,
        ending_rules,
        scan.blocked_by,
    )
    return _Attempt(
        selection=selection,
        full_length=len(slots) - list_start,
        is_full=list_end == len(slots),
        dead_end_rules=ending_rules if is_blocked and is_dead_end else 0,
        relaxed_rules=relaxed,
    )


@subroutine
def _fill_slots(
    state: Any, scan: Scan, lookahead: Lookahead, gains: Array, deciding_rules: Array
) -> tuple[int, int, bool]:
    """Fills the slots in turn, and notes each pick in `gains` and `deciding_rules`.

    Returns the slot at which the list ends, the rules that gave way, and whether a rule ended it.
    """
    rules = scan.constraints.rules
    soft_pins = rules_of_kind(rules, PIN) & ~rules.hard
    # These are the rules that the present slot is excused from.
    waived = 0
    window = scan.tradeoff.window
    slot = scan.constraints.list_start
    window_start = 0
    # The strategy has been told of the picks before this slot.
    first_new = 0
    copied_vectors = 0
    highest_gain = scan.tradeoff.max_gain
    drift = 0.0
    relaxed = 0
    while slot < len(scan.constraints.slots):
        while copied_vectors < slot:
            copy_picked_vector(scan.slate, copied_vectors)
            copied_vectors += 1

        if window and slot - window + 1 > window_start:
            window_start = slot - window + 1
            first_new = window_start
        for item in scan.slate.picks[first_new:slot]:
            sync_window(scan, item, window_start)
        if not scan.no_features:
            bound = update(state, scan.slate, window_start, first_new, slot)
            highest_gain = min(bound, scan.tradeoff.max_gain)
        first_new = slot

        if window_start:
            # A pick has left the window, so any gain may have risen by any amount.
            drift = np.inf
        elif not scan.tradeoff.diminishing:
            drift += rise(state)

        pinned = scan.slate.picks[slot]
        if pinned != NO_ITEM:
            gain = forced_gain(state, scan, pinned, window_start, slot)
            choice = _Choice(pinned, gain, deciding_rules[slot], 0)
        else:
            bounds = GainBounds(highest_gain, drift)
            choice = _choose(state, scan, window_start, slot, bounds, waived)
        gains[slot] = choice.gain
        deciding_rules[slot] = choice.deciding_rules

        if choice.item == NO_ITEM:
            is_blocked = choice.deciding_rules != 0
            # An item that a pin holds for a later slot may be able to fill this one.
            if not has_plan(lookahead) and release_last_pin(scan, slot):
                continue
            if is_blocked and waived != soft_pins:
                # A profile's soft pin outranks a request's hard rule, but must not end the list.
                waived = soft_pins
                continue
            if not (is_blocked and has_plan(lookahead)):
                return slot, relaxed, is_blocked
            # Quotas can claim more than they turn out to need, but the plan keeps the rules.
            planned = planned_item(lookahead, scan, slot)
            relaxed |= rules_broken_by(scan, planned) & ~rules.hard
            put_in_slot(scan, slot, planned)
            continue

        if has_plan(lookahead):
            if pinned == NO_ITEM and not accepts(lookahead, scan, slot, choice.item):
                continue
            clear(scan.dead_ends)
        put_in_slot(scan, slot, choice.item)
        relaxed |= choice.relaxed_rules
        waived = 0
        slot += 1
    return slot, relaxed, False


@inline
def _choose(
    state: Any, scan: Scan, window_start: int, slot: int, bounds: GainBounds, waived: int
) -> _Choice:
    """Returns the choice for an empty slot, which need not keep the rules in `waived`."""
    rules = scan.constraints.rules
    first_allowed = NO_ITEM
    # These are the rules that must give way for any item to fill the slot.
    tolerated = 0
    if has_rules(rules):
        prepare_choice(scan, slot)
        first_allowed, tolerated = least_breaking_item(scan, NO_PIN, waived)
        if tolerated & rules.hard:
            return _Choice(NO_ITEM, 0.0, tolerated & rules.hard, 0)
        tolerated |= waived

    featureless = overdue_featureless(scan, slot, tolerated)
    if featureless == NO_ITEM:
        # The history has one item for each slot before the list, and those items come last.
        candidates = len(scan.slate.rows) - scan.constraints.list_start
        item, gain, deciding_rules = best_item(
            state, scan, 0, candidates, tolerated, window_start, slot, bounds
        )
        if item != NO_ITEM:
            if gain < scan.tradeoff.stop_below and not quotas_need_slot(scan.constraints):
                return _Choice(NO_ITEM, 0.0, 0, 0)
            return _Choice(item, gain, deciding_rules, tolerated)
        # Only items without features are left or allowed, so one comes before its turn.
        featureless = first_allowed if has_rules(rules) else first_featureless(scan)
    gain = forced_gain(state, scan, featureless, window_start, slot)
    return _Choice(featureless, gain, 0, tolerated)


@subroutine
def _finish_blocked_by(scan: Scan, list_end: int) -> tuple[int, bool]:
    """Completes `scan.blocked_by`, and returns the hard rules that cut the list short, if any.

    It also returns whether that is a dead end: caps, pins or quotas alone keep out some candidate,
    and totals alone keep out none. A list that has spent its total is as long as it should be.
    """
    rules = scan.constraints.rules
    if not has_rules(rules):
        return 0, False
    is_short = list_end < len(scan.constraints.slots)
    totals = rules_of_kind(rules, TOTAL)
    dedupes = rules_of_kind(rules, DEDUPE)
    ending_rules = 0
    is_dead_end = False
    is_total_spent = False
    for item, row in enumerate(scan.slate.rows):
        if scan.status[item] == TAKEN:
            scan.blocked_by[row] = 0
        elif is_short:
            broken = rules_broken_by(scan, item) & rules.hard
            scan.blocked_by[row] |= broken
            ending_rules |= broken
            if broken:
                is_dead_end |= not broken & (totals | dedupes)
                is_total_spent |= not broken & ~totals
    return ending_rules, is_dead_end and not is_total_spent
