"""Turns the scores as sent into the candidates that can be ranked, best first."""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.layout import ranges
from rerank_worker.ranking.native.jit import Array, allocating, kernel, subroutine
from rerank_worker.ranking.native.sorting import descending

# A candidate's status: it may be picked, it is in the history, or an `exclude` rule matches it.
ELIGIBLE = 0
SHOWN = 1
EXCLUDED = 2

# By default, a score this low means that the ranker has masked the candidate out.
MASK_BELOW = -1e9
NO_IDS = np.zeros(0, np.int32)
_NO_ROW = -1


class Candidates(NamedTuple):
    """The candidates of one event, with the items that were shown before it.

    A batch has one for all its events, from which `candidates_of` cuts each event's own.
    """

    # The rows of the candidates that `tidy` kept, most relevant first.
    order: Array
    # By row: its relevance.
    relevance: Array
    # By row: ELIGIBLE, SHOWN or EXCLUDED.
    status: Array
    # The rows that count as picks already made, oldest first.
    history: Array


def candidates_of(batch: Candidates, event: Any) -> Candidates:
    """Returns one event's part of a batch's candidates."""
    first_row = event["first_row"]
    end_row = first_row + event["rows"]
    end_recent = event["first_recent"] + event["recent"]
    return Candidates(
        batch.order[event["first_candidate"] : event["first_candidate"] + event["ranked"]],
        batch.relevance[first_row:end_row],
        batch.status[first_row:end_row],
        batch.history[end_recent - event["remembered"] : end_recent],
    )


# This is the same function, compiled for kernels to call.
compiled_candidates_of = allocating(candidates_of)


def tidy(layout: Array, scores: Array, ids: Array = NO_IDS) -> Candidates:
    """Returns a batch's candidates in score order, with min-max relevance.

    A candidate is dropped if its score is missing (NaN) or masked, or if a better candidate of its
    event has its id. The layout is told how many were. `ids` has the id codes of all the
    candidates, and then of all the histories. An item of a history has the row of the candidate
    with its id, if there is one, and else a row of its own.
    """
    score_order = descending(scores, layout["candidates"])
    return Candidates._make(_tidy(layout, scores, score_order, ids))


def ranked_rows(layout: Array, candidates: Candidates) -> Array:
    """Returns the rows, in event order, of the candidates that `tidy` kept, in their order."""
    ranked = layout["ranked"]
    own_rows = candidates.order[ranges(layout["first_candidate"], ranked)]
    return np.asarray(own_rows + layout["first_row"].repeat(ranked))


def reordered(layout: Array, candidates: Candidates, relevance: Array) -> Candidates:
    """Returns a batch's candidates in order of a new relevance. Ties keep their order."""
    ranked = layout["ranked"]
    places = ranges(layout["first_candidate"], ranked)
    own_rows = candidates.order[places]
    values = relevance[own_rows + layout["first_row"].repeat(ranked)]
    order = np.empty_like(candidates.order)
    order[places] = own_rows[descending(values, ranked)]
    return Candidates(order, relevance, candidates.status, candidates.history)


@kernel
def _tidy(layout: Array, scores: Array, score_order: Array, ids: Array) -> tuple[Array, ...]:
    """Does the work of `tidy`, and returns the fields of `Candidates` as a plain tuple."""
    rows = layout[-1]["first_row"] + layout[-1]["rows"]
    batch = Candidates(
        order=np.empty(len(scores), np.int64),
        relevance=np.ones(rows),
        status=np.zeros(rows, np.uint8),
        history=np.empty(rows - len(scores), np.int64),
    )
    # Codes count up from 0 as ids first appear, so none is past the number of ids.
    row_of_id = np.full(len(ids), _NO_ROW, np.int64)
    for event in layout:
        first = event["first_candidate"]
        end = first + event["candidates"]
        own_ids = ids[first:end]
        event["repeated"] = _count_repeats(own_ids, row_of_id)
        _keep(event, scores, score_order[first:end], ids, row_of_id, batch.order[first:end])
        own = compiled_candidates_of(batch, event)
        _scale_to_unit(scores[first:end], own.order, own.relevance)
        first_shown = len(scores) + event["first_shown"]
        shown_ids = ids[first_shown : first_shown + event["shown"]]
        _mark_history(event, shown_ids, row_of_id, own.status, batch.history)
        _forget(own_ids, row_of_id)
    return batch[:]


@subroutine
def _forget(ids: Array, row_of_id: Array) -> None:
    for code in ids:
        row_of_id[code] = _NO_ROW


@subroutine
def _count_repeats(ids: Array, row_of_id: Array) -> int:
    """Returns how many of the ids are the same as an earlier one. `row_of_id` is scratch space."""
    repeats = 0
    for code in ids:
        repeats += row_of_id[code] != _NO_ROW
        row_of_id[code] = 0
    _forget(ids, row_of_id)
    return repeats


@subroutine
def _keep(
    event: Any, scores: Array, score_order: Array, ids: Array, row_of_id: Array, order: Array
) -> None:
    """Writes to `order` the event's candidates that are not dropped, and notes their ids' rows."""
    kept = 0
    missing = 0
    masked = 0
    for candidate in score_order:
        # NaN fails every comparison, so this catches both NaN and infinity.
        if not scores[candidate] < np.inf:
            missing += 1
        elif scores[candidate] <= event["mask_below"]:
            masked += 1
        elif not len(ids) or row_of_id[ids[candidate]] == _NO_ROW:
            order[kept] = candidate - event["first_candidate"]
            if len(ids):
                row_of_id[ids[candidate]] = order[kept]
            kept += 1
    event["ranked"] = kept
    event["missing"] = missing
    event["masked"] = masked


@subroutine
def _mark_history(
    event: Any, shown_ids: Array, row_of_id: Array, status: Array, history: Array
) -> None:
    """Marks an event's candidates that were shown, and writes its recent rows to `history`."""
    for index, code in enumerate(shown_ids):
        row = row_of_id[code]
        if row != _NO_ROW:
            status[row] = SHOWN
        slot = index - (event["shown"] - event["recent"])
        if slot >= 0:
            own_row = event["candidates"] + slot
            history[event["first_recent"] + slot] = own_row if row == _NO_ROW else row


@subroutine
def _scale_to_unit(values: Array, rows: Array, scaled: Array) -> None:
    """Writes the `values` of `rows` to `scaled`, with the lowest as 0 and the highest as 1."""
    lowest = np.inf
    highest = -np.inf
    for row in rows:
        lowest = min(lowest, values[row])
        highest = max(highest, values[row])
    # Halving every value keeps a range that would overflow finite.
    factor = 0.5 if highest - lowest == np.inf else 1.0
    span = highest * factor - lowest * factor
    for row in rows:
        scaled[row] = (values[row] * factor - lowest * factor) / span if highest > lowest else 1


@kernel
def min_max(layout: Array, order: Array, values: Array) -> Array:
    """Returns `values`, in event order, scaled to 0..1 over each event's candidates in `order`.

    Other rows are 1, as are all of an event's if none differ.
    """
    scaled = np.ones(len(values))
    for event in layout:
        rows = order[event["first_candidate"] : event["first_candidate"] + event["ranked"]]
        _scale_to_unit(values[event["first_row"] :], rows, scaled[event["first_row"] :])
    return scaled
