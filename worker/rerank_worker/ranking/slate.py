"""What the greedy loop shows a strategy, and what it asks of one.

A *row* is a candidate's place in the event. An *item* is its place in order of relevance, and the
history's items follow the candidates'. A *slot* is a place in the history and then in the list.

A strategy keeps its own state in a named tuple, whose methods override `gain`, `update` and
`rise`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.native.jit import Array, inline, polymorphic
from rerank_worker.ranking.similarity import Features, cosine, similarity

BY_SIMILARITY = -1


class Tradeoff(NamedTuple):
    """A candidate is worth `relevance_weight` · relevance + `gain_weight` · gain."""

    relevance_weight: float
    gain_weight: float
    max_gain: float = 0.0
    window: int = 0  # only the last `window` − 1 picks count; 0 for all of them
    diminishing: bool = True  # a gain never rises as picks are added, so an old one is a bound
    tolerance: float = 1e-9  # gains this close are ties
    stop_below: float = -math.inf  # the list ends when the best gain is under this


class Slate(NamedTuple):
    """The items on offer, and the list so far."""

    features: Features
    field: int  # the set field that the strategy reads, or BY_SIMILARITY
    rows: Array  # by item
    relevance: Array  # by item
    picks: Array  # by slot: the item
    picked_rows: Array  # by slot: the row
    picked_vectors: Array  # by slot: an aligned copy of the embedding, if that is the only source
    # By item: the first slot that it has not been compared with. A strategy may move this on, and
    # the loop puts it back to the window's start when the window moves.
    compared: Array


@polymorphic
def gain(state: Any, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
    """What an item adds to the picks in the slots from `start` up to `end`.

    A strategy may stop as soon as it knows that the gain is `needed` or less, and then returns a
    bound that is no more than `needed`.
    """
    return 0.0


@polymorphic
def update(state: Any, slate: Slate, start: int, new: int, end: int) -> float:
    """Takes in the picks from `new` up to `end`, and returns a bound on the next slot's gains.

    The window opens at `start`. Where `new` is `start`, all earlier picks are to be forgotten.
    """
    return np.inf


@polymorphic
def rise(state: Any) -> float:
    """Where gains are not `diminishing`: the most that the last `update` can have raised one."""
    return np.inf


@inline
def vector_of(slate: Slate, item: int) -> tuple[Array, float]:
    """An item's embedding, and the factor that makes it a unit vector."""
    row = np.uint64(slate.rows[np.uint64(item)])
    return slate.features.vectors[row], slate.features.scales[row]


@inline
def similarity_to_pick(slate: Slate, item: int, slot: int) -> float:
    row, copy = slate.picked_rows[np.uint64(slot)], slate.picked_vectors[np.uint64(slot)]
    if len(copy):
        vector, scale = vector_of(slate, item)
        return cosine(vector, copy, scale * slate.features.scales[np.uint64(row)])
    return similarity(slate.features, slate.rows[item], row)


@inline
def copy_vector(slate: Slate, slot: int) -> None:
    copy = slate.picked_vectors[slot]
    if len(copy):
        vector = slate.features.vectors[slate.picked_rows[slot]]
        for column in range(len(copy)):
            copy[column] = vector[column]


@inline
def cell_of(slate: Slate, item: int) -> int:
    """Which of the bitsets holds the item's values in the field that the strategy reads."""
    return int(slate.field * slate.features.rows + slate.rows[item])


@inline
def clear(array: Array) -> None:
    for at in range(len(array)):
        array[at] = 0
