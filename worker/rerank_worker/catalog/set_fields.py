"""Items' categories and attributes, as runs of value codes."""

from collections.abc import Iterable

import numpy as np

from rerank_worker.catalog import kernels
from rerank_worker.catalog.growth import grow, shrink_to
from rerank_worker.catalog.interner import Interner
from rerank_worker.formats.columns import Columns, set_field
from rerank_worker.ranking.bitsets import Bitsets
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.jit import Array

_BYTES_OF_A_VALUE = 32  # its code, and a share of the interner


class SetFields:
    def __init__(self, fields: Iterable[str]) -> None:
        self.fields = [field for field in dict.fromkeys(fields) if field not in ("id", "score")]
        self._values = Interner()
        self._spans = np.zeros((1, len(self.fields), 2), np.int32)  # begin and size in _codes
        self._codes, self._used = np.zeros(0, np.int32), 0
        self._weights = np.zeros(0, np.float32)  # beside _codes, once any item has weights
        self._local_of = np.zeros(1, np.int32)

    @property
    def bytes_taken(self) -> int:
        return self._used * _BYTES_OF_A_VALUE

    def bytes_of(self, rows: Array) -> int:
        return int(self._spans[rows, :, 1].sum()) * _BYTES_OF_A_VALUE

    def read(self, items: Columns) -> Array:
        """The text for `put`. Raises `FieldError`."""
        return scanner.write([set_field(items, "candidates", field) for field in self.fields])

    def put(self, rows: Array, text: Array, length: int) -> None:
        (starts, _, _, _, weights), codes = self._values.add(text, are_ids=False)
        grow(self._spans, length)
        grow(self._local_of, len(self._values) + 1)
        grow(self._codes, self._used + len(codes))
        spans = np.column_stack((starts[:-1] + self._used, np.diff(starts)))
        self._spans[rows] = spans.reshape(len(self.fields), len(rows), 2).swapaxes(0, 1)
        self._codes[self._used : self._used + len(codes)] = codes
        if len(weights) or len(self._weights):
            grow(self._weights, len(self._codes))
            self._weights[self._used : self._used + len(codes)] = weights if len(weights) else 0
        self._used += len(codes)

    def overlay(self, text: Array, rows: Array, fields: tuple[str, ...]) -> Bitsets:
        """The event's cells in `text`, with those of `rows` in place of the null ones."""
        places = np.array(
            [self.fields.index(name) if name in self.fields else -1 for name in fields]
        )
        stored = self._values.table[:], self._spans, self._codes, self._weights
        return Bitsets._make(kernels.overlay_sets(text, rows, places, stored, self._local_of))

    def names(self, row: int, field: str) -> list[str]:
        begin, size = self._spans[row, self.fields.index(field)]
        return [*map(self._values.name, dict.fromkeys(self._codes[begin : begin + size].tolist()))]

    def keep(self, rows: Array) -> None:
        """Drops the other rows, and the values that only they had."""
        shrink_to(self._spans, rows)
        begins, sizes = self._spans[..., 0].flatten(), self._spans[..., 1].flatten()
        moved = sizes.cumsum() - sizes
        kept = np.repeat(begins - moved, sizes) + np.arange(sizes.sum())
        codes, self._weights = self._codes[kept], self._weights[kept if len(self._weights) else []]
        in_use = np.bincount(codes) > 0
        self._spans[..., 0] = moved.reshape(self._spans.shape[:2])
        self._values = self._values.only(np.flatnonzero(in_use))
        self._codes, self._used = (in_use.cumsum(dtype=np.int32) - 1)[codes], len(codes)
        self._local_of = np.zeros(len(self._values) + 1, np.int32)
