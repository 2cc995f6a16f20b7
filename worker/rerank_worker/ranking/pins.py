"""Pins take their items before the other slots are filled."""

from rerank_worker.ranking.constraints import EMPTY, KIND, PIN, bit, prepare_slot
from rerank_worker.ranking.native.jit import Array, inline, subroutine
from rerank_worker.ranking.scan import FREE, NO_ITEM, Scan, least_broken, place


@subroutine
def reserve_pins(scan: Scan, deciding: Array) -> int:
    """Returns the rules that gave way: a pin overrides only soft ones that rank below it."""
    rules, first, relaxed = scan.constraints.rules, scan.constraints.first, 0
    for rule in range(len(rules.table)):
        for slot in range(first, len(deciding) if rules.table[rule, KIND] == PIN else 0):
            if not rules.positions[rule, slot - first] or scan.slate.picks[slot] != NO_ITEM:
                continue
            prepare_slot(scan.constraints, slot)
            pick, broken = least_broken(scan, rule)
            if pick != NO_ITEM and broken < bit(rules, rule) and not broken & rules.hard:
                place(scan, slot, pick)
                relaxed |= broken
                deciding[slot] = bit(rules, rule)
    return relaxed


@inline
def release_last_pin(scan: Scan, slot: int) -> bool:
    """Frees a reserved item whose slot the list is not going to reach."""
    for later in range(len(scan.constraints.slots) - 1, slot, -1):
        item = scan.slate.picks[later]
        if item != NO_ITEM:
            scan.status[item] = FREE
            scan.slate.picks[later], scan.constraints.slots[later] = NO_ITEM, EMPTY
            return True
    return False
