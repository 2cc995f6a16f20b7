"""Embeddings: float32 rows, left as they came, each with the factor that makes it a unit vector."""

import math
from collections.abc import Callable

import numpy as np

from rerank_worker.errors import FieldError, Location
from rerank_worker.ranking.native.jit import Array, allocating, kernel, summation

# What `inverse_norms` would return for an event with no embeddings.
NO_VECTORS: tuple[Array, Array] = np.zeros((0, 0), np.float32), np.zeros(0)

# Between these squared lengths, no dot product overflows or underflows float32.
_MIN_SQUARED_LENGTH = 1e-24
_MAX_SQUARED_LENGTH = 1e24

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4


@summation
def dot(first: Array, second: Array) -> float:
    """Returns the dot product of two vectors, added up in float32."""
    total = np.float32(0)
    for column in range(len(first)):
        total += first[column] * second[column]
    return np.float64(total)


@kernel
def _inverse_lengths(vectors: Array, scales: Array) -> bool:
    """Fills in `scales` with each vector's inverse length, or 0 for a zero vector.

    Any other vector whose length is out of range gets NaN, and the result is then False.
    """
    all_in_range = True
    for row in range(len(vectors)):
        squared_length = dot(vectors[row], vectors[row])
        scales[row] = 0
        if _MIN_SQUARED_LENGTH < squared_length < _MAX_SQUARED_LENGTH:
            scales[row] = 1 / math.sqrt(squared_length)
            continue
        for value in vectors[row]:
            if value != 0:
                scales[row] = np.nan
                all_in_range = False
    return all_in_range


def inverse_norms(
    vectors: Array,
    locate: Callable[[int], Location],
    before_copying: Callable[[int, int], None] = lambda count, dimensions: None,
) -> tuple[Array, Array]:
    """Returns the vectors and their inverse lengths.

    If any vector is too long or too short for float32 arithmetic, it tells `before_copying`, and
    returns a copy in which that one is rescaled.
    Raises FieldError if a vector is not finite, at the location that `locate` gives for its row.
    """
    scales = np.empty(len(vectors))
    if not _inverse_lengths(vectors, scales):
        largest = np.maximum(
            vectors.max(axis=1, keepdims=True), -vectors.min(axis=1, keepdims=True)
        )
        is_finite = np.isfinite(largest)
        if not is_finite.all():
            first_bad_row = int(is_finite.argmin())
            raise FieldError(locate(first_bad_row), "holds something that is not a finite float32")
        before_copying(*vectors.shape)
        vectors = vectors / np.where(np.isnan(scales)[:, None], largest, np.float32(1))
        _inverse_lengths(vectors, scales)
    return vectors, scales


def aligned_rows(count: int, dimensions: int) -> Array:
    """Returns room for `count` vectors that starts on a cache line.

    That makes dot products up to a quarter faster.
    """
    memory = np.empty(count * dimensions + _CACHE_LINE_BYTES // _FLOAT_BYTES, np.float32)
    bytes_to_next_line = -int(memory.ctypes.data) % _CACHE_LINE_BYTES
    first = bytes_to_next_line // _FLOAT_BYTES
    return memory[first : first + count * dimensions].reshape((count, dimensions))


# This is the same function, compiled for kernels to call.
compiled_aligned_rows = allocating(aligned_rows)


def unit_vectors(vectors: Array, scales: Array) -> Array:
    units: Array = vectors * scales.astype(np.float32)[:, None]
    return units
