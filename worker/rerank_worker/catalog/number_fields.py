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
        self.fields = [key for key in dict.fromkeys(fields) if key[0] not in ("id", "score")]
        self.values = np.full((1, len(self.fields), 2), np.nan)

    def read(self, items: Columns) -> list[Array]:
        """Raises `FieldError` for a value that cannot be compared."""
        return [field_of(items, "candidates", name).numbers(kind) for name, kind in self.fields]

    def put(self, rows: Array, numbers: list[Array], length: int) -> None:
        known = len(self.values)
        grow(self.values, length)
        self.values[known:] = np.nan
        for field, extremes in enumerate(numbers):
            self.values[rows, field] = extremes.T

    def of(self, name: str, kind: Kind, rows: Array) -> Array | None:
        if (name, kind) not in self.fields:
            return None
        return np.asarray(self.values[rows, self.fields.index((name, kind))].T)

    def keep(self, rows: Array) -> None:
        shrink_to(self.values, rows)
