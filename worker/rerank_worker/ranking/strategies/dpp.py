"""Greedy determinantal point process (Chen, Zhang and Zhou, 2018): varies the list as a whole.

Seen as vectors, the picks span a volume, and each slot favours the item that enlarges it most. An
item's gain is the log of its residual: the part of it that all the picks together do not explain.
`ranking/cholesky.py` works out the residuals.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from rerank_worker.ranking.cholesky import (
    Cholesky,
    add_pick,
    is_dual,
    new_cholesky,
    residual,
    work_ns,
)
from rerank_worker.ranking.options import WithRidge, WithWindow
from rerank_worker.ranking.slate import Slate, Tradeoff
from rerank_worker.ranking.strategy import Plan, Sizes, Strategy


class DppOptions(WithRidge, WithWindow):
    kernel: Literal["ridge", "additive"] = "ridge"
    """`ridge` weighs relevance against the log of what the picks leave unexplained of an item.
    `additive` is the kernel of textbook demos, with relevance on the diagonal and `diversity` ×
    similarity off it."""


class Dpp(NamedTuple):
    """The state of `dpp`."""

    # The factor that gives each item's residual.
    cholesky: Cholesky
    # Whether the kernel is additive. An item's variance is then its relevance, and its gain is
    # minus what the picks explain of that, so that its value is the residual itself.
    additive: bool

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        variance = slate.relevance[item] if self.additive else 1.0
        # The dual form never stops early, so it is spared the time of `exp`.
        needed_residual = -np.inf
        if not is_dual(self.cholesky):
            needed_residual = variance + needed if self.additive else math.exp(needed)
        unexplained = residual(self.cholesky, slate, item, variance, start, end, needed_residual)
        gain = float(unexplained - variance if self.additive else math.log(unexplained))
        # Rounding must not lift the gain of an item that fell short above `needed`.
        return gain if unexplained > needed_residual else min(gain, needed)

    def update(self, slate: Slate, start: int, first_new: int, end: int) -> float:
        for slot in range(first_new, end):
            variance = slate.relevance[slate.picks[slot]] if self.additive else 1.0
            add_pick(self.cholesky, slate, variance, start, slot)
        return np.inf


def plan(sizes: Sizes, options: DppOptions) -> Plan:
    diversity = options.diversity
    window = options.window or 0
    additive = options.kernel == "additive"
    if additive:
        # The floor on pivots can lift a gain above 0, but only to a value that all items reach.
        tradeoff = Tradeoff(1.0, 1.0, window=window, diminishing=False)
        cholesky = new_cholesky(sizes, options.ridge, window, coupling=diversity)
    else:
        tradeoff = Tradeoff(1 - diversity, diversity, window=window)
        cholesky = new_cholesky(sizes, options.ridge, window)
    return Plan(tradeoff, Dpp(cholesky, additive))


STRATEGY = Strategy(
    options=DppOptions, reads="similarity", plan=plan, work_ns=work_ns, keeps_pairs=True
)
