"""Diversity for arrays in memory, with no events and no size limit."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from rerank_schemas.categories import CategoriesColumn
from rerank_worker.config.strategy import StrategyConfig
from rerank_worker.errors import FieldError, InputError, describe, path_of
from rerank_worker.ranking.bitsets import NO_SETS, Bitsets, bitsets_of
from rerank_worker.ranking.candidates import MASK_BELOW, tidy
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import WithDiversity
from rerank_worker.ranking.relevance import Normalization, non_negative, normalized
from rerank_worker.ranking.similarity import assemble_features, checked_matrix
from rerank_worker.ranking.stages import Stage
from rerank_worker.ranking.strategies import STRATEGIES, dpp_sample
from rerank_worker.ranking.strategy import RankingInput
from rerank_worker.ranking.vectors import NO_VECTORS, inverse_norms

_categories: TypeAdapter[list[Any]] = TypeAdapter(CategoriesColumn)
_ONE_FIELD = np.ones(1)
_NORMALIZATIONS = get_args(Normalization)


def diversify(
    scores: ArrayLike,
    k: int = 10,
    categories: Sequence[Any] | Array | None = None,
    embeddings: ArrayLike | None = None,
    similarity: ArrayLike | None = None,
    strategy: str = "mmr",
    diversity: float = 0.4,
    normalize: Normalization = "minmax",
    *,
    mask_below: float = MASK_BELOW,
    **options: Any,
) -> Array:
    """The positions of up to `k` relevant and varied items, in the order to show them.

    Items are told apart by `categories` (a value or a list of values for each, or a multi-hot
    array) and `embeddings` (n × d), or by an n × n `similarity` in place of both. `options` are
    the strategy's own, such as `window`. Scores at or below `mask_below` are left out.
    Raises `InputError`, a `ValueError` that names the argument.
    """
    try:
        stage = _stage(strategy, diversity, **options)
    except TypeError:
        raise InputError("strategy, diversity and options must be plain values") from None
    if not isinstance(k, int | np.integer) or isinstance(k, bool) or k < 0:
        raise InputError("k: not a whole number of 0 or more")
    given = _ranking_input(scores, k, categories, embeddings, similarity, normalize, mask_below)
    if stage.strategy.multiplies_relevance:
        relevance = non_negative(given.candidates.relevance, given.candidates.order)
        given = given._replace(candidates=given.candidates._replace(relevance=relevance))
    return stage.select(given).rows


def dpp_probability(
    scores: ArrayLike,
    chosen: Sequence[int] | Array,
    categories: Sequence[Any] | Array | None = None,
    embeddings: ArrayLike | None = None,
    similarity: ArrayLike | None = None,
    diversity: float = 0.4,
    normalize: Normalization = "minmax",
    ridge: float = 0.01,
) -> float:
    """det(L_Y) / det(L + I) for the positions `chosen`, under the kernel of `dpp_sample`."""
    options: Any = _stage("dpp_sample", diversity, ridge=ridge).options
    given = _ranking_input(scores, 0, categories, embeddings, similarity, normalize, MASK_BELOW)
    rows = _array(chosen, np.float64, 1, "chosen")
    if np.isin(given.candidates.order, rows).sum() != len(rows):
        raise InputError("chosen: not distinct positions of scores")
    if not options.diversity:
        raise InputError("diversity: must be above 0, where nothing is left to chance")
    return dpp_sample.probability(given, options, rows)


@lru_cache(maxsize=256)
def _stage(strategy: str, diversity: float, **options: Any) -> Stage:
    try:
        WithDiversity(diversity=diversity)
        if strategy in STRATEGIES and issubclass(STRATEGIES[strategy].options, WithDiversity):
            options["diversity"] = diversity
        if "field" in options:
            raise InputError("field: pass that field's values as categories")
        checked = StrategyConfig(strategy=strategy, **options).options
        return Stage(STRATEGIES[strategy], checked)
    except ValidationError as error:
        raise InputError(describe(error)) from None


def _ranking_input(
    scores: ArrayLike,
    k: int,
    categories: Sequence[Any] | Array | None,
    embeddings: ArrayLike | None,
    similarity: ArrayLike | None,
    normalize: Normalization,
    mask_below: float,
) -> RankingInput:
    values = _array(scores, np.float64, 1, "scores")
    count = len(values)
    candidates, (_, missing, masked) = tidy(values, float(mask_below))
    if (missing or masked) and not np.isfinite(values).all():
        raise InputError(f"scores[{np.isfinite(values).argmin()}]: not a finite number")
    if normalize != "minmax":
        if normalize not in _NORMALIZATIONS:
            raise InputError(f"normalize: not one of {', '.join(_NORMALIZATIONS)}")
        candidates = candidates._replace(relevance=normalized(values, candidates.order, normalize))

    sets = NO_SETS if categories is None else _sets(categories, count)
    vectors, scales = NO_VECTORS
    if embeddings is not None:
        given = _array(embeddings, np.float32, 2, "embeddings")
        try:
            vectors, scales = inverse_norms(given, lambda row: ("embeddings", row))
        except FieldError as error:
            raise InputError(f"{path_of(error.location)}: {error}") from None
        if len(vectors) != count:
            raise InputError(f"embeddings: {len(vectors)} rows for {count} scores")
    matrix = None
    if similarity is not None:
        matrix = checked_matrix(_array(similarity, np.float64, 2, "similarity"), count)
    features = assemble_features(count, sets, _ONE_FIELD, (vectors, scales), 1.0, matrix)
    return RankingInput(features, candidates, min(int(k), count))


def _array(given: ArrayLike, dtype: type, dimensions: int, name: str) -> Array:
    try:
        array: Array = np.asarray(given, dtype, order="C")
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{name}: not a regular array of numbers") from None
    if array.ndim != dimensions:
        if array.shape != (0,):
            raise InputError(f"{name}: has {array.ndim} dimensions, and needs {dimensions}")
        array = array.reshape(0, 0)
    # A read-only array would have every kernel compiled again.
    return array if array.flags.writeable else array.copy()


def _sets(categories: Sequence[Any] | Array, count: int) -> Bitsets:
    if isinstance(categories, np.ndarray):
        multi_hot = categories.ndim == 2 and np.isin(categories, (0, 1)).all()
        rows = [row.nonzero()[0].tolist() for row in categories] if multi_hot else None
        categories = rows or categories.tolist()
    if (
        isinstance(categories, str | dict)
        or not hasattr(categories, "__len__")
        or len(categories) != count
    ):
        raise InputError(f"categories: needs one entry for each of the {count} scores")
    try:
        return bitsets_of(scanner.write([_categories.validate_python(categories)]))
    except ValidationError as error:
        raise InputError(describe(error, lambda fault: ("categories", *fault["loc"]))) from None
