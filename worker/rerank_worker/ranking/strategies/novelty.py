"""Reward categories that the list does not have yet. The constant says whether any one will do."""

from rerank_worker.ranking.bitsets import add_to, count_in, size_of
from rerank_worker.ranking.native.jit import inline
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.state import Method, State, cell_of, code_of
from rerank_worker.ranking.strategy import Strategy

CODE = code_of("novelty")


def method(options: Options) -> Method:
    constants = (float(options.novelty == "any"), 0.0, 0.0)
    return Method(CODE, 1 - options.diversity, options.diversity, 1.0, constants=constants)


@inline
def new_share(state: State, position: int) -> float:
    sets, cell = state.features.sets, cell_of(state, position)
    size = size_of(sets, cell)
    return (size - count_in(state.seen, sets, cell)) / max(size, 1)


@inline
def gain(state: State, position: int) -> float:
    share = new_share(state, position)
    return 1.0 if share > 0 and state.method.constants[0] else share


@inline
def absorb(state: State, position: int) -> None:
    add_to(state.seen, state.features.sets, cell_of(state, position))


STRATEGY = Strategy(("diversity", "window", "field", "novelty"), "field", method)
