"""A vocabulary that lasts, and grows as it is added to."""

from typing import Any, Self

import numpy as np
import orjson

from rerank_worker.ranking.native import scanner as cells
from rerank_worker.ranking.native.interner import UNKNOWN, Vocabulary, learn
from rerank_worker.ranking.native.jit import Array, kernel


class Lexicon:
    def __init__(self, values: int = 8, letters: int = 64) -> None:
        slots = 1 << (2 * values - 1).bit_length()
        self.vocabulary = Vocabulary(
            np.full(slots, UNKNOWN, np.int32),
            np.zeros(slots // 2 + 1, np.int64),
            np.empty(letters + cells.STRIDE, np.uint8),
            np.zeros(1, np.int64),
        )

    def __len__(self) -> int:
        return int(self.vocabulary.size[0])

    def add(self, columns: list[Any]) -> tuple[Array, Array]:
        """Where each cell's values start, and the code of each value."""
        text = cells.write(columns).copy()  # writable, like a spelling, so one kernel serves both
        starts, _, begins, ends = _read(text)
        _, bounds, spelling, _ = self.vocabulary
        values, letters = len(self) + len(begins), int(bounds[len(self)]) + len(text)
        if values >= len(bounds) or letters > len(spelling):
            self.vocabulary = self.only(np.arange(len(self)), values, 2 * letters).vocabulary
        return starts, _learn(self.vocabulary, text, begins, ends, cells.SEED)

    def name(self, code: int) -> str:
        _, bounds, spelling, _ = self.vocabulary
        return str(orjson.loads(b'"%b"' % spelling[bounds[code] : bounds[code + 1]].tobytes()))

    def only(self, codes: Array, values: int = 0, letters: int = 0) -> Self:
        """A lexicon of just these values, numbered in this order, with room for more if asked."""
        _, bounds, spelling, _ = self.vocabulary
        begins, ends = bounds[codes], bounds[codes + 1]
        kept = type(self)(max(values, len(codes), 8), max(letters, int((ends - begins).sum())))
        _learn(kept.vocabulary, spelling, begins, ends, cells.SEED)
        return kept


@kernel
def _read(text: Array) -> cells.Cells:
    return cells.read(text)


@kernel
def _learn(vocabulary: Vocabulary, text: Array, begins: Array, ends: Array, seed: Any) -> Array:
    codes = np.empty(len(begins), np.int32)
    learn(vocabulary, text, begins, ends, seed, codes)
    return codes
