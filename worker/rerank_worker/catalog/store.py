"""The catalog's items, and the changes made to them."""

import sys
import threading
from collections.abc import Callable, Sequence

import numpy as np

from rerank_worker.catalog import kernels
from rerank_worker.catalog.growth import grow, shrink_to
from rerank_worker.catalog.interner import Interner
from rerank_worker.catalog.json_fields import JsonFields, json_of
from rerank_worker.catalog.lookup import Lookup, check_dimensions, fill_vectors
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.config import Settings
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.embeddings import Vectors, embeddings
from rerank_worker.ranking.bitsets import NO_SETS
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.interner import UNKNOWN
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.vectors import inverse_norms

_BYTES_OF_A_ROW = 64  # besides its vector, sets and JSON
_WASTED_SHARE, _WASTED_BYTES = 1 / 8, 2**20  # both are allowed before compacting


class Catalog:
    """Items by id. Any thread may use it, and a look-up sees all of a change or none.

    Arrays by item keep a spare last row that holds nothing, which is what UNKNOWN (-1) finds.
    """

    def __init__(self, settings: Settings) -> None:
        """It keeps only the attributes that `settings` name."""
        fields = [name for profile in settings.profiles.values() for name in profile.set_fields()]
        self.size = 0  # in items
        self._limits, self._lock = settings.limits, threading.Lock()
        self._batch_limits = settings.limits.model_copy(update={"max_work": sys.maxsize})
        self._ids, self._live = Interner(), np.zeros(1, np.bool_)
        self._sets, self._json = SetFields([*fields, *settings.catalog.attributes]), JsonFields()
        # As they came, so that results are bit for bit those of the same vectors in an event.
        self._vectors = np.zeros((1, 0), np.float32)
        self._bytes_in_use = 0  # of the sets and JSON; the rest belong to old versions

    @property
    def dimensions(self) -> int:
        """0 until the first embedding, which all others must then match."""
        return int(self._vectors.shape[1])

    def expect(self, dimensions: int) -> None:
        """Settles the length of embeddings, unless that is done."""
        with self._lock:
            if not self.dimensions and dimensions <= self._limits.max_dimensions:
                self._vectors = np.zeros((len(self._live), dimensions), np.float32)

    def put(self, items: Columns) -> None:
        """Adds or replaces items that have passed the schema. A `FieldError` changes nothing."""
        given, objects = self.vectors_of(items), json_of(items)
        if given:
            self.expect(given.matrix.shape[1])
            check_dimensions(given, self.dimensions)
        with self._lock:
            rows = self._ids.add([items["id"]])[1]
            distinct, length = np.unique(rows), len(self._ids) + 1
            grow(self._live, length)
            grow(self._vectors, length)
            self._retire(distinct)
            self._vectors[rows] = given.matrix if given else 0
            self._sets.put(rows, items, length)
            self._json.put(rows, items, objects, length)
            self._live[distinct] = True
            self.size += len(distinct)
            self._bytes_in_use += self._bytes_of(distinct)
        self._compact_if_wasteful()

    def delete(self, ids: Sequence[str | int]) -> None:
        with self._lock:
            rows, _ = kernels.find_items(self._ids.table, self._live, scanner.write([ids]))
            self._retire(np.unique(rows))
        self._compact_if_wasteful()

    def find(
        self,
        id_text: Array,
        fields: Sequence[str],
        set_text: Callable[[], Array],
        asks_for_sets: bool,
        given: Vectors | None,
        wants_vectors: bool,
    ) -> Lookup:
        """An event's features, with what it leaves out filled in.

        `id_text` has its ids, and `set_text` gives its own values of the set `fields`.
        """
        vectors, objects = given.matrix if given else None, self._json
        with self._lock:
            rows, unknown = kernels.find_items(self._ids.table, self._live, id_text)
            sets = NO_SETS
            if asks_for_sets or self._sets.bytes_taken:
                sets = self._sets.overlay(set_text(), rows, fields)
            if wants_vectors and self.dimensions and (not given or given.present is not None):
                self._limits.check_vectors(len(rows), self.dimensions)
                vectors = fill_vectors(given, kernels.gather_vectors(self._vectors, rows))
            spans = objects.spans[rows] if objects.names else rows
            missing = rows == UNKNOWN if unknown else None
            return Lookup(sets, vectors, missing, objects.names, spans, objects.text)

    def categories_of(self, item: str | int) -> list[str]:
        with self._lock:
            (row,), _ = kernels.find_items(self._ids.table, self._live, scanner.write([[item]]))
            return self._sets.names(row, "categories")

    def compact(self) -> None:
        """Frees what replaced and deleted items took, their values' codes included."""
        with self._lock:
            kept = np.flatnonzero(self._live)
            rows = np.append(kept, len(self._ids))  # the row after the last is an empty one
            if len(kept) < len(self._ids):
                self._ids = self._ids.only(kept)
                shrink_to(self._live, rows)
                shrink_to(self._vectors, rows)
            self._sets.keep(rows)
            self._json.keep(rows)

    def vectors_of(self, items: Columns) -> Vectors | None:
        if given := embeddings(items, "candidates", self._batch_limits):
            inverse_norms(given.matrix, lambda row: ("candidates", "embedding", row))
        return given

    def _retire(self, distinct: Array) -> None:
        old = distinct[self._live[distinct]]
        self._live[old] = False
        self.size -= len(old)
        self._bytes_in_use -= self._bytes_of(old)

    def _bytes_of(self, rows: Array) -> int:
        return self._sets.bytes_of(rows) + self._json.bytes_of(rows)

    def _compact_if_wasteful(self) -> None:
        row = _BYTES_OF_A_ROW + 4 * self.dimensions
        needed = self.size * row + self._bytes_in_use
        taken = len(self._ids) * row + self._sets.bytes_taken + len(self._json.text)
        if taken > needed * (1 + _WASTED_SHARE) + _WASTED_BYTES:
            self.compact()
