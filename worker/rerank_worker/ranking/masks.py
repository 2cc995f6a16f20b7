"""Masks over the rows of a batch: which rows a rule names, and how many there are in each event."""

import numpy as np

from rerank_worker.ranking.native.jit import Array, kernel, subroutine


@kernel
def rows_having(
    layout: Array,
    starts: Array,
    codes: Array,
    width: int,
    first_candidate: int,
    first_recent: int,
    wanted: int,
    is_shared: bool,
) -> Array:
    """Returns, in column order, whether each row's cell has any of the values in cell `wanted`.

    Args:
        layout: The batch's layout.
        starts: As in `CodedCells`.
        codes: As in `CodedCells`.
        width: As in `CodedCells`.
        first_candidate: The cell of the batch's first candidate.
        first_recent: The cell of its first row of history.
        wanted: The cell with the values to look for.
        is_shared: Whether that cell is for all the events. If not, each has the next in turn.
    """
    candidates = layout[-1]["first_candidate"] + layout[-1]["candidates"]
    found = np.empty(layout[-1]["first_row"] + layout[-1]["rows"], np.bool_)
    is_wanted = np.zeros(width, np.bool_)
    for number in range(len(layout)):
        event = layout[number]
        cell = wanted if is_shared else wanted + number
        if number == 0 or not is_shared:
            _mark(codes[starts[cell] : starts[cell + 1]], is_wanted, True)
        first = event["first_candidate"]
        own = found[first : first + event["candidates"]]
        _find(starts[first_candidate + first :], codes, is_wanted, own)
        first = event["first_recent"]
        own = found[candidates + first : candidates + first + event["recent"]]
        _find(starts[first_recent + first :], codes, is_wanted, own)
        if not is_shared:
            _mark(codes[starts[cell] : starts[cell + 1]], is_wanted, False)
    return found


@subroutine
def _mark(codes: Array, is_wanted: Array, mark: bool) -> None:
    for code in codes:
        is_wanted[code] = mark


@subroutine
def _find(starts: Array, codes: Array, is_wanted: Array, found: Array) -> None:
    for cell in range(len(found)):
        has_any = False
        for index in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            has_any |= is_wanted[np.uint64(codes[index])]
        found[cell] = has_any


@kernel
def count_candidates(layout: Array, mask: Array) -> Array:
    """Returns how many of each event's candidates are set in a mask, which is in column order."""
    counts = np.zeros(len(layout), np.int64)
    for number in range(len(layout)):
        first = layout[number]["first_candidate"]
        count = 0
        for is_set in mask[first : first + layout[number]["candidates"]]:
            count += is_set
        counts[number] = count
    return counts


@kernel
def count_ranked(layout: Array, order: Array, mask: Array) -> Array:
    """Returns the same for only the candidates that `tidy` kept, given their `order`."""
    counts = np.zeros(len(layout), np.int64)
    for number in range(len(layout)):
        first = layout[number]["first_candidate"]
        for row in order[first : first + layout[number]["ranked"]]:
            counts[number] += mask[first + row]
    return counts


@kernel
def count_blocked(layout: Array, blocked_by: Array, rules: int) -> Array:
    """Returns, by event and rule, how many rows the rule has kept out of the list."""
    counts = np.zeros((len(layout), rules), np.int64)
    for number in range(len(layout)):
        first = layout[number]["first_row"]
        for mask in blocked_by[first : first + layout[number]["rows"]]:
            for rule in range(rules if mask else 0):
                counts[number, rule] += mask >> (rules - 1 - rule) & 1
    return counts
