"""Pins take their items before the other slots are filled."""

from rerank_worker.ranking.constraints import (
    EMPTY,
    KIND,
    NUMBER,
    PIN,
    ConstraintState,
    bit,
    survey,
)
from rerank_worker.ranking.native.jit import Array, inline, step
from rerank_worker.ranking.scan import FREE, NOBODY, Scan, least_broken, place
from rerank_worker.ranking.state import State


@step
def reserve_pins(state: State, scan: Scan, board: ConstraintState, deciders: Array) -> int:
    """Returns the rules that gave way: a pin overrides only soft ones that rank below it."""
    rules = board.rules
    relaxed = 0
    for rule in range(len(rules.table)):
        slot = board.first + rules.table[rule, NUMBER] - 1
        if rules.table[rule, KIND] != PIN or slot >= len(board.slots):
            continue
        survey(state.features, board, slot)
        pick, broken = least_broken(state, scan, board, rule)
        if pick != NOBODY and broken < bit(rules, rule) and not broken & rules.hard:
            place(state, scan, board, slot, pick)
            relaxed |= broken
            deciders[slot] = bit(rules, rule)
    return relaxed


@inline
def release_last_pin(state: State, scan: Scan, board: ConstraintState, slot: int) -> bool:
    """Frees a reserved item whose slot the list is not going to reach."""
    for later in range(len(board.slots) - 1, slot, -1):
        position = state.picks[later]
        if position != NOBODY:
            scan.standing[position] = FREE
            state.picks[later], board.slots[later] = NOBODY, EMPTY
            return True
    return False
