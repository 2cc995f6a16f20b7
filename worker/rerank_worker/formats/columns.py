"""Named fields of the candidates, the history or a catalog's items, whichever way they were sent.

An attribute is checked only here, once something has named it. Until then it may hold any JSON.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
import pydantic
from pydantic import StrictBool, StrictStr, TypeAdapter, ValidationError

from rerank_schemas.candidates import CANDIDATE_FIELDS, OWN_KEYS
from rerank_schemas.meaning import FieldType, Notation, folded_key
from rerank_schemas.values import Attribute, Finite, ListOf, Number
from rerank_worker.config import prices
from rerank_worker.config.budget import Budget
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.errors import FieldError, Location, describe
from rerank_worker.formats import paths
from rerank_worker.formats.declared import with_shortest_decimals
from rerank_worker.formats.numbers import values_in
from rerank_worker.formats.sent import SentEvent, places_of
from rerank_worker.formats.typed.columns import Column, as_list

Columns = Mapping[str, Any]
type Check = Callable[[list[Any]], list[Any]]


def _first_that_fits(union: Any) -> Check:
    in_order: Any = Annotated[union, pydantic.Field(union_mode="left_to_right")]
    return TypeAdapter(in_order).validator.validate_python


# Most columns have one type, which pydantic checks far faster than a union for each cell.
check_attributes = _first_that_fits(
    ListOf[StrictStr | None] | ListOf[StrictBool | None] | ListOf[Attribute | None]
)
# This one makes floats of integers, so it is only for a field that is read as numbers alone.
check_compared = _first_that_fits(
    ListOf[Finite | None] | ListOf[StrictBool | None] | ListOf[Attribute | None]
)
check_objectives = TypeAdapter(ListOf[Number | None]).validator.validate_python


class Unset(Enum):
    """Which of the values that a record gives for an unset field are taken as no value."""

    NONE = auto()
    BLANKS = auto()
    BLANKS_AND_ZEROS = auto()


class Field:
    """One field of every item. Each item has its first value from the places that hold the name.

    Args:
        columns: The checked columns of the items.
        name: The field, as a rule or a similarity names it.
        owner: "candidates" or "history".
        sent: The event that the items came in, if they did.
        places: Where to look for the name, if not where a rule does.
    """

    def __init__(
        self,
        columns: Columns,
        name: str,
        owner: str = "candidates",
        sent: SentEvent | None = None,
        places: tuple[str, ...] = (),
    ) -> None:
        self._columns = columns
        self._name = name
        self._owner = owner
        self._sent = sent
        self._places = places or places_of(name)
        self._count = len(columns["id"])

    def values(self, check: Check = check_attributes, unset: Unset = Unset.NONE) -> list[Any]:
        """Returns each item's checked cell, or None where it has none. Raises `FieldError`."""
        if self._places in (("id",), ("categories",)):
            # The schema has checked these.
            given = as_list(self._columns.get(self._name)) or [None] * self._count
            return self._as_declared(given, self._name, unset)
        merged = None
        for place, cells in self._found(unset):
            checked = self._checked(cells, place, check)
            # A zero looks like a gap too, but this is the quickest test.
            has_gaps = not all(checked)
            if has_gaps and "" in checked:
                checked = [None if cell == "" else cell for cell in checked]
            merged = checked if merged is None else first_given(merged, checked)
            if not has_gaps or None not in merged:
                break
        return merged or [None] * self._count

    def typed(self) -> Column | None:
        """Returns the field's typed column, if it has just one that needs no correction."""
        found = [
            (place, cells) for place in self._places if (cells := self._held(place)) is not None
        ]
        if len(found) != 1 or self._sent is None or self._is_on_its_own_path():
            return None
        ((place, column),) = found
        declared = self._sent.declared(self._owner, place, self._name)
        is_plain = isinstance(column, Column) and not (declared and declared.is_float32)
        return column if is_plain else None

    def in_standard_spelling(
        self,
        cells: list[Any],
        field_type: FieldType | None,
        notation: Notation,
        budget: Budget | None = None,
    ) -> list[Any]:
        """Returns what `values` did, with one spelling for each value of the field's type."""
        if field_type in (None, "text", "id"):
            return cells
        all_values = list(paths.flattened(cells))
        texts = {value for value in all_values if type(value) is str}
        if budget:
            budget.pay(prices.VALUE_AS_TEXT, len(all_values))
            budget.pay(prices.PARSED_VALUE, len(texts))
        notation.survey(texts)
        # Values repeat, so each is read only once. The cache tells `true` from 1 by their types.
        respell = lru_cache(maxsize=None, typed=True)(notation.standard)
        standard: list[Any] = []
        try:
            for cell in cells:
                values = [respell(value, field_type) for value in values_in(cell)]
                standard.append(values if isinstance(cell, list) else next(iter(values), None))
        except ValueError as error:
            problem = f"{error}. Its type is {field_type}, under [types]"
            raise self.error(len(standard), problem) from None
        return standard

    def error(self, row: int, problem: str) -> FieldError:
        """Returns an error at the place from which an item has its value."""
        places = (place for place, cells in self._found() if cells[row] not in (None, ""))
        return FieldError(self._location(next(places, OWN_KEYS), row), problem)

    def _checked(self, cells: list[Any], place: str, check: Check) -> list[Any]:
        try:
            return check(cells)
        except ValidationError as error:
            # The last fault is from the widest member of the union, and ends in the row.
            fault = error.errors()[-1]
            row = next(part for part in fault["loc"] if isinstance(part, int))
            problem = (
                fault["msg"] if fault["type"] == "wrong_type" else describe(error, lambda _: ())
            )
            if _holds_objects(cells[row]):
                problem += f'; name a key inside it, as in "{self._name}.KEY"'
            raise FieldError(self._location(place, row), problem) from None

    def _found(self, unset: Unset = Unset.NONE) -> Iterator[tuple[str, list[Any]]]:
        """Yields each place that has any value, with its cells. The first is mostly enough."""
        for place in self._places:
            cells = self._cells(place)
            if cells and (cells[0] is not None or cells.count(None) < len(cells)):
                yield place, self._as_meant(cells, place, unset)

    def _held(self, place: str) -> Any:
        if place in (*KEYED_FIELDS, OWN_KEYS):
            return keyed(self._columns, place, self._name)
        return self._columns.get(place)

    def _cells(self, place: str) -> list[Any] | None:
        cells: list[Any] | None = as_list(self._held(place))
        if place not in (*KEYED_FIELDS, OWN_KEYS):
            return cells
        if cells is not None and not (isinstance(cells, list) and len(cells) == self._count):
            if isinstance(cells, dict) and self._is_on_its_own_path():
                return None
            problem = f"not a list with a value for each of the {self._count} ids"
            raise FieldError((self._owner, self._name), problem)
        return cells

    def _as_meant(self, cells: list[Any], place: str, unset: Unset) -> list[Any]:
        """Returns a place's cells, corrected by what the mapping and the schema say of them."""
        if self._sent is None:
            return cells
        if place != "categories" and self._is_on_its_own_path():
            cells = without_objects(cells)
        # A Python caller may have taken the cells from an array.
        if type(next((cell for cell in cells if cell is not None), None)) is np.float32:
            return list(map(with_shortest_decimals, cells))
        return self._as_declared(cells, place, unset)

    def _as_declared(self, cells: list[Any], place: str, unset: Unset) -> list[Any]:
        """Returns a place's cells, corrected by what the record's schema says of them."""
        if self._sent is None or self._sent.schema is None:
            return cells
        declared = self._sent.declared(self._owner, place, self._name)
        if declared is None:
            return cells
        no_values = () if unset is Unset.NONE else declared.blanks
        if unset is Unset.BLANKS_AND_ZEROS:
            no_values += declared.zeros
        if no_values:
            cells = [None if cell in no_values else cell for cell in cells]
        return with_shortest_decimals(cells) if declared.is_float32 else cells

    def _is_on_its_own_path(self) -> bool:
        """Returns whether the field is mapped into an object of its name, as `author.handle`."""
        path = self._sent.mapped_path(self._name) if self._sent else None
        return path is not None and self._name in path.split(".")[:-1]

    def _location(self, place: str, row: int) -> Location:
        if place not in KEYED_FIELDS:
            return self._owner, self._name, row
        if isinstance(self._columns[place], list):
            return self._owner, place, row, self._name
        return self._owner, place, self._name, row


def keyed(columns: Columns, holder: str, key: str) -> Any:
    """Returns the unchecked column of one key or path in the attributes, objectives or own keys."""
    held = columns.get(holder)
    if "." not in key:
        if isinstance(held, list):
            return paths.values(held, key)
        return held.get(key) if isinstance(held, dict) else None
    head, _, _ = key.partition(".")
    found = paths.columns(held, [key]).get(key) if isinstance(held, list | dict) else None
    # A path such as `payload.adult` begins at a standard field, which is none of the own keys.
    if found is None and holder == OWN_KEYS and head in CANDIDATE_FIELDS:
        return paths.columns(dict(columns), [key]).get(key)
    return found


def keys_of(columns: Columns) -> Iterator[tuple[str, str]]:
    """Yields each holder with each key that any item has in it."""
    for holder in (*KEYED_FIELDS, OWN_KEYS):
        held = columns.get(holder) or ()
        for key in paths.keys_in(held) if isinstance(held, list) else held:
            if isinstance(key, str):
                yield holder, key


def other_spelling(
    columns: Columns, name: str, cells: list[Any], keys: Iterable[tuple[str, str]] | None = None
) -> tuple[str, str, int] | None:
    """Finds a key such as `Adult`, under which an item whose cell of `adult` is None has a value.

    It tries `keys`, or else all of them. Returns the key's holder, the key, and the item's row.
    """
    for holder, key in keys_of(columns) if keys is None else keys:
        if key == name or folded_key(key) != folded_key(name):
            continue
        others = as_list(keyed(columns, holder, key))
        pairs = zip(cells, others if isinstance(others, list) else (), strict=False)
        for row, (cell, other) in enumerate(pairs):
            if cell is None and other is not None:
                return holder, key, row
    return None


def _holds_objects(cell: Any) -> bool:
    return any(isinstance(inner, dict) for inner in paths.flattened([cell]))


def without_objects(cells: list[Any]) -> list[Any]:
    """Returns the cells with None for each object, and for each list of objects."""
    if set(map(type, cells)).isdisjoint((dict, list)):
        return cells
    return [None if _holds_objects(cell) else cell for cell in cells]


def first_given(first: list[Any], second: list[Any]) -> list[Any]:
    """Returns the cells of `first`, with those of `second` in place of each None."""
    return [other if one is None else one for one, other in zip(first, second, strict=True)]
