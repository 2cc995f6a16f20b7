"""Storage for the fields that no kernel reads: text, objectives and payload."""

from copy import copy
from typing import Any, Self

import numpy as np
import orjson

from rerank_worker.catalog.growth import grow
from rerank_worker.catalog.runs import joined_runs
from rerank_worker.errors import FieldError
from rerank_worker.formats.columns import Columns
from rerank_worker.ranking.native.jit import Array

_FIELDS = ("text", "objectives", "payload")
# Appending to a buffer holds the GIL, so a compaction appends only this many objects at a time.
_ROWS_PER_CHUNK = 2**10


class JsonFields:
    """A JSON object for each item, all of them end to end in one buffer."""

    def __init__(self) -> None:
        # These are the fields, and the names of the objectives, that any item has ever had.
        self.names = frozenset[str]()
        self.objectives = set[str]()
        # The buffer is only ever appended to, so a look-up may read it without the lock.
        # In a snapshot it is a memoryview.
        self.text: Any = bytearray()
        # Each row has its object's begin and end in `text`. There are no columns until needed.
        self.spans = np.zeros((1, 0), np.int64)

    def bytes_of(self, rows: Array) -> int:
        """Returns how much of the buffer these rows take."""
        return int(np.diff(self.spans[rows]).sum())

    def put(self, rows: Array, items: Columns, objects: list[bytes], row_count: int) -> None:
        """Stores `objects`, which is `json_of(items)`, at `rows` of a catalog of `row_count`."""
        if objects and not self.names:
            self.spans = np.zeros((row_count, 2), np.int64)
        self.names = self.names.union(items.keys() & _FIELDS)
        objectives = items.get("objectives") or ()
        if isinstance(objectives, dict):
            self.objectives.update(objectives)
        else:
            self.objectives.update(*[of_item for of_item in objectives if of_item])
        grow(self.spans, row_count)
        if objects:
            bounds = len(self.text) + np.cumsum([0, *map(len, objects)])
            self.spans[rows] = np.column_stack((bounds[:-1], bounds[1:]))
            self.text += b"".join(objects)
        else:
            self.spans[rows] = 0

    def compacted(self, rows: Array) -> Self:
        """Returns a store of just these rows. This one is left as it is."""
        kept = copy(self)
        kept.text = bytearray()
        kept.spans = self.spans.take(rows, axis=0)
        if not self.names:
            return kept
        old_text = np.frombuffer(self.text, np.uint8)
        for start in range(0, len(rows), _ROWS_PER_CHUNK):
            spans = kept.spans[start : start + _ROWS_PER_CHUNK]
            begins = spans[:, 0]
            sizes = spans[:, 1] - begins
            kept.text += joined_runs(old_text, begins, sizes).data
            spans[:, 1] = len(kept.text) - sizes.sum() + sizes.cumsum()
            spans[:, 0] = spans[:, 1] - sizes
        return kept


def json_of(items: Columns) -> list[bytes]:
    """Returns each item's JSON object, or an empty list if `items` has none of those fields."""
    columns: dict[str, Any] = {name: items[name] for name in _FIELDS if name in items}
    objectives = columns.get("objectives")
    if isinstance(objectives, dict):
        columns["objectives"] = [
            {name: column[row] for name, column in objectives.items() if column}
            for row in range(len(items["id"]))
        ]
    objects = []
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        given = {name: cell for name, cell in zip(columns, cells, strict=True) if cell is not None}
        try:
            # orjson limits nesting. The two lists put the object as deep as it will lie in a
            # result, so that it fails here and not in an event.
            objects.append(orjson.dumps([[given]])[2:-2] if given else b"")
        except orjson.JSONEncodeError:
            raise FieldError(("candidates", "payload", row), "nested too deeply") from None
    return objects
