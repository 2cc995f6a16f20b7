"""How alike two items are: the weighted mean over the sources that both of them have.

A source is a set field, the embeddings, or a matrix of similarities.
"""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.errors import InputError
from rerank_worker.ranking.bitsets import Bitsets, set_similarity, size_of
from rerank_worker.ranking.native.jit import Array, allocating, inline, kernel, subroutine
from rerank_worker.ranking.vectors import dot, unit_vectors

NO_MATRIX = np.zeros((0, 0))
NO_WEIGHTS = np.zeros(0)

# A source of similarity is the number of a set field, or one of these. The first is the weighted
# mean that the profile or the event asks for.
BY_SIMILARITY = -1
BY_EMBEDDING = -2
BY_TEXT = -3
# This is the embeddings where both items have one, and otherwise the categories.
BY_EMBEDDING_OR_CATEGORIES = -4
_CATEGORIES = 0

# Cosines that a caller worked out in float32 can stray a little past 1.
_MAX_MATRIX_ENTRY = 1.001
# Similarities this close to each other are ties.
_TOLERANCE = 1e-9


class Features(NamedTuple):
    """Everything that tells items apart. A source that is absent has no rows.

    A batch has one for all its events, from which `features_of` cuts each event's own. There, a
    matrix has each event's own square at the left of that event's rows.
    """

    # How many rows there are: the candidates', then the history's.
    rows: int
    sets: Bitsets
    # By set field: its weight in the similarity.
    set_weights: Array
    # By row: its embedding.
    vectors: Array
    # By row: the factor that makes its embedding a unit vector, or 0 if it has none.
    scales: Array
    vector_weight: float
    # By pair of rows: their similarity as the event gave it, or that of their texts. NaN on the
    # diagonal means that the row lacks this source.
    matrix: Array
    matrix_weight: float
    # By pair of rows: the similarity of their texts, for a dedupe, whatever `matrix` holds.
    text_matrix: Array = NO_MATRIX

    def plain(self) -> tuple[Any, ...]:
        """Returns the features as plain tuples, which a kernel takes faster than named ones."""
        return self.rows, self.sets[:], self[2:]


@allocating
def features_from(plain: Any) -> Features:
    """Turns the result of `Features.plain` back into `Features`, inside a kernel."""
    rows, plain_sets, other_fields = plain
    return Features(rows, Bitsets(*plain_sets), *other_fields)


def features_of(batch: Features, event: Any) -> Features:
    """Returns one event's part of a batch's features."""
    first_row = event["first_row"]
    end_row = first_row + event["rows"]
    sets = batch.sets
    fields = len(sets.spans) // max(batch.rows, 1)
    own_sets = Bitsets(
        sets.spans[fields * first_row : fields * end_row],
        sets.codes,
        sets.word_indices,
        sets.words,
        sets.weights[: len(sets.weights) if event["is_weighted"] else 0],
        event["width"],
        event["max_size"],
    )
    return Features(
        event["rows"],
        own_sets,
        batch.set_weights[: len(batch.set_weights) if event["width"] else 0],
        batch.vectors[first_row:end_row],
        batch.scales[first_row:end_row],
        batch.vector_weight,
        batch.matrix[first_row : first_row + event["matrix_rows"]],
        batch.matrix_weight,
        batch.text_matrix[first_row : first_row + event["text_rows"]],
    )


# This is the same function, compiled for kernels to call.
compiled_features_of = allocating(features_of)


def assemble_features(
    rows: int,
    sets: Bitsets,
    set_weights: Array,
    vectors: tuple[Array, Array],
    vector_weight: float,
    given: Array | None,
) -> Features:
    """Returns the features of a batch, with no weight on a source that is empty.

    `vectors` are as `inverse_norms` returns them. A `given` matrix takes all the weight.
    """
    if given is not None:
        return Features(rows, sets, NO_WEIGHTS, *vectors, 0.0, given, 1.0)
    embeddings, scales = vectors
    if not sets.width:
        set_weights = NO_WEIGHTS
    if not len(scales):
        vector_weight = 0.0
    return Features(rows, sets, set_weights, embeddings, scales, vector_weight, NO_MATRIX, 0.0)


def checked_matrix(matrix: Array, count: int) -> Array:
    """Returns `matrix`, or raises InputError if it is not the similarities of `count` items."""
    if matrix.shape != (count, count):
        raise InputError(f"similarity: not {count} × {count}, a row and a column for each item")
    if count and not -_MAX_MATRIX_ENTRY <= matrix.min() <= matrix.max() <= _MAX_MATRIX_ENTRY:
        raise InputError("similarity: holds something other than a number from -1 to 1")
    return matrix


def only_vectors(features: Features) -> bool:
    """Returns whether embeddings are the only source of similarity, which allows shortcuts."""
    return features.vector_weight > 0 and len(features.set_weights) + len(features.matrix) == 0


# This is the same function, compiled for kernels to call.
compiled_only_vectors = inline(only_vectors)


@inline
def _has_vector(features: Features, row: int) -> bool:
    return features.vector_weight > 0 and bool(features.scales[np.uint64(row)] > 0)


@inline
def _in_matrix(matrix: Array, row: int) -> bool:
    return row < len(matrix) and not np.isnan(matrix[row, row])


@inline
def has_features(features: Features, row: int) -> bool:
    """Returns whether a row has any source of similarity that is in use."""
    for field in range(len(features.set_weights)):
        if features.set_weights[field] and size_of(features.sets, field * features.rows + row):
            return True
    return _has_vector(features, row) or _in_matrix(features.matrix, row)


@inline
def similarity(features: Features, one: int, other: int) -> float:
    """Returns the similarity of two rows, from -1 to 1. It is 0 if they share no source."""
    if compiled_only_vectors(features):
        return _cosine_of_rows(features, one, other)
    total = 0.0
    total_weight = 0.0
    for field in range(len(features.set_weights)):
        weight = features.set_weights[field]
        one_cell = field * features.rows + one
        other_cell = field * features.rows + other
        one_size = size_of(features.sets, one_cell)
        other_size = size_of(features.sets, other_cell)
        if weight > 0 and one_size > 0 and other_size > 0:
            total += weight * set_similarity(features.sets, one_cell, other_cell)
            total_weight += weight
    if _has_vector(features, one) and _has_vector(features, other):
        total += features.vector_weight * _cosine_of_rows(features, one, other)
        total_weight += features.vector_weight
    if _in_matrix(features.matrix, one) and _in_matrix(features.matrix, other):
        symmetric = (features.matrix[one, other] + features.matrix[other, one]) / 2
        total += features.matrix_weight * (1.0 if one == other else _clip(symmetric))
        total_weight += features.matrix_weight
    return total / total_weight if total_weight > 0 else 0.0


@inline
def similarity_by(features: Features, source: int, one: int, other: int) -> float:
    """Returns the similarity of two rows by one source, or 0 if either row lacks that source."""
    if source == BY_SIMILARITY:
        return similarity(features, one, other)
    if source == BY_TEXT:
        texts = features.text_matrix
        return (
            float(texts[one, other]) if _in_matrix(texts, one) and _in_matrix(texts, other) else 0.0
        )
    if source >= 0:
        return _similarity_in_field(features, source, one, other)
    if len(features.scales) and features.scales[one] > 0 and features.scales[other] > 0:
        return _cosine_of_rows(features, one, other)
    if source == BY_EMBEDDING:
        return 0.0
    return _similarity_in_field(features, _CATEGORIES, one, other)


@inline
def _similarity_in_field(features: Features, field: int, one: int, other: int) -> float:
    """Returns the similarity of two rows' values in a set field, or 0 if either has none."""
    sets = features.sets
    one_cell = field * features.rows + one
    other_cell = field * features.rows + other
    if sets.width and size_of(sets, one_cell) and size_of(sets, other_cell):
        return set_similarity(sets, one_cell, other_cell)
    return 0.0


@inline
def _cosine_of_rows(features: Features, one: int, other: int) -> float:
    """Returns the cosine of two rows' embeddings, or 0 if either has none."""
    first = np.uint64(one)
    second = np.uint64(other)
    scale = features.scales[first] * features.scales[second]
    return cosine(features.vectors[first], features.vectors[second], scale)


@inline
def cosine(first: Array, second: Array, scale: float) -> float:
    """Returns the cosine of two vectors. `scale` is the product of their inverse lengths."""
    return _clip(dot(first, second) * scale)


@inline
def _clip(value: float) -> float:
    return min(max(value, -1.0), 1.0)


def all_pairs(features: Features, rows: Array) -> Array:
    """Returns the matrix of the similarities between all of `rows`."""
    if only_vectors(features):
        units = unit_vectors(features.vectors[rows], features.scales[rows])
        cosines: Array = units @ units.T
        return cosines
    return _all_pairs(features, rows)


@kernel
def _all_pairs(features: Features, rows: Array) -> Array:
    pairs = np.empty((len(rows), len(rows)))
    _fill_pairs(features, rows, pairs)
    return pairs


@subroutine
def _fill_pairs(features: Features, rows: Array, pairs: Array) -> None:
    for one, row in enumerate(rows):
        for other in range(one + 1):
            pair_similarity = similarity(features, row, rows[other])
            pairs[one, other] = pair_similarity
            pairs[other, one] = pair_similarity


@kernel
def featured(features: Features, rows: Array) -> Array:
    """Returns whether each of `rows` has any source of similarity that is in use."""
    mask = np.empty(len(rows), np.bool_)
    for index in range(len(rows)):
        mask[index] = has_features(features, rows[index])
    return mask


@kernel
def most_similar(features: Features, source: int, rows: Array, others: Array) -> Array:
    """Returns, for each of `rows`, the row in `others` that is most like it by `source`.

    Ties go to the first. The answer is -1 if no similarity is above 0.
    """
    nearest = np.full(len(rows), -1, np.int64)
    for index, row in enumerate(rows):
        to_beat = _TOLERANCE
        for other in others:
            pair_similarity = similarity_by(features, source, row, other)
            if pair_similarity > to_beat:
                nearest[index] = other
                to_beat = pair_similarity + _TOLERANCE
    return nearest
