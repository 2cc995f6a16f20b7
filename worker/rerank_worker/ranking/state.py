"""What the greedy loop shares with a strategy's compiled gain."""

import zlib
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.native.jit import Array, inline
from rerank_worker.ranking.similarity import Features, similarity


class Method(NamedTuple):
    """A strategy in numbers. A candidate is worth `slope · relevance + scale · gain`."""

    code: int  # which gain
    slope: float
    scale: float
    top_gain: float = 0.0  # no gain is higher
    falls: bool = True  # a gain never rises as picks are added, so an old one is a bound
    rounding: float = 1e-9  # gains this close are ties
    stop_below: float = float("-inf")  # the list ends when the best gain is under this
    window: int = 0
    field: int = -1  # the field that the strategy reads, or -1 if it reads similarity
    # Constants of the gain; each strategy's file says what it keeps here.
    constants: tuple[float, float, float] = (0.0, 0.0, 0.0)


def code_of(name: str) -> int:
    return zlib.crc32(name.encode())


class Workspace(NamedTuple):
    """Arrays that a strategy prepares for one list."""

    table: Array = np.zeros((0, 0), np.float32)
    weights: Array = np.zeros(0)  # the state's `tally` is as long as this
    factored: bool = False  # whether the state needs room for a Cholesky factor


class State(NamedTuple):
    """Items go by position: the pool's order, then the history."""

    method: Method
    features: Features
    rows: Array
    relevance: Array
    picks: Array  # positions: the history, then the list so far
    picked_rows: Array
    # For each position. These two start again whenever the window moves.
    compared: Array  # it has been compared with the picks before this one
    running: Array  # what those comparisons came to, starting from 0
    # Over the picks in the window. These start from 0 whenever it moves.
    seen: Array  # a full-width bitset
    tally: Array
    totals: Array  # three numbers, of which only the first starts again
    ceiling: Array  # one number: no gain for this slot is higher
    # What the strategy's `workspace` made.
    table: Array
    weights: Array
    factor: Array
    factor_row: Array  # for each position, 1 + its row of `factor`; last, how many are in use


@inline
def similarity_to_pick(state: State, position: int, pick: int) -> float:
    return similarity(state.features, state.rows[position], state.picked_rows[np.uint64(pick)])


@inline
def cell_of(state: State, position: int) -> int:
    """The item's cell in the field that the strategy reads."""
    return int(state.method.field * state.features.rows + state.rows[position])
