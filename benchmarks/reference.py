"""A plain NumPy check that a list is the greedy one, sharing no code with any contender."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.float64]
Similarity = Callable[[int], Vector]  # from one candidate to all of them

RIDGE = 0.01
SSD_WINDOW = 10
TOLERANCE = 1e-4  # contenders work in float32, so picks this close to the best are ties


class WrongOutput(Exception):
    """A contender's output is incomplete or is not the answer, so its timing does not count."""


def cosine(vectors: ArrayLike) -> Similarity:
    matrix = np.asarray(vectors, np.float64)
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    return cache(lambda item: unit @ unit[item])


def overlap(categories: Sequence[Sequence[str]], *, jaccard: bool) -> Similarity:
    """Jaccard similarity of the sets, or else the cosine of their multi-hot rows."""
    sets = [frozenset(names) for names in categories]
    sizes = np.array([len(each) for each in sets], np.float64)

    @cache
    def similarity(item: int) -> Vector:
        shared = np.array([len(each & sets[item]) for each in sets], np.float64)
        whole = sizes + sizes[item] - shared if jaccard else np.sqrt(sizes * sizes[item])
        return np.asarray(shared / np.maximum(whole, 1))

    return similarity


def check_greedy(
    picks: Sequence[int],
    scores: ArrayLike,
    similarity: Similarity,
    strategy: str,
    diversity: float,
    *,
    ridge: float = RIDGE,
    exempt: Sequence[int] = (),
    barred: Callable[[list[int]], list[int]] = lambda earlier: [],
) -> None:
    """Raise unless each pick is the best of those left.

    `exempt` candidates may go anywhere. `barred` gives those that may not follow the picks so far.
    """
    raw = np.asarray(scores, np.float64)
    relevance = (raw - raw.min()) / (np.ptp(raw) or 1)
    for slot, pick in enumerate(picks):
        if pick in exempt:
            continue
        earlier = list(picks[:slot])
        gain = _gain(strategy, similarity, earlier, len(raw), ridge)
        values = (1 - diversity) * relevance + diversity * gain
        values[[*earlier, *exempt, *barred(earlier)]] = -np.inf
        if values[pick] < values.max() - TOLERANCE:
            raise WrongOutput(f"slot {slot + 1} holds candidate {pick}, not {values.argmax()}")


def _gain(
    strategy: str, similarity: Similarity, picks: list[int], size: int, ridge: float
) -> Vector:
    if strategy == "cover":
        return _coverage_gain(similarity, picks, size)
    if not picks:
        return np.zeros(size)
    if strategy == "ssd":
        return np.sqrt(_residual(similarity, picks[1 - SSD_WINDOW :], ridge))
    if strategy == "dpp":
        return np.log(_residual(similarity, picks, ridge))
    to_picks = np.array([similarity(pick) for pick in picks])
    closeness = {"mmr": to_picks.max(axis=0).clip(0), "msd": to_picks.mean(axis=0)}[strategy]
    return np.asarray(1 - closeness)


def _residual(similarity: Similarity, picks: list[int], ridge: float) -> Vector:
    to_picks = (1 - ridge) * np.array([similarity(pick) for pick in picks])
    among_picks = to_picks[:, picks] + ridge * np.eye(len(picks))
    explained = (to_picks * (np.linalg.inv(among_picks) @ to_picks)).sum(axis=0)
    return np.asarray(np.maximum(1 - explained, ridge or 1e-12))


def _coverage_gain(similarity: Similarity, picks: list[int], size: int) -> Vector:
    pairs = np.array([similarity(item) for item in range(size)]).clip(0)
    covered = pairs[picks].sum(axis=0)
    gains = (np.sqrt(covered + pairs) - np.sqrt(covered)).sum(axis=1)
    return np.asarray(gains / np.sqrt(pairs).sum(axis=1).max())
