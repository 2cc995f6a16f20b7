"""Diversity for arrays in memory, with no events and no size limit."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from rerank_schemas.categories import CategoriesColumn
from rerank_worker.errors import InputError, describe
from rerank_worker.ranking.bitsets import NO_SETS, Bitsets, bitsets_of
from rerank_worker.ranking.candidates import MASK_BELOW, tidy
from rerank_worker.ranking.choice import Choice
from rerank_worker.ranking.native import scanner as cells
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.relevance import Normalization, non_negative, normalized
from rerank_worker.ranking.similarity import NO_MATRIX, NO_WEIGHTS, Features, checked_matrix
from rerank_worker.ranking.stages import Ranker
from rerank_worker.ranking.strategies import dpp_sample
from rerank_worker.ranking.strategies.registry import STRATEGIES
from rerank_worker.ranking.strategy import Problem
from rerank_worker.ranking.vectors import NO_VECTORS, NotFiniteError, inverse_norms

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
        chooser = _chooser(strategy, diversity, **options)
    except TypeError:
        raise InputError("strategy, diversity and options must be plain values") from None
    if not isinstance(k, int | np.integer) or isinstance(k, bool) or k < 0:
        raise InputError("k: not a whole number of 0 or more")
    problem = _problem(scores, k, categories, embeddings, similarity, normalize, mask_below)
    if chooser.strategy.weighs_by_relevance:
        relevance = non_negative(problem.pool.relevance, problem.pool.order)
        problem = problem._replace(pool=problem.pool._replace(relevance=relevance))
    return chooser.choose(problem).rows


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
    options = _chooser("dpp_sample", diversity, ridge=ridge).options
    problem = _problem(scores, 0, categories, embeddings, similarity, normalize, MASK_BELOW)
    rows = _array(chosen, np.float64, 1, "chosen")
    if np.isin(problem.pool.order, rows).sum() != len(rows):
        raise InputError("chosen: not distinct positions of scores")
    if not options.diversity:
        raise InputError("diversity: must be above 0, where nothing is left to chance")
    return dpp_sample.probability(problem, options, rows)


@lru_cache(maxsize=256)
def _chooser(strategy: str, diversity: float, **options: Any) -> Ranker:
    try:
        Options(diversity=diversity)
        if strategy in STRATEGIES and "diversity" in STRATEGIES[strategy].options:
            options["diversity"] = diversity
        if "field" in options:
            raise InputError("field: pass that field's values as categories")
        return Ranker(Choice(strategy=strategy, **options))
    except ValidationError as error:
        raise InputError(describe(error)) from None


def _problem(
    scores: ArrayLike,
    k: int,
    categories: Sequence[Any] | Array | None,
    embeddings: ArrayLike | None,
    similarity: ArrayLike | None,
    normalize: Normalization,
    mask_below: float,
) -> Problem:
    values = _array(scores, np.float64, 1, "scores")
    count = len(values)
    pool, (_, missing, masked) = tidy(values, float(mask_below))
    if (missing or masked) and not np.isfinite(values).all():
        raise InputError(f"scores[{np.isfinite(values).argmin()}]: not a finite number")
    if normalize != "minmax":
        if normalize not in _NORMALIZATIONS:
            raise InputError(f"normalize: not one of {', '.join(_NORMALIZATIONS)}")
        pool = pool._replace(relevance=normalized(values, pool.order, normalize))

    sets = NO_SETS if categories is None else _sets(categories, count)
    vectors, scales = NO_VECTORS
    if embeddings is not None:
        try:
            vectors, scales = inverse_norms(_array(embeddings, np.float32, 2, "embeddings"))
        except NotFiniteError as error:
            raise InputError(f"embeddings[{error.row}]: {error}") from None
        if len(vectors) != count:
            raise InputError(f"embeddings: {len(vectors)} rows for {count} scores")
    if similarity is None:
        weights = _ONE_FIELD if sets.width else NO_WEIGHTS
        features = Features(
            count, sets, weights, vectors, scales, float(len(scales) > 0), NO_MATRIX, 0.0
        )
    else:
        matrix = checked_matrix(_array(similarity, np.float64, 2, "similarity"), count)
        features = Features(count, sets, NO_WEIGHTS, vectors, scales, 0.0, matrix, 1.0)
    return Problem(features, pool, min(int(k), count))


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
        return bitsets_of(cells.write([_categories.validate_python(categories)]))
    except ValidationError as error:
        raise InputError(describe(error, lambda fault: ("categories", *fault["loc"]))) from None
