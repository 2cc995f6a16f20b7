"""The items of one event as arrays: a row for each candidate, then for the recent history."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from rerank_schemas import CandidateList
from rerank_schemas.meaning import FieldType, Kind, as_text, folded, folded_key
from rerank_worker.catalog import Catalog, Lookup
from rerank_worker.config import prices
from rerank_worker.config.budget import Budget
from rerank_worker.errors import FieldError, Location
from rerank_worker.formats.columns import keys_of
from rerank_worker.formats.embeddings import Vectors, embeddings
from rerank_worker.formats.numbers import Numbers, values_in
from rerank_worker.formats.sent import SentEvent
from rerank_worker.pipeline.cells import EventCells
from rerank_worker.ranking.bitsets import FORM, NO_SETS, SIZE, bitsets_of, overlapping
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.folding import CodedCells, code_cells
from rerank_worker.ranking.native.interner import identify
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.vectors import NO_VECTORS, inverse_norms

# Below this many bytes, it is not worth counting the values in a text of cells.
_SHORT_TEXT = 2**16


@dataclass(slots=True)
class Reads:
    """What a profile and its rules need of every item."""

    sets: list[str]  # the fields to read as sets of values, `categories` first
    vectors: bool
    lookback: int  # how much of the history has rows
    types: Mapping[str, FieldType]
    numbers: dict[tuple[str, Kind], None] = field(default_factory=dict)  # as an ordered set
    has_rules: bool = False
    texts: bool = False  # whether a dedupe compares them
    # These are the lists of values that rules look for, each after its field.
    wanted: list[tuple[str, Any]] = field(default_factory=list)
    wanted_ids: list[list[Any]] = field(default_factory=list)

    def add_set(self, name: str) -> None:
        if name not in self.sets:
            self.sets.append(name)

    def copy(self) -> Reads:
        return replace(
            self,
            sets=self.sets.copy(),
            numbers=self.numbers.copy(),
            wanted=self.wanted.copy(),
            wanted_ids=self.wanted_ids.copy(),
        )


class Items:
    """Reads all that `reads` asks for at once, so that it sees one version of the catalog.

    With `zeros_win`, a Protobuf zero is taken as meant even where the catalog has a value.

    Attributes:
        numbers: By field and kind, the numbers that rules compare.
        doubtful: By field, the rows whose value in the catalog a rule cannot use.
        unknown: A mask of the rows that the catalog lacks, if there are any.
    """

    def __init__(
        self,
        event: CandidateList,
        sent: SentEvent,
        reads: Reads,
        catalog: Catalog | None,
        budget: Budget,
        zeros_win: bool = False,
    ) -> None:
        self.event = event
        self.sent = sent
        self.catalog = catalog
        self._reads = reads
        self.budget = budget
        ids, shown = event.candidates["id"], event.history["id"] if event.history else []
        self.count, self.shown = len(ids), len(shown)
        self.rows = self.count + min(self.shown, reads.lookback)
        self._recent = slice(self.count + self.shown - self.rows, None)
        id_text = scanner.write((ids, shown, *reads.wanted_ids))
        self._id_codes = identify(id_text)
        self.ids = self._id_codes[: self.count + self.shown]

        self.cells = EventCells(event, sent, self._recent, reads.types, budget)
        for name in reads.sets:
            self.cells.read(name)
        for name, _ in reads.numbers:
            self.cells.read(name, as_numbers=True)
        given = self._given_vectors()
        self.lookup: Lookup | None = None
        self.unknown: Array | None = None
        self.doubtful: dict[str, Array] = {}
        if catalog is None:
            matrix = given.matrix if given else None
            self.sets = bitsets_of(self._coded_cells()) if self._has_sets() else NO_SETS
            self.numbers = {key: self.cells.numbers(*key) for key in reads.numbers}
        else:
            if self._recent.start or reads.wanted_ids:
                id_text = scanner.write((ids, shown[self._recent]))
            with catalog.lookup(id_text, reads.numbers, budget.leave_the_loop) as lookup:
                self.cells.give_way_to(catalog, lookup, zeros_win)
                matrix = self._fill_from(lookup, given)
        self.vectors = NO_VECTORS
        if matrix is not None:
            self.vectors = inverse_norms(matrix, self._locate_vector, budget.pay_for_vectors)

    @cached_property
    def with_zeros_as_meant(self) -> Items:
        """The same items, read as if no Protobuf zero stood for an unset field."""
        return Items(self.event, self.sent, self._reads, self.catalog, self.budget, zeros_win=True)

    @cached_property
    def keys_by_spelling(self) -> dict[str, list[tuple[str, str]]]:
        """Each key that a candidate has, after its holder, by the key's folded spelling."""
        keys = list(keys_of(self.event.candidates))
        self.budget.pay(prices.KEY, len(keys))
        by_spelling: dict[str, list[tuple[str, str]]] = {}
        for holder, key in keys:
            by_spelling.setdefault(folded_key(key), []).append((holder, key))
        return by_spelling

    def has_repeated_ids(self) -> bool:
        # Codes count up as ids first appear, so the last candidate's tells if all were new.
        return bool(self.count and self.ids[self.count - 1] < self.count - 1)

    def spans(self, name: str) -> Array:
        """Where each row's values in a set field are, among the bitsets."""
        first = self._reads.sets.index(name) * self.rows
        return self.sets.spans[first : first + self.rows]

    def having(self, name: str, wanted: int) -> Array:
        """The rows that have one of the values in `reads.wanted[wanted]`."""
        sets, rows = self._reads.sets, self.rows
        self.budget.pay(prices.TESTED_VALUE, rows + len(self.sets.codes) / 8)
        return overlapping(self.sets[:], sets.index(name) * rows, rows, len(sets) * rows + wanted)

    def having_any(self, name: str) -> Array:
        """Returns a mask of the rows that have any value of a field that a rule reads."""
        if name == "id":
            return np.ones(self.rows, np.bool_)
        if name in self._reads.sets:
            if self.sets is NO_SETS:
                return np.zeros(self.rows, np.bool_)
            return self.spans(name)[:, SIZE] > 0
        numbers = next(numbers for (each, _), numbers in self.numbers.items() if each == name)
        return numbers.rows_with_any(self.rows)

    def having_id(self, wanted: int) -> Array:
        """The rows that have one of the ids in `reads.wanted_ids[wanted]`."""
        codes, lists = self._id_codes, self._reads.wanted_ids
        first, is_wanted = len(self.ids) + sum(map(len, lists[:wanted])), np.zeros(len(codes), bool)
        is_wanted.put(codes[first : first + len(lists[wanted])], True)
        found: Array = is_wanted.take(self.ids)
        if self._recent.start:
            return np.append(found[: self.count], found[self.count :][self._recent])
        return found

    def amounts(self, name: str) -> Array:
        """Returns each row's value of a field that a total adds up, or NaN where it has none."""
        rows, values = self.numbers[name, "amount"]
        amounts = np.full(self.rows, np.nan)
        is_given = ~np.isnan(values)
        amounts[rows[is_given]] = values[is_given]
        return amounts

    def lacking(self, name: str) -> Array:
        """Of the rows that the catalog lacks, those for which the event gives no value either.

        An empty list counts as a value, unless the field is read only as numbers.
        """
        if name in self._reads.sets:
            return np.asarray(self.spans(name)[:, FORM] == scanner.ABSENT)
        return ~self.having_any(name)

    def any_candidate_has(self, name: str) -> bool:
        return name == "id" or bool(np.count_nonzero(self.having_any(name)[: self.count]))

    def field(self, name: str, rows: list[int]) -> list[Any] | None:
        """The text or payload of some candidates; None if none could have any."""
        column: Any = self.event.candidates.get(name)
        values = [column[row] for row in rows] if column else None
        return self.lookup.fill(name, rows, values) if self.lookup else values

    def categories(self, rows: list[int]) -> list[list[str]]:
        """Returns some rows' categories as they were written. Ranking knows them only by code."""
        ids = self.event.candidates["id"]
        own = self.cells.by_name["categories"]
        categories = []
        for row in rows:
            if own[row] is None and self.catalog:
                names = self.catalog.categories_of(ids[row])
            else:
                names = list(map(as_text, values_in(own[row])))
            first_spellings: dict[str, str] = {}
            for name in names:
                first_spellings.setdefault(folded(name), name)
            categories.append([name for key, name in first_spellings.items() if key])
        return categories

    def objective(self, name: str) -> Array:
        values = self.cells.objective(name, self.lookup)
        numbers = np.full(self.rows, np.nan)
        numbers[: self.count] = np.fromiter(values, np.float64, self.count)
        return numbers

    def texts(self) -> list[str | None]:
        texts = self.event.candidates.get("text") or [None] * self.count
        if self.event.history:
            texts = texts + (self.event.history.get("text") or [None] * self.shown)[self._recent]
        if self.lookup:
            self.budget.pay(prices.STORED_JSON_BYTE, self.lookup.json_sizes().sum())
        return (self.lookup and self.lookup.fill("text", range(self.rows), texts)) or texts

    def _has_sets(self) -> bool:
        event = self.event
        if "categories" in event.candidates or len(self._reads.sets) > 1:
            return True
        return bool(event.target or self._reads.has_rules or "categories" in (event.history or ()))

    def _coded_cells(self) -> CodedCells:
        """Returns all that must share one set of codes, so that it can be compared.

        That is each set field's value for every row, then the values that the rules look for, and
        then the categories of the event's `target`.
        """
        reads = self._reads
        columns = [self.cells.by_name[name] for name in reads.sets]
        wanted = [values for _, values in reads.wanted]
        target = list(self.event.target or ())
        text = scanner.write([*columns, wanted, target])
        values = len(text) // 2 if len(text) < _SHORT_TEXT else np.count_nonzero(text == ord(","))
        self.budget.pay(prices.SET_VALUE, int(values))
        if "id" not in reads.sets and "id" not in reads.types.values():
            return code_cells(text, before_folding=self._pay_for_folding)
        fields = chain(
            (name for name in reads.sets for _ in range(self.rows)),
            (name for name, _ in reads.wanted),
            ("categories" for _ in target),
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
        is_needed = self.lacking(name) if passes_over_text else ~own.rows_with_any(self.rows)
        found = lookup.numbers(name, kind, is_needed)
        if found is None:
            return own
        stored, doubtful_rows = found
        if len(doubtful_rows):
            self.doubtful[name] = np.append(self.doubtful.get(name, []), doubtful_rows).astype(int)
        rows = np.concatenate((own.rows, stored.rows))
        return Numbers(rows, np.concatenate((own.values, stored.values)))

    def _fill_from(self, lookup: Lookup, given: Vectors | None) -> Array | None:
        """Completes the sets and the numbers, and gives the completed vectors."""
        self.lookup, self.unknown, self.sets = lookup, lookup.unknown, NO_SETS
        if lookup.has_sets:
            # A field may be read as a set, and as each kind of number.
            readings = 1 + len({kind for _, kind in self._reads.numbers})
            self.budget.pay(prices.STORED_VALUE, lookup.value_count() * readings)
        if self._has_sets() or lookup.has_sets:
            self.sets = lookup.sets(self._coded_cells(), self._reads.sets)
        self.numbers = {key: self._completed_numbers(lookup, *key) for key in self._reads.numbers}
        if self._reads.vectors or self.event.query_embedding:
            return lookup.vectors(given, self.budget)
        return given.matrix if given else None

    def _given_vectors(self) -> Vectors | None:
        own = embeddings(self.event.candidates, "candidates", self.budget)
        if not self.event.history:
            return own
        past = embeddings(self.event.history, "history", self.budget)
        if not (known := own or past):
            return None
        dimensions, rows = known.matrix.shape[1], self.rows
        if past and past.matrix.shape[1] != dimensions:
            problem = (
                f"has {past.matrix.shape[1]} dimensions, where the candidates' have {dimensions}"
            )
            raise FieldError(("history", "embedding"), problem)
        self.budget.pay_for_vectors(rows, dimensions, ("history", "embedding"))
        matrix, present = np.zeros((rows, dimensions), np.float32), np.zeros(rows, np.bool_)
        parts = (own, slice(self.count), slice(None)), (past, slice(self.count, None), self._recent)
        for given, into, taken in parts:
            if given:
                matrix[into] = given.matrix[taken]
                present[into] = True if given.present is None else given.present[taken]
        return Vectors(matrix, present)

    def _locate_vector(self, row: int) -> Location:
        if row < self.count:
            return "candidates", "embedding", row
        return "history", "embedding", self._recent.start + row - self.count
