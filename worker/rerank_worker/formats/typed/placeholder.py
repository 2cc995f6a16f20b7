"""What a document holds in place of its candidates, while they stay in their batch's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.formats.typed.arrays import has_nulls, matrix_of_blobs
from rerank_worker.formats.typed.columns import (
    Blobs,
    Column,
    Lists,
    Records,
    Rows,
    Selected,
    fields_of,
    unwrapped,
)
from rerank_worker.formats.typed.kernels import BEGIN, END
from rerank_worker.ranking.native.jit import Array


class Irregular(Exception):
    """Some events' candidates cannot be one set of columns. Each event may still be sound."""


@dataclass(slots=True, eq=False)
class Source(Column):
    """The candidates of each event in a batch: a list of records, or a record of lists.

    Its values are placeholders.
    """

    column: Lists | Records
    _counts: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.column)

    def values(self, rows: Rows = None) -> list[Any]:
        numbers = range(len(self)) if rows is None else rows.tolist()
        return [Placeholder(self, number) for number in numbers]

    def counts(self, id_path: str) -> list[int]:
        """Returns how many candidates each event has, or -1 if that takes a closer look."""
        if not self._counts:
            ids = self.column if isinstance(self.column, Lists) else self.column.fields.get(id_path)
            self._counts = ids.sizes.tolist() if isinstance(ids, Lists) else [-1] * len(self)
        return self._counts


class Placeholder(NamedTuple):
    """One event's candidates."""

    source: Source
    row: int

    @property
    def is_list(self) -> bool:
        return isinstance(self.source.column, Lists)

    def value(self) -> Any:
        """Returns the candidates as Python objects."""
        return self.source.column.values(np.array([self.row]))[0]


def with_placeholders(column: Column, keys: Sequence[str]) -> Column:
    """Returns a column of records, with placeholders at these keys if candidates are there."""
    if isinstance(column, Selected):
        return Selected(column.rows, with_placeholders(column.inner, keys))
    if keys:
        if not isinstance(column, Records) or keys[0] not in column.fields:
            return column
        inner = with_placeholders(column.fields[keys[0]], keys[1:])
        return replace(column, fields=column.fields | {keys[0]: inner})
    if (
        isinstance(column, Lists)
        and isinstance(unwrapped(column.items)[0], Records)
        and len(column.items)
    ):
        return Source(column)
    return Source(column) if isinstance(column, Records) else column


def joined_columns(placeholders: Sequence[Placeholder], counts: list[int]) -> dict[str, Any]:
    """Returns, by key, one column for the candidates of all these events, which share a source."""
    column = placeholders[0].source.column
    rows = None
    if len(placeholders) < len(column):
        rows = np.array([placeholder.row for placeholder in placeholders])
    if isinstance(column, Records):
        return _flattened(column, rows, np.array(counts))
    fields = fields_of(column.flattened(rows))
    assert fields is not None
    return fields


def _flattened(records: Records, rows: Rows, counts: Array) -> dict[str, Any]:
    """Returns the columns in records of lists. A format sends an unused one as an empty one."""
    columns: dict[str, Any] = {}
    for name, field_column in records.fields.items():
        column, own_rows = unwrapped(field_column)
        if own_rows is None:
            own_rows = rows
        elif rows is not None:
            own_rows = own_rows[rows]
        if own_rows is not None and has_nulls(Selected(own_rows, column)):
            if (own_rows >= 0).any():
                raise Irregular
        elif isinstance(column, Records):
            columns[name] = _flattened(column, own_rows, counts)
        elif _sizes(column, own_rows).any():
            columns[name] = _one_for_each(column, own_rows, counts)
    return columns


def _sizes(column: Column, rows: Rows) -> Array:
    if isinstance(column, Lists):
        sizes = column.sizes
    elif isinstance(column, Blobs):
        sizes = column.spans[:, END] - column.spans[:, BEGIN]
    else:
        raise Irregular
    return sizes if rows is None else sizes[rows]


def _one_for_each(column: Column, rows: Rows, counts: Array) -> Column:
    """Returns lists, or the bytes of whole matrices, as a column with a row for each candidate."""
    if isinstance(column, Lists) and (_sizes(column, rows) == counts).all():
        return column.flattened(rows)
    matrix = matrix_of_blobs(column, rows, counts)
    if matrix is None:
        raise Irregular
    return matrix
