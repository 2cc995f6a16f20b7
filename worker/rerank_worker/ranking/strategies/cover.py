"""Saturating coverage (Lin and Bilmes, 2011): represent all the candidates."""

import math
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.native.jit import Array, kernel, summation
from rerank_worker.ranking.options import Windowed
from rerank_worker.ranking.similarity import all_pairs
from rerank_worker.ranking.slate import Slate, Tradeoff, clear
from rerank_worker.ranking.strategy import RankingInput, Selection, Size, Strategy


class Cover(NamedTuple):
    similarities: Array  # of each item to each candidate, and never below 0
    scale: float  # makes the largest gain 1
    covered: Array  # by candidate: the sum of its similarities to the picks
    coverage: Array  # one number: the sum of the square roots of those

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        added = _coverage_with(self.covered, self.similarities[item]) - self.coverage[0]
        return float(added * self.scale)

    def update(self, slate: Slate, start: int, new: int, end: int) -> float:
        if new == start:
            clear(self.covered)
            clear(self.coverage)
        for item in slate.picks[new:end]:
            self.coverage[0] = _coverage_with(self.covered, self.similarities[item])
            for other in range(len(self.covered)):
                self.covered[other] += self.similarities[item, other]
        return np.inf


def select(given: RankingInput, options: Windowed) -> Selection:
    order, diversity = given.candidates.order, options.diversity
    pairs = all_pairs(given.features, np.concatenate((order, given.candidates.history)))
    similarities = np.ascontiguousarray(pairs[:, : len(order)], np.float32)
    largest = _clip_and_find_largest_gain(similarities)
    state = Cover(similarities, 1 / (largest or 1), np.zeros(len(order)), np.zeros(1))
    tradeoff = Tradeoff(1 - diversity, diversity, 1.0, options.window or 0, tolerance=1e-6)
    return greedy.select(given, tradeoff, state)


@kernel
def _clip_and_find_largest_gain(table: Array) -> float:
    count = table.shape[1]
    largest, nothing = 0.0, np.zeros(count)
    for row in range(len(table)):
        for other in range(count):
            # A square root would blow float32's noise around 0 up into a real gain.
            table[row, other] = table[row, other] if table[row, other] > 1e-6 else np.float32(0)
        if row < count:
            largest = max(largest, _coverage_with(nothing, table[row]))
    return largest


@summation
def _coverage_with(covered: Array, added: Array) -> float:
    total = 0.0
    for other in range(len(covered)):
        total += math.sqrt(covered[other] + added[other])
    return total


def work_ns(size: Size, _options: Windowed) -> float:
    return size.candidates**2 * (size.comparison_ns + size.picks)


STRATEGY = Strategy(Windowed, "similarity", select, work_ns, all_pairs=True)
