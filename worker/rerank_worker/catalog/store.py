"""The catalog's items, and the changes made to them."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from time import sleep
from typing import NamedTuple

import numpy as np

from rerank_schemas.meaning import Kind
from rerank_worker.catalog import kernels
from rerank_worker.catalog.checks import RuleChecks
from rerank_worker.catalog.growth import grow, shrink_in_steps
from rerank_worker.catalog.interner import Interner
from rerank_worker.catalog.json_fields import JsonFields, json_of
from rerank_worker.catalog.locks import fork_safe_lock
from rerank_worker.catalog.lookup import Lookup, Stores, check_dimensions
from rerank_worker.catalog.origin import Origin
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.config import Settings
from rerank_worker.config.budget import Budget
from rerank_worker.config.limits import Limits
from rerank_worker.config.rules import readings_of
from rerank_worker.errors import path_of
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.embeddings import Vectors, embeddings
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.interner import UNKNOWN
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.vectors import inverse_norms

# This estimates what a row takes besides its vector, sets and JSON.
_BYTES_PER_ROW = 64
# An embedding is of float32.
_BYTES_PER_DIMENSION = 4
# The catalog is compacted once its waste exceeds this share of what it needs, plus these bytes.
_WASTED_SHARE = 1 / 8
_WASTED_BYTES = 2**20
# A lock is not fair. Without a pause between its steps, a compaction would take it again first.
_PAUSE_S = 0.0005


class Contents(NamedTuple):
    """All that a catalog holds. An id's code is its item's row in every array."""

    ids: Interner
    # This mask of the rows is false for items that have been deleted.
    live: Array
    stores: Stores


class Catalog:
    """Items by id. Any thread may use it, and a look-up sees all of a change or none.

    Only the attributes that the settings name are kept. Each array by item has a spare last row
    that holds nothing, which is what UNKNOWN (-1) finds.

    There are two locks. `_change_lock` keeps the items as they are, so its holder can do slow work
    on them while look-ups go on. `_lock` keeps look-ups out, and is held only for short steps.

    Attributes:
        size: The number of items.
        repeated_rows: How many rows of its file had the id of an earlier row.
        origin: What is known of the source, and of how it was read.
        checks: The checks of rules against the items, if those come from a file.
    """

    def __init__(self, settings: Settings) -> None:
        profiles = settings.profiles.values()
        set_fields = [name for profile in profiles for name in profile.set_fields()]
        self.size = 0
        self.repeated_rows = 0
        self.origin = Origin()
        self.checks: RuleChecks | None = None
        self._change_lock = fork_safe_lock()
        self._lock = fork_safe_lock()
        self._limits = settings.limits
        # A batch of items is not an event, so the limit on an event's work does not apply to it.
        self._batch_limits = Limits(
            max_dimensions=settings.limits.max_dimensions, max_work=sys.maxsize
        )
        self._ids = Interner()
        self._live = np.zeros(1, np.bool_)
        self._sets = SetFields([*set_fields, *settings.catalog.attributes], settings.types)
        # These are the fields that profiles read as numbers, dates or flags.
        self._compared = set(readings_of(settings.rules(), settings.types))
        self._json = JsonFields()
        # Vectors are kept as they came, so that results are bit for bit those of the same vectors
        # in an event.
        self._vectors = np.zeros((1, 0), np.float32)
        # While a compaction moves the vectors, this has the row in which each item's is.
        self._vector_rows: Array | None = None
        # These stay as they are when a snapshot brings set fields of its own.
        self._configured_fields = self._sets.fields
        # This counts the sets and JSON of live items. The rest belongs to old versions of items.
        self._bytes_in_use = 0

    @property
    def dimensions(self) -> int:
        """The length of every embedding. It is 0 until the first embedding settles it."""
        return int(self._vectors.shape[1])

    @contextmanager
    def contents(self) -> Iterator[Contents]:
        """Locks the catalog and lends its contents, to be read only, and only within the block."""
        with self._change_lock, self._lock:
            yield Contents(self._ids, self._live, self._stores())

    def adopt(self, contents: Contents) -> None:
        """Serves a snapshot, which cannot be changed."""
        with self._change_lock, self._lock:
            self._ids, self._live, stores = contents
            self._sets, self._json, self._vectors = stores
            self.size = len(self._ids)

    def finish(self, origin: Origin) -> RuleChecks:
        """Marks the end of a file, after which the items do not change. Returns `checks`."""
        self.origin = origin
        self.checks = RuleChecks(self._sets, origin)
        return self.checks

    def expect(self, dimensions: int) -> None:
        """Sets the length of embeddings, unless one is already set or this is over the limit."""
        with self._change_lock, self._lock:
            if not self.dimensions and dimensions <= self._limits.max_dimensions:
                self._vectors = np.zeros((len(self._live), dimensions), np.float32)

    def put(self, items: Columns) -> None:
        """Adds or replaces items that have passed the schema. A `FieldError` changes nothing."""
        vectors = self.vectors_of(items)
        objects = json_of(items)
        values = self._sets.read(items)
        if vectors:
            self.expect(vectors.matrix.shape[1])
            check_dimensions(vectors, self.dimensions)
        id_text = scanner.write([items["id"]])
        with self._change_lock:
            self._ids.make_room(id_text, are_ids=True)
            self._sets.make_room(values)
            with self._lock:
                _, rows = self._ids.add(id_text, are_ids=True)
                distinct_rows = np.unique(rows)
                row_count = len(self._ids) + 1
                grow(self._live, row_count)
                grow(self._vectors, row_count)
                self._retire(distinct_rows)
                self._vectors[rows] = vectors.matrix if vectors else 0
                self._sets.put(rows, values, row_count)
                self._json.put(rows, items, objects, row_count)
                self._live[distinct_rows] = True
                self.size += len(distinct_rows)
                self._bytes_in_use += self._bytes_of(distinct_rows)
        self._compact_if_wasteful()

    def delete(self, ids: Sequence[str | int]) -> None:
        """Removes these items. Ids that are unknown are ignored."""
        with self._change_lock, self._lock:
            rows = self._ids.find(scanner.write([ids]), self._live)
            self._retire(np.unique(rows))
        self._compact_if_wasteful()

    def clear(self) -> None:
        """Removes every item."""
        with self._change_lock, self._lock:
            self._live[:] = False
            self.size = 0
            self._bytes_in_use = 0
        self._compact_if_wasteful()

    def lookup(
        self,
        id_text: Array,
        readings: Collection[tuple[str, Kind]] = (),
        before_reading: Callable[[], None] = lambda: None,
    ) -> Lookup:
        """Finds the items whose ids `scanner.write` wrote.

        The catalog is left locked, so use the result in a `with` block, which releases it.

        `readings` has each field and kind that the caller will ask `Lookup.numbers` for. If one
        needs its whole column, that is read first, while other look-ups go on. That can take
        seconds, so `before_reading` is called first.
        """
        while True:
            self._lock.acquire()
            try:
                ids = self._ids
                items, unknown_count = kernels.find_items(ids.table, ids.seed, self._live, id_text)
                unread = [
                    key for key in readings if not self._sets.has_numbers_at_hand(*key, items)
                ]
                if not unread:
                    return Lookup(
                        self._stores(),
                        items,
                        unknown_count > 0,
                        self._compared,
                        self._lock,
                        self._vector_rows,
                    )
            except BaseException:
                self._lock.release()
                raise
            self._lock.release()
            before_reading()
            self._read_columns(unread)

    def has_loaded(self, field: str) -> bool:
        """Returns whether the catalog keeps this field, so that a request's rule can read it."""
        return (
            field in self._configured_fields
            or field in self._sets.fields
            or field in self._json.objectives
        )

    def knows(self, field: str) -> bool:
        """Returns whether some item has had this field."""
        return field in self._sets.known_fields or field in self._json.objectives

    def faults_of(self, ids: Sequence[str]) -> dict[str, str]:
        """Returns, by id, why a rule cannot be decided for some of these items."""
        self._read_columns(self._compared)
        with self._lock:
            rows = self._ids.find(scanner.write([ids]), self._live)
            faults = dict.fromkeys(compress(ids, rows == UNKNOWN), "it is unknown")
            for field, kind in sorted(self._compared):
                if field not in self._sets.fields:
                    continue
                numbers, codes = self._sets.numbers(field, kind, rows)
                for index in numbers.faults(kind).nonzero()[0]:
                    problem = self._sets.describe_fault(field, kind, codes[index])
                    faults[ids[numbers.rows[index]]] = f"{path_of([field])}: {problem}"
        return faults

    def categories_of(self, item: str | int) -> list[str]:
        """Returns the categories of the item with this id, or none if it is unknown."""
        with self._lock:
            rows = self._ids.find(scanner.write([[item]]), self._live)
            return self._sets.values_of(rows[0], "categories")

    def compact(self) -> None:
        """Frees what replaced and deleted items took, their values' codes included.

        Look-ups go on meanwhile. All but the vectors are built anew beside the old, and then
        swapped in. The vectors may be most of the memory, so they are moved in place instead.
        """
        with self._change_lock:
            live_rows = np.flatnonzero(self._live)
            # The row after the last item is empty, and becomes the new spare row.
            rows = np.append(live_rows, len(self._ids))
            has_dead_rows = len(live_rows) < len(self._ids)
            ids = self._ids.subset(live_rows) if has_dead_rows else self._ids
            new = (ids, self._live[rows], self._sets.compacted(rows), self._json.compacted(rows))
            # Freeing takes time too, so this keeps the old ones until the lock has been released.
            old = (self._ids, self._live, self._sets, self._json)
            with self._lock:
                self._ids, self._live, self._sets, self._json = new
                self._vector_rows = rows if has_dead_rows else None
            del old
            if has_dead_rows:
                self._move_vectors(rows)
            if self.checks:
                self.checks = RuleChecks(self._sets, self.origin)

    def vectors_of(self, items: Columns) -> Vectors | None:
        """Returns the decoded embeddings of `items`. Raises `FieldError` for a bad one."""
        vectors = embeddings(items, "candidates", Budget(self._batch_limits))
        if vectors:
            # The norms are not needed, but working them out refuses a vector that ranking would.
            inverse_norms(vectors.matrix, lambda row: ("candidates", "embedding", row))
        return vectors

    def _stores(self) -> Stores:
        return Stores(self._sets, self._json, self._vectors)

    def _move_vectors(self, rows: Array) -> None:
        """Moves each item's vector from `rows` to its own row, with look-ups between the steps."""
        with self._lock:
            for _ in shrink_in_steps(self._vectors, rows):
                self._lock.release()
                try:
                    sleep(_PAUSE_S)
                finally:
                    self._lock.acquire()
            self._vector_rows = None

    def _read_columns(self, readings: Collection[tuple[str, Kind]]) -> None:
        """Reads the whole column of each field as that kind, unless that has been done."""
        with self._change_lock:
            for field, kind in readings:
                if field in self._sets.fields:
                    self._sets.reading(field, kind)

    def _retire(self, distinct_rows: Array) -> None:
        """Marks these rows as holding no item. Their memory is freed by `compact`."""
        retired = distinct_rows[self._live[distinct_rows]]
        self._live[retired] = False
        self.size -= len(retired)
        self._bytes_in_use -= self._bytes_of(retired)

    def _bytes_of(self, rows: Array) -> int:
        return self._sets.bytes_of(rows) + self._json.bytes_of(rows)

    def _compact_if_wasteful(self) -> None:
        row_bytes = _BYTES_PER_ROW + _BYTES_PER_DIMENSION * self.dimensions
        needed = self.size * row_bytes + self._bytes_in_use
        taken = len(self._ids) * row_bytes + self._sets.bytes_taken + len(self._json.text)
        if taken > needed * (1 + _WASTED_SHARE) + _WASTED_BYTES:
            self.compact()
