"""A field's values as the numbers that rules compare. Dates and flags become numbers too."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from rerank_schemas.meaning import Kind, Notation, as_text
from rerank_worker.config import prices
from rerank_worker.config.budget import Budget
from rerank_worker.ranking.native.jit import Array

# This stands for a value that is not of the kind that a rule needs. No real value is infinite.
UNREADABLE = math.inf

_NUMBER_TYPES = {int, float, NoneType}
# Cells of these types are numbers of each kind as they are.
_TYPES_TAKEN_AS_THEY_ARE: dict[Kind, set[type]] = {
    "number": _NUMBER_TYPES,
    "amount": _NUMBER_TYPES,
    "flag": {bool, NoneType},
}
_WHAT_THE_RULE_DOES: dict[Kind, str] = {
    "number": "compares it with a number",
    "amount": "adds it up",
    "date": "compares it with a date",
    "flag": "says true or false",
    "if number": "names a number",
    "if date": "names a date",
}


class Numbers(NamedTuple):
    """A field's numbers, each with its item's row. An item may have several, and NaN is none."""

    rows: Array
    values: Array

    def rows_with(self, is_match: Array, row_count: int) -> Array:
        """Returns a mask of the rows that have any value for which `is_match` is true."""
        mask = np.zeros(row_count, np.bool_)
        mask[self.rows[is_match]] = True
        return mask

    def rows_with_any(self, row_count: int) -> Array:
        """Returns a mask of the rows that have a value."""
        return self.rows_with(~np.isnan(self.values), row_count)

    def faults(self, kind: Kind) -> Array:
        """Returns a mask of the values that a rule which reads this kind cannot use."""
        is_fault: Array = self.values == UNREADABLE
        if kind == "amount":
            is_fault |= self.values < 0
            is_fault[1:] |= self.rows[1:] == self.rows[:-1]
        return is_fault


class UnreadableValue(ValueError):
    """A value in one row that a rule cannot use."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def values_in(cell: Any) -> list[Any]:
    """Returns the values of a cell, which has none, one, a list of them, or their weights."""
    if isinstance(cell, dict):
        return [value for value, weight in cell.items() if weight]
    if isinstance(cell, list):
        return [value for value in cell if value is not None]
    return [] if cell is None else [cell]


def plain_numbers(cells: list[Any], kind: Kind) -> Numbers | None:
    """Returns the numbers in a checked column, if none needs reading and none is at fault."""
    cell_types = set(map(type, cells))
    if kind == "if number" and cell_types <= _NUMBER_TYPES:
        # A real number has only one spelling, by which the rule finds it.
        return Numbers(np.zeros(0, np.int64), np.zeros(0))
    if not cell_types <= _TYPES_TAKEN_AS_THEY_ARE.get(kind, {NoneType}):
        return None
    numbers = Numbers(np.arange(len(cells)), np.array(cells, np.float64))
    return None if kind == "amount" and numbers.faults(kind).any() else numbers


def read_cells(
    cells: list[Any], kind: Kind, notation: Notation | None = None, budget: Budget | None = None
) -> Numbers:
    """Returns the numbers in a checked column. Raises `UnreadableValue` for the first fault.

    `notation` is that of the table from which the cells were taken, if they are not all of it.
    """
    numbers = plain_numbers(cells, kind)
    if numbers is not None:
        return numbers
    rows = np.arange(len(cells))
    values: Iterable[Any] = cells
    if set(map(type, cells)) != {str}:
        values_by_row = list(map(values_in, cells))
        rows = rows.repeat(list(map(len, values_by_row)))
        values = map(as_text, chain.from_iterable(values_by_row))
    if budget:
        budget.pay(prices.VALUE_AS_TEXT, len(rows))
    texts = list(values)
    notation = notation or Notation()
    numbers = Numbers(rows, read_texts(texts, kind, notation, budget))
    is_fault = numbers.faults(kind)
    if is_fault.any():
        first = int(is_fault.argmax())
        raise UnreadableValue(int(rows[first]), describe_fault(texts[first], kind, notation))
    return numbers


def read_texts(
    texts: Sequence[str], kind: Kind, notation: Notation, budget: Budget | None = None
) -> Array:
    """Surveys the texts, and returns the number that each spells, or else UNREADABLE."""
    plain = notation.read_plain(texts, kind)
    if plain is not None:
        return np.array(plain, np.float64)
    # Texts repeat, so each distinct one is read only once.
    number_of = dict.fromkeys(texts, UNREADABLE)
    if budget:
        budget.pay(prices.PARSED_VALUE, len(number_of))
    if kind != "flag":
        notation.survey(number_of)
    for text in number_of:
        try:
            number_of[text] = notation.read(text, kind)
        except ValueError:
            continue
    return np.fromiter(map(number_of.__getitem__, texts), np.float64, len(texts))


def describe_fault(text: str, kind: Kind, notation: Notation) -> str:
    """Returns why a rule cannot use a value that `Numbers.faults` marked, and what to write."""
    try:
        notation.read(text, kind)
        problem = "it has several values, and may have only one"
    except ValueError as error:
        problem = str(error)
    return f"{problem} (a rule {_WHAT_THE_RULE_DOES[kind]})"
