"""Turns scores and objectives into relevance, on one scale for each event of a batch.

Every array of values here is in event order.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from rerank_worker.ranking.candidates import Candidates, min_max, ranked_rows
from rerank_worker.ranking.layout import owners
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.native.sorting import descending

# This is not a `type` alias, since `get_args` would not see through one.
Normalization = Literal["minmax", "zscore", "rank", "none"]

# The largest size of a relevance. It leaves room to add and subtract without overflow.
LARGEST = 1e300


class Scale:
    """The candidates that `tidy` kept, over which each event's values are scaled."""

    def __init__(self, layout: Array, candidates: Candidates) -> None:
        self._layout = layout
        self._order = candidates.order
        self._rows = ranked_rows(layout, candidates)
        self._event_of = owners(layout["ranked"])

    def normalized(self, values: Array, method: Normalization) -> Array:
        """Returns `values` normalised over each event's candidates. Every other row is 1."""
        rows = self._rows
        result = min_max(self._layout, self._order, values)
        if method == "none":
            result[rows] = values[rows].clip(-LARGEST, LARGEST)
        elif method == "rank":
            falling_rows = rows[descending(values[rows], self._layout["ranked"])]
            falling = values[falling_rows]
            # Each step down lowers the rank by one. Where an event's ranks start does not matter.
            result[falling_rows[:1]] = 0
            result[falling_rows[1:]] = -(falling[1:] != falling[:-1]).cumsum()
            result = min_max(self._layout, self._order, result)
        elif method == "zscore":
            # The scaled values have the same z-scores, and their squares cannot overflow.
            deviations = result[rows] - self._mean(result[rows])
            spread = np.sqrt(self._mean(deviations**2))
            result[rows] = deviations / np.where(spread > 0, spread, 1)
        return result

    def non_negative(self, relevance: Array) -> Array:
        """Returns relevance that is fit to multiply by: min-max, for an event with any below 0."""
        is_negative = relevance[self._rows] < 0
        if not is_negative.any():
            return relevance
        needs_scaling = np.zeros(len(self._layout), np.bool_)
        needs_scaling[self._event_of[is_negative]] = True
        scaled = min_max(self._layout, self._order, relevance)
        return np.where(needs_scaling.repeat(self._layout["rows"]), scaled, relevance)

    def blended(self, columns: Sequence[tuple[Array, float]], method: Normalization) -> Array:
        """Returns the weighted mean of some columns, each normalised.

        Each column comes with its weight. A missing value (NaN) counts as its event's worst.
        """
        total_weight = sum(abs(weight) for _, weight in columns)
        first_values, _ = columns[0]
        result = np.zeros(len(first_values))
        for values, weight in columns:
            is_missing = np.isnan(values)
            if is_missing.any():
                values = np.where(is_missing, self._worst(values, weight), values)
            result += weight / total_weight * self.normalized(values, method)
        return result

    def _mean(self, values: Array) -> Array:
        """Returns, for each candidate's value, the mean of its event's."""
        sums = np.bincount(self._event_of, values, len(self._layout))
        return np.asarray(sums[self._event_of] / self._layout["ranked"][self._event_of])

    def _worst(self, values: Array, weight: float) -> Array:
        """Returns, by row, its event's value that adds least under this weight, or else 0."""
        worst = np.full(len(self._layout), np.nan)
        worse_of = np.fmin if weight > 0 else np.fmax
        worse_of.at(worst, self._event_of, values[self._rows])
        return np.where(np.isnan(worst), 0, worst).repeat(self._layout["rows"])
