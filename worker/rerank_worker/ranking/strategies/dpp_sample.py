"""An exact sample of a k-DPP (Kulesza and Taskar, 2011): a different varied list each time.

Where `dpp` builds one good list, this draws a set of k items at random. A set is likelier the more
relevant its items are and the less alike. The strategy has no state and does not use the greedy
loop for the draw: it builds the kernel matrix and the weights, and `ranking/kdpp.py` samples them.
"""

import hashlib
import math

import numpy as np
from pydantic import Field

from rerank_worker.ranking import greedy, kdpp
from rerank_worker.ranking.candidates import ELIGIBLE
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import WithRidge
from rerank_worker.ranking.similarity import Features, all_pairs, featured, only_vectors
from rerank_worker.ranking.strategies import relevance
from rerank_worker.ranking.strategy import RankingInput, Selection, Size, Strategy

# A factor of full rank can hold nearly all of the ridge, and a small diagonal makes the draw
# quicker. This is half of the least ridge that is allowed.
_MIN_DIAGONAL = 5e-7


class SampleOptions(WithRidge):
    seed: int = Field(0, examples=[1, 2])
    """Seeds the random draw, together with the event's `request_id`, so that a replay gives the
    same list. Change it to get other lists for the same requests."""


def select(inputs: RankingInput, options: SampleOptions) -> Selection:
    features = inputs.features
    candidates = inputs.candidates
    order = candidates.order

    # The list starts in score order. Items with no features keep their places in it, and the draw
    # is for the other slots.
    selection = greedy.select(inputs, relevance.plan(inputs))
    slots_to_draw = featured(features, selection.rows)
    count = int(slots_to_draw.sum())
    pool = order[(candidates.status[order] == ELIGIBLE) & featured(features, order)]
    if options.diversity == 0 or count in (0, len(pool)):
        return selection

    digest = hashlib.sha256(f"{options.seed}:{inputs.request_id}".encode()).digest()
    random = np.random.default_rng(int.from_bytes(digest))
    kernel = _kernel_matrix(features, np.concatenate((candidates.history, pool)), options.ridge)
    log_weights = _log_weights(candidates.relevance[pool], options)
    selection.rows[slots_to_draw] = pool[kdpp.sample(kernel, log_weights, count, random)]
    return selection.in_order_of(order)


def probability(inputs: RankingInput, options: SampleOptions, chosen: Array) -> float:
    """Returns how likely the DPP is to draw exactly the rows `chosen`: det(L_Y) / det(L + I)."""
    rows = inputs.candidates.order
    kernel = _kernel_matrix(inputs.features, rows, options.ridge)
    log_weights = _log_weights(inputs.candidates.relevance[rows], options)
    return kdpp.probability(kernel, log_weights, np.isin(rows, chosen))


def work_ns(size: Size, _options: SampleOptions) -> float:
    """Returns the time for a kernel matrix of full rank.

    Embeddings alone, with fewer dimensions, take far less.
    """
    return size.candidates**2 * (size.comparison_ns + 100 + size.candidates / 5 + size.picks / 3)


def _log_weights(relevances: Array, options: SampleOptions) -> Array:
    """Returns log q² for each item, where q is its quality in the DPP's matrix L = q · K · q."""
    with np.errstate(over="ignore"):
        return np.clip(relevances * (1 - options.diversity) / options.diversity, -1e300, 1e300)


def _kernel_matrix(features: Features, rows: Array, ridge: float) -> kdpp.Kernel:
    """Returns K = (1 − ridge) · similarity + ridge · I over `rows`, as a factor and a diagonal."""
    dimensions = features.vectors.shape[1]
    if only_vectors(features) and 3 * dimensions < len(rows):
        return _low_rank_kernel(features.vectors[rows], ridge)
    return _full_rank_kernel(all_pairs(features, rows).astype(np.float64), ridge)


def _low_rank_kernel(embeddings: Array, ridge: float) -> kdpp.Kernel:
    """Returns K with the embeddings themselves as its factor."""
    # The lengths are worked out again in float64, as float32's rounding could swamp a small ridge.
    vectors = embeddings.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1)
    vectors *= math.sqrt(1 - ridge) / np.where(lengths, lengths, 1)[:, None]
    return kdpp.Kernel(vectors, np.where(lengths, ridge, 1.0))


def _full_rank_kernel(similarities: Array, ridge: float) -> kdpp.Kernel:
    """Returns K by factorising the matrix of all the similarities, whose diagonal it sets to 1."""
    np.fill_diagonal(similarities, 1)
    count = len(similarities)
    ridge_in_factor = ridge - _MIN_DIAGONAL
    try:
        factor = np.linalg.cholesky((1 - ridge) * similarities + ridge_in_factor * np.eye(count))
    except np.linalg.LinAlgError:
        # Probabilities would be negative, so take the nearest positive semidefinite matrix.
        eigenvalues, eigenvectors = np.linalg.eigh(similarities)
        factor = eigenvectors * np.sqrt((1 - ridge) * eigenvalues.clip(min=0) + ridge_in_factor)
    return kdpp.Kernel(factor, np.full(count, _MIN_DIAGONAL))


STRATEGY = Strategy(
    options=SampleOptions,
    reads="similarity",
    select=select,
    work_ns=work_ns,
    all_pairs=True,
    keeps_constraints=False,
    picks_a_set=True,
    trial_strengths=(0.1,),
)
