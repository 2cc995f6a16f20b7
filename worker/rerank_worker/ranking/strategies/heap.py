"""A priority queue that demotes, once, each item that adds no category.

An item that adds nothing now never will, so its place in the queue is known without popping it.
The constants are the penalty, the weight of relevance, and the threshold that spares an item.
"""

import math

from rerank_worker.ranking.native.jit import inline
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.state import Method, State, code_of
from rerank_worker.ranking.strategies import novelty
from rerank_worker.ranking.strategy import Strategy

CODE = code_of("heap")


def method(options: Options) -> Method:
    threshold = math.inf if options.threshold is None else options.threshold
    constants = (options.penalty, 1 - options.diversity, threshold)
    return Method(CODE, 1.0, 1.0, rounding=0.0, constants=constants)


@inline
def gain(state: State, position: int) -> float:
    penalty, weight, threshold = state.method.constants
    relevance = state.relevance[position]
    if weight * relevance > threshold or novelty.new_share(state, position) > 0:
        return 0.0
    return float(-(1 - penalty) * abs(relevance))


STRATEGY = Strategy(("diversity", "window", "field", "penalty", "threshold"), "field", method)
