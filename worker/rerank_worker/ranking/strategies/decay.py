"""Discount an item for each pick that shares a value with it. Constants: decay and floor."""

from rerank_worker.ranking.bitsets import shared
from rerank_worker.ranking.native.jit import inline
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.state import Method, State, cell_of, code_of
from rerank_worker.ranking.strategy import Strategy

CODE = code_of("decay")


def method(options: Options) -> Method:
    return Method(CODE, 1.0, 1.0, rounding=0.0, constants=(options.decay, options.floor, 0.0))


@inline
def gain(state: State, position: int, end: int) -> float:
    decay, floor, _ = state.method.constants
    lost, cell = state.running[position], cell_of(state, position)  # 1 − decay^m
    for pick in range(state.compared[position], end):
        if shared(state.features.sets, cell, cell_of(state, state.picks[pick])):
            lost = 1 - (1 - lost) * decay
    state.running[position], state.compared[position] = lost, end
    return float(-state.relevance[position] * (1 - floor) * lost)


STRATEGY = Strategy(
    ("window", "field", "decay", "floor"), "field", method, weighs_by_relevance=True
)
