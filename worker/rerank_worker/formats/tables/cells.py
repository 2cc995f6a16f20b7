"""What the text in a CSV column means.

Each kind of column looks at all its cells in a first pass over the file, and reads them in a
second. An empty cell is None.
"""

import math
import re
from collections.abc import Callable, Set
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import orjson

from rerank_worker.formats.tables import numbers
from rerank_worker.formats.tables.lists import bracketed, is_bracketed, shown, split
from rerank_worker.formats.tables.numbers import GAPS

BOOLEANS = {"true": True, "false": False}
_ROUNDED = re.compile(r"[0-9][.,][0-9]+(?:E|e(?=\+[1-9][0-9]))\+[0-9]+")
_WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]{0,18})\.0")
_KEPT_AS_TEXT = re.compile(r'="(.*)"')  # how exports stop a spreadsheet from dropping zeros
_BASE64 = re.compile(r"[A-Za-z0-9+/]{6,}={0,2}")
_MOST_EXACT_FLOAT = 2**53


class CellError(ValueError):
    def __init__(self, cell: str, problem: object) -> None:
        super().__init__(str(problem))
        self.cell = cell


class Cells:
    """A column whose cells each speak for themselves."""

    wants_survey = False

    def __init__(self, read: Callable[[str], Any] = str, gaps: Set[str] = frozenset()) -> None:
        self._read, self._gaps = read, gaps

    def survey(self, cells: list[str]) -> None:
        """Takes note of some cells, before any is read."""

    def read(self, cells: list[str]) -> list[Any]:
        """Raises `CellError`."""
        if self._read is str:
            return [cell or None for cell in cells]
        return read_each(self._read, cells, self._gaps)


def read_each(read: Callable[[str], Any], cells: list[str], gaps: Set[str]) -> list[Any]:
    meanings: dict[str, Any] = dict.fromkeys(cells)  # values repeat, and are read only once
    try:
        for cell in meanings:
            if cell and cell not in gaps:
                meanings[cell] = read(cell)
    except ValueError as error:
        raise CellError(cell, error) from None
    return list(map(meanings.__getitem__, cells))


def are_numbers(cells: Set[str], decimal_commas: bool = False) -> bool:
    """Whether there is nothing but numbers and gaps."""
    given = cells - GAPS - {""}
    try:
        list(map(float, (cell.replace(",", ".") for cell in given) if decimal_commas else given))
    except ValueError:
        return False
    return True


class Ids(Cells):
    def read(self, cells: list[str]) -> list[Any]:
        distinct, text = set(cells), "".join(cells)
        has_gaps = not GAPS.isdisjoint(distinct) and distinct - GAPS and are_numbers(distinct)
        if has_gaps or "" in distinct or any(mark in text for mark in ".,="):
            return read_each(_id, cells, GAPS if has_gaps else set())
        return cells


def _id(cell: str) -> str:
    whole = _WHOLE_FLOAT.fullmatch(cell)
    if _ROUNDED.fullmatch(cell) or (whole and abs(int(whole[1])) >= _MOST_EXACT_FLOAT):
        raise ValueError("a spreadsheet has rounded this id; format the column as text")
    return found[1] if (found := whole or _KEPT_AS_TEXT.fullmatch(cell)) else cell


class Numbers(Cells):
    def __init__(self, decimal_commas: bool, words: dict[str, Any] | None = None) -> None:
        """`words` are what may stand in a number's place, by their lower case."""
        self._decimal_commas, self._words = decimal_commas, words or {}

    def read(self, cells: list[str]) -> list[Any]:
        with suppress(ValueError):  # nearly every column is plain
            if math.isfinite(sum(plain := list(map(float, cells)))):
                return plain
        marks: set[str] = set()
        if "," in "".join(cells):
            marks = numbers.decimal_marks(filter(None, set(cells)))
        return read_each(partial(self._number, marks), cells, GAPS)

    def _number(self, marks: set[str], cell: str) -> Any:
        if self._words and cell.lower() in self._words:
            return self._words[cell.lower()]
        if "," not in cell:
            return numbers.number(None if "," in marks else ".", cell)
        return numbers.number("," if self._decimal_commas and "." not in marks else None, cell)


class Dates(Cells):
    wants_survey = True

    def __init__(self) -> None:
        self._orders: set[str] = set()

    def survey(self, cells: list[str]) -> None:
        self._orders |= numbers.date_orders(set(cells))

    def read(self, cells: list[str]) -> list[Any]:
        order = min(self._orders) if len(self._orders) == 1 else None
        return read_each(partial(numbers.iso_date, order), cells, GAPS)


class Several(Cells):
    """Numbers or dates, of which a cell may have more than one, as in `38|40`."""

    def __init__(self, each: Cells, stated_mark: str | None) -> None:
        self._each, self.wants_survey = each, each.wants_survey
        self._marks = ["|", ";"] if stated_mark is None else list(filter(None, [stated_mark]))

    def survey(self, cells: list[str]) -> None:
        self._each.survey([part for cell in set(cells) for part in self._parts(cell)])

    def read(self, cells: list[str]) -> list[Any]:
        text = "".join(cells)
        if not any(mark in text for mark in (*self._marks, "[", "{")):
            return self._each.read(cells)
        parts = list(map(self._parts, cells))
        try:
            values = iter(self._each.read(list(chain.from_iterable(parts))))
        except CellError as error:
            having = (cell for cell, own in zip(cells, parts, strict=True) if error.cell in own)
            raise CellError(next(having), error) from None
        found = ([v for v in islice(values, len(own)) if v is not None] for own in parts)
        return [(each[0] if len(each) == 1 else each or None) for each in found]

    def _parts(self, cell: str) -> list[str]:
        if is_bracketed(cell):
            with suppress(ValueError):
                return [str(value) for value in bracketed(cell)[0]]
        return next((split(cell, mark) for mark in self._marks if mark in cell), [cell])


def embedding(cell: str) -> list[float] | str:
    if _BASE64.fullmatch(cell) and cell.strip("0123456789+eE"):
        return cell
    text = cell.strip("[]{}() ").replace(";", " ").replace("|", " ")
    # Commas are decimal marks only where something else stands between the numbers.
    if "." in text or ", " in text or len(text.split()) == 1:
        text = text.replace(",", " ")
    try:
        return list(map(float, text.replace(",", ".").replace("\u2212", "-").split()))
    except ValueError:
        cause = "; NumPy cut it short as it printed it" * ("..." in cell)
        raise ValueError(f"not a list of numbers or base64{cause}") from None


def json_object(cell: str) -> Any:
    if not is_bracketed(cell) or not isinstance(found := bracketed(cell)[0], dict):
        raise ValueError(f"{shown(cell)} is not a JSON object")
    return found


def payload(cell: str) -> Any:
    """A JSON object or array; anything else is text."""
    try:
        return orjson.loads(cell) if is_bracketed(cell) else cell
    except orjson.JSONDecodeError:
        return cell
