"""What the catalog adds to one batch.

The event wins: the catalog gives a value only where the event's is null or left out. Every method
here keeps that rule, and `kernels.overlay_sets` does so for `sets`.
"""

from collections.abc import Sequence, Set
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from rerank_schemas.meaning import Kind
from rerank_worker.catalog import kernels
from rerank_worker.catalog.json_fields import JsonFields
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.config.budget import Budget
from rerank_worker.errors import FieldError
from rerank_worker.formats.embeddings import Vectors
from rerank_worker.formats.numbers import Numbers
from rerank_worker.ranking.native.folding import CodedCells
from rerank_worker.ranking.native.interner import UNKNOWN
from rerank_worker.ranking.native.jit import Array


class Stores(NamedTuple):
    """The catalog's storage for each kind of field. Each store has a row for each item."""

    sets: SetFields
    json: JsonFields
    vectors: Array


class Lookup:
    """The catalog's view of a batch's items, in column order.

    The catalog stays locked until the end of the look-up's `with` block. Only `fill` and `unknown`
    may be used after that, and later updates do not change what they give.

    Attributes:
        unknown: A mask of the rows whose ids the catalog lacks, or None if it has them all.
        has_sets: Whether the catalog holds any category or attribute value.
    """

    def __init__(
        self,
        stores: Stores,
        items: Array,
        any_unknown: bool,
        compared: Set[tuple[str, Kind]],
        lock: Lock,
        vector_rows: Array | None,
    ) -> None:
        self._compared = compared
        self._stores = stores
        self._items = items
        self._lock = lock
        # While a compaction moves the embeddings, an item's may be in a row other than its own.
        self._vector_rows = items if vector_rows is None else vector_rows[items]
        self.unknown = items == UNKNOWN if any_unknown else None
        self.has_sets = stores.sets.bytes_taken > 0
        # `fill` works without the lock, so it reads only these. It reads no span if there are no
        # names, and then `items` is just a placeholder that costs nothing.
        self._json_names = stores.json.names
        self._json_text = stores.json.text
        self._json_spans = stores.json.spans[items] if self._json_names else items

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def value_count(self) -> int:
        """Returns how many values the catalog has for these rows, in all its set fields."""
        return int(self._stores.sets.spans[self._items, :, 1].sum())

    def json_sizes(self) -> Array:
        """Returns how many bytes of text, payload and objectives the catalog has for each row."""
        if not self._json_names:
            return np.zeros(0, np.int64)
        return np.asarray(self._json_spans[:, 1] - self._json_spans[:, 0])

    def sets(self, cells: CodedCells, fields: Sequence[str]) -> CodedCells:
        """Returns each row's values of `fields`, given the event's own in `cells`."""
        return self._stores.sets.overlay(cells, self._items, fields)

    def has_values(self, name: str) -> Array:
        """Returns a mask of the rows for which the catalog has any value of a field."""
        if self._is_only_an_objective(name):
            values = self.fill_objective(name, [None] * len(self._items))
            return np.array([value is not None for value in values], np.bool_)
        return self._stores.sets.has_values(name, self._items)

    def vectors(self, given: Vectors | None, budget: Budget) -> Array | None:
        """Returns each row's embedding, or None if neither the event nor the catalog has any."""
        dimensions = self._stores.vectors.shape[1]
        if not dimensions:
            return given.matrix if given else None
        if given and given.present is None:
            return given.matrix
        budget.pay_for_vectors(len(self._items), dimensions)
        stored = kernels.gather_vectors(self._stores.vectors, self._vector_rows)
        if not given or given.present is None:
            return stored
        if not stored.any(axis=1)[~given.present].any():
            # The catalog adds nothing, so the event's embeddings may have a length of their own.
            return given.matrix
        check_dimensions(given, dimensions)
        np.copyto(stored, given.matrix, where=given.present[:, None])
        return stored

    def numbers(self, name: str, kind: Kind, is_needed: Array) -> tuple[Numbers, Array] | None:
        """Returns a field's numbers in the rows that need them, or None if it is not loaded.

        With them come the rows whose values a profile's rule cannot use. Only a topic has such
        values, and it reports them as they come. For a request's rule they raise `FieldError`.
        """
        sets = self._stores.sets
        if name not in sets.fields:
            return None
        numbers, codes = sets.numbers(name, kind, np.where(is_needed, self._items, UNKNOWN))
        faults = numbers.faults(kind).nonzero()[0]
        if len(faults) and (name, kind) not in self._compared:
            problem = sets.describe_fault(name, kind, codes[faults[0]])
            row = int(numbers.rows[faults[0]])
            raise FieldError(("candidates", name, row), f"in the catalog, {problem}")
        doubtful_rows = numbers.rows[faults]
        if len(faults):
            numbers.values[np.isin(numbers.rows, doubtful_rows)] = np.nan
        return numbers, doubtful_rows

    def fill_objective(self, name: str, given: list[Any]) -> list[Any]:
        """Returns `given` with its gaps filled, if `name` is an objective kept only as JSON.

        That happens when a request's rule reads an objective that no profile's rules read.
        """
        if not self._is_only_an_objective(name):
            return given
        return self.fill("objectives", range(len(given)), given, name) or given

    def fill(
        self, name: str, rows: Array | range, given: list[Any] | None, key: str | None = None
    ) -> list[Any] | None:
        """Returns the event's values of a JSON field, with the catalog's in place of null ones.

        Args:
            name: "text", "payload" or "objectives".
            rows: The event's rows to return values for.
            given: The event's value for each of `rows`, or None if it left the field out.
            key: One key to take from the field, such as the name of an objective.
        """
        if name not in self._json_names:
            return given
        spans = self._json_spans[np.asarray(rows, np.int64)].tolist()
        return [
            self._read_json(begin, end, name, key) if value is None and end > begin else value
            for value, (begin, end) in zip(given or [None] * len(spans), spans, strict=True)
        ]

    def _is_only_an_objective(self, name: str) -> bool:
        return name in self._stores.json.objectives and name not in self._stores.sets.fields

    def _read_json(self, begin: int, end: int, name: str, key: str | None) -> Any:
        """Returns a field of the stored object in this span, or one `key` of that field."""
        value = orjson.loads(self._json_text[begin:end]).get(name)
        if key is None:
            return value
        return (value or {}).get(key)


def check_dimensions(given: Vectors, dimensions: int) -> None:
    """Raises `FieldError` unless the given embeddings have the catalog's `dimensions`."""
    if given.matrix.shape[1] != dimensions:
        first = 0 if given.present is None else int(given.present.argmax())
        problem = f"has {given.matrix.shape[1]} dimensions, where the catalog's have {dimensions}"
        raise FieldError(("candidates", "embedding", first), problem)
