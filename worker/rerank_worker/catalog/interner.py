"""Integer codes for the catalog's ids and values."""

from typing import Any, Self

import numpy as np

from rerank_worker.catalog.kernels import find_items
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.interner import UNKNOWN, InternTable, intern, values_of
from rerank_worker.ranking.native.jit import Array, kernel

_MIN_VALUES = 8


class Interner:
    """A growing table that gives each distinct string a code: 0, 1, 2 and so on.

    Wherever a method takes `text`, that is what `scanner.write` returned.
    """

    def __init__(self, value_capacity: int = _MIN_VALUES, byte_capacity: int = 64) -> None:
        # A snapshot replaces the seed with that of the process that built its table.
        self.seed = scanner.SEED
        # The number of buckets is a power of two, and at most half of them may be taken.
        bucket_count = 1 << (2 * value_capacity - 1).bit_length()
        self.table = InternTable(
            buckets=np.full(bucket_count, UNKNOWN, np.int32),
            bounds=np.zeros(bucket_count // 2 + 1, np.int64),
            spelling=np.empty(byte_capacity + scanner.STRIDE, np.uint8),
            size=np.zeros(1, np.int64),
        )

    def __len__(self) -> int:
        return int(self.table.size[0])

    def add(self, text: Array, are_ids: bool) -> tuple[scanner.Cells, Array]:
        """Adds the values in `text`. Returns its cells, and the code of each of their values."""
        cells = scanner.read(text, are_ids)
        # numba would compile the kernel again for an array that is read-only.
        text = text.copy()
        self._make_room(len(cells.begins), len(text))
        return cells, _intern(self.table, text, cells.begins, cells.ends, self.seed)

    def make_room(self, text: Array, are_ids: bool, times: int = 1) -> None:
        """Grows the table ahead of `add`, to hold `times` as much more as there is in `text`.

        The old table is left whole, so other threads may go on finding values meanwhile.
        """
        self._make_room(times * len(scanner.read(text, are_ids).begins), times * len(text))

    def find(self, text: Array, live: Array) -> Array:
        """Returns the code of each value in `text`, or UNKNOWN unless `live[code]` is true."""
        codes, _ = find_items(self.table, self.seed, live, text)
        return codes

    def names(self, codes: Array) -> list[str]:
        """Returns the strings that have these codes."""
        return values_of(self.table, codes)

    def name(self, code: int) -> str:
        """Returns the string that has this code."""
        return self.names(np.array([code]))[0]

    def subset(self, codes: Array, value_capacity: int = 0, byte_capacity: int = 0) -> Self:
        """Returns a new interner of just these values, which it numbers in this order."""
        begins = self.table.bounds[codes]
        ends = self.table.bounds[codes + 1]
        subset = type(self)(
            max(value_capacity, len(codes), _MIN_VALUES),
            max(byte_capacity, int((ends - begins).sum())),
        )
        _intern(subset.table, self.table.spelling, begins, ends, subset.seed)
        return subset

    def _make_room(self, value_count: int, byte_count: int) -> None:
        values_needed = len(self) + value_count
        bytes_needed = int(self.table.bounds[len(self)]) + byte_count
        if values_needed >= len(self.table.bounds) or bytes_needed > len(self.table.spelling):
            self.table = self.subset(np.arange(len(self)), values_needed, 2 * bytes_needed).table


@kernel
def _intern(table: InternTable, text: Array, begins: Array, ends: Array, seed: Any) -> Array:
    """Returns the code of each value, adding those that are new. The table must have room."""
    codes = np.empty(len(begins), np.int32)
    intern(table, text, begins, ends, seed, codes)
    return codes
