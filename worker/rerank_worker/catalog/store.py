"""The catalog's items, and the changes made to them."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from rerank_worker.catalog import kernels
from rerank_worker.catalog.growth import grow, shrink_to
from rerank_worker.catalog.interner import Interner
from rerank_worker.catalog.json_fields import JsonFields, json_of
from rerank_worker.catalog.lookup import Lookup, Stores, check_dimensions
from rerank_worker.catalog.number_fields import NumberFields
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.config import Settings
from rerank_worker.config.rules import numbers_of
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.embeddings import Vectors, embeddings
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.vectors import inverse_norms

_BYTES_OF_A_ROW = 64  # besides its vector, sets and JSON
_WASTED_SHARE, _WASTED_BYTES = 1 / 8, 2**20  # both are allowed before compacting


class Contents(NamedTuple):
    """All that a catalog holds. An id's code is its item's row in every array."""

    ids: Interner
    live: Array
    stores: Stores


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
        self._named = self._sets.fields
        rules = [rule for profile in settings.profiles.values() for rule in profile.rules]
        self._numbers = NumberFields(numbers_of(rules))
        # As they came, so that results are bit for bit those of the same vectors in an event.
        self._vectors = np.zeros((1, 0), np.float32)
        self._bytes_in_use = 0  # of the sets and JSON; the rest belong to old versions
        self._check_intact: Callable[[], None] = lambda: None

    @property
    def dimensions(self) -> int:
        """0 until the first embedding, which all others must then match."""
        return int(self._vectors.shape[1])

    @contextmanager
    def contents(self) -> Iterator[Contents]:
        """To be read, and only within the block."""
        with self._lock:
            self._check_intact()
            yield Contents(self._ids, self._live, self._stores())

    def adopt(self, contents: Contents, check_intact: Callable[[], None] = lambda: None) -> None:
        """Serves a snapshot, which cannot be changed. `check_intact` is called before each use."""
        with self._lock:
            self._ids, self._live, stores = contents
            self._sets, self._numbers, self._json, self._vectors = stores
            self.size, self._check_intact = len(self._ids), check_intact

    def expect(self, dimensions: int) -> None:
        """Settles the length of embeddings, unless that is done."""
        with self._lock:
            if not self.dimensions and dimensions <= self._limits.max_dimensions:
                self._vectors = np.zeros((len(self._live), dimensions), np.float32)

    def put(self, items: Columns) -> None:
        """Adds or replaces items that have passed the schema. A `FieldError` changes nothing."""
        given, objects = self.vectors_of(items), json_of(items)
        set_text, numbers = self._sets.read(items), self._numbers.read(items)
        if given:
            self.expect(given.matrix.shape[1])
            check_dimensions(given, self.dimensions)
        with self._lock:
            rows = self._ids.add(scanner.write_ids([items["id"]]), are_ids=True)[1]
            distinct, length = np.unique(rows), len(self._ids) + 1
            grow(self._live, length)
            grow(self._vectors, length)
            self._retire(distinct)
            self._vectors[rows] = given.matrix if given else 0
            self._sets.put(rows, set_text, length)
            self._numbers.put(rows, numbers, length)
            self._json.put(rows, items, objects, length)
            self._live[distinct] = True
            self.size += len(distinct)
            self._bytes_in_use += self._bytes_of(distinct)
        self._compact_if_wasteful()

    def delete(self, ids: Sequence[str | int]) -> None:
        with self._lock:
            self._retire(np.unique(self._ids.find(scanner.write_ids([ids]), self._live)))
        self._compact_if_wasteful()

    def lookup(self, id_text: Array) -> Lookup:
        """The items whose ids `scanner.write_ids` wrote. Use it in a `with` block."""
        self._lock.acquire()
        try:
            self._check_intact()
            ids = self._ids
            items, unknown = kernels.find_items(ids.table, ids.seed, self._live, id_text)
            return Lookup(self._stores(), items, unknown > 0, self._lock)
        except BaseException:
            self._lock.release()
            raise

    def has_loaded(self, field: str) -> bool:
        return field in (*self._named, *self._sets.fields) or field in self._json.objectives

    def categories_of(self, item: str | int) -> list[str]:
        with self.contents() as (ids, live, stores):
            return stores.sets.names(ids.find(scanner.write_ids([[item]]), live)[0], "categories")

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
            self._numbers.keep(rows)
            self._json.keep(rows)

    def vectors_of(self, items: Columns) -> Vectors | None:
        if given := embeddings(items, "candidates", self._batch_limits):
            inverse_norms(given.matrix, lambda row: ("candidates", "embedding", row))
        return given

    def _stores(self) -> Stores:
        return Stores(self._sets, self._numbers, self._json, self._vectors)

    def _retire(self, distinct: Array) -> None:
        old = distinct[self._live[distinct]]
        self._live[old] = False
        self.size -= len(old)
        self._bytes_in_use -= self._bytes_of(old)

    def _bytes_of(self, rows: Array) -> int:
        return self._sets.bytes_of(rows) + self._json.bytes_of(rows)

    def _compact_if_wasteful(self) -> None:
        row = _BYTES_OF_A_ROW + 4 * self.dimensions + 16 * len(self._numbers.columns)
        needed = self.size * row + self._bytes_in_use
        taken = len(self._ids) * row + self._sets.bytes_taken + len(self._json.text)
        if taken > needed * (1 + _WASTED_SHARE) + _WASTED_BYTES:
            self.compact()
