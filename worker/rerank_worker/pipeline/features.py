"""What tells a batch's items apart, put in event order: sets, embeddings and matrices."""

from collections.abc import Sequence
from itertools import islice
from typing import Self

import numpy as np

from rerank_worker.formats.events import Event
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.reads import Reads
from rerank_worker.pipeline.rows import Rows
from rerank_worker.ranking.bitsets import NO_SETS, pack
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.similarity import NO_MATRIX, Features, assemble_features, checked_matrix
from rerank_worker.ranking.text import edit_similarities


class Texts(dict[int, list[str | None]]):
    """The text of each row, by the number of each event that has any."""

    @classmethod
    def of(cls, items: Items) -> Self:
        texts = items.texts()
        by_event = cls()
        for number in range(len(items.batch.events)):
            own = list(map(texts.__getitem__, items.rows.of_event(number).tolist()))
            if any(own):
                by_event[number] = own
        return by_event


def features_of(
    items: Items, profile: CompiledProfile, reads: Reads
) -> tuple[Features, list[Array | None]]:
    """Returns the batch's features, and each event's target if any has one."""
    rows = items.rows
    events = items.batch.events
    sets = NO_SETS
    targets: list[Array | None] = []
    if items.has_targets:
        rows.layout["targets"] = [len(event.envelope.target or ()) for event in events]
    if items.sets:
        sets, target_codes = pack(rows.layout, items.sets, len(reads.sets))
        if items.has_targets:
            targets = _targets(events, target_codes, rows.layout["width"])

    vectors, scales = items.vectors
    if len(scales) and rows.recent and len(events) > 1:
        items.budget.pay_for_vectors(*vectors.shape)
        vectors = rows.in_event_order(vectors)
        scales = rows.in_event_order(scales)
    matrix = None
    if events[0].envelope.similarity is not None:
        matrix = _stacked([_given_matrix(event) for event in events], rows)
        rows.layout["matrix_rows"] = rows.layout["candidates"]
    features = assemble_features(
        rows.count, sets, profile.set_weights, (vectors, scales), profile.vector_weight, matrix
    )
    return features, targets


def with_texts(features: Features, texts: Texts, rows: Rows, weight: float) -> Features:
    """Returns the features with the similarities of texts, which have this weight in the mean."""
    layout = rows.layout
    matrices = [
        edit_similarities(texts[n]) if n in texts else NO_MATRIX for n in range(len(layout))
    ]
    matrix = _stacked(matrices, rows)
    layout["text_rows"] = list(map(len, matrices))
    if not weight:
        return features._replace(text_matrix=matrix)
    layout["matrix_rows"] = layout["text_rows"]
    return features._replace(text_matrix=matrix, matrix=matrix, matrix_weight=weight)


def _given_matrix(event: Event) -> Array:
    given = event.envelope.similarity
    is_usable = given and all(len(row) == event.count for row in given)
    return checked_matrix(np.array(given) if is_usable else NO_MATRIX, event.count)


def _stacked(matrices: list[Array], rows: Rows) -> Array:
    """Returns one matrix that has each event's own at the left of that event's rows."""
    if len(matrices) == 1:
        return matrices[0]
    stack = np.empty((rows.count, max(map(len, matrices))))
    for first_row, matrix in zip(rows.layout["first_row"].tolist(), matrices, strict=True):
        stack[first_row : first_row + len(matrix), : len(matrix)] = matrix
    return stack


def _targets(events: Sequence[Event], codes: Array, widths: Array) -> list[Array | None]:
    """Returns each event's target by value code, given the codes of all the targets' categories."""
    remaining = iter(codes.tolist())
    targets: list[Array | None] = []
    for event, width in zip(events, widths.tolist(), strict=True):
        shares = event.envelope.target or {}
        target = np.zeros(width)
        for code, share in zip(islice(remaining, len(shares)), shares.values(), strict=True):
            # A blank name is no category, and two spellings of one add up.
            if code >= 0:
                target[code] += share
        targets.append(target if shares else None)
    return targets
