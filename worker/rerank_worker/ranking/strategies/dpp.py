"""Greedy determinantal point process (Chen, Zhang and Zhou, 2018): span the most volume."""

import math

from rerank_worker.ranking.native.jit import inline
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.state import Method, State, code_of
from rerank_worker.ranking.strategies import residual
from rerank_worker.ranking.strategy import Strategy

CODE = code_of("dpp")
ADDITIVE = code_of("additive dpp")


def method(options: Options) -> Method:
    ridge, diversity = options.ridge, options.diversity
    if options.kernel == "additive":
        # Relevance is on the diagonal, so the gain is what the picks take off it. The floor on
        # pivots can lift a gain above 0, but only to a value that every candidate reaches.
        return Method(ADDITIVE, 1.0, 1.0, falls=False, constants=(ridge, diversity, 0.0))
    return Method(CODE, 1 - diversity, diversity, constants=(ridge, 1 - ridge, 0.0))


@inline
def diagonal(state: State, position: int) -> float:
    return float(state.relevance[position]) if state.method.code == ADDITIVE else 1.0


@inline
def gain(state: State, position: int, start: int, end: int, needed: float) -> float:
    own, additive = diagonal(state, position), state.method.code == ADDITIVE
    least = own + needed if additive else math.exp(needed)
    left = residual.residual(state, position, own, start, end, least)
    found = left - own if additive else math.log(left)
    return found if left > least else min(found, needed)


STRATEGY = Strategy(
    ("diversity", "window", "kernel", "ridge"),
    "similarity",
    method,
    residual.workspace,
    work_ns=residual.work_ns,
)
