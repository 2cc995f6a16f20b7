"""Calibrated recommendations (Steck, 2018): match the list's mix of categories to a target."""

import math
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.bitsets import members
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine
from rerank_worker.ranking.options import WithDiversity, WithField
from rerank_worker.ranking.similarity import Features
from rerank_worker.ranking.slate import Slate, Tradeoff, cell_of, clear
from rerank_worker.ranking.strategy import RankingInput, Selection, Size, Strategy

SMOOTHING = 0.01
_LEAST_SHARE = 1e-200  # a smaller one changes no gain, and dividing by it could overflow


class CalibratedOptions(WithDiversity, WithField):
    pass


class Calibrated(NamedTuple):
    target: Array  # by category: its share
    mass: Array  # by category: each pick spreads 1 evenly over its own
    total_mass: Array  # one number
    # The gain of an item with no categories, and of one whose categories are all off target.
    base_gains: Array

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        codes = members(slate.features.sets, cell_of(slate, item))
        total = self.base_gains[1 if len(codes) else 0]
        for code in codes:
            total += _lift(self, code, 1 / len(codes))
        return float(total)

    def update(self, slate: Slate, start: int, new: int, end: int) -> float:
        if new == start:
            clear(self.mass)
            clear(self.total_mass)
        for item in slate.picks[new:end]:
            codes = members(slate.features.sets, cell_of(slate, item))
            self.total_mass[0] += len(codes) > 0
            for code in codes:
                self.mass[code] += 1 / len(codes)
        for added in range(2):
            self.base_gains[added] = -_divergence(self, self.total_mass[0] + added)
        # A lift is concave, so no item gains more than one with the most categories, all the best.
        most, best = max(slate.features.sets.widest, 1), 0.0
        for code in range(len(self.target)):
            best = max(best, _lift(self, code, 1 / most))
        return float(max(self.base_gains[0], self.base_gains[1] + most * best))


@inline
def _lift(state: Calibrated, code: int, added: float) -> float:
    """How much the divergence falls if the next pick has `added` of its mass in this category."""
    wanted, mass = state.target[code], state.total_mass[0] + 1
    if wanted <= 0:
        return 0.0
    ratio = _share(state, code, added, mass) / _share(state, code, 0.0, mass)
    return float(wanted * math.log(ratio))


@subroutine
def _divergence(state: Calibrated, total_mass: float) -> float:
    total = 0.0
    for code in range(len(state.target)):
        wanted = state.target[code]
        if wanted > 0:
            total -= wanted * math.log(_share(state, code, 0.0, total_mass) / wanted)
    return total


@inline
def _share(state: Calibrated, code: int, added: float, total_mass: float) -> float:
    """A category's share of the list, smoothed towards the target so that it is never 0."""
    share = (state.mass[code] + added) / max(total_mass, 1.0)
    return float((1 - SMOOTHING) * share + SMOOTHING * state.target[code])


def select(given: RankingInput, options: CalibratedOptions) -> Selection:
    target = _target(given) if given.features.sets.width else np.zeros(0)
    state = Calibrated(target, np.zeros(len(target)), np.zeros(1), np.zeros(2))
    diversity, window = options.diversity, options.window or 0
    tradeoff = Tradeoff(1 - diversity, diversity, window=window, diminishing=False)
    return greedy.select(given, tradeoff, state, by_field=True)


def _target(given: RankingInput) -> Array:
    """The event's own, or else the candidates' mix, weighted by relevance if any has some."""
    (order, relevance, _, _), mix = given.candidates, given.target
    if mix is None:
        mix = _mix(given.features, order, relevance, given.field)
    if not mix.any():
        mix = _mix(given.features, order, np.ones_like(relevance), given.field)
    mix = mix / (mix.max() or 1)  # first, so that the sum cannot overflow
    mix[mix < _LEAST_SHARE] = 0
    return np.asarray(mix / (mix.sum() or 1))


@kernel
def _mix(features: Features, rows: Array, weights: Array, field: int) -> Array:
    mix = np.zeros(features.sets.width)
    for row in rows:
        codes = members(features.sets, field * features.rows + row)
        for code in codes:
            mix[code] += weights[row] / len(codes)
    return mix


def work_ns(size: Size, _options: CalibratedOptions) -> float:
    return size.picks * (size.candidates * size.comparison_ns * 3 + size.values * 40)


STRATEGY = Strategy(CalibratedOptions, "field", select, work_ns, multiplies_relevance=True)
