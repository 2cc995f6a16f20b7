"""Measures how varied and how relevant a list is, beside as many items in score order.

docs/reference/strategies.md defines each figure.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.batch import Selections
from rerank_worker.ranking.bitsets import members
from rerank_worker.ranking.candidates import ELIGIBLE, Candidates, compiled_candidates_of
from rerank_worker.ranking.native.jit import Array, inline, kernel, subroutine
from rerank_worker.ranking.similarity import (
    Features,
    compiled_features_of,
    features_from,
    has_features,
    similarity,
)
from rerank_worker.ranking.slate import clear

FIGURES = ("coverage", "entropy", "gini", "ild", "max_similarity", "ranked_ild")

# The FIGURES of one list, in that order. Without the features for it, a figure is NaN, and
# coverage is 0.
type Diversity = tuple[float, float, float, float, float, float]

# The columns of `Measures.figures`. The first two have the FIGURES of the list in score order, and
# of the list that was picked.
BEFORE = slice(0, len(FIGURES))
AFTER = slice(len(FIGURES), 2 * len(FIGURES))
# The DCG of the picks over that of score order.
RELEVANCE_KEPT = 2 * len(FIGURES)
# The share of the list in score order that was picked too.
OVERLAP = RELEVANCE_KEPT + 1
_FIGURE_COUNT = len(FIGURES)


class Measures(NamedTuple):
    """How each list of a batch compares with the list that score order would give."""

    # A row for each event.
    figures: Array
    # These three are by pick: the candidate that it is, in column order; the one that score order
    # puts in its slot; and its rank by score, counted from 1.
    picked: Array
    top: Array
    original_ranks: Array


def measure(features: Features, by_score: Candidates, selections: Selections) -> Measures:
    """Compares each list with as many eligible candidates from the top of `by_score`."""
    fields = _measure(
        selections.layout, features.plain(), by_score[:], selections.rows, selections.lists
    )
    return Measures._make(fields)


@kernel
def _measure(
    layout: Array, plain_features: Any, plain_candidates: Any, all_picks: Array, lists: Array
) -> tuple[Array, ...]:
    """Does the work of `measure` on plain tuples, and returns the fields of `Measures`."""
    all_features = features_from(plain_features)
    all_candidates = Candidates(*plain_candidates)
    figures = np.empty((len(layout), OVERLAP + 1))
    picked = np.empty(len(all_picks), np.int64)
    all_top = np.empty(len(all_picks), np.int64)
    original_ranks = np.empty(len(all_picks), np.int64)
    all_slots = np.full(all_features.rows, -1, np.int64)
    all_counts = np.empty(all_features.sets.width, np.int32)
    all_histogram = np.empty(len(all_picks) + 1, np.int64)

    end = 0
    for number in range(len(layout)):
        event = layout[number]
        features = compiled_features_of(all_features, event)
        by_score = compiled_candidates_of(all_candidates, event)
        first = end
        end = first + lists[number]["length"]
        picks = all_picks[first:end]
        top = all_top[first:end]
        slot_of_row = all_slots[event["first_row"] :]
        ranks = original_ranks[first:end]
        overlap = _compare_with_score_order(by_score, picks, slot_of_row, top, ranks)
        figures[number, OVERLAP] = _rounded(overlap)
        figures[number, RELEVANCE_KEPT] = _rounded(_relevance_kept(by_score.relevance, top, picks))

        counts = all_counts[: event["width"]]
        histogram = all_histogram[: len(picks) + 1]
        categories = _count_categories(features, by_score.order, counts)
        before = _diversity(features, top, categories, counts, histogram)
        after = _diversity(features, picks, categories, counts, histogram)
        for column in range(_FIGURE_COUNT):
            figures[number, column] = before[column]
            figures[number, _FIGURE_COUNT + column] = after[column]
        for slot in range(len(picks)):
            picked[first + slot] = event["first_candidate"] + picks[slot]
            top[slot] += event["first_candidate"]
    return figures, picked, all_top, original_ranks


@inline
def _rounded(figure: float) -> float:
    """Rounds to nine decimal places."""
    # Adding 0 turns −0 into 0.
    return float(np.rint(figure * 1e9) / 1e9 + 0.0)


@subroutine
def _compare_with_score_order(
    by_score: Candidates, picks: Array, slot_of_row: Array, top: Array, original_ranks: Array
) -> float:
    """Fills in `top` and `original_ranks`, and returns the share of `top` that was picked.

    `slot_of_row` is scratch space, all -1.
    """
    for slot in range(len(picks)):
        slot_of_row[picks[slot]] = slot
    top_length = 0
    in_both = 0
    for position in range(len(by_score.order)):
        row = by_score.order[position]
        if slot_of_row[row] >= 0:
            original_ranks[slot_of_row[row]] = position + 1
        if top_length < len(picks) and by_score.status[row] == ELIGIBLE:
            top[top_length] = row
            top_length += 1
            in_both += slot_of_row[row] >= 0
    return in_both / top_length if top_length else 1.0


@subroutine
def _relevance_kept(relevance: Array, top: Array, picks: Array) -> float:
    """Returns the DCG of `picks` over that of `top`, or 1 if that of `top` is 0."""
    before = 0.0
    after = 0.0
    for slot in range(len(picks)):
        discount = _discount(slot)
        before += discount * relevance[top[slot]]
        after += discount * relevance[picks[slot]]
    return after / before if before else 1.0


@subroutine
def _count_categories(features: Features, rows: Array, counts: Array) -> int:
    """Sets `counts` to the items in each category, and returns how many categories have any."""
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
    """Returns the FIGURES of the list `rows`.

    `categories` is how many all the candidates have. `counts` and `histogram` are scratch space.
    """
    covered = _count_categories(features, rows, counts)
    coverage = float(covered)
    entropy, gini = _entropy_and_gini(counts, histogram, categories - covered, categories)

    any_features = False
    similarity_sum = 0.0
    max_similarity = -1.0
    discounted_sum = 0.0
    discounts = 0.0
    for slot in range(len(rows)):
        any_features |= has_features(features, rows[slot])
        sum_to_earlier = 0.0
        for earlier in range(slot):
            pair_similarity = similarity(features, rows[slot], rows[earlier])
            similarity_sum += pair_similarity
            sum_to_earlier += pair_similarity
            max_similarity = max(max_similarity, pair_similarity)
        if slot:
            discounted_sum += _discount(slot) * sum_to_earlier / slot
            discounts += _discount(slot)

    pairs = len(rows) * (len(rows) - 1) / 2
    if not (pairs and any_features):
        return coverage, entropy, gini, np.nan, np.nan, np.nan
    ild = _rounded(1 - similarity_sum / pairs)
    ranked_ild = _rounded(1 - discounted_sum / discounts)
    return coverage, entropy, gini, ild, _rounded(max_similarity), ranked_ild


@inline
def _discount(slot: int) -> float:
    """Returns nDCG's weight for a slot, counted from 0."""
    return 1 / math.log2(slot + 2)


@inline
def _entropy_and_gini(
    counts: Array, histogram: Array, unused: int, categories: int
) -> tuple[float, float]:
    """Returns the entropy and the Gini coefficient of a list's `counts` by category.

    The list lacks `unused` of the candidates' `categories`. The Gini coefficient needs the counts
    in order. They are small, so a histogram stands in for sorting them.
    """
    clear(histogram)
    total = 0
    for count in counts:
        if count:
            histogram[count] += 1
            total += count
    if not total:
        return np.nan, np.nan

    entropy = 0.0
    # This sums the difference in count over all pairs of categories.
    differences = 0
    with_fewer = unused
    for count in range(1, len(histogram)):
        with_count = histogram[count]
        if with_count:
            entropy -= with_count * count / total * math.log2(count / total)
            differences += with_count * count * (2 * with_fewer + with_count - categories)
            with_fewer += with_count
    return _rounded(entropy), _rounded(differences / (categories * total))
