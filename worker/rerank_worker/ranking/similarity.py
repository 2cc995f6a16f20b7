"""How alike two items are: the weighted mean of the sources that both of them have."""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.errors import InputError
from rerank_worker.ranking.bitsets import Bitsets, overlap_of, size_of
from rerank_worker.ranking.native.jit import Array, allocating, inline, kernel, subroutine
from rerank_worker.ranking.vectors import NO_VECTORS, dot, units


class Features(NamedTuple):
    """Everything that tells items apart, by row. A source that is not used has no rows."""

    rows: int
    sets: Bitsets
    set_weights: Array  # for each field
    vectors: Array
    scales: Array
    vector_weight: float
    matrix: Array  # similarities as given, or those of texts; NaN on the diagonal means no feature
    matrix_weight: float

    def plain(self) -> tuple[Any, ...]:
        """As plain tuples, which a kernel takes faster than named ones."""
        return self.rows, self.sets[:], self[2:]


NO_MATRIX = np.zeros((0, 0))
NO_WEIGHTS = np.zeros(0)


def assemble_features(
    rows: int,
    sets: Bitsets,
    set_weights: Array,
    vectors: tuple[Array, Array],
    vector_weight: float,
    given: Array | None,
) -> Features:
    """`vectors` are as `inverse_norms` gives them. A `given` matrix replaces both other sources."""
    if given is not None:
        return Features(rows, sets, NO_WEIGHTS, *NO_VECTORS, 0.0, given, 1.0)
    set_weights = set_weights if sets.width else NO_WEIGHTS
    vector_weight = vector_weight if len(vectors[1]) else 0.0
    return Features(rows, sets, set_weights, *vectors, vector_weight, NO_MATRIX, 0.0)


@allocating
def features_from(plain: Any) -> Features:
    """The reverse of `Features.plain`."""
    return Features(plain[0], Bitsets(*plain[1]), *plain[2])


def checked_matrix(matrix: Array, count: int) -> Array:
    if matrix.shape != (count, count):
        raise InputError(f"similarity: not {count} × {count}, a row and a column for each item")
    if count and not -1.001 <= matrix.min() <= matrix.max() <= 1.001:  # float32 cosines stray a bit
        raise InputError("similarity: holds something other than a number from -1 to 1")
    return matrix


def only_vectors(features: Features) -> bool:
    return features.vector_weight > 0 and len(features.set_weights) + len(features.matrix) == 0


vectors_alone = inline(only_vectors)


@inline
def _has_vector(features: Features, row: int) -> bool:
    return features.vector_weight > 0 and bool(features.scales[np.uint64(row)] > 0)


@inline
def _in_matrix(features: Features, row: int) -> bool:
    return row < len(features.matrix) and not np.isnan(features.matrix[row, row])


@inline
def has_features(features: Features, row: int) -> bool:
    for field in range(len(features.set_weights)):
        if features.set_weights[field] and size_of(features.sets, field * features.rows + row):
            return True
    return _has_vector(features, row) or _in_matrix(features, row)


@inline
def similarity(features: Features, one: int, other: int) -> float:
    if vectors_alone(features):
        return _cosine_of_rows(features, one, other)
    total = weights = 0.0
    for field in range(len(features.set_weights)):
        weight = features.set_weights[field]
        a, b = field * features.rows + one, field * features.rows + other
        a_size, b_size = size_of(features.sets, a), size_of(features.sets, b)
        if weight > 0 and a_size > 0 and b_size > 0:
            total += weight * overlap_of(features.sets, a, b)
            weights += weight
    if _has_vector(features, one) and _has_vector(features, other):
        total += features.vector_weight * _cosine_of_rows(features, one, other)
        weights += features.vector_weight
    if _in_matrix(features, one) and _in_matrix(features, other):
        given = (features.matrix[one, other] + features.matrix[other, one]) / 2
        total += features.matrix_weight * (1.0 if one == other else _clip(given))
        weights += features.matrix_weight
    return total / weights if weights > 0 else 0.0


@inline
def _cosine_of_rows(features: Features, one: int, other: int) -> float:
    """0 if either has no vector."""
    a, b = np.uint64(one), np.uint64(other)
    return cosine(features.vectors[a], features.vectors[b], features.scales[a] * features.scales[b])


@inline
def cosine(first: Array, second: Array, scale: float) -> float:
    """`scale` is the product of their inverse lengths."""
    return _clip(dot(first, second) * scale)


@inline
def _clip(value: float) -> float:
    return min(max(value, -1.0), 1.0)


@kernel
def _all_pairs(features: Features, rows: Array) -> Array:
    pairs = np.empty((len(rows), len(rows)))
    _fill_pairs(features, rows, pairs)
    return pairs


@subroutine
def _fill_pairs(features: Features, rows: Array, pairs: Array) -> None:
    for at, row in enumerate(rows):
        for other in range(at + 1):
            pairs[at, other] = pairs[other, at] = similarity(features, row, rows[other])


def all_pairs(features: Features, rows: Array) -> Array:
    if only_vectors(features):
        unit = units(features.vectors[rows], features.scales[rows])
        cosines: Array = unit @ unit.T
        return cosines
    return _all_pairs(features, rows)


@kernel
def featured(features: Features, rows: Array) -> Array:
    found = np.empty(len(rows), np.bool_)
    for at in range(len(rows)):
        found[at] = has_features(features, rows[at])
    return found


@kernel
def most_similar(features: Features, rows: Array, others: Array) -> Array:
    """For each row, the first of `others` that is most like it; -1 if none is like it at all."""
    found = np.full(len(rows), -1, np.int64)
    for at, row in enumerate(rows):
        highest = 1e-9
        for other in others:
            pair = similarity(features, row, other)
            if pair > highest:
                found[at], highest = other, pair + 1e-9
    return found


def only_field(features: Features, field: int) -> Features:
    """Features by which items are alike only in one set field."""
    weights = np.append(np.zeros(field), 1.0)
    return assemble_features(features.rows, features.sets, weights, NO_VECTORS, 0.0, None)
