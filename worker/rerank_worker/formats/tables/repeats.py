"""Makes one item of a CSV file's rows for an id. Shopify writes a row for each image."""

from array import array
from functools import cached_property
from typing import Any

import numpy as np

from rerank_worker.formats.tables.batch import Batch
from rerank_worker.formats.tables.headings import Column


class RepeatedIds:
    """A later row's cells replace an earlier one's, but its empty cells erase nothing."""

    def __init__(self, id_column: Column) -> None:
        self._id_column = id_column
        # Far smaller than the ids. They are kept to the end, since glibc answers the freeing of a
        # large block by taking later ones from its heap, where the growing catalog leaves holes.
        self._hashes = array("q")
        self._waiting: dict[str, list[Any]] = {}  # the cells so far, of ids with rows to come

    def survey(self, ids: list[str | None]) -> None:
        self._hashes.extend(map(hash, filter(None, ids)))

    @cached_property
    def _rows_left(self) -> dict[int, int]:
        """By the hash of each id that repeats."""
        hashes = np.frombuffer(self._hashes, np.int64)
        hashes.sort()
        repeated, extra = np.unique(hashes[1:][hashes[1:] == hashes[:-1]], return_counts=True)
        return dict(zip(repeated.tolist(), (extra + 1).tolist(), strict=True))

    def merged(self, batch: Batch) -> Batch:
        """The rows that are their id's last, each with what the earlier ones had."""
        if not self._rows_left:
            return batch
        lines, rows = [], []
        ids, given = batch.table[self._id_column], zip(*batch.table.values(), strict=True)
        for line, name, cells in zip(batch.numbers, ids, given, strict=True):
            row = list(cells)
            if earlier := self._waiting.pop(name, None):
                row = [old if new is None else new for old, new in zip(earlier, row, strict=True)]
            if (left := self._rows_left.pop(hash(name), 1)) > 1:
                self._rows_left[hash(name)], self._waiting[name] = left - 1, row
            else:
                lines.append(line)
                rows.append(row)
        table = {column: [row[at] for row in rows] for at, column in enumerate(batch.table)}
        return Batch(table, lines, merged=len(batch.numbers) - len(lines))
