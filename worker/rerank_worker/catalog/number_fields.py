"""The fields that profiles compare or add up, as numbers. Dates are seconds."""

from collections.abc import Iterable

import numpy as np

from rerank_schemas.conditions import Kind
from rerank_worker.catalog.growth import grow, shrink_to
from rerank_worker.formats.columns import Columns, field_of
from rerank_worker.ranking.native.jit import Array


class NumberFields:
    """Keeps each item's lowest and highest value of a field, or NaN."""

    def __init__(self, fields: Iterable[tuple[str, Kind]]) -> None:
        self.columns: dict[tuple[str, Kind], Array] = {
            key: np.full((1, 2), np.nan) for key in fields if key[0] not in ("id", "score")
        }

    def read(self, items: Columns) -> list[Array]:
        """Raises `FieldError` for a value that cannot be compared."""
        return [field_of(items, "candidates", name).numbers(kind) for name, kind in self.columns]

    def put(self, rows: Array, numbers: list[Array], length: int) -> None:
        for column, extremes in zip(self.columns.values(), numbers, strict=True):
            known = len(column)
            grow(column, length)
            column[known:], column[rows] = np.nan, extremes.T

    def of(self, name: str, kind: Kind, rows: Array) -> Array | None:
        column = self.columns.get((name, kind))
        return None if column is None else np.asarray(column[rows].T)

    def keep(self, rows: Array) -> None:
        for column in self.columns.values():
            shrink_to(column, rows)
