"""Greedy determinantal point process (Chen, Zhang and Zhou, 2018): span the most volume."""

import math
from typing import Literal, NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.cholesky import (
    Cholesky,
    add_pick,
    is_dual,
    new_cholesky,
    residual,
    work_ns,
)
from rerank_worker.ranking.options import WithRidge, WithWindow
from rerank_worker.ranking.slate import Slate, Tradeoff
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class DppOptions(WithRidge, WithWindow):
    kernel: Literal["ridge", "additive"] = "ridge"


class Dpp(NamedTuple):
    cholesky: Cholesky
    additive: bool  # relevance is on the diagonal, so the gain is what the picks take off it

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        diagonal = slate.relevance[item] if self.additive else 1.0
        least = -np.inf
        if not is_dual(self.cholesky):
            least = diagonal + needed if self.additive else math.exp(needed)
        left = residual(self.cholesky, slate, item, diagonal, start, end, least)
        found = float(left - diagonal if self.additive else math.log(left))
        return found if left > least else min(found, needed)

    def update(self, slate: Slate, start: int, new: int, end: int) -> float:
        for slot in range(new, end):
            diagonal = slate.relevance[slate.picks[slot]] if self.additive else 1.0
            add_pick(self.cholesky, slate, diagonal, start, slot)
        return np.inf


def select(given: RankingInput, options: DppOptions) -> Selection:
    diversity, window, additive = options.diversity, options.window or 0, options.kernel != "ridge"
    tradeoff, coupling = Tradeoff(1 - diversity, diversity, window=window), None
    if additive:
        # The floor on pivots can lift a gain above 0, but only to a value that all items reach.
        tradeoff, coupling = Tradeoff(1.0, 1.0, window=window, diminishing=False), diversity
    cholesky = new_cholesky(given, options.ridge, window, coupling)
    return greedy.select(given, tradeoff, Dpp(cholesky, additive))


STRATEGY = Strategy(DppOptions, "similarity", select, work_ns)
