"""Embeddings: float32 rows, left as they came, each with the factor that makes it a unit vector."""

import math
from collections.abc import Callable

import numpy as np

from rerank_worker.errors import FieldError, Location
from rerank_worker.ranking.native.jit import Array, allocating, kernel, summation

# Within these squared lengths, no dot product overflows float32 or fades out of it.
_SHORTEST, _LONGEST = 1e-24, 1e24
_CACHE_LINE = 64  # bytes


@summation
def dot(first: Array, second: Array) -> float:
    total = np.float32(0)
    for column in range(len(first)):
        total += first[column] * second[column]
    return np.float64(total)


@kernel
def _inverse_lengths(vectors: Array, scales: Array) -> bool:
    """Fills in `scales`, with 0 for a zero vector. False if some row is out of range."""
    for row in range(len(vectors)):
        scales[row] = dot(vectors[row], vectors[row])
        if not _SHORTEST < scales[row] < _LONGEST:
            for value in vectors[row]:
                if value != 0:
                    return False
    for row in range(len(scales)):
        scales[row] = 1 / math.sqrt(scales[row]) if scales[row] else 0.0
    return True


def inverse_norms(vectors: Array, locate: Callable[[int], Location]) -> tuple[Array, Array]:
    """The vectors and their inverse lengths. `locate` says where a bad row came from."""
    scales = np.empty(len(vectors))
    if not _inverse_lengths(vectors, scales):
        largest = np.abs(vectors).max(axis=1, keepdims=True)
        if not np.isfinite(largest).all():
            location = locate(int(np.isfinite(largest).argmin()))
            raise FieldError(location, "holds something that is not a finite float32")
        vectors = vectors / np.where(largest > 0, largest, np.float32(1))
        _inverse_lengths(vectors, scales)
    return vectors, scales


def aligned_rows(count: int, width: int) -> Array:
    """Empty vectors that start on a cache line, with which products are up to a quarter faster."""
    memory = np.empty(count * width + _CACHE_LINE // 4, np.float32)
    first = -int(memory.ctypes.data) % _CACHE_LINE // 4
    return memory[first : first + count * width].reshape((count, width))


new_aligned_rows = allocating(aligned_rows)  # the same, for kernels


def units(vectors: Array, scales: Array) -> Array:
    unit: Array = vectors * scales.astype(np.float32)[:, None]
    return unit


NO_VECTORS: tuple[Array, Array] = np.zeros((0, 0), np.float32), np.zeros(0)
