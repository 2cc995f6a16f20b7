"""Reward categories that the list does not have yet."""

from typing import Literal, NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.bitsets import add_to, count_in, size_of
from rerank_worker.ranking.native.jit import Array, inline
from rerank_worker.ranking.options import WithDiversity, WithField
from rerank_worker.ranking.slate import Slate, Tradeoff, cell_of, clear
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class NoveltyOptions(WithDiversity, WithField):
    novelty: Literal["share", "any"] = "share"


class Novelty(NamedTuple):
    seen: Array  # a bitset of the picks' categories
    any_will_do: bool  # one new category earns the whole gain

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        share = unseen_share(self.seen, slate, item)
        return 1.0 if share > 0 and self.any_will_do else share

    def update(self, slate: Slate, start: int, new: int, end: int) -> float:
        return mark_seen(self.seen, slate, start, new, end)


def nothing_seen(given: RankingInput) -> Array:
    return np.zeros(given.features.sets.width // 64 + 1, np.uint64)


@inline
def unseen_share(seen: Array, slate: Slate, item: int) -> float:
    sets, cell = slate.features.sets, cell_of(slate, item)
    size = size_of(sets, cell)
    return (size - count_in(seen, sets, cell)) / max(size, 1)


@inline
def mark_seen(seen: Array, slate: Slate, start: int, new: int, end: int) -> float:
    if new == start:
        clear(seen)
    for item in slate.picks[new:end]:
        add_to(seen, slate.features.sets, cell_of(slate, item))
    return np.inf


def select(given: RankingInput, options: NoveltyOptions) -> Selection:
    tradeoff = Tradeoff(1 - options.diversity, options.diversity, 1.0, options.window or 0)
    state = Novelty(nothing_seen(given), options.novelty == "any")
    return greedy.select(given, tradeoff, state, by_field=True)


STRATEGY = Strategy(NoveltyOptions, "field", select)
