"""The values that the events themselves give for each field, in a cell for each row of a batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rerank_schemas.candidates import OWN_KEYS
from rerank_schemas.meaning import FieldType, Kind, Notation
from rerank_worker.catalog import Catalog, Lookup
from rerank_worker.config import prices
from rerank_worker.config.budget import Budget
from rerank_worker.errors import FieldError
from rerank_worker.formats.columns import (
    Field,
    Unset,
    check_attributes,
    check_compared,
    check_objectives,
    first_given,
)
from rerank_worker.formats.events import EventBatch
from rerank_worker.formats.numbers import Numbers, UnreadableValue, plain_numbers, read_cells
from rerank_worker.formats.typed.arrays import as_floats, as_json, has_gaps
from rerank_worker.formats.typed.columns import Column
from rerank_worker.pipeline.rows import Rows


class UnusableValue(FieldError):
    """A value that a rule or a type cannot use. `field` is the name that rules know it by."""

    def __init__(self, field: str, error: FieldError) -> None:
        problem = str(error)
        # A message goes to metric events and logs, where these two must not.
        if field.partition(".")[0] in ("text", "payload"):
            problem = "not a value that its rule can use"
        super().__init__(error.location, problem)
        self.field = field


class Cells:
    """A batch's cells, in column order. A field is read and checked when it is first asked for.

    Attributes:
        overridden_zeros: The fields in which the catalog's value has replaced a Protobuf zero.
    """

    def __init__(
        self, batch: EventBatch, rows: Rows, types: Mapping[str, FieldType], budget: Budget
    ) -> None:
        self.overridden_zeros: set[str] = set()
        self._by_name: dict[str, list[Any]] = {}
        self._batch = batch
        self._rows = rows
        # The events of a batch have one mapping and one schema, so any of them can speak for all.
        self._sent = batch.events[0].sent
        self._types = types
        self._budget = budget

    def of(self, name: str, as_numbers: bool = False) -> list[Any]:
        """Returns a field's checked cells, with None wherever an item has no value."""
        if name not in self._by_name:
            self._by_name[name] = self._cells(name, Unset.NONE, as_numbers)
        return self._by_name[name]

    def has_gaps(self, name: str) -> bool:
        """Returns whether some row may have no value of a field."""
        typed = None if self._rows.recent else self._typed(name)
        return has_gaps(typed) if typed else None in self.of(name)

    def to_write(self, name: str) -> list[Any]:
        """Returns a field's cells as one or two columns for `scanner.write`."""
        typed = self._typed(name)
        text = as_json(typed, keeps_empty=name == "id") if typed else None
        return [self.of(name)] if text is None else [text, self._recent_cells(name, Unset.NONE)]

    def numbers(self, name: str, kind: Kind) -> Numbers:
        """Returns the numbers in a field."""
        typed = self._typed(name) if kind == "number" and not self._rows.recent else None
        floats = as_floats(typed) if typed else None
        if floats is not None and not np.isinf(floats).any():
            return Numbers(np.arange(len(floats)), floats)
        cells = self.of(name, as_numbers=True)
        numbers = plain_numbers(cells, kind)
        if numbers is not None:
            return numbers
        # How a number or a date is written is told from its own event's values, and no other's.
        parts = [self._read_texts(name, kind, event) for event in range(len(self._batch.events))]
        return Numbers(*map(np.concatenate, zip(*parts, strict=True)))

    def objective(self, name: str, lookup: Lookup | None) -> list[Any]:
        """Returns each candidate's value of an objective, from its event or else the catalog."""
        places = ("objectives", OWN_KEYS)
        field = Field(self._batch.candidates, name, sent=self._sent, places=places)
        values = field.values(check_objectives)
        if lookup is None:
            return values
        firm = values
        if self._sent.schema:
            firm = field.values(check_objectives, Unset.BLANKS_AND_ZEROS)
        return first_given(lookup.fill("objectives", range(len(firm)), firm, name) or firm, values)

    def give_way_to(self, name: str, catalog: Catalog, lookup: Lookup, zeros_win: bool) -> None:
        """Empties the cells that a binary record may have left unset, where the catalog knows more.

        It also fills in an objective that the catalog does not keep as sets.
        """
        if catalog.knows(name):
            cells = (
                self._without_unset(name, lookup, zeros_win) if self._sent.schema else self.of(name)
            )
            self._by_name[name] = lookup.fill_objective(name, cells)

    def _typed(self, name: str) -> Column | None:
        """Returns the candidates' typed column of a field, if it can be used as it is."""
        if self._sent.schema is None or name in self._by_name or name in self._types:
            return None
        self._budget.pay(prices.CELL, self._rows.candidates)
        return Field(self._batch.candidates, name, sent=self._sent).typed()

    def _read_texts(self, name: str, kind: Kind, event: int) -> Numbers:
        rows = self._rows.of_event(event)
        cells = list(map(self._by_name[name].__getitem__, rows.tolist()))
        try:
            own = read_cells(cells, kind, self._sent.notation_of(name), self._budget)
        except UnreadableValue as error:
            owner, index = self._rows.place_of(int(rows[error.row]))
            field = Field(getattr(self._batch, owner), name, owner, self._sent)
            raise UnusableValue(name, field.error(index, str(error))) from None
        return Numbers(rows[own.rows], own.values)

    def _without_unset(self, name: str, lookup: Lookup, zeros_win: bool) -> list[Any]:
        cells = self.of(name)
        without_blanks = self._cells(name, Unset.BLANKS)
        firm = without_blanks if zeros_win else self._cells(name, Unset.BLANKS_AND_ZEROS)
        if firm == cells:
            return cells
        # For an item that the catalog lacks, the value that it would have given is in doubt.
        gives_way = lookup.has_values(name)
        if lookup.unknown is not None:
            gives_way |= lookup.unknown
        kept = [
            firm_cell if yields else cell
            for cell, firm_cell, yields in zip(cells, firm, gives_way.tolist(), strict=True)
        ]
        if firm != without_blanks and kept != cells:
            self.overridden_zeros.add(name)
        return kept

    def _cells(self, name: str, unset: Unset, as_numbers: bool = False) -> list[Any]:
        cells = self._cells_of("candidates", name, unset, as_numbers)
        if self._batch.history:
            return cells + self._recent_cells(name, unset, as_numbers)
        return cells

    def _recent_cells(self, name: str, unset: Unset, as_numbers: bool = False) -> list[Any]:
        if not self._batch.history:
            return []
        return self._rows.recent_of(self._cells_of("history", name, unset, as_numbers))

    def _cells_of(self, owner: str, name: str, unset: Unset, as_numbers: bool) -> list[Any]:
        columns = getattr(self._batch, owner)
        field = Field(columns, name, owner, self._sent)
        self._budget.pay(prices.CELL, len(columns["id"]))
        if "." in name:
            self._budget.pay(prices.VALUE_ON_A_PATH, self._budget.record.values)
        field_type = self._types.get(name)
        try:
            if field_type is None:
                return field.values(check_compared if as_numbers else check_attributes, unset)
            cells = field.values(check_attributes, unset)
            standard = []
            for own in self._rows.parts_of(owner):
                notation = self._sent.notation_of(name) or Notation()
                standard += field.in_standard_spelling(
                    cells[own], field_type, notation, self._budget
                )
        except FieldError as error:
            raise UnusableValue(name, error) from None
        return standard
