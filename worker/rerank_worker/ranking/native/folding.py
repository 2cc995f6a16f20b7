"""Gives one code to all the spellings of a value, such as "Gore" and " gore".

Values first get codes as they were written. Only the distinct ones are then folded, by
`meaning.folded`, and not even those if a glance at their bytes shows that none could change.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rerank_schemas.meaning import folded
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.interner import InternTable, encode, values_of
from rerank_worker.ranking.native.jit import Array, inline, kernel

NO_EXACT_CELLS = np.zeros(0, np.bool_)

_CAPITAL_A = ord("A")
_CAPITAL_Z = ord("Z")
_LAST_ASCII = 127
_BACKSLASH = ord("\\")
_SPACE = ord(" ")
_FULL_STOP = ord(".")


class CodedCells(NamedTuple):
    """Cells of categories or attribute values, in which each value is a code."""

    # These three are as in `scanner.Cells`.
    starts: Array
    forms: Array
    weights: Array
    # By value: its code.
    codes: Array
    # The fields of the `InternTable` that has the spelling of each code.
    table: tuple[Array, ...]
    # Every code is below this. A catalog may have added codes that `table` lacks.
    width: int


def code_cells(
    text: Array,
    is_exact: Array = NO_EXACT_CELLS,
    before_folding: Callable[[int, int], None] = lambda values, size: None,
) -> CodedCells:
    """Returns the cells in a text from `scanner.write`. Values that fold alike have one code.

    `is_exact` marks the cells whose values are not folded, if there are any. Folding is slow, so
    `before_folding` is first told how many distinct values there are, and how many bytes.
    """
    fields, may_change = _code_as_written(text)
    cells = CodedCells._make(fields)
    if not may_change:
        return cells
    table = InternTable(*cells.table)
    distinct = cells.width
    before_folding(distinct, int(table.bounds[distinct]))
    written = values_of(table, np.arange(distinct))
    spellings = list(map(folded, written))
    if spellings == written:
        return cells
    text = scanner.write([spellings, written if len(is_exact) else []])
    return CodedCells._make(_recode(fields, text, is_exact))


@inline
def _may_change(table: InternTable, code: int) -> bool:
    """Returns false only for a value that folding would surely leave as it is."""
    begin = table.bounds[code]
    end = table.bounds[code + 1]
    for byte in table.spelling[begin:end]:
        # Tabs and line breaks are escaped, so they show as a backslash.
        if _CAPITAL_A <= byte <= _CAPITAL_Z or byte > _LAST_ASCII or byte == _BACKSLASH:
            return True
    first = table.spelling[begin]
    last = table.spelling[end - 1]
    return bool(first == _SPACE or last == _SPACE or last == _FULL_STOP)  # noqa: SIM109


@kernel
def codes_to_fold(plain_table: Any, first_code: int) -> Array:
    """Returns the codes, from `first_code` on, of the values that folding may change."""
    table = InternTable(*plain_table)
    codes = np.empty(table.size[0] - first_code, np.int64)
    count = 0
    for code in range(first_code, table.size[0]):
        codes[count] = code
        count += _may_change(table, code)
    return codes[:count]


@kernel
def _code_as_written(text: Array) -> tuple[Any, bool]:
    """Returns the fields of `CodedCells`, and whether folding may change any value."""
    cells, codes, table = encode(text, False)
    may_change = False
    for code in range(table.size[0]):
        may_change = may_change or _may_change(table, code)
    return (cells.starts, cells.forms, cells.weights, codes, table[:], table.size[0]), may_change


@kernel
def _recode(fields: Any, text: Array, is_exact: Array) -> Any:
    """Returns the fields of `CodedCells` after folding. Values that fold to "" are dropped.

    `text` has a cell with the folded spelling of each old code. If any cell `is_exact`, the
    spellings as written follow.
    """
    old = CodedCells(*fields)
    spellings, code_of_spelling, table = encode(text, False)
    old_code_count = old.width
    starts = np.zeros(len(old.starts), np.int64)
    forms = np.empty(len(old.forms), np.uint8)
    weights = np.empty(len(old.weights), np.float32)
    codes = np.empty(len(old.codes), np.int32)
    count = 0
    for cell in range(len(forms)):
        first_spelling = old_code_count if len(is_exact) and is_exact[cell] else 0
        for value in range(old.starts[cell], old.starts[cell + 1]):
            spelling = first_spelling + old.codes[value]
            if spellings.starts[spelling] < spellings.starts[spelling + 1]:
                codes[count] = code_of_spelling[spellings.starts[spelling]]
                if len(weights):
                    weights[count] = old.weights[value]
                count += 1
        starts[cell + 1] = count
        # Blank text must not hide the catalog's value, any more than a null does.
        was_blank = starts[cell] == count and old.starts[cell] < old.starts[cell + 1]
        forms[cell] = scanner.ABSENT if was_blank else old.forms[cell]
    return starts, forms, weights[:count], codes[:count], table[:], table.size[0]
