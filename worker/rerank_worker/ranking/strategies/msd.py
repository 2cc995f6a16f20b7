"""Max-sum diversification (Borodin, Lee and Ye, 2012): keep away from the picks on average.

Where embeddings are the only source, the cosines to all picks add up to one product with the sum
of their unit vectors. The tally is that sum, and the table its float32 copy.
"""

import math

import numpy as np

from rerank_worker.ranking.native.jit import inline
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.similarity import only_vectors
from rerank_worker.ranking.state import Method, State, Workspace, code_of, similarity_to_pick
from rerank_worker.ranking.strategy import Problem, Strategy
from rerank_worker.ranking.vectors import dot

CODE = code_of("msd")


def method(options: Options) -> Method:
    return Method(CODE, 1 - options.diversity, options.diversity, top_gain=2.0, falls=False)


def workspace(problem: Problem, _field: int) -> Workspace:
    dimensions = problem.features.vectors.shape[1] if only_vectors(problem.features) else 0
    return Workspace(np.empty((1, dimensions), np.float32), np.empty(dimensions))


@inline
def _farthest(state: State) -> float:
    return 2.0 if state.features.vector_weight > 0 or len(state.features.matrix) > 0 else 1.0


@inline
def absorb(state: State, start: int, begin: int, end: int) -> float:
    if start == end or not len(state.tally):
        return 1.0 if start == end else _farthest(state)
    for row in state.picked_rows[begin:end]:
        scale = state.features.scales[row]
        for column in range(len(state.tally)):
            state.tally[column] += state.features.vectors[row, column] * scale
            state.table[0, column] = state.tally[column]
    return 1 + math.sqrt(dot(state.table[0], state.table[0])) / (end - start)


@inline
def gain(state: State, position: int, start: int, end: int, needed: float) -> float:
    if start == end:
        return 1.0
    distance, pick = state.running[position], state.compared[position]
    while pick < end and distance + _farthest(state) * (end - pick) > needed * (end - start):
        if len(state.tally):
            row = np.uint64(state.rows[position])
            cosines = dot(state.features.vectors[row], state.table[0]) * state.features.scales[row]
            distance, pick = end - start - cosines, end
        else:
            distance += 1 - similarity_to_pick(state, position, pick)
            pick += 1
    state.running[position], state.compared[position] = distance, pick
    return float(distance / (end - start)) if pick == end else needed


STRATEGY = Strategy(("diversity", "window"), "similarity", method, workspace)
