"""How varied and how relevant a list is, beside the same number of items in score order."""

import math
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.bitsets import members
from rerank_worker.ranking.candidates import ELIGIBLE, Candidates
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine
from rerank_worker.ranking.similarity import Features, features_from, has_features, similarity
from rerank_worker.ranking.slate import clear

FIGURES = "coverage", "entropy", "gini", "ild", "max_similarity", "ranked_ild"
Diversity = tuple[int, float, float, float, float, float]  # with no features, NaN or a 0 coverage


class Measures(NamedTuple):
    before: Diversity
    after: Diversity
    relevance_kept: float
    overlap: float
    top: Array  # the rows that `before` is about
    original_ranks: Array


def measure(features: Features, by_score: Candidates, picks: Array) -> Measures:
    return Measures._make(_measure(features.plain(), by_score[:], picks))


@kernel
def _measure(plain_features: Any, plain_candidates: Any, picks: Array) -> tuple[Any, ...]:
    features, by_score = features_from(plain_features), Candidates(*plain_candidates)
    top, original_ranks = np.empty(len(picks), np.int64), np.empty(len(picks), np.int64)
    slot_of = np.full(features.rows, -1, np.int64)
    kept, overlap = _against_score_order(by_score, picks, slot_of, top, original_ranks)
    counts = np.zeros(features.sets.width, np.int32)
    histogram = np.empty(len(picks) + 1, np.int64)
    categories = _count_categories(features, by_score.order, counts)
    before = _diversity(features, top, categories, counts, histogram)
    after = _diversity(features, picks, categories, counts, histogram)
    return before, after, _rounded(kept), _rounded(overlap), top, original_ranks


@inline
def _rounded(figure: float) -> float:
    return float(np.rint(figure * 1e9) / 1e9 + 0.0)  # adding 0 turns −0 into 0


@subroutine
def _against_score_order(
    candidates: Candidates, picks: Array, slot_of: Array, top: Array, original_ranks: Array
) -> tuple[float, float]:
    for slot in range(len(picks)):
        slot_of[picks[slot]] = slot
    found = overlap = 0
    for place in range(len(candidates.order)):
        row = candidates.order[place]
        if slot_of[row] >= 0:
            original_ranks[slot_of[row]] = place + 1
        if found < len(picks) and candidates.status[row] == ELIGIBLE:
            top[found] = row
            found += 1
            overlap += slot_of[row] >= 0
    before = after = 0.0
    for slot in range(len(picks)):
        discount = _discount(slot)
        before += discount * candidates.relevance[top[slot]]
        after += discount * candidates.relevance[picks[slot]]
    return after / before if before else 1.0, overlap / found if found else 1.0


@subroutine
def _count_categories(features: Features, rows: Array, counts: Array) -> int:
    """Counts the items in each category, and returns how many categories have any."""
    clear(counts)
    distinct = 0
    if len(counts):
        for row in rows:
            for code in members(features.sets, row):
                distinct += counts[code] == 0
                counts[code] += 1
    return distinct


@subroutine
def _diversity(
    features: Features, rows: Array, categories: int, counts: Array, histogram: Array
) -> Diversity:
    coverage = _count_categories(features, rows, counts)
    entropy, gini = _evenness(counts, histogram, categories - coverage, categories)
    total, highest, any_features = 0.0, -1.0, False
    ranked = discounts = 0.0
    for later in range(len(rows)):
        any_features |= has_features(features, rows[later])
        above = 0.0
        for earlier in range(later):
            pair = similarity(features, rows[later], rows[earlier])
            total, above, highest = total + pair, above + pair, max(highest, pair)
        if later:
            ranked += _discount(later) * above / later
            discounts += _discount(later)
    pairs = len(rows) * (len(rows) - 1) / 2
    if not (pairs and any_features):
        return coverage, entropy, gini, np.nan, np.nan, np.nan
    ild, ranked_ild = _rounded(1 - total / pairs), _rounded(1 - ranked / discounts)
    return coverage, entropy, gini, ild, _rounded(highest), ranked_ild


@inline
def _discount(slot: int) -> float:
    """nDCG's weight for a slot, counted from 0."""
    return 1 / math.log2(slot + 2)


@inline
def _evenness(counts: Array, histogram: Array, unused: int, categories: int) -> tuple[float, float]:
    """Entropy and Gini coefficient. Counts are small, so a histogram stands in for sorting them."""
    clear(histogram)
    total = 0
    for count in counts:
        if count:
            histogram[count] += 1
            total += count
    if not total:
        return np.nan, np.nan
    entropy, spread, below = 0.0, 0, unused
    for count in range(1, len(histogram)):
        alike = histogram[count]
        if alike:
            entropy -= alike * count / total * math.log2(count / total)
            spread += alike * count * (2 * below + alike - categories)
            below += alike
    return _rounded(entropy), _rounded(spread / (categories * total))
