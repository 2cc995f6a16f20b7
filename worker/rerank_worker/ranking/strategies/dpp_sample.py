"""An exact sample of a k-DPP (Kulesza and Taskar, 2011): a different varied list each time."""

import hashlib

import numpy as np
from pydantic import Field

from rerank_worker.ranking.candidates import ELIGIBLE
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import WithRidge
from rerank_worker.ranking.similarity import Features, all_pairs, featured
from rerank_worker.ranking.strategies import relevance
from rerank_worker.ranking.strategy import RankingInput, Selection, Size, Strategy

_CERTAIN = 60.0  # log odds past which float64 cannot tell an outcome from certain


class SampleOptions(WithRidge):
    seed: int = Field(0, examples=[1, 2])


def select(given: RankingInput, options: SampleOptions) -> Selection:
    features, candidates = given[:2]
    top = relevance.select(given)
    # Items with no features keep their places, and the draw is for the other slots.
    drawn = featured(features, top.rows)
    rows = candidates.order[
        (candidates.status[candidates.order] == ELIGIBLE) & featured(features, candidates.order)
    ]
    if options.diversity == 0 or drawn.sum() in (0, len(rows)):
        return top
    digest = hashlib.sha256(f"{options.seed}:{given.request_id}".encode()).digest()
    random = np.random.default_rng(int.from_bytes(digest))
    kernel = _kernel(features, rows, candidates.history, options.ridge)
    sample = _sample(kernel, _log_weights(candidates.relevance[rows], options), drawn.sum(), random)
    top.rows[drawn] = rows[sample]
    return top.in_order_of(candidates.order)


def probability(given: RankingInput, options: SampleOptions, chosen: Array) -> float:
    """det(L_Y) / det(L + I): how likely the DPP is to give exactly the rows `chosen`."""
    rows = given.candidates.order
    kernel = _kernel(given.features, rows, given.candidates.history, options.ridge)
    log_weights = _log_weights(given.candidates.relevance[rows], options)
    inside = np.isin(rows, chosen)
    log_shares = -np.logaddexp(0, np.where(inside, -log_weights, log_weights))
    log_volume = np.linalg.slogdet(kernel[np.ix_(inside, inside)])[1]
    log_total = np.linalg.slogdet(_balanced(kernel, log_weights)[0])[1]
    return float(np.exp(log_shares.sum() + log_volume - log_total))


def work_ns(size: Size, _options: SampleOptions) -> float:
    return size.candidates**2 * (size.comparison_ns + 100 + size.candidates / 3)


def _log_weights(relevances: Array, options: SampleOptions) -> Array:
    """log q², where L = q · kernel · q."""
    with np.errstate(over="ignore"):
        return np.clip(relevances * (1 - options.diversity) / options.diversity, -1e300, 1e300)


def _kernel(features: Features, rows: Array, history: Array, ridge: float) -> Array:
    """The kernel over `rows`, given that the history was drawn."""
    pairs = all_pairs(features, np.concatenate((rows, history))).astype(np.float64)
    identity = np.eye(len(pairs))
    np.fill_diagonal(pairs, 1)
    try:
        np.linalg.cholesky(pairs + ridge / 2 * identity)
    except np.linalg.LinAlgError:
        # Probabilities would be negative, so take the nearest positive semidefinite matrix.
        values, vectors = np.linalg.eigh(pairs)
        pairs = (vectors * values.clip(min=0)) @ vectors.T
    kernel = (1 - ridge) * pairs + ridge * identity
    count = len(rows)
    across = kernel[count:, :count]
    given: Array = kernel[:count, :count] - across.T @ np.linalg.solve(
        kernel[count:, count:], across
    )
    return given


def _balanced(kernel: Array, log_weights: Array) -> tuple[Array, Array]:
    """T (L + I) T and the diagonal T. It is well conditioned however far apart the weights are."""
    inside, outside = (np.exp(-np.logaddexp(0, sign * log_weights) / 2) for sign in (-1, 1))
    return inside[:, None] * kernel * inside + np.diag(outside**2), outside


def _sample(kernel: Array, log_weights: Array, k: int, random: np.random.Generator) -> Array:
    # Scaling L changes no k-DPP; this scale makes sets of about k items the likely ones. The tilt
    # parts equal eigenvalues, whose eigenvectors would otherwise be decided by rounding.
    log_weights = (log_weights - log_weights[k - 1]).clip(-_CERTAIN, _CERTAIN)
    balanced, outside = _balanced(kernel, log_weights - np.linspace(0, 1e-6, len(kernel)))
    misses, vectors = np.linalg.eigh(outside[:, None] * np.linalg.inv(balanced) * outside)
    misses = misses.clip(1e-14, 1 - 1e-14)
    return _project(
        vectors[:, _choose_eigenvectors(np.log1p(-misses) - np.log(misses), k, random)], random
    )


def _choose_eigenvectors(log_values: Array, k: int, random: np.random.Generator) -> list[int]:
    """k of the eigenvalues, with a chance in proportion to their product."""
    # sums[j, m] is the log of the sum of all products of j of the first m values.
    sums = np.full((k + 1, len(log_values) + 1), -np.inf)
    sums[0] = 0
    for j in range(1, k + 1):
        sums[j, 1:] = np.logaddexp.accumulate(sums[j - 1, :-1] + log_values)
    chosen, end = [], len(log_values)
    for j, log_chance in zip(range(k, 0, -1), np.log1p(-random.random(k)), strict=True):
        end = int(np.searchsorted(sums[j, : end + 1], sums[j, end] + log_chance)) - 1
        chosen.append(end)
    return chosen


def _project(vectors: Array, random: np.random.Generator) -> Array:
    """Samples the DPP whose kernel projects on to the columns of `vectors`."""
    count, k = vectors.shape
    left, factor, sample = (vectors**2).sum(axis=1), np.empty((k, count)), np.empty(k, np.int64)
    for slot in range(k):
        running = left.cumsum()
        pick = sample[slot] = running.searchsorted(random.random() * running[-1], side="right")
        column = vectors @ vectors[pick] - factor[:slot, pick] @ factor[:slot]
        factor[slot] = column / np.sqrt(left[pick])
        left = np.maximum(left - factor[slot] ** 2, 0)
        left[pick] = 0
    return sample


STRATEGY = Strategy(
    SampleOptions,
    "similarity",
    select,
    work_ns,
    all_pairs=True,
    keeps_constraints=False,
    picks_a_set=True,
    trial_strengths=(0.1,),
)
