"""Max-sum diversification (Borodin, Lee and Ye, 2012): keep away from the picks on average."""

import math
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.native.jit import Array, summation
from rerank_worker.ranking.options import Windowed
from rerank_worker.ranking.similarity import only_vectors
from rerank_worker.ranking.slate import Slate, Tradeoff, clear, similarity_to_pick, vector_of
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy
from rerank_worker.ranking.vectors import dot


class Msd(NamedTuple):
    distances: Array  # by item: the sum of its distances to the picks compared so far
    farthest: float  # no distance is greater
    # Where embeddings are the only source, the mean cosine to the picks is one product with the
    # mean of their unit vectors. Elsewhere these two are empty.
    vector_sum: Array
    vector_mean: Array
    moved: Array  # one number: how far the last update moved that mean

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        if start == end:
            return 1.0
        if len(self.vector_mean):
            vector, scale = vector_of(slate, item)
            return 1 - dot(vector, self.vector_mean) * scale
        slot = slate.compared[item]
        distance = self.distances[item] if slot > start else 0.0
        while slot < end and distance + self.farthest * (end - slot) > needed * (end - start):
            distance += 1 - similarity_to_pick(slate, item, slot)
            slot += 1
        self.distances[item], slate.compared[item] = distance, slot
        return float(distance / (end - start)) if slot == end else needed

    def update(self, slate: Slate, start: int, new: int, end: int) -> float:
        if new == start:
            clear(self.vector_sum)
            clear(self.vector_mean)
        self.moved[0] = 0
        if start == end or not len(self.vector_sum):
            return 1.0 if start == end else self.farthest
        for item in slate.picks[new:end]:
            vector, scale = vector_of(slate, item)
            for column in range(len(vector)):
                self.vector_sum[column] += vector[column] * scale
        self.moved[0] = _move(self.vector_mean, self.vector_sum, 1 / (end - start))
        return 1 + math.sqrt(dot(self.vector_mean, self.vector_mean))

    def rise(self) -> float:
        return float(self.moved[0]) if len(self.vector_mean) else np.inf


@summation
def _move(mean: Array, total: Array, share: float) -> float:
    """Sets `mean` to a share of `total`, and returns how far that is from where it was."""
    squares = 0.0
    for column in range(len(mean)):
        squares += (total[column] * share - mean[column]) ** 2
        mean[column] = total[column] * share
    return math.sqrt(squares)


def select(given: RankingInput, options: Windowed) -> Selection:
    features, diversity = given.features, options.diversity
    width = features.vectors.shape[1] if only_vectors(features) else 0
    farthest = 2.0 if features.vector_weight > 0 or len(features.matrix) else 1.0
    for_vectors = np.empty(width), np.empty(width, np.float32), np.empty(1)
    state = Msd(np.empty(given.items), farthest, *for_vectors)
    tradeoff = Tradeoff(1 - diversity, diversity, 2.0, options.window or 0, diminishing=False)
    return greedy.select(given, tradeoff, state)


STRATEGY = Strategy(Windowed, "similarity", select)
