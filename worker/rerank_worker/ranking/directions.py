"""The dual form of the Cholesky factor, where embeddings are the only source of similarity.

Each pick has a direction in the space of the embeddings, and an item's entry in that pick's column
of the factor is the product of its unit vector with the direction. So no entry needs another, and
none is stored. They are worked out four at a time, and three rows of 0 follow the last direction.
"""

import math

import numpy as np

from rerank_worker.ranking.native.jit import Array, subroutine, summation
from rerank_worker.ranking.native.simd import four_dots
from rerank_worker.ranking.slate import Slate, clear, vector_of
from rerank_worker.ranking.vectors import aligned_rows

NO_DIRECTIONS = np.zeros((0, 0), np.float32)


def new_directions(picks: int, width: int) -> Array:
    return aligned_rows(picks + 3, width)


@summation
def _sum_of_squares(dots: tuple[float, float, float, float]) -> float:
    a, b, c, d = np.float64(dots[0]), np.float64(dots[1]), np.float64(dots[2]), np.float64(dots[3])
    return float((a * a + b * b) + (c * c + d * d))


@summation
def explained_by(directions: Array, slate: Slate, item: int, first: int, end: int) -> float:
    """The variance that the directions from `first` up to the last, `end` − 1, explain."""
    vector, scale = vector_of(slate, item)
    total = 0.0
    for at in range(first, end, 4):
        total += _sum_of_squares(four_dots(vector, directions, at))
    return float(total * scale * scale)


@subroutine
def add_direction(directions: Array, slate: Slate, item: int, count: int, ridge: float) -> None:
    """Adds a pick to `count` others, by Gram-Schmidt."""
    vector, scale = vector_of(slate, item)
    rest, explained = directions[count + 3], 0.0
    for column in range(len(rest)):
        rest[column] = (1 - ridge) * vector[column]
    for at in range(0, count, 4):
        dots = four_dots(vector, directions, at)
        explained += _sum_of_squares(dots) * scale * scale
        a, b, c, d = directions[at], directions[at + 1], directions[at + 2], directions[at + 3]
        for column in range(len(rest)):
            rest[column] -= (
                dots[0] * a[column]
                + dots[1] * b[column]
                + dots[2] * c[column]
                + dots[3] * d[column]
            )
    factor = scale / math.sqrt(max(1 - explained, ridge))
    for column in range(len(rest)):
        # Only rounding could make a direction longer than 1. The limit keeps the sums finite.
        directions[count, column] = min(max(rest[column] * factor, -1.0), 1.0)
    for at in range(count + 1, count + 4):
        clear(directions[at])
