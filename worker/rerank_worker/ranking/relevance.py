"""Scores and objectives, brought to one scale."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from rerank_worker.ranking.candidates import min_max
from rerank_worker.ranking.native.jit import Array

Normalization = Literal["minmax", "zscore", "rank", "none"]
LARGEST = 1e300  # leaves room to add and subtract


def normalized(values: Array, rows: Array, method: Normalization) -> Array:
    """`values` normalised over `rows`; every other row is 1."""
    result = min_max(values, rows)
    if method == "none":
        result[rows] = values[rows].clip(-LARGEST, LARGEST)
    elif method == "rank":
        result[rows] = np.unique(values[rows], return_inverse=True)[1]
        result = min_max(result, rows)
    elif method == "zscore" and len(rows):
        unit = result[rows]  # has the same z-scores, and cannot overflow
        result[rows] = (unit - unit.mean()) / (unit.std() or 1)
    return result


def non_negative(relevance: Array, rows: Array) -> Array:
    """Relevance that is fit to multiply by."""
    return min_max(relevance, rows) if (relevance[rows] < 0).any() else relevance


def blended(columns: Sequence[tuple[Array, float]], rows: Array, method: Normalization) -> Array:
    """The weighted mean of columns. A missing value (NaN) counts as its column's worst."""
    total = sum(abs(weight) for _, weight in columns)
    result = np.zeros(len(columns[0][0]))
    for values, weight in columns:
        known = values[rows]
        known = known[~np.isnan(known)]
        worst = 0.0 if not len(known) else known.min() if weight > 0 else known.max()
        filled = np.where(np.isnan(values), worst, values)
        result += weight / total * normalized(filled, rows, method)
    return result
