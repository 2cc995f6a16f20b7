"""The values that an event itself gives for each field, in a cell for each of its rows."""

from collections.abc import Mapping
from typing import Any

from rerank_schemas import CandidateList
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
from rerank_worker.formats.numbers import Numbers, UnreadableValue, read_cells
from rerank_worker.formats.sent import SentEvent


class UnusableValue(FieldError):
    """A value that a rule or a type cannot use. `field` is the name that rules know it by."""

    def __init__(self, field: str, error: FieldError) -> None:
        problem = str(error)
        # A message goes to metric events and logs, where these two must not.
        if field.partition(".")[0] in ("text", "payload"):
            problem = "not a value that its rule can use"
        super().__init__(error.location, problem)
        self.field = field


class EventCells:
    """An event's cells: one for each candidate, then one for each `recent` item of the history.

    Attributes:
        by_name: The cells of each field that has been read.
        overridden_zeros: The fields in which the catalog's value has replaced a Protobuf zero.
    """

    def __init__(
        self,
        event: CandidateList,
        sent: SentEvent,
        recent: slice,
        types: Mapping[str, FieldType],
        budget: Budget,
    ) -> None:
        self.by_name: dict[str, list[Any]] = {}
        self.overridden_zeros: set[str] = set()
        self._event = event
        self._sent = sent
        self._recent = recent
        self._types = types
        self._budget = budget

    def read(self, name: str, as_numbers: bool = False) -> None:
        """Checks a field's cells and adds them to `by_name`, unless they are there already."""
        if name not in self.by_name:
            self.by_name[name] = self._cells(name, Unset.NONE, as_numbers)

    def numbers(self, name: str, kind: Kind) -> Numbers:
        """Returns the numbers in a field that has been read."""
        try:
            return read_cells(self.by_name[name], kind, self._sent.notation_of(name), self._budget)
        except UnreadableValue as error:
            count = len(self._event.candidates["id"])
            field, row = Field(self._event.candidates, name, sent=self._sent), error.row
            if self._event.history and row >= count:
                field = Field(self._event.history, name, "history", self._sent)
                row += self._recent.start - count
            raise UnusableValue(name, field.error(row, str(error))) from None

    def objective(self, name: str, lookup: Lookup | None) -> list[Any]:
        """Returns each candidate's value of an objective, from the event or else the catalog."""
        places = ("objectives", OWN_KEYS)
        field = Field(self._event.candidates, name, sent=self._sent, places=places)
        values = field.values(check_objectives)
        if lookup is None:
            return values
        firm = values
        if self._sent.schema:
            firm = field.values(check_objectives, Unset.BLANKS_AND_ZEROS)
        return first_given(lookup.fill("objectives", range(len(firm)), firm, name) or firm, values)

    def give_way_to(self, catalog: Catalog, lookup: Lookup, zeros_win: bool) -> None:
        """Empties the cells that a binary record may have left unset, where the catalog knows more.

        It also fills in the objectives that the catalog does not keep as sets.
        """
        for name, cells in self.by_name.items():
            if self._sent.schema and catalog.knows(name):
                cells = self._without_unset(name, lookup, zeros_win)
            self.by_name[name] = lookup.fill_objective(name, cells)

    def _without_unset(self, name: str, lookup: Lookup, zeros_win: bool) -> list[Any]:
        cells = self.by_name[name]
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
        if self._event.history:
            return cells + self._cells_of("history", name, unset, as_numbers)[self._recent]
        return cells

    def _cells_of(self, owner: str, name: str, unset: Unset, as_numbers: bool) -> list[Any]:
        columns = getattr(self._event, owner)
        field = Field(columns, name, owner, self._sent)
        self._budget.pay(prices.CELL, len(columns["id"]))
        if "." in name:
            self._budget.pay(prices.VALUE_ON_A_PATH, self._budget.record.values)
        field_type = self._types.get(name)
        try:
            if field_type is None:
                return field.values(check_compared if as_numbers else check_attributes, unset)
            notation = self._sent.notation_of(name) or Notation()
            cells = field.values(check_attributes, unset)
            return field.in_standard_spelling(cells, field_type, notation, self._budget)
        except FieldError as error:
            raise UnusableValue(name, error) from None
