"""The fields that no kernel reads, kept as JSON for each item."""

from typing import Any

import numpy as np
import orjson

from rerank_worker.catalog.growth import grow, shrink_to
from rerank_worker.errors import FieldError
from rerank_worker.formats.columns import Columns
from rerank_worker.ranking.native.jit import Array

_NOTED = ("text", "objectives", "payload")


class Notes:
    def __init__(self) -> None:
        self.names = frozenset[str]()  # the fields that any item has had
        self.text = bytearray()  # only ever appended to, so a look-up may read it unlocked
        self.spans = np.zeros((1, 0), np.int64)  # begin and end in text; no columns until needed

    def bytes_of(self, rows: Array) -> int:
        return int(np.diff(self.spans[rows]).sum())

    def put(self, rows: Array, items: Columns, notes: list[bytes], length: int) -> None:
        if notes and not self.names:
            self.spans = np.zeros((length, 2), np.int64)
        self.names = self.names.union(items.keys() & _NOTED)
        grow(self.spans, length)
        if notes:
            ends = len(self.text) + np.cumsum([0, *map(len, notes)])
            self.spans[rows] = np.column_stack((ends[:-1], ends[1:]))
            self.text += b"".join(notes)
        else:
            self.spans[rows] = 0

    def keep(self, rows: Array) -> None:
        shrink_to(self.spans, rows)
        if not self.names:
            return
        sizes = np.diff(self.spans)[:, 0]
        old, self.text = self.text, bytearray()
        for begin, end in zip(*self.spans[sizes > 0].T, strict=True):
            self.text += old[begin:end]
        self.spans[:, 1] = sizes.cumsum()
        self.spans[:, 0] = self.spans[:, 1] - sizes


def notes_of(items: Columns) -> list[bytes]:
    """Each item's notes, or an empty list if these items have none."""
    noted: dict[str, Any] = {name: items[name] for name in _NOTED if name in items}
    if isinstance(by_name := noted.get("objectives"), dict):
        rows = range(len(items["id"]))
        noted["objectives"] = [{k: v[row] for k, v in by_name.items() if v} for row in rows]
    notes = []
    for row, values in enumerate(zip(*noted.values(), strict=True)):
        given = {name: v for name, v in zip(noted, values, strict=True) if v is not None}
        try:
            # Written as deep as it will lie in a result, so that no event fails for its sake.
            notes.append(orjson.dumps([[given]])[2:-2] if given else b"")
        except orjson.JSONEncodeError:
            raise FieldError(("candidates", "payload", row), "nested too deeply") from None
    return notes
