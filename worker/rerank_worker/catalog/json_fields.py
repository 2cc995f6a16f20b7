"""The fields that no kernel reads, kept as JSON for each item."""

from typing import Any

import numpy as np
import orjson

from rerank_worker.catalog.growth import grow, shrink_to
from rerank_worker.errors import FieldError
from rerank_worker.formats.columns import Columns
from rerank_worker.ranking.native.jit import Array

_NAMES = ("text", "objectives", "payload")


class JsonFields:
    def __init__(self) -> None:
        self.names = frozenset[str]()  # the fields that any item has had
        self.objectives = set[str]()  # and the names of their objectives
        # Only ever appended to, so a look-up may read it unlocked. A snapshot's is a memoryview.
        self.text: Any = bytearray()
        self.spans = np.zeros((1, 0), np.int64)  # begin and end in text; no columns until needed

    def bytes_of(self, rows: Array) -> int:
        return int(np.diff(self.spans[rows]).sum())

    def put(self, rows: Array, items: Columns, objects: list[bytes], length: int) -> None:
        if objects and not self.names:
            self.spans = np.zeros((length, 2), np.int64)
        self.names = self.names.union(items.keys() & _NAMES)
        given = items.get("objectives") or ()
        self.objectives.update(*([given] if isinstance(given, dict) else filter(None, given)))
        grow(self.spans, length)
        if objects:
            ends = len(self.text) + np.cumsum([0, *map(len, objects)])
            self.spans[rows] = np.column_stack((ends[:-1], ends[1:]))
            self.text += b"".join(objects)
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


def json_of(items: Columns) -> list[bytes]:
    """Each item's JSON object, or an empty list if these items have none."""
    columns: dict[str, Any] = {name: items[name] for name in _NAMES if name in items}
    if isinstance(by_name := columns.get("objectives"), dict):
        rows = range(len(items["id"]))
        columns["objectives"] = [{k: v[row] for k, v in by_name.items() if v} for row in rows]
    objects = []
    for row, values in enumerate(zip(*columns.values(), strict=True)):
        given = {name: v for name, v in zip(columns, values, strict=True) if v is not None}
        try:
            # Written as deep as it will lie in a result, so that no event fails for its sake.
            objects.append(orjson.dumps([[given]])[2:-2] if given else b"")
        except orjson.JSONEncodeError:
            raise FieldError(("candidates", "payload", row), "nested too deeply") from None
    return objects
