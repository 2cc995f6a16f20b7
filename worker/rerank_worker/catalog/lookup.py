"""What the catalog adds to one event.

The event wins: the catalog gives a value only where the event's is null or left out. `Lookup` and
`fill_vectors` keep that rule, as `kernels.overlay_sets` does in compiled code.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any

import orjson

from rerank_worker.errors import FieldError
from rerank_worker.formats.embeddings import Vectors
from rerank_worker.ranking.bitsets import Bitsets
from rerank_worker.ranking.native.jit import Array


@dataclass(slots=True)
class Lookup:
    """The features of an event's items, by row. Later updates of the catalog do not change it."""

    sets: Bitsets
    vectors: Array | None
    unknown: Array | None  # None if every id is known
    json_names: Set[str]  # which of text, objectives and payload any item of the catalog has
    json_spans: Array  # where each row's object is in `json`
    json: bytearray

    def fill(
        self, name: str, rows: Iterable[int], given: list[Any] | None, key: str | None = None
    ) -> list[Any] | None:
        """A field of `rows`, or one `key` of it. `given` has the event's own values."""
        if name not in self.json_names:
            return given
        spans = self.json_spans[list(rows)].tolist()
        return [
            self._stored(begin, end, name, key) if value is None and end > begin else value
            for value, (begin, end) in zip(given or [None] * len(spans), spans, strict=True)
        ]

    def _stored(self, begin: int, end: int, name: str, key: str | None) -> Any:
        value = orjson.loads(self.json[begin:end]).get(name)
        return value if key is None else (value or {}).get(key)


def fill_vectors(given: Vectors | None, stored: Array) -> Array:
    """Writes the event's embeddings over the catalog's copies in `stored`."""
    if not given or given.present is None:
        return given.matrix if given else stored
    if not stored[~given.present].any():
        return given.matrix  # and may then have a length of their own
    check_dimensions(given, stored.shape[1])
    stored[given.present] = given.matrix[given.present]
    return stored


def check_dimensions(given: Vectors, dimensions: int) -> None:
    if given.matrix.shape[1] != dimensions:
        first = 0 if given.present is None else int(given.present.argmax())
        problem = f"has {given.matrix.shape[1]} dimensions, where the catalog's have {dimensions}"
        raise FieldError(("candidates", "embedding", first), problem)
