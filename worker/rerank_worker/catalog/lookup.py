"""What the catalog held for one event's items. Later updates do not change it."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any

import orjson

from rerank_worker.ranking.bitsets import Bitsets
from rerank_worker.ranking.native.jit import Array


@dataclass(slots=True)
class Lookup:
    sets: Bitsets
    vectors: Array | None
    unknown: Array | None  # by row; None if every id is known
    noted: Set[str]  # which of text, objectives and payload any item of the catalog has
    note_spans: Array  # by row, where its notes are
    notes: bytearray  # only ever appended to

    def fill(self, name: str, rows: Iterable[int], given: list[Any] | None) -> list[Any] | None:
        """`given` has the event's values for `rows`. Those that are None become the catalog's."""
        if name not in self.noted:
            return given
        spans = self.note_spans[list(rows)].tolist()
        return [
            orjson.loads(self.notes[begin:end]).get(name)
            if value is None and end > begin
            else value
            for value, (begin, end) in zip(given or [None] * len(spans), spans, strict=True)
        ]
