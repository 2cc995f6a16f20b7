"""The one greedy loop: each slot goes to the best candidate that the rules allow."""

import numpy as np

from rerank_worker.ranking.bitsets import size_of
from rerank_worker.ranking.candidates import NO_CANDIDATES, Candidates
from rerank_worker.ranking.constraints import (
    NO_RULES,
    ConstraintState,
    Rules,
    broken_by,
    new_board,
    quota_forces,
    survey,
    unkept,
)
from rerank_worker.ranking.native.jit import Array, builder, hot_kernel, inline, step
from rerank_worker.ranking.pins import release_last_pin, reserve_pins
from rerank_worker.ranking.scan import (
    ANY_RULE,
    FEATURELESS,
    NOBODY,
    TAKEN,
    Scan,
    best_of,
    first_waiting,
    gain_of,
    least_broken,
    line_up,
    place,
    revive,
)
from rerank_worker.ranking.similarity import NO_FEATURES, Features, has_features
from rerank_worker.ranking.state import Method, State, Workspace
from rerank_worker.ranking.strategies.dispatch import absorb
from rerank_worker.ranking.strategy import Selection


@hot_kernel(
    NO_FEATURES, NO_CANDIDATES, NO_RULES, Method(0, 1.0, 0.0), Workspace(), 0, returns=Selection
)
def select(
    features: Features, pool: Candidates, rules: Rules, method: Method, workspace: Workspace, k: int
) -> tuple[Array, Array, Array, int, int, bool, bool]:
    """Up to `k` picks. Pins are reserved, and then the slots are filled in turn."""
    rows = np.empty(len(pool.order) + len(pool.history), np.int64)
    relevance = np.empty(len(rows))
    eligible = np.empty(len(pool.order), np.int64)
    waiting = np.empty((len(pool.order), 2), np.int64)
    standing = np.full(len(rows), TAKEN, np.uint8)
    no_features = not _any_features(features, pool.order, method.field)
    if no_features:  # score order, which has no gain
        method = Method(0, 1.0, 0.0, 0.0, True, 0.0, -np.inf, 0, -1, method.constants)
    count, featureless, shown = line_up(
        features, pool, method, rows, relevance, standing, eligible, waiting
    )
    board = new_board(features, rules, pool.history, eligible[:count], k)
    state = _new_state(features, method, workspace, rows, relevance, board)
    origins = np.full(len(rows), -1, np.int32)
    scan = Scan(standing, np.empty(len(rows)), origins, waiting[:featureless], shown)

    gains, deciders = np.zeros(len(board.slots)), np.zeros(len(board.slots), np.int64)
    outranked = reserve_pins(state, scan, board, deciders) if len(rules.table) else 0
    end, relaxed = _fill(state, scan, board, gains, deciders)
    broken = unkept(board, end - board.first, k, outranked | relaxed)
    listed = slice(board.first, end)
    return board.slots[listed], gains[listed], deciders[listed], broken, count, no_features, False


@step
def _any_features(features: Features, rows: Array, field: int) -> bool:
    for row in rows:
        if field < 0:
            if has_features(features, row):
                return True
        elif features.sets.width and size_of(features.sets, field * features.rows + row):
            return True
    return False


@builder
def _new_state(
    features: Features,
    method: Method,
    workspace: Workspace,
    rows: Array,
    relevance: Array,
    board: ConstraintState,
) -> State:
    picks = np.full(len(board.slots), NOBODY, np.int64)
    for at in range(board.first):
        picks[at] = len(rows) - board.first + at
    depth = (
        min(len(picks), method.window or len(picks)) if workspace.factored and method.code else 0
    )
    return State(
        method,
        features,
        rows,
        relevance,
        picks,
        board.slots,
        np.empty(len(rows), np.int64),
        np.empty(len(rows)),
        np.zeros(features.sets.width // 64 + 1, np.uint64),
        np.zeros(len(workspace.weights)),
        np.zeros(3),
        np.zeros(1),
        workspace.table,
        workspace.weights,
        np.empty((len(rows), depth)),
        np.zeros(len(rows) + 1 if depth else 0, np.int32),
    )


@step
def _fill(
    state: State, scan: Scan, board: ConstraintState, gains: Array, deciders: Array
) -> tuple[int, int]:
    """Fills the slots in turn. Returns where the list ends, and the rules that gave way."""
    slot = board.first
    start = absorbed = relaxed = 0
    while slot < len(board.slots):
        if state.method.window and slot - state.method.window + 1 > start:
            start = absorbed = slot - state.method.window + 1
            _forget(state)
        for position in state.picks[absorbed:slot]:
            revive(state, scan, position, start)
        state.ceiling[0] = absorb(state, start, absorbed, slot)
        absorbed = slot

        pick, broken = state.picks[slot], 0
        if pick != NOBODY:
            gains[slot] = gain_of(state, scan, board, pick, start, slot)
        else:
            pick, gains[slot], deciders[slot], broken = _choose(state, scan, board, start, slot)
        if pick == NOBODY:
            if release_last_pin(state, scan, board, slot):
                continue
            break
        place(state, scan, board, slot, pick)
        relaxed |= broken
        slot += 1
    return slot, relaxed


@inline
def _forget(state: State) -> None:
    for at in range(len(state.seen)):
        state.seen[at] = 0
    for at in range(len(state.tally)):
        state.tally[at] = 0
    state.totals[0] = 0


@inline
def _choose(
    state: State, scan: Scan, board: ConstraintState, start: int, slot: int
) -> tuple[int, float, int, int]:
    """The pick for an empty slot, its gain, the rules that decided it, and those that it breaks."""
    first_passing, tolerated = NOBODY, 0
    if len(board.rules.table):
        survey(state.features, board, slot)
        first_passing, tolerated = least_broken(state, scan, board, ANY_RULE)
        if tolerated & board.rules.hard:
            return NOBODY, 0.0, 0, 0

    due = NOBODY
    for position, ahead in scan.waiting:
        if ahead > scan.shown + slot - board.first:
            break
        if scan.standing[position] == FEATURELESS and not (
            broken_by(state.features, board, state.rows[position]) & ~tolerated
        ):
            due = position
            break
    if due == NOBODY:
        end = len(state.rows) - board.first
        pick, best, deciders = best_of(state, scan, board, 0, end, tolerated, start, slot)
        if pick != NOBODY:
            if best < state.method.stop_below and not quota_forces(board):
                return NOBODY, 0.0, 0, 0
            return pick, best, deciders, tolerated
        due = first_passing if len(board.rules.table) else first_waiting(scan)
    return due, gain_of(state, scan, board, due, start, slot), 0, tolerated
