"""Codes for the catalog's ids and values, in a table that grows as it is added to."""

from typing import Any, Self

import numpy as np

from rerank_worker.catalog.kernels import find_items
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.interner import UNKNOWN, InternTable, intern
from rerank_worker.ranking.native.jit import Array, kernel


class Interner:
    def __init__(self, values: int = 8, letters: int = 64) -> None:
        self.seed = scanner.SEED  # a snapshot's table brings that of the process that built it
        buckets = 1 << (2 * values - 1).bit_length()
        self.table = InternTable(
            np.full(buckets, UNKNOWN, np.int32),
            np.zeros(buckets // 2 + 1, np.int64),
            np.empty(letters + scanner.STRIDE, np.uint8),
            np.zeros(1, np.int64),
        )

    def __len__(self) -> int:
        return int(self.table.size[0])

    def add(self, text: Array, are_ids: bool) -> tuple[scanner.Cells, Array]:
        """The cells in `text`, and the code of each of their values."""
        cells = scanner.read(text, are_ids)
        begins, ends = cells.begins, cells.ends
        text = text.copy()  # read-only would need a kernel of its own
        _, bounds, spelling, _ = self.table
        values, letters = len(self) + len(begins), int(bounds[len(self)]) + len(text)
        if values >= len(bounds) or letters > len(spelling):
            self.table = self.only(np.arange(len(self)), values, 2 * letters).table
        return cells, _intern(self.table, text, begins, ends, self.seed)

    def find(self, text: Array, live: Array) -> Array:
        """The code of each value in `text`, or UNKNOWN unless it is there and `live`."""
        return find_items(self.table, self.seed, live, text)[0]

    def containing(self, letters: bytes) -> Array:
        """The codes of the values that have any of these letters."""
        _, bounds, spelling, _ = self.table
        text = spelling[: bounds[len(self)]]
        places = np.concatenate([np.flatnonzero(text == letter) for letter in letters])
        return np.unique(np.searchsorted(bounds[: len(self)], places, "right") - 1)

    def name(self, code: int) -> str:
        _, bounds, spelling, _ = self.table
        return scanner.value_at(spelling, bounds[code], bounds[code + 1])

    def only(self, codes: Array, values: int = 0, letters: int = 0) -> Self:
        """An interner of just these values, numbered in this order, with room for more if asked."""
        _, bounds, spelling, _ = self.table
        begins, ends = bounds[codes], bounds[codes + 1]
        kept = type(self)(max(values, len(codes), 8), max(letters, int((ends - begins).sum())))
        _intern(kept.table, spelling, begins, ends, kept.seed)
        return kept


@kernel
def _intern(table: InternTable, text: Array, begins: Array, ends: Array, seed: Any) -> Array:
    codes = np.empty(len(begins), np.int32)
    intern(table, text, begins, ends, seed, codes)
    return codes
