"""What the catalog adds to one event.

The event wins: the catalog gives a value only where the event's is null or left out. Every method
here keeps that rule, and `kernels.overlay_sets` does so for `sets`.
"""

from collections.abc import Iterable, Sequence
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from rerank_schemas.conditions import Kind
from rerank_worker.catalog import kernels
from rerank_worker.catalog.json_fields import JsonFields
from rerank_worker.catalog.number_fields import NumberFields
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.config.limits import Limits
from rerank_worker.errors import FieldError
from rerank_worker.formats.columns import NotComparable, extremes
from rerank_worker.formats.embeddings import Vectors
from rerank_worker.ranking.bitsets import Bitsets
from rerank_worker.ranking.native.interner import UNKNOWN
from rerank_worker.ranking.native.jit import Array


class Stores(NamedTuple):
    """The catalog's fields, each by item."""

    sets: SetFields
    numbers: NumberFields
    json: JsonFields
    vectors: Array


class Lookup:
    """An event's items, by row. The catalog stays locked until the end of its `with` block.

    Only `fill` and `unknown` may be used after that. Later updates do not change what they give.
    """

    def __init__(self, stores: Stores, items: Array, any_unknown: bool, lock: Lock) -> None:
        self._stores, self._items, self._lock = stores, items, lock
        self.unknown = items == UNKNOWN if any_unknown else None
        self.has_sets = stores.sets.bytes_taken > 0
        self._json_names, self._json = stores.json.names, stores.json.text
        self._json_spans = stores.json.spans[items] if self._json_names else items

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def sets(self, text: Array, fields: Sequence[str]) -> Bitsets:
        """`text` has the event's own values of those fields."""
        return self._stores.sets.overlay(text, self._items, tuple(fields))

    def vectors(self, given: Vectors | None, limits: Limits) -> Array | None:
        dimensions = self._stores.vectors.shape[1]
        if not dimensions or (given and given.present is None):
            return given.matrix if given else None
        limits.check_vectors(len(self._items), dimensions)
        stored = kernels.gather_vectors(self._stores.vectors, self._items)
        if not given or given.present is None:
            return stored
        if not stored[~given.present].any():
            return given.matrix  # and may then have a length of their own
        check_dimensions(given, dimensions)
        stored[given.present] = given.matrix[given.present]
        return stored

    def fill_numbers(self, name: str, kind: Kind, given: Array) -> None:
        """Writes into `given` where it has NaN."""
        if (stored := self._stores.numbers.of(name, kind, self._items)) is None:
            stored = self._compare_as_stored(name, kind, np.isnan(given[0]))
        np.copyto(given, stored, where=np.isnan(given))

    def fill_objective(self, name: str, given: list[Any]) -> list[Any]:
        """For a request's rule on an objective that no profile's rules read."""
        if name in self._stores.sets.fields or name not in self._stores.json.objectives:
            return given
        return self.fill("objectives", range(len(given)), given, name) or given

    def fill(
        self, name: str, rows: Iterable[int], given: list[Any] | None, key: str | None = None
    ) -> list[Any] | None:
        """The text, payload or objectives of `rows`, or one `key` of those."""
        if name not in self._json_names:
            return given
        spans = self._json_spans[list(rows)].tolist()
        return [
            self._stored(begin, end, name, key) if value is None and end > begin else value
            for value, (begin, end) in zip(given or [None] * len(spans), spans, strict=True)
        ]

    def _stored(self, begin: int, end: int, name: str, key: str | None) -> Any:
        value = orjson.loads(self._json[begin:end]).get(name)
        return value if key is None else (value or {}).get(key)

    def _compare_as_stored(self, name: str, kind: Kind, needed: Array) -> Array:
        """For a request's comparison that no profile makes, and so has no column of numbers."""
        sets, cells = self._stores.sets, self.fill_objective(name, [None] * len(needed))
        for row in np.flatnonzero(needed).tolist() if name in sets.fields else ():
            cells[row] = sets.names(self._items[row], name)
        try:
            return extremes(cells, kind)
        except NotComparable as error:
            raise FieldError(("candidates", name, error.row), f"in the catalog, {error}") from None


def check_dimensions(given: Vectors, dimensions: int) -> None:
    if given.matrix.shape[1] != dimensions:
        first = 0 if given.present is None else int(given.present.argmax())
        problem = f"has {given.matrix.shape[1]} dimensions, where the catalog's have {dimensions}"
        raise FieldError(("candidates", "embedding", first), problem)
