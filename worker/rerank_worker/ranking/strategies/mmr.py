"""Maximal marginal relevance (Carbonell and Goldstein, 1998): keep away from the nearest pick."""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import Windowed
from rerank_worker.ranking.slate import Slate, Tradeoff, similarity_to_pick
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class Mmr(NamedTuple):
    nearest: Array  # by item: its highest similarity to the picks compared so far

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        slot = slate.compared[item]
        nearest = self.nearest[item] if slot > start else 0.0
        while slot < end and 1 - nearest > needed:
            nearest = max(nearest, similarity_to_pick(slate, item, slot))
            slot += 1
        self.nearest[item], slate.compared[item] = nearest, slot
        return float(1 - nearest)


def select(given: RankingInput, options: Windowed) -> Selection:
    diversity = options.diversity
    tradeoff = Tradeoff(1 - diversity, diversity, max_gain=1.0, window=options.window or 0)
    return greedy.select(given, tradeoff, Mmr(np.empty(given.items)))


STRATEGY = Strategy(Windowed, "similarity", select)
