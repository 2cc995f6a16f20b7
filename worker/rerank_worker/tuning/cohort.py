"""A trial's metrics over some of the users, with bootstrap confidence intervals."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.native.jit import Array
from rerank_worker.tuning.dataset import Dataset
from rerank_worker.tuning.metrics import EXPOSURE
from rerank_worker.tuning.replay import UNFILLED, Trial

RESAMPLES = 1000
Z_95 = 1.96  # standard errors in half of a 95% interval
_EXPOSURE_RESAMPLES = 50  # enough for a standard error


class Estimate(NamedTuple):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class Cohort:
    """The bootstrap draws whole users, and the same ones for every trial."""

    def __init__(self, dataset: Dataset, included: Array, names: list[str]) -> None:
        self._included, self._names = included, names
        self.queries = [
            query for query, inside in zip(dataset.queries, included, strict=True) if inside
        ]
        users, self._user_of = np.unique(dataset.users()[included], return_inverse=True)
        self.users = len(users)
        self.means, self.change = cache(self._means), cache(self._change)

        # Each slot of these queries: its place among all picks, its query, and its first candidate.
        sizes = [query.slots.stop - query.slots.start for query in self.queries]
        self._slots = np.r_[tuple(query.slots for query in self.queries)]
        self._query_of = np.repeat(np.arange(len(sizes)), sizes)
        self._first = np.cumsum([0, *(len(query.items) for query in self.queries)])[self._query_of]
        offered = np.concatenate([query.items for query in self.queries])
        distinct, self._items = np.unique(offered, return_inverse=True)
        self._offered = len(distinct)

    def estimates(self, trial: Trial) -> dict[str, Estimate]:
        values = self.means(trial)
        bounds = dict(zip(self._names, map(_interval, self._resampled(trial).T), strict=True))
        # A resample shows fewer distinct items than the sample, so only its spread is of use.
        spreads = self._exposure(trial, self._draws[:_EXPOSURE_RESAMPLES]).std(axis=0) * Z_95
        for name, spread in zip(EXPOSURE, spreads, strict=True):
            bounds[name] = max(values[name] - spread, 0), min(values[name] + spread, 1)
        return {name: Estimate(value, *bounds[name]) for name, value in values.items()}

    def _change(self, trial: Trial, reference: Trial, name: str) -> Estimate:
        """The relative change from `reference`, such as 0.05; NaN if that one's value is 0.

        Users differ far more than settings do, so this paired interval is much the narrower.
        """
        change = float(_relative(self.means(trial)[name], self.means(reference)[name]))
        if name in EXPOSURE:
            return Estimate(change, np.nan, np.nan)
        column = [self._names.index(name)]
        changes = _relative(self._resampled(trial, column), self._resampled(reference, column))
        return Estimate(change, *_interval(changes))

    @cached_property
    def _draws(self) -> Array:
        """How often each query is in each resample."""
        chances = np.full(self.users, 1 / self.users)
        counts = np.random.default_rng(0).multinomial(self.users, chances, RESAMPLES)
        return counts[:, self._user_of].astype(np.float64)

    def _means(self, trial: Trial) -> dict[str, float]:
        once = np.ones((1, len(self.queries)))
        figures = *_mean(once, trial.values[self._included])[0], *self._exposure(trial, once)[0]
        return dict(zip([*self._names, *EXPOSURE], map(float, figures), strict=True))

    def _resampled(self, trial: Trial, columns: list[int] | None = None) -> Array:
        return _mean(self._draws, trial.values[self._included][:, columns or slice(None)])

    def _exposure(self, trial: Trial, draws: Array) -> Array:
        """Catalog coverage and exposure Gini, over the items that were a candidate."""
        rows = trial.picks[self._slots]
        filled = rows != UNFILLED
        shown, queries = self._items[(self._first + rows)[filled]], self._query_of[filled]
        distinct, shown = np.unique(shown, return_inverse=True)
        counts = np.sort([np.bincount(shown, draw[queries], len(distinct)) for draw in draws])
        ranks = np.arange(self._offered - len(distinct), self._offered) + 1
        spread = counts @ (2 * ranks - self._offered - 1)
        coverage = _divided(np.count_nonzero(counts, axis=1), self._offered)
        return np.column_stack((coverage, _divided(spread, self._offered * counts.sum(axis=1))))


def _mean(draws: Array, figures: Array) -> Array:
    known = ~np.isnan(figures)
    return _divided(draws @ np.where(known, figures, 0), draws @ known)


def _relative(after: Array | float, before: Array | float) -> Array:
    return _divided(after - before, np.abs(before))


def _divided(above: Array | float, below: Array | float) -> Array:
    """NaN where there is nothing to divide by."""
    quotient: Array = above / np.where(below == 0, np.nan, below)
    return quotient


def _interval(resampled: Array) -> tuple[float, float]:
    known = resampled[np.isfinite(resampled)]
    low, high = np.quantile(known, (0.025, 0.975)) if len(known) else (np.nan, np.nan)
    return float(low), float(high)
