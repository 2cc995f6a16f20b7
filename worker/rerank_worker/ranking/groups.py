"""What a cap counts. A row is in one group for each combination of its values in some fields."""

from collections.abc import Sequence

import numpy as np

from rerank_worker.ranking.bitsets import BEGIN, SIZE, Bitsets
from rerank_worker.ranking.native.jit import Array


def combinations(sets: Bitsets, spans: Sequence[Array], rows: int) -> tuple[Array, Array]:
    """How many groups each row is in, and their codes, from 0. `spans` has each field's rows.

    With no fields, all rows are in one group.
    """
    owners, codes = np.arange(rows), np.zeros(rows, np.int64)
    for field in spans:
        sizes = field[owners, SIZE]
        firsts = field[owners, BEGIN] - (sizes.cumsum() - sizes)
        values = sets.codes[firsts.repeat(sizes) + np.arange(sizes.sum())]
        owners = owners.repeat(sizes)
        codes = np.unique(codes.repeat(sizes) * sets.width + values, return_inverse=True)[1]
    return np.bincount(owners, minlength=rows), codes.astype(np.int32)


def count_combinations(spans: Sequence[Array]) -> float:
    """No step of `combinations` makes more than this many."""
    sizes = [field[:, SIZE].clip(1) for field in spans]
    return float(np.prod(sizes, axis=0, dtype=float).sum())
