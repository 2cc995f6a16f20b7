"""What a strategy is given, what it gives back, and how it describes itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rerank_worker.ranking.candidates import Candidates
from rerank_worker.ranking.constraints import NO_RULES, Rules
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.similarity import Features
from rerank_worker.ranking.state import Method, Workspace


class Problem(NamedTuple):
    features: Features
    pool: Candidates
    k: int
    rules: Rules = NO_RULES
    target: Array | None = None  # a share for each value code
    request: str | int = ""  # what random draws are seeded by


class Selection(NamedTuple):
    rows: Array
    gains: Array
    deciders: Array  # for each pick, the rules that pinned it or kept a better candidate out
    unkept: int  # the rules that the list does not keep
    eligible: int
    no_features: bool  # the strategy had nothing to tell the candidates apart by
    over_budget: bool

    def in_order_of(self, order: Array) -> "Selection":
        """The same picks, sorted as they stand in `order`."""
        places = np.empty(order.max(initial=0) + 1, np.int64)
        places[order] = np.arange(len(order))
        by = places[self.rows].argsort()
        return self._replace(rows=self.rows[by], gains=self.gains[by], deciders=self.deciders[by])


class Size(NamedTuple):
    """What the time of a strategy depends on."""

    candidates: int
    picks: int  # the history's included
    comparison_ns: float
    values: int  # distinct categories and attribute values


def comparisons_ns(size: Size, options: Options) -> float:
    """The worst case of the greedy loop: once a window moves, it is gone through at every slot."""
    passes = options.window if options.window and options.window <= size.picks else 1
    return size.candidates * size.picks * size.comparison_ns * passes


@dataclass(frozen=True)
class Strategy:
    """A greedy strategy has a `method`. One that picks a whole set has `choose` in its place."""

    options: tuple[str, ...]
    reads: Literal["similarity", "field", "nothing"]
    method: Callable[[Options], Method] | None = None
    workspace: Callable[[Problem, int], Workspace] | None = None  # is also given the field
    choose: Callable[[Problem, Options], Selection] | None = None
    work_ns: Callable[[Size, Options], float] = comparisons_ns
    all_pairs: bool = False
    weighs_by_relevance: bool = False  # which must then be 0 or more
    keeps_slot_rules: bool = True
