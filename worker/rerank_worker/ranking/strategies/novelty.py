"""Rewards categories that the list does not have yet.

An item's gain is the share of its categories that no pick has. With `novelty = "any"`, the gain is
1 if it has any such category. `heap` and `two_phase` track categories with the functions here too.
"""

from typing import Literal, NamedTuple

import numpy as np

from rerank_worker.ranking.bitsets import add_to, count_in, size_of
from rerank_worker.ranking.native.jit import Array, inline
from rerank_worker.ranking.options import WithDiversity, WithField
from rerank_worker.ranking.slate import Slate, Tradeoff, cell_of, clear
from rerank_worker.ranking.strategy import Plan, Sizes, Strategy


class NoveltyOptions(WithDiversity, WithField):
    novelty: Literal["share", "any"] = "share"
    """`share` rewards an item for the share of its categories that the list does not have yet.
    `any` gives the whole reward to an item with at least one new category."""


class Novelty(NamedTuple):
    """The state of `novelty`."""

    # A dense bitset of the picks' categories.
    seen: Array
    # Whether one new category earns the whole gain.
    any_will_do: bool

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        share = unseen_share(self.seen, slate, item)
        return 1.0 if share > 0 and self.any_will_do else share

    def update(self, slate: Slate, start: int, first_new: int, end: int) -> float:
        mark_seen(self.seen, slate, start, first_new, end)
        return np.inf


def nothing_seen(sizes: Sizes) -> Array:
    """Returns an empty bitset with room for every category."""
    return np.zeros(sizes.features.sets.width // 64 + 1, np.uint64)


@inline
def unseen_share(seen: Array, slate: Slate, item: int) -> float:
    """Returns the share of an item's categories that are not in `seen`, or 0 if it has none."""
    sets = slate.features.sets
    cell = cell_of(slate, item)
    size = size_of(sets, cell)
    return (size - count_in(seen, sets, cell)) / max(size, 1)


@inline
def mark_seen(seen: Array, slate: Slate, start: int, first_new: int, end: int) -> None:
    """Adds the new picks' categories to `seen`. The slots are as in `slate.update`."""
    if first_new == start:
        clear(seen)
    for item in slate.picks[first_new:end]:
        add_to(seen, slate.features.sets, cell_of(slate, item))


def plan(sizes: Sizes, options: NoveltyOptions) -> Plan:
    diversity = options.diversity
    tradeoff = Tradeoff(1 - diversity, diversity, max_gain=1.0, window=options.window or 0)
    state = Novelty(nothing_seen(sizes), options.novelty == "any")
    return Plan(tradeoff, state)


STRATEGY = Strategy(options=NoveltyOptions, reads="field", plan=plan)
