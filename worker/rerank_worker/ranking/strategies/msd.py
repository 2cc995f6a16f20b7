"""Max-sum diversification (Borodin, Lee and Ye, 2012): spreads the list widely on average.

The distance between two items is 1 − their similarity, and an item's gain is its mean distance to
the picks. Unlike in `mmr`, one close match can be outweighed by several distant picks, and a gain
can rise as the list grows.
"""

import math
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.native.jit import Array, summation
from rerank_worker.ranking.options import GreedyOptions
from rerank_worker.ranking.similarity import only_vectors
from rerank_worker.ranking.slate import Slate, Tradeoff, clear, similarity_to_pick, vector_of
from rerank_worker.ranking.strategy import Plan, Sizes, Strategy
from rerank_worker.ranking.vectors import dot


class Msd(NamedTuple):
    """The state of `msd` for one list.

    Where embeddings are the only source of similarity, an item's mean cosine to the picks is one
    dot product with the mean of their unit vectors. Elsewhere, the two vectors here are empty.
    """

    # By item: the sum of its distances to the picks that it has been compared with.
    distance_sums: Array
    # No distance is greater than this.
    max_distance: float
    # The sum of the picks' unit vectors.
    vector_sum: Array
    # The mean of the picks' unit vectors.
    vector_mean: Array
    # One number: how far the last update moved that mean.
    mean_shift: Array

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        """Returns the item's mean distance to the picks, or 1 if there are none."""
        if start == end:
            return 1.0
        if len(self.vector_mean):
            vector, scale = vector_of(slate, item)
            return 1 - dot(vector, self.vector_mean) * scale
        slot = slate.compared_until[item]
        total = self.distance_sums[item] if slot > start else 0.0
        needed_total = needed * (end - start)
        # The loop stops once the item would lose even at the greatest distance from the rest.
        while slot < end and total + self.max_distance * (end - slot) > needed_total:
            total += 1 - similarity_to_pick(slate, item, slot)
            slot += 1
        self.distance_sums[item] = total
        slate.compared_until[item] = slot
        return float(total / (end - start)) if slot == end else needed

    def update(self, slate: Slate, start: int, first_new: int, end: int) -> float:
        """Adds the new picks to the mean vector, and returns the highest that a gain can be."""
        if first_new == start:
            clear(self.vector_sum)
            clear(self.vector_mean)
        self.mean_shift[0] = 0
        if start == end:
            return 1.0
        if not len(self.vector_sum):
            return self.max_distance
        for item in slate.picks[first_new:end]:
            vector, scale = vector_of(slate, item)
            for column in range(len(vector)):
                self.vector_sum[column] += vector[column] * scale
        self.mean_shift[0] = _set_mean(self.vector_mean, self.vector_sum, 1 / (end - start))
        return 1 + math.sqrt(dot(self.vector_mean, self.vector_mean))

    def rise(self) -> float:
        """Returns how far the mean vector moved, since no gain can have risen by more."""
        return float(self.mean_shift[0]) if len(self.vector_mean) else np.inf


@summation
def _set_mean(mean: Array, total: Array, share: float) -> float:
    """Sets `mean` to a share of `total`, and returns how far that is from where it was."""
    squares = 0.0
    for column in range(len(mean)):
        squares += (total[column] * share - mean[column]) ** 2
        mean[column] = total[column] * share
    return math.sqrt(squares)


def plan(sizes: Sizes, options: GreedyOptions) -> Plan:
    features = sizes.features
    dimensions = features.vectors.shape[1] if only_vectors(features) else 0
    similarity_can_be_negative = features.vector_weight > 0 or len(features.matrix) > 0
    state = Msd(
        distance_sums=np.empty(sizes.items),
        max_distance=2.0 if similarity_can_be_negative else 1.0,
        vector_sum=np.empty(dimensions),
        vector_mean=np.empty(dimensions, np.float32),
        mean_shift=np.empty(1),
    )
    diversity = options.diversity
    window = options.window or 0
    tradeoff = Tradeoff(1 - diversity, diversity, max_gain=2.0, window=window, diminishing=False)
    return Plan(tradeoff, state)


STRATEGY = Strategy(options=GreedyOptions, reads="similarity", plan=plan)
