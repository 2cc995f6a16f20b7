"""Which of the candidates' typed columns pass the schema by their type alone.

pydantic checks the others as Python objects. It also checks an event again if anything in it fails,
so that every format has the same message for the same fault.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rerank_worker.formats.typed.arrays import as_embeddings, has_nulls
from rerank_worker.formats.typed.columns import (
    Column,
    Lists,
    Scalars,
    Texts,
    fields_of,
    selected,
    unwrapped,
)

# The schema takes no infinite score, so an infinity becomes this.
INFINITE_SCORE = float(np.finfo(np.float64).max)


def _is_name(column: Column) -> bool:
    inner, _ = unwrapped(column)
    return isinstance(inner, Texts) or (
        isinstance(inner, Scalars) and inner.array.dtype.kind in "iu"
    )


def _ids(column: Column) -> Column | None:
    return column if _is_name(column) and not has_nulls(column) else None


def _scores(column: Column) -> Column | None:
    inner, rows = unwrapped(column)
    if not isinstance(inner, Scalars) or inner.array.dtype.kind not in "iuf":
        return None
    if not np.count_nonzero(np.isinf(inner.array)):
        return column
    finite = inner.array.astype(np.float64).clip(-INFINITE_SCORE, INFINITE_SCORE)
    return selected(Scalars(finite), rows)


def _categories(column: Column) -> Column | None:
    inner, _ = unwrapped(column)
    return column if _is_name(inner.items if isinstance(inner, Lists) else column) else None


def _texts(column: Column) -> Column | None:
    inner, _ = unwrapped(column)
    return column if isinstance(inner, Texts) else None


# Each gives the field as the worker reads it, or None if pydantic must look at its values.
CHECK_OF_FIELD: dict[str, Callable[[Column], Any]] = {
    "id": _ids,
    "score": _scores,
    "categories": _categories,
    "attributes": fields_of,
    "embedding": as_embeddings,
    "text": _texts,
    "payload": lambda column: column,
}
