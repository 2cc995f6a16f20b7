"""Embeddings as float32 arrays, whichever way they were sent."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import compress, repeat, starmap
from typing import Any, NamedTuple

import numpy as np
import orjson
import pybase64

from rerank_worker.config.budget import Budget
from rerank_worker.errors import FieldError, Location
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.typed.arrays import Matrix
from rerank_worker.formats.typed.columns import NULL, Column, unwrapped
from rerank_worker.ranking.native.jit import Array

_FLOAT = np.dtype("<f4")
_NUMBERS_AS_TEXT = re.compile(r"\[\s*[-0-9][-+0-9eE.,\s]*\]\s*")  # as pgvector gives them


class Vectors(NamedTuple):
    matrix: Array
    present: Array | None  # which rows were given; None if all were


def embeddings(columns: Columns, owner: str, budget: Budget) -> Vectors | None:
    """Returns the items' embeddings, if any has one. `owner` is "candidates" or "history"."""
    column, count, location = columns.get("embedding"), len(columns["id"]), (owner, "embedding")
    if not column or not count:
        return None
    if isinstance(column, Column):
        return _of_matrix(column, budget, location)
    if isinstance(column, str):
        if column.startswith("["):
            raise FieldError(location, "not base64; as text, each candidate has its own")
        packed = _pack(column, location)
        if len(packed) % (4 * count):
            raise FieldError(location, f"does not hold a float32 vector for each of {count} ids")
        budget.pay_for_vectors(count, len(packed) // (4 * count), location)
        return Vectors(np.frombuffer(packed, _FLOAT).reshape(count, -1), None)

    given = list(compress(range(count), column))
    if not given:
        return None
    rows = _packed_rows(column, given, location)
    size = len(rows[0])
    budget.pay_for_vectors(count, size // 4, (*location, given[0]))
    matrix = np.frombuffer(bytearray().join(rows), _FLOAT).reshape(len(rows), -1)
    if len(given) == count:
        return Vectors(matrix, None)
    vectors = Vectors(np.zeros((count, size // 4), _FLOAT), np.zeros(count, np.bool_))
    vectors.matrix[given] = matrix
    assert vectors.present is not None
    vectors.present[given] = True
    return vectors


def _of_matrix(column: Column, budget: Budget, location: Location) -> Vectors:
    matrix, rows = unwrapped(column)
    assert isinstance(matrix, Matrix)
    budget.pay_for_vectors(len(column), matrix.array.shape[1], location)
    if rows is None:
        return Vectors(matrix.array, None)
    vectors = Vectors(matrix.array[rows], rows != NULL)
    vectors.matrix[rows == NULL] = 0
    return vectors


def vector(embedding: list[float] | str, location: Location) -> Array:
    return np.frombuffer(_pack(embedding, location), _FLOAT)


@lru_cache(maxsize=16)
def _packer(dimensions: int) -> Callable[..., bytes]:
    return struct.Struct(f"{dimensions}f").pack


def _packed_rows(column: list[Any], given: list[int], location: Location) -> list[Any]:
    first, cells, rows = column[given[0]], filter(None, column), list[Any]()
    with suppress(ValueError, TypeError, OverflowError, struct.error):
        # Mostly all are sent as the first is, and then none needs a call into Python.
        if isinstance(first, str):  # `validate` as a keyword would take longer than the decoding
            rows = list(map(pybase64.b64decode, cells, repeat(None), repeat(True)))
        else:
            rows = list(starmap(_packer(len(first)), cells))
    if len(set(map(len, rows))) == 1 and rows[0] and not len(rows[0]) % 4:
        return rows
    rows = [_pack(column[row], (*location, row)) for row in given]
    if len(set(map(len, rows))) > 1:
        odd = next(at for at, packed in enumerate(rows) if len(packed) != len(rows[0]))
        problem = f"has {len(rows[odd]) // 4} dimensions, where the first has {len(rows[0]) // 4}"
        raise FieldError((*location, given[odd]), problem)
    return rows


def _parsed(text: str, location: Location) -> list[float]:
    if _NUMBERS_AS_TEXT.fullmatch(text):
        with suppress(orjson.JSONDecodeError):
            numbers: list[float] = orjson.loads(text)
            return numbers
    raise FieldError(location, "not a list of numbers")


def _pack(embedding: list[float] | str, location: Location) -> bytes | bytearray:
    if isinstance(embedding, str) and embedding.startswith("["):
        embedding = _parsed(embedding, location)
    if isinstance(embedding, list):
        try:
            return _packer(len(embedding))(*embedding)
        except OverflowError:
            raise FieldError(location, "has a number too large for float32") from None
    try:
        packed = pybase64.b64decode_as_bytearray(embedding, validate=True)
    except ValueError:
        raise FieldError(location, "not base64") from None
    if len(packed) % 4 or not packed:
        raise FieldError(location, "not base64 of float32 numbers")
    return packed
