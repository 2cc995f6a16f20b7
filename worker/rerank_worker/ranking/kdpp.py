"""Exact samples of a k-DPP whose kernel is F Fᵀ plus a diagonal, in time linear in the items.

With weights w and the diagonal d, a sample of the DPP is the union of two independent draws:

- each item on its own, with the odds w · d;
- a sample of the DPP with the kernel G Gᵀ, where row i of G is that of F times √(wᵢ / (1 + wᵢ dᵢ)).
  Its eigenvectors come from the dual, Gᵀ G (Kulesza and Taskar, 2012, section 3.3).

The first union that has k items is a sample of the k-DPP. Scaling all weights alike changes no
k-DPP, so they are scaled to make that size likely.
"""

import math
from bisect import bisect
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rerank_worker.ranking.native.jit import Array

_CERTAIN = 60.0  # log odds past which float64 cannot tell an outcome from certain
_LOG_SCALES = np.arange(-20, _CERTAIN + 20, 1 / 64)


class Kernel(NamedTuple):
    factor: Array
    diagonal: Array  # above 0


def sample(kernel: Kernel, log_weights: Array, k: int, random: Generator) -> Array:
    """k positions in `log_weights`, which falls and has more than k entries.

    They are the weights of the kernel's last items. Any before those are given as drawn.
    """
    given = len(kernel.factor) - len(log_weights)
    log_weights = (log_weights - log_weights[k - 1]).clip(-_CERTAIN, _CERTAIN)
    # The tilt parts equal eigenvalues, whose eigenvectors would otherwise be decided by rounding.
    log_weights -= np.linspace(0, 1e-6, len(log_weights))
    log_weights = np.append(np.full(given, 3 * _CERTAIN), log_weights)
    log_weights += _log_scale(kernel, log_weights, given + k, random)
    return _of_size(kernel, log_weights, given + k, random)[given:] - given


def probability(kernel: Kernel, log_weights: Array, inside: Array) -> float:
    """How likely the DPP, with no limit on size, is to give just the items that `inside` marks."""
    log_odds, dual = log_weights + np.log(kernel.diagonal), _split(kernel, log_weights)[1]
    log_shares = -np.logaddexp(0, np.where(inside, -log_odds, log_odds))
    chosen = kernel.factor[inside] / np.sqrt(kernel.diagonal[inside, None])
    return math.exp(log_shares.sum() + _log_det_plus_one(chosen) - _log_det_plus_one(dual))


def _log_det_plus_one(factor: Array) -> float:
    return float(np.linalg.slogdet(factor.T @ factor + np.eye(factor.shape[1]))[1])


def _chances(log_odds: Array) -> Array:
    chances: Array = np.exp(-np.logaddexp(0, -log_odds))
    return chances


def _split(kernel: Kernel, log_weights: Array) -> tuple[Array, Array]:
    """Each item's chance on its own, and G. Both are bounded, however far apart the weights are."""
    chances = _chances(log_weights + np.log(kernel.diagonal))
    return chances, kernel.factor * np.sqrt(chances / kernel.diagonal)[:, None]


def _log_scale(kernel: Kernel, log_weights: Array, size: int, random: Generator) -> float:
    """A scale at which samples have about this size. A poor one costs time, and nothing else."""
    picks, left = _draw_in_turn(kernel, np.exp(log_weights), size, random)
    among_picks = kernel.factor[picks] @ kernel.factor[picks].T + np.diag(kernel.diagonal[picks])
    left[picks] = 1 / np.linalg.inv(among_picks).diagonal()
    # Each item's odds given the other picks. Such chances add up to the mean size.
    log_odds = log_weights + np.log(np.maximum(left, kernel.diagonal))
    at = bisect(_LOG_SCALES, size, key=lambda log_scale: _chances(log_odds + log_scale).sum())
    return float(_LOG_SCALES[at - 1])


def _of_size(kernel: Kernel, log_weights: Array, size: int, random: Generator) -> Array:
    """The items, in ascending order, of the first sample of the DPP that has this size."""
    while True:
        chances, factor = _split(kernel, log_weights)
        values, vectors = np.linalg.eigh(factor.T @ factor)
        sizes = []
        # At the best scale, at least about one try in 2.5 √size succeeds.
        for _ in range(20 * math.isqrt(size)):
            alone = random.random(len(chances)) < chances
            chosen = random.random(len(values)) * (1 + values) < values
            basis = vectors[:, chosen] / np.sqrt(values[chosen])
            # The second draw has an item for each column of `factor @ basis`. Turned to the
            # singular vectors of its `alone` rows, each column repeats one of those items or not.
            overlap = factor[alone] @ basis
            repeats = np.linalg.svd(overlap, compute_uv=False) ** 2 > random.random(
                min(overlap.shape)
            )
            sizes.append(alone.sum() + chosen.sum() - repeats.sum())
            if sizes[-1] == size:
                turned = np.delete(np.linalg.svd(overlap)[2], repeats.nonzero()[0], axis=0)
                return _completed(alone, factor @ (basis @ turned.T), random)
        # Newton's step: the mean size grows with the log of the scale by the size's variance.
        log_weights = log_weights + np.clip((size - np.mean(sizes)) / max(np.var(sizes), 1), -1, 1)


def _completed(drawn: Array, columns: Array, random: Generator) -> Array:
    """The items `drawn`, and one of the others for each of some columns that are orthogonal."""
    columns[drawn] = 0
    projection = Kernel(columns / np.linalg.norm(columns, axis=0), np.zeros(len(columns)))
    drawn[_draw_in_turn(projection, np.ones(len(columns)), columns.shape[1], random)[0]] = True
    return np.flatnonzero(drawn)


def _draw_in_turn(
    kernel: Kernel, weights: Array, count: int, random: Generator
) -> tuple[Array, Array]:
    """Draws items by their weighted residual variance, and also gives the residuals at the end.

    That samples the DPP exactly if the kernel is a projection, and roughly if not.
    """
    factor, picks = kernel.factor, np.empty(count, np.int64)
    left = np.einsum("ij,ij->i", factor, factor) + kernel.diagonal
    cholesky = np.empty((count, len(factor)))
    for slot in range(count):
        running = (weights * left).cumsum()
        pick = picks[slot] = running.searchsorted(random.random() * running[-1], side="right")
        column = factor @ factor[pick] - cholesky[:slot, pick] @ cholesky[:slot]
        cholesky[slot] = column / math.sqrt(left[pick])
        left = np.maximum(left - cholesky[slot] ** 2, 0)
        left[pick] = 0
    return picks, left
