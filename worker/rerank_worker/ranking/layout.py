"""Where each event of a batch lies in the batch's arrays.

The arrays are in one of two orders:

- In *column order*, as they are read: all the events' candidates, then all their recent history.
- In *event order*, as they are ranked: each event's candidates and then its recent history.

The two are the same if no event has a history. Within one event, a row is counted from that event's
first candidate.
"""

from collections.abc import Iterable
from struct import Struct

import numpy as np

from rerank_worker.ranking.native.jit import Array

_COUNTS = (
    # How many candidates the event has, and where they begin in column order.
    "candidates",
    "first_candidate",
    # How many items its history has, and where they begin among all the histories.
    "shown",
    "first_shown",
    # How many of those have rows, and where they begin among all such rows.
    "recent",
    "first_recent",
    # How many rows it has, and where they begin in event order.
    "rows",
    "first_row",
    # How many of the recent rows count as picks already made. Only caps look back on the others.
    "remembered",
    # The most items to pick.
    "k",
    # `candidates.tidy` fills in these: how many candidates it kept, and why it dropped the others.
    "ranked",
    "repeated",
    "missing",
    "masked",
    # `bitsets.pack` fills in these, which are as in `Bitsets`.
    "width",
    "max_size",
    "is_weighted",
    # How many categories the event's `target` has.
    "targets",
    # How many rows it has in the matrix of similarities, and in that of texts.
    "matrix_rows",
    "text_rows",
)
# One event's entry in a layout. A score of `mask_below` or less masks a candidate.
EVENT = np.dtype([(name, np.int64) for name in _COUNTS] + [("mask_below", np.float64)])
# This writes an entry with zeros from "ranked" on, sooner than NumPy would.
_GIVEN = _COUNTS.index("ranked")
_write_entry = Struct(f"={_GIVEN}q{8 * (len(_COUNTS) - _GIVEN)}xd").pack


def lay_out(
    sizes: Iterable[tuple[int, int, int]], mask_below: float, lookback: int = 0, window: int = 0
) -> Array:
    """Returns a layout: an array with an `EVENT` for each event.

    Args:
        sizes: For each event, its number of candidates, the length of its history, and its k.
        mask_below: The score at which a candidate is masked.
        lookback: How many items of a history have rows.
        window: How many of those count as picks already made.
    """
    entries = bytearray()
    first_candidate = 0
    first_shown = 0
    first_recent = 0
    for candidates, shown, k in sizes:
        recent = min(shown, lookback)
        entries += _write_entry(
            candidates,
            first_candidate,
            shown,
            first_shown,
            recent,
            first_recent,
            candidates + recent,
            first_candidate + first_recent,
            min(recent, window),
            k,
            mask_below,
        )
        first_candidate += candidates
        first_shown += shown
        first_recent += recent
    return np.frombuffer(entries, EVENT)


def ranges(firsts: Array, sizes: Array) -> Array:
    """Returns `sizes[0]` numbers from `firsts[0]` up, then the same for each of the others."""
    ends = sizes.cumsum()
    return np.asarray(
        (firsts - ends + sizes).repeat(sizes) + np.arange(ends[-1] if len(ends) else 0)
    )


def owners(sizes: Array) -> Array:
    """Returns the number of each run, once for each thing in it."""
    return np.arange(len(sizes)).repeat(sizes)
