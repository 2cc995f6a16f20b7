"""Storage for the fields in which an item has a set of values: categories and attributes."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from rerank_schemas.meaning import FieldType, Kind, Notation, folded
from rerank_worker.catalog import kernels
from rerank_worker.catalog.growth import grow
from rerank_worker.catalog.interner import Interner
from rerank_worker.catalog.readings import PartialReading, Reading
from rerank_worker.catalog.runs import joined_runs
from rerank_worker.errors import FieldError, path_of
from rerank_worker.formats.columns import Columns, Field, keys_of, other_spelling
from rerank_worker.formats.numbers import Numbers
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.folding import CodedCells, codes_to_fold
from rerank_worker.ranking.native.jit import Array

# This estimate covers a value's code and its share of the interner.
_BYTES_PER_VALUE = 32
# This stands in for the folded code of a value that has nothing but spaces.
BLANK = -1


class CheckedValues(NamedTuple):
    """Some items' values of every field, as `scanner.write` has them; and the fields they have."""

    text: Array
    fields: set[str]


class SetFields:
    """Each item's values of each field, as a run of codes in one shared array.

    Values are kept as they were written, and are folded and read as numbers only on the side.

    Attributes:
        fields: The names of the fields that are kept.
        known_fields: Those of them whose key some item has had.
        values: The code of each distinct value, shared by all fields.
        folded_codes: By code, the code of that value's folded spelling.
        spans: By row and field, the begin and the size of a run in `codes`.
        codes: All the runs. A replaced item's runs stay until a compaction.
        weights: The weight of each entry of `codes`. It is empty until some item has weights.
        readings: By field and kind, the whole columns that rules have needed as numbers so far.
        sound_readings: Those of them that were found to have no fault, in a catalog from a file.
    """

    def __init__(self, fields: Iterable[str], types: Mapping[str, FieldType]) -> None:
        self.fields = [field for field in dict.fromkeys(fields) if field not in ("id", "score")]
        self.known_fields: set[str] = set()
        self.values = Interner()
        self.folded_codes = np.zeros(0, np.int32)
        self.spans = np.zeros((1, len(self.fields), 2), np.int32)
        self.codes = np.zeros(0, np.int32)
        self.weights = np.zeros(0, np.float32)
        self.readings: dict[tuple[str, Kind], Reading] = {}
        self.sound_readings: set[tuple[str, Kind]] = set()
        self._partial_readings: dict[tuple[str, Kind], PartialReading] = {}
        self._types = types
        self._notations = {field: Notation() for field in self.fields}
        self._codes_used = 0
        # This is scratch space for `kernels.overlay_sets`.
        self._local_of = np.zeros(1, np.int32)

    @property
    def bytes_taken(self) -> int:
        """An estimate of the memory in use, which includes the runs of replaced items."""
        return self._codes_used * _BYTES_PER_VALUE

    def adopt(
        self, values: Interner, folded_codes: Array, spans: Array, codes: Array, weights: Array
    ) -> None:
        """Takes these arrays as its contents. They have no spare room, and may be read-only."""
        self.values = values
        self.folded_codes = folded_codes
        self.spans = spans
        self.codes = codes
        self.weights = weights
        self._codes_used = len(codes)
        self._local_of = np.zeros(len(values) + 1, np.int32)

    def bytes_of(self, rows: Array) -> int:
        """Returns an estimate of the memory that these rows take."""
        return int(self.spans[rows, :, 1].sum()) * _BYTES_PER_VALUE

    def read(self, items: Columns) -> CheckedValues:
        """Returns the items' values for `put`. Raises `FieldError` for a bad one."""
        columns = []
        keys = {*items, *(key for _, key in keys_of(items))}
        for name in self.fields:
            field = Field(items, name)
            cells = field.values()
            if cells.count(None) < len(cells):
                keys.add(name)
            if None in cells and (found := other_spelling(items, name, cells)):
                holder, key, row = found
                raise FieldError(("candidates", holder, row, key), f"spell it {path_of([name])}")
            notation = self._notations[name]
            columns.append(field.in_standard_spelling(cells, self._types.get(name), notation))
        return CheckedValues(scanner.write(columns), keys.intersection(self.fields))

    def make_room(self, checked: CheckedValues) -> None:
        """Does the slow part of `put` ahead of it. Look-ups may go on meanwhile."""
        # Each value may bring its folded spelling too.
        self.values.make_room(checked.text, are_ids=False, times=2)

    def put(self, rows: Array, checked: CheckedValues, row_count: int) -> None:
        """Stores what `read` returned at `rows` of a catalog of `row_count`."""
        first_new_code = len(self.values)
        cells, codes = self.values.add(checked.text, are_ids=False)
        fold_values(self.values, self.folded_codes, first_new_code)
        # A value that folds to nothing, as " " does, is no value.
        is_value = self.folded_codes[codes] != BLANK
        starts = np.append(0, is_value.cumsum())[cells.starts]
        begin = self._codes_used
        end = begin + starts[-1]
        grow(self.spans, row_count)
        grow(self._local_of, len(self.values) + 1)
        grow(self.codes, end)
        # The cells come field by field, and `spans` is row by row.
        spans = np.column_stack((starts[:-1] + begin, np.diff(starts)))
        self.spans[rows] = spans.reshape(len(self.fields), len(rows), 2).swapaxes(0, 1)
        self.codes[begin:end] = codes[is_value]
        if len(cells.weights) or len(self.weights):
            grow(self.weights, len(self.codes))
            self.weights[begin:end] = cells.weights[is_value] if len(cells.weights) else 0
        self._codes_used = int(end)
        self.known_fields |= checked.fields
        for (field, _), reading in self.readings.items():
            reading.add(self.values, self.distinct_codes(field, rows))

    def overlay(self, cells: CodedCells, rows: Array, fields: Sequence[str]) -> CodedCells:
        """Returns a batch's cells, with those of `rows` in place of the null ones."""
        indices = [self.fields.index(name) if name in self.fields else -1 for name in fields]
        is_exact = [self._types.get(name) == "id" for name in fields]
        # The slice turns a named tuple into a plain one.
        values = (self.values.table[:], self.values.seed, self.folded_codes)
        runs = (self.spans, self.codes, self.weights)
        columns = np.array([indices, is_exact])
        merged = kernels.overlay_sets(cells[:], rows, columns, values, runs, self._local_of)
        return CodedCells._make(merged)

    def has_values(self, field: str, rows: Array) -> Array:
        """Returns a mask of the `rows` that have any value of a field."""
        if field not in self.fields:
            return np.zeros(len(rows), np.bool_)
        return np.asarray(self.spans[rows, self.fields.index(field), 1] > 0)

    def values_of(self, row: int, field: str) -> list[str]:
        """Returns one item's distinct values of a field."""
        begin, size = self.spans[row, self.fields.index(field)]
        return list(dict.fromkeys(self.values.names(self.codes[begin : begin + size])))

    def column(self, field: str, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Returns how many values each row has in a field, and all their codes, row after row."""
        begins, sizes = self.spans[rows, self.fields.index(field)].T
        return sizes, self.codes[_indices_in(begins, sizes)]

    def distinct_codes(self, field: str, rows: Array | slice = slice(None)) -> Array:
        """Returns the codes of the values that these rows have in a field, in ascending order."""
        _, codes = self.column(field, rows)
        # `np.unique` would hold the GIL throughout, where sorting releases it.
        codes = np.sort(codes)
        return np.asarray(codes[np.diff(codes, prepend=-1) > 0])

    def reading(self, field: str, kind: Kind) -> Reading:
        """Returns a field's values as numbers. The first call for them reads the whole column."""
        if (field, kind) not in self.readings:
            reading = Reading(kind)
            reading.add(self.values, self.distinct_codes(field))
            self.readings[field, kind] = reading
        return self.readings[field, kind]

    def has_numbers_at_hand(self, field: str, kind: Kind, rows: Array) -> bool:
        """Returns whether `numbers` can answer for these rows without reading the whole column."""
        if field not in self.fields or (field, kind) in self.readings:
            return True
        _, codes = kernels.gather_codes(self.spans, self.fields.index(field), self.codes, rows)
        return self._reading_at_hand(field, kind, codes) is not None

    def numbers(self, field: str, kind: Kind, rows: Array) -> tuple[Numbers, Array]:
        """Returns a field's numbers by their places in `rows`, and the code of each one's value."""
        places, codes = kernels.gather_codes(self.spans, self.fields.index(field), self.codes, rows)
        reading = self._reading_at_hand(field, kind, codes) or self.reading(field, kind)
        return Numbers(places, reading.by_code.take(codes)), codes

    def describe_fault(self, field: str, kind: Kind, code: int) -> str:
        """Returns why a rule cannot use a value that `Numbers.faults` marked."""
        reading = self._reading_at_hand(field, kind, np.array([code])) or self.reading(field, kind)
        return reading.describe_fault(self.values.name(code))

    def compacted(self, rows: Array) -> Self:
        """Returns a store of just these rows and their values. This one is left as it is."""
        spans = self.spans.take(rows, axis=0)
        begins = spans[..., 0]
        sizes = spans[..., 1]
        codes = joined_runs(self.codes, begins, sizes)
        weights = np.zeros(0, np.float32)
        if len(self.weights):
            weights = joined_runs(self.weights, begins, sizes)
        spans[..., 0] = _running_totals(sizes).reshape(sizes.shape) - sizes

        in_use = np.zeros(len(self.values), np.bool_)
        in_use[codes] = True
        in_use[self.folded_codes[np.flatnonzero(in_use)]] = True
        old_codes = np.flatnonzero(in_use)
        new_code_of = _running_totals(in_use) - 1
        folded_codes = new_code_of[self.folded_codes[old_codes]]

        kept = copy(self)
        kept.readings = {key: reading.subset(old_codes) for key, reading in self.readings.items()}
        kept._partial_readings = {}
        kept.adopt(self.values.subset(old_codes), folded_codes, spans, new_code_of[codes], weights)
        return kept

    def _reading_at_hand(
        self, field: str, kind: Kind, codes: Array
    ) -> Reading | PartialReading | None:
        """Returns a reading that has these values, or None if that takes the whole column."""
        key = field, kind
        if key in self.readings:
            return self.readings[key]
        if key not in self._partial_readings:
            is_standard = self._types.get(field) in ("number", "date")
            self._partial_readings[key] = PartialReading(kind, len(self.values), is_standard)
        partial = self._partial_readings[key]
        return partial if partial.try_to_add(self.values, codes) else None


def fold_values(values: Interner, folded_codes: Array, first_code: int) -> None:
    """Adds the folded spelling of each value from `first_code` on, and notes it in `folded_codes`.

    That array is grown in place. A value that folds to "" gets BLANK.
    """
    codes = codes_to_fold(values.table[:], first_code)
    spellings = list(map(folded, values.names(codes)))
    cells, spelling_codes = values.add(scanner.write([spellings]), are_ids=False)
    grow(folded_codes, len(values))
    folded_codes[first_code : len(values)] = np.arange(first_code, len(values))
    folded_codes[codes] = BLANK
    folded_codes[codes[np.diff(cells.starts) > 0]] = spelling_codes


def _running_totals(counts: Array) -> Array:
    """Returns the flat cumulative sum. NumPy would hold the GIL if it had to convert as it adds."""
    return counts.astype(np.int32).ravel().cumsum(dtype=np.int32)


def _indices_in(begins: Array, sizes: Array) -> Array:
    """Returns every index in these spans, span after span."""
    return np.asarray(np.repeat(begins - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum()))
