"""A priority queue that demotes, once, each item that adds no category.

An item that adds nothing now never will, so its place in the queue is known without popping it.
"""

import math
from typing import NamedTuple

from pydantic import Field

from rerank_worker.ranking import greedy
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import Share, WithDiversity, WithField
from rerank_worker.ranking.slate import Slate, Tradeoff
from rerank_worker.ranking.strategies.novelty import mark_seen, nothing_seen, unseen_share
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class HeapOptions(WithDiversity, WithField):
    penalty: Share = Field(0.5, examples=[0.13, 0.83])
    threshold: float | None = Field(None, examples=[0.317])


class Heap(NamedTuple):
    seen: Array  # a bitset of the picks' categories
    penalty: float
    relevance_weight: float
    threshold: float  # an item whose weighted relevance is above this is never demoted

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        relevance = slate.relevance[item]
        spared = self.relevance_weight * relevance > self.threshold
        if spared or unseen_share(self.seen, slate, item) > 0:
            return 0.0
        return float(-(1 - self.penalty) * abs(relevance))

    def update(self, slate: Slate, start: int, new: int, end: int) -> float:
        return mark_seen(self.seen, slate, start, new, end)


def select(given: RankingInput, options: HeapOptions) -> Selection:
    threshold = math.inf if options.threshold is None else options.threshold
    state = Heap(nothing_seen(given), options.penalty, 1 - options.diversity, threshold)
    tradeoff = Tradeoff(1.0, 1.0, window=options.window or 0, tolerance=0.0)
    return greedy.select(given, tradeoff, state, by_field=True)


STRATEGY = Strategy(HeapOptions, "field", select, swept_option="penalty")
