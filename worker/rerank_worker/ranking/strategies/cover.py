"""Saturating coverage (Lin and Bilmes, 2011): makes the list a summary of all the candidates.

A pick covers each candidate by their similarity. The list's coverage is the sum, over the
candidates, of the square root of how much each is covered. The root makes it worth more to reach a
new candidate than to cover one again. An item's gain is the coverage that it adds.
"""

import math
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.native.jit import Array, kernel, summation
from rerank_worker.ranking.options import GreedyOptions
from rerank_worker.ranking.similarity import all_pairs
from rerank_worker.ranking.slate import Slate, Tradeoff, clear
from rerank_worker.ranking.strategy import Plan, RankingInput, Selection, Size, Strategy

# Similarities are kept as float32, which is good to about seven digits.
_ROUNDING = 1e-6


class Cover(NamedTuple):
    """The state of `cover` for one list."""

    # By item and candidate: their similarity, never below 0.
    similarities: Array
    # The factor that makes the largest gain 1.
    scale: float
    # By candidate: the sum of its similarities to the picks.
    covered: Array
    # One number: the list's coverage, which is the sum of the square roots of `covered`.
    coverage: Array

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        added = _coverage_with(self.covered, self.similarities[item]) - self.coverage[0]
        return float(added * self.scale)

    def update(self, slate: Slate, start: int, first_new: int, end: int) -> float:
        if first_new == start:
            clear(self.covered)
            clear(self.coverage)
        for item in slate.picks[first_new:end]:
            self.coverage[0] = _coverage_with(self.covered, self.similarities[item])
            for candidate in range(len(self.covered)):
                self.covered[candidate] += self.similarities[item, candidate]
        return np.inf


def select(inputs: RankingInput, options: GreedyOptions) -> Selection:
    order = inputs.candidates.order
    pairs = all_pairs(inputs.features, np.concatenate((order, inputs.candidates.history)))
    # The history covers candidates, but need not be covered itself.
    similarities = np.ascontiguousarray(pairs[:, : len(order)], np.float32)
    largest_gain = _clip_and_find_largest_gain(similarities)
    scale = 1 / (largest_gain or 1)
    state = Cover(similarities, scale, covered=np.zeros(len(order)), coverage=np.zeros(1))
    diversity = options.diversity
    window = options.window or 0
    tradeoff = Tradeoff(1 - diversity, diversity, max_gain=1.0, window=window, tolerance=_ROUNDING)
    return greedy.select(inputs, Plan(tradeoff, state))


@kernel
def _clip_and_find_largest_gain(similarities: Array) -> float:
    """Sets negative and tiny similarities to 0, and returns the most that one candidate covers."""
    candidates = similarities.shape[1]
    nothing_covered = np.zeros(candidates)
    largest = 0.0
    for item in range(len(similarities)):
        for candidate in range(candidates):
            # A square root would blow float32's noise around 0 up into a real gain.
            value = similarities[item, candidate]
            similarities[item, candidate] = value if value > _ROUNDING else np.float32(0)
        if item < candidates:
            largest = max(largest, _coverage_with(nothing_covered, similarities[item]))
    return largest


@summation
def _coverage_with(covered: Array, added: Array) -> float:
    """Returns the list's coverage with one more item, whose similarities are `added`."""
    total = 0.0
    for candidate in range(len(covered)):
        total += math.sqrt(covered[candidate] + added[candidate])
    return total


def work_ns(size: Size, _options: GreedyOptions) -> float:
    """Returns the time to compare every pair, and to go through them all again for each pick."""
    return size.candidates**2 * (size.comparison_ns + size.picks)


STRATEGY = Strategy(
    options=GreedyOptions, reads="similarity", select=select, work_ns=work_ns, all_pairs=True
)
