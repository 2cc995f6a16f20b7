"""The kinds of column. Each has a value for each of its rows, which it makes only when asked."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any

import numpy as np
import pybase64

from rerank_worker.formats.typed import kernels
from rerank_worker.ranking.layout import ranges
from rerank_worker.ranking.native.jit import Array

# This stands for the row of a null.
NULL = -1
# Some rows' numbers, or None for all the rows.
type Rows = Array | None


class Column:
    """Values of one type. It is no `ABC`, for which `isinstance` would be slower."""

    __slots__ = ()

    def __len__(self) -> int:
        raise NotImplementedError

    def values(self, rows: Rows = None) -> list[Any]:
        """Returns the values in these rows, as a document would have them."""
        raise NotImplementedError


def as_list(column: Any) -> Any:
    """Returns a `Column` as a list, and anything else as it is."""
    return column.values() if isinstance(column, Column) else column


def take(column: Column | list[Any], rows: Array) -> list[Any]:
    """Returns the values in some rows of a column or a list."""
    if isinstance(column, Column):
        return column.values(rows)
    return list(map(column.__getitem__, rows.tolist()))


def take_or(array: Array, rows: Array, default: float) -> Array:
    """Returns the entries in these rows, with `default` for each NULL."""
    if not len(array):
        return np.full(len(rows), default, array.dtype)
    taken = array.take(rows)
    taken[rows == NULL] = default
    return taken


def _of(array: Array, rows: Rows) -> Array:
    return array if rows is None else array.take(rows, axis=0)


@dataclass(slots=True)
class Scalars(Column):
    """Numbers or flags. NaN is no value."""

    array: Array

    def __len__(self) -> int:
        return len(self.array)

    def values(self, rows: Rows = None) -> list[Any]:
        array = _of(self.array, rows)
        values: list[Any] = array.tolist()
        if array.dtype.kind == "f" and np.count_nonzero(np.isnan(array)):
            return [value if value == value else None for value in values]
        return values


@dataclass(slots=True)
class Texts(Column):
    """Strings of valid UTF-8. A row of `spans` has where one begins and ends in `data`."""

    data: Array
    spans: Array

    def __len__(self) -> int:
        return len(self.spans)

    def values(self, rows: Rows = None) -> list[Any]:
        spans = _of(self.spans, rows)
        # One decoding and one split make all the strings, unless some hold a zero themselves.
        texts = str(kernels.joined(self.data, spans, 1).data, "utf-8").split("\0")
        texts.pop()
        if len(texts) == len(spans):
            return texts
        return Blobs(self.data, spans, bytes.decode).values()


@dataclass(slots=True)
class Blobs(Column):
    """Runs of bytes, which `convert` makes values of. `data` and `spans` are as in `Texts`."""

    data: Array
    spans: Array
    convert: Callable[[bytes], Any] = pybase64.b64encode_as_string

    def __len__(self) -> int:
        return len(self.spans)

    def values(self, rows: Rows = None) -> list[Any]:
        data = self.data.data
        spans = _of(self.spans, rows)[:, :2].tolist()
        return [self.convert(bytes(data[begin:end])) for begin, end in spans]


@dataclass(slots=True)
class Lists(Column):
    """Lists, each of which is `sizes` rows of `items` from one of `firsts` on."""

    firsts: Array
    sizes: Array
    items: Column

    def __len__(self) -> int:
        return len(self.sizes)

    def values(self, rows: Rows = None) -> list[Any]:
        items = iter(self.flattened(rows).values())
        return [list(islice(items, size)) for size in _of(self.sizes, rows).tolist()]

    def flattened(self, rows: Rows = None) -> Column:
        """Returns the items of these rows' lists, one list after another."""
        if rows is None:
            return self.items
        return selected(self.items, ranges(self.firsts[rows], self.sizes[rows]))


def lists_of(sizes: Array, items: Column) -> Lists:
    """Returns the lists of these sizes that all the `items` make, in order."""
    return Lists(sizes.cumsum() - sizes, sizes, items)


@dataclass(slots=True)
class Records(Column):
    """Objects. Each has all the `fields`, but for those of `optional` in which it has a null."""

    fields: dict[str, Column]
    length: int
    optional: Collection[str] = ()

    def __len__(self) -> int:
        return self.length

    def values(self, rows: Rows = None) -> list[Any]:
        columns = [column.values(rows) for column in self.fields.values()]
        if not columns:
            return [{} for _ in range(self.length if rows is None else len(rows))]
        objects = list(map(dict, map(zip, repeat(tuple(self.fields)), zip(*columns, strict=True))))
        for name in self.optional:
            for each in objects:
                if each[name] is None:
                    del each[name]
        return objects


@dataclass(slots=True)
class Selected(Column):
    """Some `rows` of another column, in which NULL stands for a null."""

    rows: Array
    inner: Column

    def __len__(self) -> int:
        return len(self.rows)

    def values(self, rows: Rows = None) -> list[Any]:
        inner_rows = _of(self.rows, rows)
        is_given = inner_rows != NULL
        given = self.inner.values(inner_rows[is_given])
        if len(given) == len(inner_rows):
            return given
        remaining = iter(given)
        return [next(remaining) if has_value else None for has_value in is_given.tolist()]


def selected(column: Column, rows: Rows) -> Column:
    """Returns these rows of a column, of which some may be NULL."""
    if rows is None:
        return column
    if isinstance(column, Selected):
        return Selected(take_or(column.rows, rows, NULL), column.inner)
    return Selected(rows, column)


def with_nulls(is_given: Array, given: Column) -> Column:
    """Returns a column that has the rows of `given`, in order, wherever `is_given`."""
    if len(given) == len(is_given):
        return given
    return selected(given, np.where(is_given, is_given.cumsum() - 1, NULL))


def unwrapped(column: Column) -> tuple[Column, Rows]:
    """Returns the column that holds this one's values, and their rows in it."""
    return (column.inner, column.rows) if isinstance(column, Selected) else (column, None)


def fields_of(column: Column) -> dict[str, Column] | None:
    """Returns a column for each field, if these are records or nulls."""
    records, rows = unwrapped(column)
    if not isinstance(records, Records):
        return None
    return {name: selected(field, rows) for name, field in records.fields.items()}


@dataclass(slots=True)
class Converted(Column):
    """The values of another column, each passed through a function."""

    inner: Column
    convert: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.inner)

    def values(self, rows: Rows = None) -> list[Any]:
        return list(map(self.convert, self.inner.values(rows)))


@dataclass(slots=True)
class Pairs(Column):
    """The values of two columns side by side, such as the keys and values of some maps."""

    left: Column
    right: Column

    def __len__(self) -> int:
        return len(self.left)

    def values(self, rows: Rows = None) -> list[Any]:
        return list(zip(self.left.values(rows), self.right.values(rows), strict=True))


@dataclass(slots=True)
class Choices(Column):
    """Values of several types. Each row has its value in the option that `chosen` numbers."""

    chosen: Array
    options: list[Column]

    def __len__(self) -> int:
        return len(self.chosen)

    def values(self, rows: Rows = None) -> list[Any]:
        options = [option.values(rows) for option in self.options]
        return [options[choice][row] for row, choice in enumerate(_of(self.chosen, rows).tolist())]
