"""Items' categories and attributes, as runs of value codes."""

from collections.abc import Iterable, Iterator, Set

import numpy as np

from rerank_schemas.conditions import Kind
from rerank_worker.catalog import kernels
from rerank_worker.catalog.growth import grow, shrink_to
from rerank_worker.catalog.interner import Interner
from rerank_worker.formats.columns import Columns, NotComparable, extremes, set_field
from rerank_worker.ranking.bitsets import Bitsets
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.jit import Array

_BYTES_OF_A_VALUE = 32  # its code, and a share of the interner


class SetFields:
    def __init__(self, fields: Iterable[str]) -> None:
        self.fields = [field for field in dict.fromkeys(fields) if field not in ("id", "score")]
        self.values = Interner()
        self.spans = np.zeros((1, len(self.fields), 2), np.int32)  # begin and size in codes
        self.codes, self._used = np.zeros(0, np.int32), 0
        self.weights = np.zeros(0, np.float32)  # beside codes, once any item has weights
        self._local_of = np.zeros(1, np.int32)

    @property
    def bytes_taken(self) -> int:
        return self._used * _BYTES_OF_A_VALUE

    def adopt(self, values: Interner, spans: Array, codes: Array, weights: Array) -> None:
        """Takes arrays that are full. They may be read-only, so the scratch array is apart."""
        self.values, self.spans, self.codes, self.weights = values, spans, codes, weights
        self._used, self._local_of = len(codes), np.zeros(len(values) + 1, np.int32)

    def bytes_of(self, rows: Array) -> int:
        return int(self.spans[rows, :, 1].sum()) * _BYTES_OF_A_VALUE

    def read(self, items: Columns) -> Array:
        """The text for `put`. Raises `FieldError`."""
        return scanner.write([set_field(items, "candidates", field) for field in self.fields])

    def put(self, rows: Array, text: Array, length: int) -> None:
        (starts, _, _, _, weights), codes = self.values.add(text, are_ids=False)
        grow(self.spans, length)
        grow(self._local_of, len(self.values) + 1)
        grow(self.codes, self._used + len(codes))
        spans = np.column_stack((starts[:-1] + self._used, np.diff(starts)))
        self.spans[rows] = spans.reshape(len(self.fields), len(rows), 2).swapaxes(0, 1)
        self.codes[self._used : self._used + len(codes)] = codes
        if len(weights) or len(self.weights):
            grow(self.weights, len(self.codes))
            self.weights[self._used : self._used + len(codes)] = weights if len(weights) else 0
        self._used += len(codes)

    def overlay(self, text: Array, rows: Array, fields: tuple[str, ...]) -> Bitsets:
        """The event's cells in `text`, with those of `rows` in place of the null ones."""
        places = np.array(
            [self.fields.index(name) if name in self.fields else -1 for name in fields]
        )
        stored = self.values.table[:], self.values.seed, self.spans, self.codes, self.weights
        return Bitsets._make(kernels.overlay_sets(text, rows, places, stored, self._local_of))

    def names(self, row: int, field: str) -> list[str]:
        begin, size = self.spans[row, self.fields.index(field)]
        return [*map(self.values.name, dict.fromkeys(self.codes[begin : begin + size].tolist()))]

    def cells(self, field: str, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """How many values each row has in a field, and all their codes, row after row."""
        begins, sizes = self.spans[rows, self.fields.index(field)].T
        return sizes, self.codes[_places(begins, sizes)]

    def held(self, field: str, values: Set[str]) -> set[str]:
        """Those of `values` that some item has in a field."""
        asked = list(values)
        codes = self.values.find(scanner.write([asked]), self._in_use(field)) if asked else ()
        return {value for value, code in zip(asked, codes, strict=True) if code >= 0}

    def containing(self, field: str, letters: bytes) -> Iterator[str]:
        """The values of a field that have any of these letters."""
        if len(codes := self.values.containing(letters)):
            yield from map(self.values.name, codes[self._in_use(field)[codes]].tolist())

    def extremes(self, field: str, kind: Kind) -> Array:
        """A column for `NumberFields`. Raises `NotComparable`."""
        (sizes, codes), distinct = self.cells(field), np.flatnonzero(self._in_use(field))
        by_code, column = np.zeros(len(self.values)), np.full((len(sizes), 2), np.nan)
        by_code[distinct] = extremes([*map(self.values.name, distinct.tolist())], kind)[0]
        if kind == "amount" and sizes.max() > 1:
            raise NotComparable(int(sizes.argmax()), kind)
        having, numbers = sizes > 0, by_code[codes]
        for side, pick in enumerate((np.minimum, np.maximum)):
            column[having, side] = pick.reduceat(numbers, (sizes.cumsum() - sizes)[having])
        return column

    def keep(self, rows: Array) -> None:
        """Drops the other rows, and the values that only they had."""
        shrink_to(self.spans, rows)
        begins, sizes = self.spans[..., 0].flatten(), self.spans[..., 1].flatten()
        kept = _places(begins, sizes)
        codes, weights = self.codes[kept], self.weights[kept if len(self.weights) else []]
        in_use = np.bincount(codes) > 0
        self.spans[..., 0] = (sizes.cumsum() - sizes).reshape(self.spans.shape[:2])
        values = self.values.only(np.flatnonzero(in_use))
        self.adopt(values, self.spans, (in_use.cumsum(dtype=np.int32) - 1)[codes], weights)

    def _in_use(self, field: str) -> Array:
        """By code, with a spare last entry for UNKNOWN."""
        in_use = np.zeros(len(self.values) + 1, np.bool_)
        in_use[self.cells(field)[1]] = True
        return in_use


def _places(begins: Array, sizes: Array) -> Array:
    """Each index in these spans."""
    return np.asarray(np.repeat(begins - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum()))
