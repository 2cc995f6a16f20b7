"""Similarity and variety of texts."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from rerank_worker.ranking.native.jit import Array

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# \w leaves out the combining marks of accented and Indic letters.
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
_TOKEN = re.compile(f"[{_UNSPACED}]|(?:[^\\W{_UNSPACED}]+|[{_MARKS}])+")


def edit_similarities(texts: Sequence[str | None]) -> Array:
    """1 − normalised Levenshtein distance, with NaN on the diagonal where there is no text."""
    strings = [text or "" for text in texts]
    matrix: Array = cdist(
        strings, strings, scorer=Levenshtein.normalized_similarity, dtype=np.float64
    )
    empty = [row for row, text in enumerate(texts) if not text]
    matrix[empty, empty] = np.nan
    return matrix


def ngrams(text: str, n: int) -> list[tuple[str, ...]]:
    tokens = _TOKEN.findall(text.casefold())
    return list(zip(*[tokens[skip:] for skip in range(n)], strict=False))


def distinct_n(texts: Iterable[str | None], n: int) -> float | None:
    """The share of the texts' n-grams that are distinct."""
    grams = [gram for text in texts if text for gram in ngrams(text, n)]
    return len(set(grams)) / len(grams) if grams else None
