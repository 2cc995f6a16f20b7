"""Typed columns as the arrays that ranking reads. Each function returns None for any other type."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pybase64

from rerank_worker.formats.typed import kernels
from rerank_worker.formats.typed.columns import (
    NULL,
    Blobs,
    Column,
    Lists,
    Rows,
    Scalars,
    Texts,
    selected,
    take_or,
    unwrapped,
)
from rerank_worker.formats.typed.kernels import BEGIN, END
from rerank_worker.ranking.native.jit import Array

_FLOAT32 = np.dtype("<f4")


def as_json(column: Column, keeps_empty: bool = False) -> orjson.Fragment | None:
    """Returns texts, integers or lists of texts as a column for `scanner.write`.

    An empty text that is not in a list becomes a null, unless it `keeps_empty`.
    """
    inner, rows = unwrapped(column)
    match inner:
        case Texts(data, spans):
            rows = np.arange(len(spans)) if rows is None else rows
            text = kernels.json_of_texts(data, spans, rows, keeps_empty)
        case Lists(firsts, sizes, Texts(data, spans)):
            if rows is not None:
                firsts = take_or(firsts, rows, 0)
                sizes = take_or(sizes, rows, NULL)
            text = kernels.json_of_lists(data, spans, firsts, sizes)
        case Scalars(array) if array.dtype.kind in "iu" and not has_nulls(column):
            integers = np.ascontiguousarray(array if rows is None else array[rows])
            return orjson.Fragment(orjson.dumps(integers, option=orjson.OPT_SERIALIZE_NUMPY))
        case _:
            return None
    return orjson.Fragment(text.tobytes())


def has_nulls(column: Column) -> bool:
    """Returns whether a row is NULL. A NaN does not count."""
    _, rows = unwrapped(column)
    return rows is not None and NULL in rows


def has_gaps(column: Column) -> bool:
    """Returns False only if every row surely has a value, which NaN and an empty text are not."""
    match unwrapped(column)[0]:
        case Scalars(array):
            is_missing = array != array
        case Texts(_, spans):
            is_missing = spans[:, BEGIN] == spans[:, END]
        case other:
            return has_nulls(column) or not isinstance(other, Lists)
    return has_nulls(column) or bool(is_missing.any())


def as_floats(column: Column) -> Array | None:
    """Returns a new array of a column's numbers, with NaN for each null."""
    inner, rows = unwrapped(column)
    if not isinstance(inner, Scalars) or inner.array.dtype.kind not in "iuf":
        return None
    floats = inner.array.astype(np.float64)
    return floats if rows is None else take_or(floats, rows, np.nan)


@dataclass(slots=True)
class Matrix(Column):
    """Embeddings of one length, as a row of float32 for each."""

    array: Array

    def __len__(self) -> int:
        return len(self.array)

    def values(self, rows: Rows = None) -> list[Any]:
        return list((self.array if rows is None else self.array[rows]).tolist())


def as_embeddings(column: Column) -> Column | None:
    """Returns lists of finite numbers, or the bytes of float32, as a `Matrix` or a part of one."""
    inner, rows = unwrapped(column)
    if isinstance(inner, Matrix):
        return column
    is_given = None if rows is None else rows != NULL
    given = None if rows is None else rows[is_given]
    if isinstance(inner, Lists):
        matrix = _matrix_of_lists(inner, given)
    else:
        matrix = matrix_of_blobs(inner, given, 1)
    if matrix is None or is_given is None or len(matrix) == len(is_given):
        return matrix
    return selected(matrix, np.where(is_given, is_given.cumsum() - 1, NULL))


def _matrix_of_lists(lists: Lists, rows: Rows) -> Matrix | None:
    sizes = lists.sizes if rows is None else lists.sizes[rows]
    if not len(sizes) or not sizes[0] or (sizes != sizes[0]).any():
        return None
    numbers, number_rows = unwrapped(lists.flattened(rows))
    if not isinstance(numbers, Scalars) or numbers.array.dtype.kind not in "iuf":
        return None
    if number_rows is not None and NULL in number_rows:
        return None
    array = numbers.array if number_rows is None else numbers.array[number_rows]
    # An overflow gives an infinity, which is refused with any other that there is.
    with np.errstate(over="ignore"):
        return Matrix(np.ascontiguousarray(array, _FLOAT32).reshape(len(sizes), -1))


def matrix_of_blobs(blobs: Column, rows: Rows, counts: Array | int) -> Matrix | None:
    """Returns the embeddings in runs of bytes, each of which holds so many of them."""
    if not isinstance(blobs, Blobs) or blobs.convert is not pybase64.b64encode_as_string:
        return None
    spans = blobs.spans if rows is None else blobs.spans[rows]
    sizes = spans[:, END] - spans[:, BEGIN]
    vectors = len(spans) * counts if isinstance(counts, int) else sum(counts.tolist())
    dimensions = sum(sizes.tolist()) // (max(vectors, 1) * _FLOAT32.itemsize)
    if not dimensions or np.count_nonzero(sizes - counts * (dimensions * _FLOAT32.itemsize)):
        return None
    return Matrix(kernels.joined(blobs.data, spans, 0).view(_FLOAT32).reshape(vectors, -1))
