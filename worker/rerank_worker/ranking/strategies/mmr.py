"""Maximal marginal relevance (Carbonell and Goldstein, 1998): keeps near-duplicates apart.

An item's gain is 1 − its highest similarity to any pick, where a negative similarity counts as 0.
So one close match in the list is enough to hold an item back.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import GreedyOptions
from rerank_worker.ranking.slate import Slate, Tradeoff, similarity_to_pick
from rerank_worker.ranking.strategy import Plan, Sizes, Strategy


class Mmr(NamedTuple):
    """The state of `mmr`."""

    # By item: its highest similarity to the picks that it has been compared with.
    highest_similarity: Array

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        """Returns 1 − the item's highest similarity to the picks in the slots `start` up to `end`.

        The item wins only with a gain above `needed`. Once it cannot, the comparisons stop, and the
        result is only an upper bound. The next call resumes where this one stopped.
        """
        slot = slate.compared_until[item]
        # The stored value means nothing until the item has been compared with a pick.
        highest = self.highest_similarity[item] if slot > start else 0.0
        while slot < end and 1 - highest > needed:
            highest = max(highest, similarity_to_pick(slate, item, slot))
            slot += 1
        self.highest_similarity[item] = highest
        slate.compared_until[item] = slot
        return float(1 - highest)


def plan(sizes: Sizes, options: GreedyOptions) -> Plan:
    tradeoff = Tradeoff(
        relevance_weight=1 - options.diversity,
        gain_weight=options.diversity,
        max_gain=1.0,
        # With a window of 0, all picks count.
        window=options.window or 0,
    )
    return Plan(tradeoff, Mmr(np.empty(sizes.items)))


STRATEGY = Strategy(options=GreedyOptions, reads="similarity", plan=plan)
