"""Keeps score order, but demotes each item that adds no category, once.

The list is the one that a priority queue would give if it put such an item back with a lower
score. No queue is needed: an item that adds nothing now never will, so its place is known without
popping it. An item's gain is 0, or minus the relevance that it loses by being demoted.
"""

import math
from typing import NamedTuple

from pydantic import Field

from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import DEFAULT_DIVERSITY, Share, WithDiversity, WithField
from rerank_worker.ranking.slate import Slate, Tradeoff
from rerank_worker.ranking.strategies.novelty import mark_seen, nothing_seen, unseen_share
from rerank_worker.ranking.strategy import Plan, Sizes, Strategy


class HeapOptions(WithDiversity, WithField):
    diversity: Share = DEFAULT_DIVERSITY
    """In `heap`, this matters only with a `threshold`: the higher it is, the fewer items are
    spared the penalty."""

    penalty: Share = Field(0.5, examples=[0.13, 0.83])
    """The share of its relevance that an item keeps if it adds no category. 1 demotes nothing,
    and a lower value demotes further."""

    threshold: float | None = Field(None, examples=[0.317])
    """An item is never demoted if (1 − `diversity`) × its relevance is above this. By default, no
    item is spared."""


class Heap(NamedTuple):
    """The state of `heap`."""

    # A dense bitset of the picks' categories.
    seen: Array
    penalty: float
    # An item is never demoted if this weight times its relevance is above the threshold.
    relevance_weight: float
    threshold: float

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        relevance = slate.relevance[item]
        spared = self.relevance_weight * relevance > self.threshold
        if spared or unseen_share(self.seen, slate, item) > 0:
            return 0.0
        return float(-(1 - self.penalty) * abs(relevance))

    def update(self, slate: Slate, start: int, first_new: int, end: int) -> float:
        mark_seen(self.seen, slate, start, first_new, end)
        return math.inf


def plan(sizes: Sizes, options: HeapOptions) -> Plan:
    threshold = math.inf if options.threshold is None else options.threshold
    state = Heap(nothing_seen(sizes), options.penalty, 1 - options.diversity, threshold)
    tradeoff = Tradeoff(1.0, 1.0, window=options.window or 0, tolerance=0.0)
    return Plan(tradeoff, state)


STRATEGY = Strategy(options=HeapOptions, reads="field", plan=plan, swept_option="penalty")
