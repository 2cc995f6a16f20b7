"""Thins out an author or a seller, by discounting an item for each pick that shares a value.

With m such picks, an item is worth relevance · ((1 − floor) · decayᵐ + floor). Its gain is minus
what that takes off its relevance.
"""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from rerank_worker.ranking.bitsets import count_shared
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import Share, WithField
from rerank_worker.ranking.slate import Slate, Tradeoff, cell_of
from rerank_worker.ranking.strategy import Plan, Sizes, Strategy


class DecayOptions(WithField):
    decay: Share = Field(0.5, examples=[0.3, 0.9])
    """Each pick that shares a value with an item multiplies the part of the item's relevance above
    the `floor` by this. 1 changes nothing, and a lower value thins out repeats faster."""

    floor: Share = Field(0.25, examples=[0, 0.6])
    """The share of its relevance that an item keeps, however many picks share a value with it."""


class Decay(NamedTuple):
    """The state of `decay`."""

    decay: float
    floor: float
    # By item: 1 − decayᵐ, where m of the picks that it has been compared with share a value.
    discounts: Array

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        first_slot = slate.compared_until[item]
        discount = self.discounts[item] if first_slot > start else 0.0
        cell = cell_of(slate, item)
        for pick in slate.picks[first_slot:end]:
            if count_shared(slate.features.sets, cell, cell_of(slate, pick)):
                discount = 1 - (1 - discount) * self.decay
        self.discounts[item] = discount
        slate.compared_until[item] = end
        return float(-slate.relevance[item] * (1 - self.floor) * discount)


def plan(sizes: Sizes, options: DecayOptions) -> Plan:
    state = Decay(options.decay, options.floor, np.empty(sizes.items))
    tradeoff = Tradeoff(1.0, 1.0, window=options.window or 0, tolerance=0.0)
    return Plan(tradeoff, state)


STRATEGY = Strategy(
    options=DecayOptions,
    reads="field",
    plan=plan,
    multiplies_relevance=True,
    swept_option="decay",
)
