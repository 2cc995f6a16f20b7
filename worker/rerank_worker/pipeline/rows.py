"""The rows of a batch: one for each candidate, and one for each recent item of a history."""

from functools import cached_property
from typing import Any

import numpy as np

from rerank_worker.ranking.layout import owners, ranges
from rerank_worker.ranking.native.jit import Array


class Rows:
    """Answers questions about a layout. `ranking/layout.py` explains the two orders of rows.

    Attributes:
        candidates: How many candidates the batch has.
        shown: How many items its histories have.
        recent: How many of those have rows.
        count: How many rows there are.
    """

    def __init__(self, layout: Array, candidates: int, shown: int) -> None:
        self.layout = layout
        self.candidates = candidates
        self.shown = shown
        self.recent = int(layout["recent"].sum()) if shown else 0
        self.count = candidates + self.recent

    @cached_property
    def event_of(self) -> Array:
        """By row, in column order: its event."""
        return np.append(owners(self.layout["candidates"]), owners(self.layout["recent"]))

    @cached_property
    def recent_places(self) -> Array:
        """Where the recent items are among all the items of the histories."""
        layout = self.layout
        return ranges(layout["first_shown"] + layout["shown"] - layout["recent"], layout["recent"])

    @cached_property
    def _event_order(self) -> Array:
        return self.event_of.argsort(kind="stable")

    def in_event_order(self, by_row: Array) -> Array:
        """Returns an array that is in column order, in event order."""
        return by_row[self._event_order] if self.recent and len(self.layout) > 1 else by_row

    def recent_of(self, by_shown: list[Any]) -> list[Any]:
        """Returns the entries for the recent items, given one for each item of the histories."""
        if self.recent == self.shown:
            return by_shown
        return list(map(by_shown.__getitem__, self.recent_places.tolist()))

    def candidates_of(self, event: int) -> slice:
        """Returns where one event's candidates are, in column order."""
        entry = self.layout[event]
        first = int(entry["first_candidate"])
        return slice(first, first + int(entry["candidates"]))

    def of_event(self, event: int) -> Array:
        """Returns where each of one event's rows is, in column order."""
        own = self.candidates_of(event)
        rows = np.arange(own.start, own.stop)
        if not self.recent:
            return rows
        entry = self.layout[event]
        return np.append(rows, self.candidates + entry["first_recent"] + np.arange(entry["recent"]))

    def parts_of(self, owner: str) -> list[slice]:
        """Returns where each event's items are among all the "candidates", or all the "history"."""
        sizes = self.layout["candidates" if owner == "candidates" else "shown"]
        ends = sizes.cumsum()
        return list(map(slice, (ends - sizes).tolist(), ends.tolist(), strict=True))

    def place_of(self, row: int) -> tuple[str, int]:
        """Returns whether a row is of the "candidates" or the "history", and its index there."""
        if row < self.candidates:
            return "candidates", row
        return "history", int(self.recent_places[row - self.candidates])
