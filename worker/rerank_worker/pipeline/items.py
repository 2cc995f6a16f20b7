"""The items of a batch as arrays, in column order, from its events and from the catalog."""

from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from rerank_schemas.meaning import Kind, as_text, folded, folded_key
from rerank_worker.catalog import Catalog, Lookup
from rerank_worker.config import prices
from rerank_worker.config.budget import Budget
from rerank_worker.errors import FieldError, Location
from rerank_worker.formats.columns import keys_of
from rerank_worker.formats.embeddings import Vectors, embeddings
from rerank_worker.formats.events import EventBatch
from rerank_worker.formats.numbers import Numbers, values_in
from rerank_worker.formats.typed.arrays import as_json
from rerank_worker.formats.typed.columns import Column, as_list, take
from rerank_worker.pipeline.cells import Cells
from rerank_worker.pipeline.reads import Reads, Wanted
from rerank_worker.pipeline.rows import Rows
from rerank_worker.ranking.masks import count_candidates, rows_having
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.folding import CodedCells, code_cells
from rerank_worker.ranking.native.interner import identify
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.vectors import NO_VECTORS, inverse_norms

# Below this many bytes, it is not worth counting the values in a text of cells.
_SHORT_TEXT = 2**17


class Items:
    """Reads all that `reads` asks for at once, so that it sees one version of the catalog.

    With `zeros_win`, a Protobuf zero is taken as meant even where the catalog has a value.

    Attributes:
        ids: The code of each candidate's id, and then of each id in the histories.
        sets: The cells of each set field, then the values that rules look for, and then the
            categories of the events' targets. It is None if there are none of these.
        numbers: By field and kind, the numbers that rules compare.
        doubtful: By field, the rows whose value in the catalog a rule cannot use.
        unknown: A mask of the rows that the catalog lacks, if there are any.
    """

    def __init__(
        self,
        batch: EventBatch,
        rows: Rows,
        reads: Reads,
        catalog: Catalog | None,
        budget: Budget,
        zeros_win: bool = False,
    ) -> None:
        self.batch = batch
        self.rows = rows
        self.catalog = catalog
        self.budget = budget
        self.cells = Cells(batch, rows, reads.types, budget)
        self.lookup: Lookup | None = None
        self.unknown: Array | None = None
        self.doubtful: dict[str, Array] = {}
        self._reads = reads
        self._targets = [name for event in batch.events for name in event.envelope.target or ()]
        self.has_targets = bool(self._targets)

        id_text = self._identify()
        given = self._given_vectors()
        if catalog is None:
            matrix = given.matrix if given else None
            self.sets = self._coded_cells() if self._has_sets() else None
            self.numbers = {key: self.cells.numbers(*key) for key in reads.numbers}
        else:
            with catalog.lookup(id_text, reads.numbers, budget.leave_the_loop) as lookup:
                matrix = self._fill_from(catalog, lookup, given, zeros_win)
        self.vectors = NO_VECTORS
        if matrix is not None:
            self.vectors = inverse_norms(matrix, self._locate_vector, budget.pay_for_vectors)

    @cached_property
    def with_zeros_as_meant(self) -> Items:
        """The same items, read as if no Protobuf zero stood for an unset field."""
        return Items(self.batch, self.rows, self._reads, self.catalog, self.budget, zeros_win=True)

    @cached_property
    def keys_by_spelling(self) -> dict[str, list[tuple[str, str]]]:
        """Each key that a candidate has, after its holder, by the key's folded spelling."""
        keys = list(keys_of(self.batch.candidates))
        self.budget.pay(prices.KEY, len(keys))
        by_spelling: dict[str, list[tuple[str, str]]] = {}
        for holder, key in keys:
            by_spelling.setdefault(folded_key(key), []).append((holder, key))
        return by_spelling

    def having(self, name: str, wanted: Wanted) -> Array:
        """Returns a mask of the rows that have any of the wanted values in a field."""
        rows = self.rows
        if name == "id":
            starts = self._id_starts
            codes = self._id_codes
            width = len(codes)
            first = 0
            first_wanted = len(starts) - 1 - len(self._reads.wanted_ids)
            first_recent = first_wanted - rows.recent
        else:
            assert self.sets
            starts = self.sets.starts
            codes = self.sets.codes
            width = self.sets.width
            first = self._reads.sets.index(name) * rows.count
            first_wanted = len(self._reads.sets) * rows.count
            first_recent = first + rows.candidates
        self.budget.pay(prices.TESTED_VALUE, rows.count + len(codes) / 8)
        cell = first_wanted + wanted.first
        return rows_having(
            rows.layout, starts, codes, width, first, first_recent, cell, wanted.is_shared
        )

    def having_any(self, name: str) -> Array:
        """Returns a mask of the rows that have any value of a field that a rule reads."""
        count = self.rows.count
        if name == "id":
            return np.ones(count, np.bool_)
        if name in self._reads.sets:
            if self.sets is None:
                return np.zeros(count, np.bool_)
            starts = self.sets.starts[self._reads.sets.index(name) * count :]
            return starts[1 : count + 1] > starts[:count]
        numbers = next(numbers for (each, _), numbers in self.numbers.items() if each == name)
        return numbers.rows_with_any(count)

    def lacking(self, name: str) -> Array:
        """Of the rows that the catalog lacks, those for which the event gives no value either.

        An empty list counts as a value, unless the field is read only as numbers.
        """
        if name in self._reads.sets:
            assert self.sets
            first = self._reads.sets.index(name) * self.rows.count
            return np.asarray(self.sets.forms[first : first + self.rows.count] == scanner.ABSENT)
        return ~self.having_any(name)

    def counts(self, mask: Array) -> list[int]:
        """Returns how many of each event's candidates are set in a mask of the rows."""
        return list(count_candidates(self.rows.layout, mask).tolist())

    def amounts(self, name: str) -> Array:
        """Returns each row's value of a field that a total adds up, or NaN where it has none."""
        rows, values = self.numbers[name, "amount"]
        amounts = np.full(self.rows.count, np.nan)
        is_given = ~np.isnan(values)
        amounts[rows[is_given]] = values[is_given]
        return amounts

    def field(self, name: str, rows: Array) -> list[Any] | None:
        """Returns the text or payload of some candidates, or None if none could have any."""
        column = self.batch.candidates.get(name)
        values = take(column, rows) if column else None
        return self.lookup.fill(name, rows, values) if self.lookup else values

    def categories(self, rows: Array) -> list[list[str]]:
        """Returns some rows' categories as they were written. Ranking knows them only by code."""
        ids = take(self.batch.candidates["id"], rows)
        categories = []
        for item, own in zip(ids, take(self.cells.of("categories"), rows), strict=True):
            if own is None and self.catalog:
                names = self.catalog.categories_of(item)
            else:
                names = list(map(as_text, values_in(own)))
            first_spellings: dict[str, str] = {}
            for name in names:
                first_spellings.setdefault(folded(name), name)
            categories.append([name for key, name in first_spellings.items() if key])
        return categories

    def objective(self, name: str) -> Array:
        """Returns each row's value of an objective, or NaN where it has none."""
        values = self.cells.objective(name, self.lookup)
        numbers = np.full(self.rows.count, np.nan)
        numbers[: self.rows.candidates] = np.fromiter(values, np.float64, self.rows.candidates)
        return numbers

    def texts(self) -> list[str | None]:
        """Returns each row's text."""
        rows = self.rows
        texts = as_list(self.batch.candidates.get("text")) or [None] * rows.candidates
        if history := self.batch.history:
            texts = texts + rows.recent_of(history.get("text") or [None] * rows.shown)
        if self.lookup:
            self.budget.pay(prices.STORED_JSON_BYTE, self.lookup.json_sizes().sum())
        return (self.lookup and self.lookup.fill("text", range(rows.count), texts)) or texts

    def _identify(self) -> Array:
        """Gives the ids their codes, and returns the text of the rows' ids for the catalog."""
        rows = self.rows
        ids = self.batch.candidates["id"]
        if isinstance(ids, Column):
            ids = as_json(ids, keeps_empty=True)
        shown = self.batch.history["id"] if self.batch.history else []
        recent = rows.recent_of(shown)
        wanted = self._reads.wanted_ids
        # The recent items come just before the wanted ids, so they may have to be there twice.
        text = scanner.write((ids, shown, () if recent is shown else recent, wanted))
        self._id_starts, self._id_codes = identify(text)
        self.ids = self._id_codes[: rows.candidates + rows.shown]
        if self.catalog and (wanted or recent is not shown):
            return scanner.write((ids, recent))
        return text

    def _has_sets(self) -> bool:
        batch = self.batch
        if "categories" in batch.candidates or len(self._reads.sets) > 1:
            return True
        return bool(self._targets or self._reads.has_rules or "categories" in (batch.history or ()))

    def _coded_cells(self) -> CodedCells:
        """Returns the events' own part of `sets`. All of it has one set of codes."""
        reads = self._reads
        columns = [column for name in reads.sets for column in self.cells.to_write(name)]
        wanted = [values for _, values in reads.wanted]
        text = scanner.write([*columns, wanted, self._targets])
        values = len(text) // 2 if len(text) < _SHORT_TEXT else np.count_nonzero(text == ord(","))
        self.budget.pay(prices.SET_VALUE, int(values))
        if "id" not in reads.sets and "id" not in reads.types.values():
            return code_cells(text, before_folding=self._pay_for_folding)
        fields = chain(
            (name for name in reads.sets for _ in range(self.rows.count)),
            (name for name, _ in reads.wanted),
            ("categories" for _ in self._targets),
        )
        is_exact = [name == "id" or reads.types.get(name) == "id" for name in fields]
        return code_cells(text, np.array(is_exact, np.bool_), self._pay_for_folding)

    def _pay_for_folding(self, values: int, size: int) -> None:
        self.budget.pay(prices.FOLDED_VALUE, values)
        self.budget.pay(prices.FOLDED_BYTE, size)

    def _completed_numbers(self, lookup: Lookup, name: str, kind: Kind) -> Numbers:
        """Returns a field's numbers, with the catalog's where the event gives no value."""
        own = self.cells.numbers(name, kind)
        # Text that spells no number still wins over the catalog, for a rule that passes over it.
        passes_over_text = kind in ("if number", "if date")
        is_needed = self.lacking(name) if passes_over_text else ~own.rows_with_any(self.rows.count)
        found = lookup.numbers(name, kind, is_needed)
        if found is None:
            return own
        stored, doubtful_rows = found
        if len(doubtful_rows):
            self.doubtful[name] = np.append(self.doubtful.get(name, []), doubtful_rows).astype(int)
        rows = np.concatenate((own.rows, stored.rows))
        return Numbers(rows, np.concatenate((own.values, stored.values)))

    def _fill_from(
        self, catalog: Catalog, lookup: Lookup, given: Vectors | None, zeros_win: bool
    ) -> Array | None:
        """Completes the sets and the numbers, and returns the completed vectors."""
        reads = self._reads
        self.lookup = lookup
        self.unknown = lookup.unknown
        for name in dict.fromkeys([*reads.sets, *(name for name, _ in reads.numbers)]):
            self.cells.give_way_to(name, catalog, lookup, zeros_win)
        self.sets = None
        if lookup.has_sets:
            # A field may be read as a set, and as each kind of number.
            readings = 1 + len({kind for _, kind in reads.numbers})
            self.budget.pay(prices.STORED_VALUE, lookup.value_count() * readings)
        if self._has_sets() or lookup.has_sets:
            self.sets = lookup.sets(self._coded_cells(), reads.sets)
        self.numbers = {key: self._completed_numbers(lookup, *key) for key in reads.numbers}
        if reads.vectors or self.batch.events[0].envelope.query_embedding:
            return lookup.vectors(given, self.budget)
        return given.matrix if given else None

    def _given_vectors(self) -> Vectors | None:
        own = embeddings(self.batch.candidates, "candidates", self.budget)
        if not self.batch.history:
            return own
        past = embeddings(self.batch.history, "history", self.budget)
        if not (known := own or past):
            return None
        rows = self.rows
        dimensions = known.matrix.shape[1]
        if past and past.matrix.shape[1] != dimensions:
            problem = (
                f"has {past.matrix.shape[1]} dimensions, where the candidates' have {dimensions}"
            )
            raise FieldError(("history", "embedding"), problem)
        self.budget.pay_for_vectors(rows.count, dimensions, ("history", "embedding"))
        matrix = np.zeros((rows.count, dimensions), np.float32)
        present = np.zeros(rows.count, np.bool_)
        parts = (
            (own, slice(rows.candidates), slice(None)),
            (past, slice(rows.candidates, None), rows.recent_places),
        )
        for given, into, taken in parts:
            if given:
                matrix[into] = given.matrix[taken]
                present[into] = True if given.present is None else given.present[taken]
        return Vectors(matrix, present)

    def _locate_vector(self, row: int) -> Location:
        owner, index = self.rows.place_of(row)
        return owner, "embedding", index
