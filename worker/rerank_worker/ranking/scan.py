"""Finds the best candidate for a slot, exactly but lazily.

Candidates are scanned in order of relevance until even the top gain could not win, and one is
brought up to date only while its last gain could.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.candidates import EXCLUDED, OPEN, SHOWN, Candidates
from rerank_worker.ranking.constraints import (
    ConstraintState,
    broken_by,
)
from rerank_worker.ranking.native.jit import Array, inline, step
from rerank_worker.ranking.similarity import Features, has_features
from rerank_worker.ranking.state import Method, State
from rerank_worker.ranking.strategies.dispatch import gain

FREE, FEATURELESS, TAKEN = range(3)
NOBODY = -1
ANY_RULE = -1


class Scan(NamedTuple):
    """The loop's own bookkeeping, by position."""

    standing: Array  # FREE, FEATURELESS or TAKEN
    bounds: Array  # the last gain
    origins: Array  # where the window started when it was last looked at
    waiting: Array  # the featureless candidates: position, and how many picks it lets go first
    shown: int  # how many candidates the history holds


@step
def line_up(
    features: Features,
    pool: Candidates,
    method: Method,
    rows: Array,
    relevance: Array,
    standing: Array,
    eligible: Array,
    waiting: Array,
) -> tuple[int, int, int]:
    """Fills in the arrays by position. Counts the eligible, featureless and shown candidates."""
    count = featureless = shown = ahead = 0
    for position in range(len(pool.order)):
        row = rows[position] = pool.order[position]
        relevance[position] = pool.relevance[row]
        if pool.status[row] == OPEN:
            eligible[count] = row
            count += 1
            standing[position] = FREE
            if method.scale and method.field < 0 and not has_features(features, row):
                standing[position] = FEATURELESS
                waiting[featureless, 0], waiting[featureless, 1] = position, ahead
                featureless += 1
        shown += pool.status[row] == SHOWN
        ahead += pool.status[row] != EXCLUDED
    for at in range(len(pool.history)):
        rows[len(pool.order) + at] = pool.history[at]
        relevance[len(pool.order) + at] = pool.relevance[pool.history[at]]
    return count, featureless, shown


@inline
def place(state: State, scan: Scan, board: ConstraintState, slot: int, position: int) -> None:
    state.picks[slot], board.slots[slot] = position, state.rows[position]
    scan.standing[position] = TAKEN


@inline
def revive(state: State, scan: Scan, position: int, start: int) -> None:
    """Drops what is known of an item, if that includes picks that have left the window."""
    if scan.origins[position] != start:
        scan.origins[position] = state.compared[position] = start
        state.running[position] = 0
        scan.bounds[position] = state.method.top_gain


@step
def best_of(
    state: State,
    scan: Scan,
    board: ConstraintState,
    begin: int,
    end: int,
    tolerated: int,
    start: int,
    slot: int,
) -> tuple[int, float, int]:
    """The best of the positions from `begin` to `end`, its gain, and the rules that decided it."""
    method = state.method
    rounding = method.rounding
    if state.features.vector_weight and method.field < 0:
        rounding = 1e-6  # a float32 dot product is good to about seven digits
    pick, best, deciders, ceiling = NOBODY, 0.0, 0, state.ceiling[0]
    to_beat = blocked = -np.inf
    for position in range(max(begin, 0), end):
        base = method.slope * state.relevance[position]
        if base + method.scale * ceiling <= to_beat:
            break
        if scan.standing[position] != FREE:
            continue
        revive(state, scan, position, start)
        if method.falls and base + method.scale * scan.bounds[position] <= to_beat:
            continue
        needed = (to_beat - base) / method.scale
        found = scan.bounds[position] = gain(state, position, start, slot, needed)
        if found <= needed:
            continue
        value = base + method.scale * found
        value += method.scale * rounding + 1e-14 * abs(value)
        broken = broken_by(state.features, board, state.rows[position]) & ~tolerated
        if not broken:
            pick, best, to_beat = position, found, value
        elif value > blocked:
            deciders, blocked = broken, value
    return pick, best, deciders if blocked >= to_beat else 0


@inline
def gain_of(
    state: State, scan: Scan, board: ConstraintState, position: int, start: int, slot: int
) -> float:
    scan.standing[position] = FREE
    return best_of(state, scan, board, position, position + 1, ANY_RULE, start, slot)[1]


@step
def least_broken(state: State, scan: Scan, board: ConstraintState, pin: int) -> tuple[int, int]:
    """The most relevant of the candidates that break the least, among those that match `pin`."""
    pick, least = NOBODY, 0
    for position in range(len(state.rows)):
        row = state.rows[position]
        if scan.standing[position] != TAKEN and (pin == ANY_RULE or board.rules.matches[pin, row]):
            broken = broken_by(state.features, board, row)
            if pick == NOBODY or broken < least:
                pick, least = position, broken
            if not broken:
                break
    return pick, least


@inline
def first_waiting(scan: Scan) -> int:
    for at in range(len(scan.waiting)):
        if scan.standing[scan.waiting[at, 0]] == FEATURELESS:
            return int(scan.waiting[at, 0])
    return NOBODY
