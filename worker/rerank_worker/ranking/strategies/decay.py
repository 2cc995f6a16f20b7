"""Discount an item for each pick that shares a value with it."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from rerank_worker.ranking import greedy
from rerank_worker.ranking.bitsets import shared
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import Share, WithField
from rerank_worker.ranking.slate import Slate, Tradeoff, cell_of
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class DecayOptions(WithField):
    decay: Share = Field(0.5, examples=[0.3, 0.9])
    floor: Share = Field(0.25, examples=[0, 0.6])


class Decay(NamedTuple):
    decay: float
    floor: float
    lost: Array  # by item: 1 − decayᵐ, where m of the picks compared so far share a value with it

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        lost, cell = self.lost[item] if slate.compared[item] > start else 0.0, cell_of(slate, item)
        for pick in slate.picks[slate.compared[item] : end]:
            if shared(slate.features.sets, cell, cell_of(slate, pick)):
                lost = 1 - (1 - lost) * self.decay
        self.lost[item], slate.compared[item] = lost, end
        return float(-slate.relevance[item] * (1 - self.floor) * lost)


def select(given: RankingInput, options: DecayOptions) -> Selection:
    state = Decay(options.decay, options.floor, np.empty(given.items))
    tradeoff = Tradeoff(1.0, 1.0, window=options.window or 0, tolerance=0.0)
    return greedy.select(given, tradeoff, state, by_field=True)


STRATEGY = Strategy(DecayOptions, "field", select, multiplies_relevance=True, swept_option="decay")
