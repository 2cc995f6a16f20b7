"""Sliding spectrum decomposition (Huang et al., 2021): add volume to the last few picks."""

import math
from typing import NamedTuple

import numpy as np

from rerank_schemas.values import Count
from rerank_worker.ranking import greedy
from rerank_worker.ranking.cholesky import Cholesky, add_pick, new_cholesky, residual, work_ns
from rerank_worker.ranking.options import WithRidge
from rerank_worker.ranking.slate import Slate, Tradeoff
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class SsdOptions(WithRidge):
    window: Count | None = 10


class Ssd(NamedTuple):
    cholesky: Cholesky

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        least = needed * needed if needed > 0 else -math.inf
        left = residual(self.cholesky, slate, item, 1.0, start, end, least)
        return math.sqrt(left) if left > least else min(math.sqrt(left), needed)

    def update(self, slate: Slate, start: int, new: int, end: int) -> float:
        for slot in range(new, end):
            add_pick(self.cholesky, slate, 1.0, start, slot)
        return np.inf


def select(given: RankingInput, options: SsdOptions) -> Selection:
    diversity, window = options.diversity, options.window or 10
    state = Ssd(new_cholesky(given, options.ridge, window))
    return greedy.select(given, Tradeoff(1 - diversity, diversity, 1.0, window), state)


STRATEGY = Strategy(SsdOptions, "similarity", select, work_ns)
