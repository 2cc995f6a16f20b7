"""Bytes to bytes with pyversity: the work that all the Python peers do."""

from typing import Any

import numpy as np
import orjson
import pyversity
from numpy.typing import NDArray

from benchmarks.peers.formats import READERS
from benchmarks.peers.options import Task


class Reranker:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._read = READERS[task.format](task)

    def __call__(self, value: bytes) -> bytes:
        request = self._read(value)
        options = arguments(np.array(request.scores), self._task.strategy, self._task.diversity)
        picks = pyversity.diversify(request.vectors, k=request.k, **options).indices.tolist()
        items = [request.item(pick) for pick in picks]
        for rank, item in enumerate(items, 1):
            item["rank"] = rank
        return orjson.dumps(
            {"request_id": request.request_id, "user_id": request.user_id, "items": items}
        )


def arguments(scores: NDArray[np.float64], strategy: str, diversity: float) -> dict[str, Any]:
    """What makes pyversity weigh relevance against diversity as rerank-worker does."""
    lowest = scores.min()
    relevance = (scores - lowest) / ((scores.max() - lowest) or 1)
    options = {"scores": relevance, "strategy": strategy, "diversity": diversity}
    if strategy == "dpp":
        # Its kernel takes z-scores: this scale turns them back into min-max relevance.
        options["scale"] = float(relevance.std()) / (2 * diversity)
    elif strategy == "ssd":
        options["window"] = 10
    return options
