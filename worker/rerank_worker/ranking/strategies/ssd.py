"""Sliding spectrum decomposition (Huang et al., 2021): varies each stretch of a long feed.

It is like `dpp`, but looks back over only the last few picks. An item's gain is the square root of
its residual: the length of the part of it that those picks do not explain.
"""

import math
from typing import NamedTuple

import numpy as np

from rerank_schemas.values import Count
from rerank_worker.ranking.cholesky import Cholesky, add_pick, new_cholesky, residual, work_ns
from rerank_worker.ranking.options import WithRidge
from rerank_worker.ranking.slate import Slate, Tradeoff
from rerank_worker.ranking.strategy import Plan, Sizes, Strategy

_DEFAULT_WINDOW = 10


class SsdOptions(WithRidge):
    window: Count | None = _DEFAULT_WINDOW
    """Compares each candidate with only the last `window` − 1 picks. `ssd` always has a window,
    so a null gives the default."""


class Ssd(NamedTuple):
    """The state of `ssd`."""

    # The factor that gives each item's residual, over the picks in the window.
    cholesky: Cholesky

    def gain(self, slate: Slate, item: int, start: int, end: int, needed: float) -> float:
        needed_residual = needed * needed if needed > 0 else -math.inf
        unexplained = residual(self.cholesky, slate, item, 1.0, start, end, needed_residual)
        gain = math.sqrt(unexplained)
        # Rounding must not lift the gain of an item that fell short above `needed`.
        return gain if unexplained > needed_residual else min(gain, needed)

    def update(self, slate: Slate, start: int, first_new: int, end: int) -> float:
        for slot in range(first_new, end):
            add_pick(self.cholesky, slate, 1.0, start, slot)
        return np.inf


def plan(sizes: Sizes, options: SsdOptions) -> Plan:
    diversity = options.diversity
    window = options.window or _DEFAULT_WINDOW
    tradeoff = Tradeoff(1 - diversity, diversity, max_gain=1.0, window=window)
    return Plan(tradeoff, Ssd(new_cholesky(sizes, options.ridge, window)))


STRATEGY = Strategy(
    options=SsdOptions, reads="similarity", plan=plan, work_ns=work_ns, keeps_pairs=True
)
