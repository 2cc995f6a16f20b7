"""Arguments from NumPy, pandas, Polars, Arrow or plain Python, made fit for the kernels.

Kernels check no bounds, so every length and type is checked here. None of the frame libraries is
imported: their objects are known by their methods. Rows go by position, whatever their index.
"""

import math
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rerank_schemas.categories import CategoriesColumn
from rerank_worker.errors import InputError, describe
from rerank_worker.ranking.bitsets import Bitsets, pack
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.folding import code_cells
from rerank_worker.ranking.native.jit import Array

_CATEGORIES_COLUMN: TypeAdapter[list[Any]] = TypeAdapter(CategoriesColumn)
_COLLECTIONS = (list, tuple, set, frozenset)
_PLAIN_TYPES = {list, str, int, float, type(None)}
_NOT_FRAMES = (np.ndarray, list)
# These are NumPy's codes for booleans, signed and unsigned integers, and floats.
_NUMERIC_KINDS = "biuf"
# Objects and strings may hold numbers too. A cast would drop part of a complex number or a date.
_CASTABLE_KINDS = _NUMERIC_KINDS + "OUS"


def numeric_array(argument: Any, dtype: type | None, dimensions: int, name: str) -> Array:
    """Returns the argument as a contiguous, aligned and writable array, as the kernels need.

    A `dtype` of None keeps the argument's own. Raises an `InputError` that starts with `name`.
    """
    columns = _frame_columns(argument)
    if columns is not None and len(columns) == 1:
        (argument,) = columns
    try:
        array = _cast(argument, dtype)
    except ValueError, TypeError, OverflowError, RuntimeError, NotImplementedError:
        raise InputError(f"{name}: not a regular array of numbers") from None
    if dimensions == 2 and array.ndim == 1:
        if not len(array):
            array = array.reshape(0, 0)
        elif columns:
            # A frame with one column of numbers is a matrix with one column.
            array = array[:, None]
    if array.ndim != dimensions:
        raise InputError(f"{name}: has {array.ndim} dimensions, and needs {dimensions}")
    return array if array.flags.carray else array.copy()


def _cast(argument: Any, dtype: type | None) -> Array:
    """Returns the argument as an array of `dtype`, with NaN for each masked entry."""
    array = np.asarray(argument)
    if array.dtype == object and array.size:
        # This is a column of lists, or of mixed types.
        array = np.asarray(array.tolist())
    if array.dtype.kind not in _CASTABLE_KINDS:
        raise TypeError
    if isinstance(argument, np.ma.MaskedArray):
        array = np.where(argument.mask, np.nan, array)
    if array.dtype == dtype:
        return array
    # An overflow gives an infinity, which the caller refuses.
    with np.errstate(over="ignore"):
        return array.astype(dtype or array.dtype, order="C")


def category_sets(categories: Any, count: int, layout: Array) -> Bitsets:
    """Returns the set of categories of each of `count` items, or raises `InputError`."""
    cells = _cells(categories)
    if cells is None or len(cells) != count:
        raise InputError(f"categories: needs one entry for each of the {count} scores")
    try:
        checked = _checked_cells(cells)
    except InputError:
        # Converting each value is slow, so it waits until the cells have failed as they are.
        checked = _checked_cells(list(map(_plain_cell, cells)))
    sets, _ = pack(layout, code_cells(scanner.write([checked])), 1)
    return sets


def _checked_cells(cells: list[Any]) -> list[Any]:
    try:
        return _CATEGORIES_COLUMN.validate_python(cells)
    except ValidationError as error:
        raise InputError(describe(error, lambda fault: ("categories", *fault["loc"]))) from None


def _cells(categories: Any) -> list[Any] | None:
    """Returns each item's category or list of categories, or None if the argument has no rows."""
    columns = _frame_columns(categories)
    if columns is not None:
        return _frame_cells(categories, columns)
    if isinstance(categories, str | bytes | Mapping | set | frozenset):
        return None
    if not isinstance(categories, Sized):
        return None
    match getattr(categories, "ndim", 1):
        case 1:
            return list(_to_python(categories))
        case 2:
            return _matrix_cells(np.asarray(categories))
    return None


def _frame_cells(frame: Any, columns: list[Any]) -> list[Any]:
    """Returns each row's categories from a frame: one column, multi-hot columns or text columns."""
    if len(columns) == 1 and np.asarray(columns[0]).dtype != bool:
        return list(_to_python(columns[0]))

    arrays = [np.asarray(column) for column in columns]
    if all(array.ndim == 1 for array in arrays):
        column_flags = [_as_flags(array) for array in arrays]
        if all(flags is not None for flags in column_flags):
            by_column = np.array(column_flags, bool).reshape(len(columns), len(frame))
            return _multi_hot_cells(by_column.T)

    column_cells = [map(_plain_cell, _to_python(column)) for column in columns]
    rows = zip(*column_cells, strict=True)
    cells = [[value for cell in row for value in cell] for row in rows]
    # Numbers could be counts, weights or codes, and one column's 1 is not another's.
    if not all(isinstance(value, str) for cell in cells for value in cell):
        raise InputError("categories: a frame's columns must be all text, or all 0 and 1")
    return cells


def _matrix_cells(matrix: Array) -> list[Any] | None:
    """Returns each row's categories from a multi-hot array, or from an array of categories."""
    if matrix.ndim != 2:
        return None
    flags = _as_flags(matrix)
    if flags is not None:
        return _multi_hot_cells(flags)
    if matrix.dtype.kind == "f":
        raise InputError("categories: a multi-hot array holds only 0 and 1")
    return list(matrix.tolist())


def _as_flags(array: Array) -> Array | None:
    """Returns where the array is 1, or None if it holds anything but 0, 1 and missing values."""
    if array.dtype == object:
        values = [_plain_value(value) for value in array.flat]
        if not all(
            value is None or (type(value) in (bool, int) and 0 <= value <= 1) for value in values
        ):
            return None
        array = np.array(values, float).reshape(array.shape)
    if array.dtype.kind not in _NUMERIC_KINDS:
        return None
    ones: Array = array == 1
    missing = array != array
    return ones if (ones | (array == 0) | missing).all() else None


def _multi_hot_cells(flags: Array) -> list[Any]:
    """Returns, for each row, the numbers of the columns that are set."""
    return [row.nonzero()[0].tolist() for row in flags]


def _frame_columns(argument: Any) -> list[Any] | None:
    """Returns the columns of a pandas, Polars or Arrow frame, or None for anything else."""
    # These are the usual types, and the look-ups below are slow when they fail.
    if isinstance(argument, _NOT_FRAMES):
        return None
    # The class is asked, since a pandas object also has an attribute for each of its labels.
    kind = type(argument)
    is_pandas = hasattr(kind, "iloc")
    if is_pandas and argument.ndim == 2:
        return [column for _, column in argument.items()]
    is_polars = hasattr(kind, "get_columns")
    if is_polars:
        return list(argument.get_columns())
    is_arrow = hasattr(kind, "num_columns")
    if is_arrow:
        return list(argument.columns)
    return None


def _to_python(value: Any) -> Any:
    """Returns a library's column or scalar as Python's own list or value, and others unchanged."""
    if type(value) in _PLAIN_TYPES:
        return value
    for method in "to_pylist", "as_py", "tolist", "to_list":
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value


def _plain_cell(cell: Any) -> list[Any]:
    """Returns one item's categories as a list of Python values, without the missing ones."""
    cell = _to_python(cell)
    values = map(_plain_value, cell if isinstance(cell, _COLLECTIONS) else [cell])
    return [value for value in values if value is not None]


def _plain_value(value: Any) -> Any:
    """Returns one category as a Python value, or None if it is missing."""
    value = _to_python(value)
    if isinstance(value, float):
        if math.isnan(value):
            return None
        # In a column with a missing value, pandas turns integers into floats.
        return int(value) if value.is_integer() else value
    is_pandas_null = type(value).__name__ in ("NAType", "NaTType")
    return None if is_pandas_null else value
