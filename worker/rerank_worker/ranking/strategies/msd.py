"""Max-sum diversification (Borodin, Lee and Ye, 2012): keep away from the picks on average."""

import math
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import Windowed
from rerank_worker.ranking.similarity import only_vectors
from rerank_worker.ranking.slate import Slate, Tradeoff, clear, similarity_to_pick
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy
from rerank_worker.ranking.vectors import dot


class Msd(NamedTuple):
    distances: Array  # by item: the sum of its distances to the picks compared so far
    farthest: float  # no distance is greater
    # Where embeddings are the only source, the cosines to all picks add up to one product with the
    # sum of their unit vectors. Elsewhere these two are empty.
    vector_sum: Array
    vector_sum32: Array

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        if start == end:
            return 1.0
        slot, features = slate.compared[item], slate.features
        distance = self.distances[item] if slot > start else 0.0
        while slot < end and distance + self.farthest * (end - slot) > needed * (end - start):
            if len(self.vector_sum):
                row = np.uint64(slate.rows[item])
                cosines = dot(features.vectors[row], self.vector_sum32) * features.scales[row]
                distance, slot = end - start - cosines, end
            else:
                distance += 1 - similarity_to_pick(slate, item, slot)
                slot += 1
        self.distances[item], slate.compared[item] = distance, slot
        return float(distance / (end - start)) if slot == end else needed

    def update(self, slate: Slate, start: int, new: int, end: int) -> float:
        if start == end or not len(self.vector_sum):
            return 1.0 if start == end else self.farthest
        if new == start:
            clear(self.vector_sum)
        for row in slate.picked_rows[new:end]:
            scale = slate.features.scales[row]
            for column in range(len(self.vector_sum)):
                self.vector_sum[column] += slate.features.vectors[row, column] * scale
                self.vector_sum32[column] = self.vector_sum[column]
        return 1 + math.sqrt(dot(self.vector_sum32, self.vector_sum32)) / (end - start)


def select(given: RankingInput, options: Windowed) -> Selection:
    features, diversity = given.features, options.diversity
    width = features.vectors.shape[1] if only_vectors(features) else 0
    farthest = 2.0 if features.vector_weight > 0 or len(features.matrix) else 1.0
    state = Msd(np.empty(given.items), farthest, np.empty(width), np.empty(width, np.float32))
    tradeoff = Tradeoff(1 - diversity, diversity, 2.0, options.window or 0, diminishing=False)
    return greedy.select(given, tradeoff, state)


STRATEGY = Strategy(Windowed, "similarity", select)
