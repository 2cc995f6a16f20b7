"""A CSV column of categories, or of an attribute's values."""

import re
import unicodedata
from collections.abc import Set
from itertools import filterfalse
from typing import Any

from rerank_worker.formats.tables.cells import BOOLEANS, Cells, are_numbers, read_each
from rerank_worker.formats.tables.headings import Column, Role
from rerank_worker.formats.tables.lists import Separators, bracketed, is_bracketed, shown, split
from rerank_worker.formats.tables.numbers import GAPS

_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]{0,14})\.0+")
_NAMES = {";": "semicolons", ",": "commas", "\n": "line breaks"}


class Values(Cells):
    """One separator holds for the whole column. It is stated, or `|`, or the only one there."""

    wants_survey = True

    def __init__(
        self, column: Column, separators: Separators, sought: Set[str], decimal_commas: bool
    ) -> None:
        """`sought` are the values that rules look for in this column."""
        self._heading, self._separators, self._sought = column.heading, separators, sought
        self._is_read, self._is_categories = bool(column.role), column.role == Role("categories")
        self._decimal_commas = decimal_commas and not self._is_categories
        self._stated = separators.stated(column.heading)
        self._only_numbers, self._any_number = True, False
        self._examples: dict[str, str] = {}  # a cell for each mark that occurs
        self._between_commas: dict[str, str] = {}  # such parts, each with a value that has it

    def survey(self, cells: list[str]) -> None:
        distinct = set(cells)
        if self._only_numbers:
            self._only_numbers = are_numbers(distinct, self._decimal_commas)
            self._any_number = self._any_number or bool(distinct - GAPS - {""})
        if self._stated is not None:
            return
        text = "".join(distinct)
        for mark in "|;,\n" if self._is_categories else "|;,":
            if mark in text and mark not in self._examples:
                having = (cell for cell in cells if mark in cell and not is_bracketed(cell))
                if example := next(having, None):
                    self._examples[mark] = example
        if "," in text and self._is_read and not self._is_categories:
            lists = "|".join(filterfalse(is_bracketed, dict.fromkeys(cells)))
            having = (value for value in lists.split("|") if "," in value)
            self._between_commas |= {part.strip(): v for v in having for part in v.split(",")}

    def read(self, cells: list[str]) -> list[Any]:
        marks = ["|"] if "|" in self._examples else list(self._examples)
        if marks == [","] and not self._is_categories:  # names such as "Doe, Jo" hold commas
            marks = []
        self._rivals = marks if len(marks) > 1 and self._is_read else []
        self._mark = self._stated or (marks[0] if len(marks) == 1 else "")
        self._cut = [value for value in self._sought if self._mark and self._mark in value]
        self._checks = self._stated is None and self._is_read and not self._only_numbers
        numeric = self._only_numbers and self._any_number
        return read_each(self._cell, cells, GAPS if numeric else set())

    def _cell(self, cell: str) -> Any:
        if cell[0] in "[{" and is_bracketed(cell) and self._stated != "":
            found, has_types = bracketed(cell)
            return (found or []) if has_types else list(map(self._value, found))
        if self._rivals or self._cut:
            self._check_cell(cell)
        values = split(cell, self._mark) if self._mark and self._mark in cell else None
        if self._checks and (self._sought or self._between_commas):
            for value in values or [cell]:
                self._check_value(value)
        if values is None:
            return self._value(cell)
        return values if self._is_categories and ".0" not in cell else [*map(self._value, values)]

    def _value(self, text: str) -> str | bool:
        if "," in text and _DECIMAL_COMMA.fullmatch(text) and text not in self._sought:
            dotted = text.replace(",", ".")
            text = dotted if self._decimal_commas or dotted in self._sought else text
        if ".0" in text and (whole := _WHOLE_FLOAT.fullmatch(text)):
            return whole[1]
        return text if self._is_categories else BOOLEANS.get(text.lower(), text)

    def _check_cell(self, cell: str) -> None:
        if here := next((mark for mark in self._rivals if mark in cell), None):
            other = next(mark for mark in self._rivals if mark != here)
            reason = f"the column has {_NAMES[here]}, and also {_NAMES[other]}"
            if self._examples[other] != cell:
                reason += f", as in {shown(self._examples[other])}"
            raise self._separators.ambiguity(self._heading, cell, reason, [*self._rivals, ""])
        composed = unicodedata.normalize("NFC", cell)
        if named := next((value for value in self._cut if value in composed), None):
            reason = f"a rule names {shown(named)}, which {self._mark!r} would cut"
            raise self._separators.ambiguity(self._heading, cell, reason, [""])

    def _check_value(self, value: str) -> None:
        if self._sought:
            self._separators.check_parts(self._heading, value, self._sought, self._mark)
        if whole := self._between_commas.get(value):
            reason = f"it is also between the commas of {shown(whole.strip())}"
            raise self._separators.ambiguity(self._heading, value, reason, [",", self._mark])
