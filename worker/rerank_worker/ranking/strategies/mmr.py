"""Maximal marginal relevance (Carbonell and Goldstein, 1998): keep away from the nearest pick."""

from rerank_worker.ranking.native.jit import inline
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.state import Method, State, code_of, similarity_to_pick
from rerank_worker.ranking.strategy import Strategy

CODE = code_of("mmr")


def method(options: Options) -> Method:
    return Method(CODE, 1 - options.diversity, options.diversity, top_gain=1.0)


@inline
def gain(state: State, position: int, end: int, needed: float) -> float:
    nearest, pick = state.running[position], state.compared[position]
    while pick < end and 1 - nearest > needed:
        nearest = max(nearest, similarity_to_pick(state, position, pick))
        pick += 1
    state.running[position], state.compared[position] = nearest, pick
    return float(1 - nearest)


STRATEGY = Strategy(("diversity", "window"), "similarity", method)
