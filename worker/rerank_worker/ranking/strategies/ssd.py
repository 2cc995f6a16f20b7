"""Sliding spectrum decomposition (Huang et al., 2021): add volume to the last few picks."""

import math

from rerank_worker.ranking.native.jit import inline
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.state import Method, State, code_of
from rerank_worker.ranking.strategies import residual
from rerank_worker.ranking.strategy import Size, Strategy

CODE = code_of("ssd")
WINDOW = 10


def method(options: Options) -> Method:
    constants = (options.ridge, 1 - options.ridge, 0.0)
    diversity = options.diversity
    return Method(CODE, 1 - diversity, diversity, 1.0, window=WINDOW, constants=constants)


def work_ns(size: Size, options: Options) -> float:
    return residual.work_ns(size, options.model_copy(update={"window": options.window or WINDOW}))


@inline
def gain(state: State, position: int, start: int, end: int, needed: float) -> float:
    least = needed * needed if needed > 0 else -math.inf
    left = residual.residual(state, position, 1.0, start, end, least)
    return math.sqrt(left) if left > least else min(math.sqrt(left), needed)


STRATEGY = Strategy(
    ("diversity", "window", "ridge"), "similarity", method, residual.workspace, work_ns=work_ns
)
