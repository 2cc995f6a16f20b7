"""Pins take their items before the other slots are filled."""

from rerank_worker.ranking.constraints import (
    EMPTY,
    KIND,
    NUMBER,
    PIN,
    ConstraintState,
    bit,
    prepare_slot,
)
from rerank_worker.ranking.native.jit import Array, inline, subroutine
from rerank_worker.ranking.scan import FREE, NO_ITEM, Scan, least_broken, place
from rerank_worker.ranking.slate import Slate


@subroutine
def reserve_pins(
    slate: Slate, scan: Scan, constraints: ConstraintState, deciding_rules: Array
) -> int:
    """Returns the rules that gave way: a pin overrides only soft ones that rank below it."""
    rules = constraints.rules
    relaxed = 0
    for rule in range(len(rules.table)):
        slot = constraints.first + rules.table[rule, NUMBER] - 1
        if rules.table[rule, KIND] != PIN or slot >= len(constraints.slots):
            continue
        prepare_slot(slate.features, constraints, slot)
        pick, broken = least_broken(slate, scan, constraints, rule)
        if pick != NO_ITEM and broken < bit(rules, rule) and not broken & rules.hard:
            place(slate, scan, constraints, slot, pick)
            relaxed |= broken
            deciding_rules[slot] = bit(rules, rule)
    return relaxed


@inline
def release_last_pin(slate: Slate, scan: Scan, constraints: ConstraintState, slot: int) -> bool:
    """Frees a reserved item whose slot the list is not going to reach."""
    for later in range(len(constraints.slots) - 1, slot, -1):
        item = slate.picks[later]
        if item != NO_ITEM:
            scan.status[item] = FREE
            slate.picks[later], constraints.slots[later] = NO_ITEM, EMPTY
            return True
    return False
