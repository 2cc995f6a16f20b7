"""Fields of the candidates or the history, whichever way they were sent."""

from collections.abc import Mapping
from typing import Any

Columns = Mapping[str, Any]


def keyed(columns: Columns, name: str, key: str) -> list[Any] | None:
    """The column of one attribute or objective."""
    column = columns.get(name)
    if isinstance(column, list):
        return [row.get(key) if row else None for row in column]
    return column.get(key) if column else None


def has_sets(columns: Columns | None) -> bool:
    return columns is not None and ("categories" in columns or "attributes" in columns)


def set_field(columns: Columns, field: str) -> list[Any]:
    """The ids, the categories or an attribute, with None where an item has none."""
    own = field in ("categories", "id")
    column = columns.get(field) if own else keyed(columns, "attributes", field)
    return column or [None] * len(columns["id"])
