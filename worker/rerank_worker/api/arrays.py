"""Diversity for arrays in memory, with no events and no size limit."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from rerank_worker.api.inputs import category_sets, numeric_array
from rerank_worker.config.strategy import StrategyConfig
from rerank_worker.errors import FieldError, InputError, describe, path_of
from rerank_worker.ranking.batch import Batch
from rerank_worker.ranking.bitsets import NO_SETS
from rerank_worker.ranking.candidates import MASK_BELOW, Candidates, tidy
from rerank_worker.ranking.layout import lay_out
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import WithDiversity
from rerank_worker.ranking.relevance import Normalization, Scale
from rerank_worker.ranking.similarity import assemble_features, checked_matrix
from rerank_worker.ranking.stages import Stage
from rerank_worker.ranking.strategies import STRATEGIES, dpp_sample
from rerank_worker.ranking.vectors import NO_VECTORS, inverse_norms

# `categories` is the only set field here, and it counts for as much as the embeddings.
_SET_WEIGHTS = np.ones(1)
_VECTOR_WEIGHT = 1.0
_NORMALIZATIONS = get_args(Normalization)


def diversify(
    scores: ArrayLike,
    k: int = 10,
    categories: Sequence[Any] | ArrayLike | None = None,
    embeddings: ArrayLike | None = None,
    similarity: ArrayLike | None = None,
    strategy: str = "mmr",
    diversity: float = 0.4,
    normalize: Normalization = "minmax",
    *,
    mask_below: float = MASK_BELOW,
    **options: Any,
) -> Array:
    """Returns the positions of up to `k` relevant and varied items, in the order to show them.

    Any array may be a pandas, Polars or Arrow column or frame. Rows go by position, whatever the
    index, and so do the positions that are returned.

    Args:
        scores: A finite number for each of the n items. Higher is better.
        k: The most items to pick.
        categories: For each item, a string, an integer or a list of them; or a multi-hot array.
            `None`, NaN and nulls mean no category.
        embeddings: An n × d array. For an item with no embedding, give zeros. A writable,
            contiguous float32 array is used without a copy.
        similarity: An n × n array of numbers from -1 to 1. Items are then compared by it, in
            place of `categories` and `embeddings`.
        strategy: The name of the method that picks, such as "mmr", "msd" or "dpp".
        diversity: From 0, which is score order, to 1, which ignores scores.
        normalize: How scores are scaled before they are weighed against diversity: "minmax",
            "zscore", "rank" or "none".
        mask_below: Items that score this or less are left out.
        **options: The strategy's own options, such as `window`.

    Raises:
        InputError: An argument is bad. This is a `ValueError` that names the argument.
    """
    stage = _stage(strategy, diversity, **options)
    if not isinstance(k, int | np.integer) or isinstance(k, bool) or k < 0:
        raise InputError("k: not a whole number of 0 or more")
    batch = _batch_of_one(scores, k, categories, embeddings, similarity, normalize, mask_below)
    if stage.strategy.multiplies_relevance:
        candidates = batch.candidates
        relevance = Scale(batch.layout, candidates).non_negative(candidates.relevance)
        batch.candidates = candidates._replace(relevance=relevance)
    return stage.select_all(batch).rows


def dpp_probability(
    scores: ArrayLike,
    chosen: ArrayLike,
    categories: Sequence[Any] | ArrayLike | None = None,
    embeddings: ArrayLike | None = None,
    similarity: ArrayLike | None = None,
    diversity: float = 0.4,
    normalize: Normalization = "minmax",
    ridge: float = 0.01,
) -> float:
    """Returns the chance that a determinantal point process draws exactly the items `chosen`.

    That is det(L_Y) / det(L + I), where L is the kernel of the `dpp_sample` strategy. The chances
    of the sets of all sizes add up to 1.

    Args:
        scores: A finite number for each item. Higher is better.
        chosen: Distinct positions in `scores`, in any order.
        categories: As for `diversify`.
        embeddings: As for `diversify`.
        similarity: As for `diversify`.
        diversity: Above 0, and at most 1. The higher it is, the less the scores count.
        normalize: As for `diversify`.
        ridge: The share of the identity matrix that is mixed into the similarities.

    Raises:
        InputError: An argument is bad. This is a `ValueError` that names the argument.
    """
    options: Any = _stage("dpp_sample", diversity, ridge=ridge).options
    batch = _batch_of_one(scores, 0, categories, embeddings, similarity, normalize, MASK_BELOW)
    ranking_input = batch[0]
    rows = numeric_array(chosen, None, 1, "chosen")
    if not _are_distinct_candidates(rows, ranking_input.candidates):
        raise InputError("chosen: not distinct positions of scores")
    if not options.diversity:
        raise InputError("diversity: must be above 0, where nothing is left to chance")
    return dpp_sample.probability(ranking_input, options, rows)


def _are_distinct_candidates(rows: Array, candidates: Candidates) -> bool:
    # A boolean mask is refused, since it would pass for the positions 0 and 1.
    if rows.dtype.kind not in "iuf":
        return False
    return bool(np.isin(candidates.order, rows).sum() == len(rows))


def _stage(strategy: str, diversity: float, **options: Any) -> Stage:
    """Returns the strategy with its checked options, or raises `InputError`."""
    try:
        return _cached_stage(strategy, diversity, **options)
    except TypeError:
        # The cache could not hash an argument.
        raise InputError("strategy, diversity and options must be plain values") from None


@lru_cache(maxsize=256)
def _cached_stage(strategy: str, diversity: float, **options: Any) -> Stage:
    try:
        # A bad `diversity` is refused even if the strategy has no use for one.
        WithDiversity(diversity=diversity)
        if strategy in STRATEGIES and issubclass(STRATEGIES[strategy].options, WithDiversity):
            options["diversity"] = diversity
        if "field" in options:
            raise InputError("field: pass that field's values as categories")
        checked = StrategyConfig(strategy=strategy, **options).options
        return Stage(STRATEGIES[strategy], checked)
    except ValidationError as error:
        raise InputError(describe(error)) from None


def _batch_of_one(
    scores: ArrayLike,
    k: int,
    categories: Sequence[Any] | ArrayLike | None,
    embeddings: ArrayLike | None,
    similarity: ArrayLike | None,
    normalize: Normalization,
    mask_below: float,
) -> Batch:
    """Checks the arguments that describe the items, and returns them as a strategy takes them."""
    layout, candidates = _candidates(scores, k, normalize, mask_below)
    count = len(candidates.status)
    sets = NO_SETS if categories is None else category_sets(categories, count, layout)
    vectors = NO_VECTORS if embeddings is None else _vectors(embeddings, count)
    matrix = None
    if similarity is not None:
        matrix = checked_matrix(numeric_array(similarity, np.float64, 2, "similarity"), count)
        layout["matrix_rows"] = count
    features = assemble_features(count, sets, _SET_WEIGHTS, vectors, _VECTOR_WEIGHT, matrix)
    return Batch(layout, features, candidates, items=count, slots=min(int(k), count))


def _candidates(
    scores: ArrayLike, k: int, normalize: Normalization, mask_below: float
) -> tuple[Array, Candidates]:
    """Returns the layout of one event, and its unmasked items in score order."""
    try:
        threshold = float(mask_below)
    except TypeError, ValueError, OverflowError:
        threshold = math.nan
    if math.isnan(threshold):
        raise InputError("mask_below: not a number")
    if not isinstance(normalize, str) or normalize not in _NORMALIZATIONS:
        raise InputError(f"normalize: not one of {', '.join(_NORMALIZATIONS)}")
    values = numeric_array(scores, np.float64, 1, "scores")
    layout = lay_out([(len(values), 0, min(int(k), len(values)))], threshold)
    candidates = tidy(layout, values)
    # `tidy` drops every score that is not finite, so there is no need to look if it dropped none.
    if layout["ranked"].item() < len(values) and not np.isfinite(values).all():
        raise InputError(f"scores[{np.isfinite(values).argmin()}]: not a finite number")
    if normalize != "minmax":
        relevance = Scale(layout, candidates).normalized(values, normalize)
        candidates = candidates._replace(relevance=relevance)
    return layout, candidates


def _vectors(embeddings: ArrayLike, count: int) -> tuple[Array, Array]:
    """Returns the embeddings of `count` items, and the inverse of each one's length."""
    array = numeric_array(embeddings, np.float32, 2, "embeddings")
    try:
        vectors, scales = inverse_norms(array, lambda row: ("embeddings", row))
    except FieldError as error:
        raise InputError(f"{path_of(error.location)}: {error}") from None
    if len(vectors) != count:
        raise InputError(f"embeddings: {len(vectors)} rows for {count} scores")
    return vectors, scales
