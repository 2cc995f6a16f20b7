"""An exact sample of a k-DPP (Kulesza and Taskar, 2011): a different varied list each time."""

import hashlib
import math

import numpy as np
from pydantic import Field

from rerank_worker.ranking import kdpp
from rerank_worker.ranking.candidates import ELIGIBLE
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import WithRidge
from rerank_worker.ranking.similarity import Features, all_pairs, featured, only_vectors
from rerank_worker.ranking.strategies import relevance
from rerank_worker.ranking.strategy import RankingInput, Selection, Size, Strategy

# A factor of full rank can hold the ridge too. Leaving little of it out makes the draw quicker.
_LEAST_DIAGONAL = 5e-7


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
    kernel = _kernel(features, np.concatenate((candidates.history, rows)), options.ridge)
    log_weights = _log_weights(candidates.relevance[rows], options)
    top.rows[drawn] = rows[kdpp.sample(kernel, log_weights, int(drawn.sum()), random)]
    return top.in_order_of(candidates.order)


def probability(given: RankingInput, options: SampleOptions, chosen: Array) -> float:
    """det(L_Y) / det(L + I): how likely the DPP is to give exactly the rows `chosen`."""
    rows = given.candidates.order
    kernel = _kernel(given.features, rows, options.ridge)
    log_weights = _log_weights(given.candidates.relevance[rows], options)
    return kdpp.probability(kernel, log_weights, np.isin(rows, chosen))


def work_ns(size: Size, _options: SampleOptions) -> float:
    """For a kernel of full rank. Embeddings alone, with fewer dimensions, take far less."""
    return size.candidates**2 * (size.comparison_ns + 100 + size.candidates / 5 + size.picks / 3)


def _log_weights(relevances: Array, options: SampleOptions) -> Array:
    """log q², where L = q · kernel · q."""
    with np.errstate(over="ignore"):
        return np.clip(relevances * (1 - options.diversity) / options.diversity, -1e300, 1e300)


def _kernel(features: Features, rows: Array, ridge: float) -> kdpp.Kernel:
    """(1 − ridge) · similarity + ridge · I, as a factor and a diagonal."""
    if only_vectors(features) and 3 * features.vectors.shape[1] < len(rows):
        vectors = features.vectors[rows].astype(np.float64)
        lengths = np.linalg.norm(vectors, axis=1)  # float32's rounding could swamp a small ridge
        vectors *= math.sqrt(1 - ridge) / np.where(lengths, lengths, 1)[:, None]
        return kdpp.Kernel(vectors, np.where(lengths, ridge, 1.0))
    pairs = all_pairs(features, rows).astype(np.float64)
    np.fill_diagonal(pairs, 1)
    spare, diagonal = ridge - _LEAST_DIAGONAL, np.full(len(rows), _LEAST_DIAGONAL)
    try:
        factor = np.linalg.cholesky((1 - ridge) * pairs + spare * np.eye(len(rows)))
    except np.linalg.LinAlgError:
        # Probabilities would be negative, so take the nearest positive semidefinite matrix.
        values, vectors = np.linalg.eigh(pairs)
        factor = vectors * np.sqrt((1 - ridge) * values.clip(min=0) + spare)
    return kdpp.Kernel(factor, diagonal)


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
