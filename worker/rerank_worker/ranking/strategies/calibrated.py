"""Calibrated recommendations (Steck, 2018): matches the list's mix of categories to a target.

The target is the event's own, or else the candidates' mix. Each pick spreads a *mass* of 1 evenly
over its categories, which gives the list's mix. An item's gain is minus the Kullback-Leibler
divergence between the target and the mix that the list would have with the item.
"""

import math
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.bitsets import members
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine
from rerank_worker.ranking.options import WithDiversity, WithField
from rerank_worker.ranking.similarity import Features
from rerank_worker.ranking.slate import Slate, Tradeoff, cell_of, clear
from rerank_worker.ranking.strategy import Plan, RankingInput, Selection, Size, Strategy

# This share of the target is blended into the list's mix, which keeps the divergence finite.
_SMOOTHING = 0.01
# A smaller share of the target changes no gain, and dividing by it could overflow.
_MIN_SHARE = 1e-200

# The entries of `Calibrated.base_gains`.
_NO_CATEGORIES = 0
_OFF_TARGET = 1


class CalibratedOptions(WithDiversity, WithField):
    """The options of `calibrated`, all of which it shares with other strategies."""


class Calibrated(NamedTuple):
    """The state of `calibrated` for one list."""

    # By category: the share of the list that it should have.
    target: Array
    # By category: the mass that the picks have in it.
    mass: Array
    # One number: the sum of `mass`, which is how many picks have any category.
    total_mass: Array
    # Two numbers: the gain of an item with no categories, and that of an item whose categories
    # are all missing from the target.
    base_gains: Array

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        """Returns the base gain, plus a lift for each of the item's categories."""
        codes = members(slate.features.sets, cell_of(slate, item))
        total = self.base_gains[_OFF_TARGET if len(codes) else _NO_CATEGORIES]
        for code in codes:
            total += _lift(self, code, 1 / len(codes))
        return float(total)

    def update(self, slate: Slate, start: int, first_new: int, end: int) -> float:
        """Adds the new picks' mass, and returns the highest that a gain can be."""
        if first_new == start:
            clear(self.mass)
            clear(self.total_mass)
        for item in slate.picks[first_new:end]:
            codes = members(slate.features.sets, cell_of(slate, item))
            self.total_mass[0] += len(codes) > 0
            for code in codes:
                self.mass[code] += 1 / len(codes)
        self.base_gains[_NO_CATEGORIES] = -_divergence(self, self.total_mass[0])
        self.base_gains[_OFF_TARGET] = -_divergence(self, self.total_mass[0] + 1)

        # A lift is concave in the mass added. So no item gains more than one that has as many
        # categories as any item, each with the best lift.
        max_categories = max(slate.features.sets.max_size, 1)
        best_lift = 0.0
        for code in range(len(self.target)):
            best_lift = max(best_lift, _lift(self, code, 1 / max_categories))
        best_with_categories = self.base_gains[_OFF_TARGET] + max_categories * best_lift
        return float(max(self.base_gains[_NO_CATEGORIES], best_with_categories))


@inline
def _lift(state: Calibrated, code: int, added: float) -> float:
    """Returns how far the divergence falls if the next pick has `added` mass in this category."""
    wanted = state.target[code]
    total_mass = state.total_mass[0] + 1
    if wanted <= 0:
        return 0.0
    ratio = _share(state, code, added, total_mass) / _share(state, code, 0.0, total_mass)
    return float(wanted * math.log(ratio))


@subroutine
def _divergence(state: Calibrated, total_mass: float) -> float:
    """Returns KL(target ‖ mix), where the mix is the picks' mass as shares of `total_mass`."""
    total = 0.0
    for code in range(len(state.target)):
        wanted = state.target[code]
        if wanted > 0:
            total -= wanted * math.log(_share(state, code, 0.0, total_mass) / wanted)
    return total


@inline
def _share(state: Calibrated, code: int, added: float, total_mass: float) -> float:
    """Returns a category's share of the list with `added` mass, smoothed towards the target."""
    share = (state.mass[code] + added) / max(total_mass, 1.0)
    return float((1 - _SMOOTHING) * share + _SMOOTHING * state.target[code])


def select(inputs: RankingInput, options: CalibratedOptions) -> Selection:
    target = _target(inputs) if inputs.features.sets.width else np.zeros(0)
    state = Calibrated(
        target, mass=np.zeros(len(target)), total_mass=np.zeros(1), base_gains=np.zeros(2)
    )
    diversity = options.diversity
    tradeoff = Tradeoff(1 - diversity, diversity, window=options.window or 0, diminishing=False)
    return greedy.select(inputs, Plan(tradeoff, state), inputs.field)


def _target(inputs: RankingInput) -> Array:
    """Returns the share of the list that each category should have.

    That is the event's target, or else the candidates' mix weighted by relevance. If all its shares
    are 0, the candidates' unweighted mix takes its place.
    """
    order = inputs.candidates.order
    relevance = inputs.candidates.relevance
    mix = inputs.target
    if mix is None:
        mix = _weighted_mix(inputs.features, order, relevance, inputs.field)
    if not mix.any():
        mix = _weighted_mix(inputs.features, order, np.ones_like(relevance), inputs.field)
    # Dividing by the largest share first keeps the sum from overflowing.
    mix = mix / (mix.max() or 1)
    mix[mix < _MIN_SHARE] = 0
    return np.asarray(mix / (mix.sum() or 1))


@kernel
def _weighted_mix(features: Features, rows: Array, weights: Array, field: int) -> Array:
    """Returns each category's mass, when each of `rows` spreads its weight over its categories."""
    mix = np.zeros(features.sets.width)
    for row in rows:
        codes = members(features.sets, field * features.rows + row)
        for code in codes:
            mix[code] += weights[row] / len(codes)
    return mix


def work_ns(size: Size, _options: CalibratedOptions) -> float:
    """Returns the time to go through every candidate and every category for each pick."""
    return size.picks * (size.candidates * size.comparison_ns * 3 + size.values * 40)


STRATEGY = Strategy(
    options=CalibratedOptions,
    reads="field",
    select=select,
    work_ns=work_ns,
    multiplies_relevance=True,
)
