"""The strategies, each in a file under the name that users give it.

Start at `mmr`, which is the shortest to copy. Most files have a model of their options, a named
tuple with their state and their `gain`, and a `plan` that hands those to the greedy loop.
`ranking/slate.py` explains the arguments of `gain` and `update`. Every file ends in a `STRATEGY`.
"""

from importlib import import_module
from typing import Any

from rerank_worker.ranking.strategy import Strategy

_NAMES = (
    "relevance",
    "mmr",
    "msd",
    "dpp",
    "ssd",
    "cover",
    "novelty",
    "two_phase",
    "heap",
    "decay",
    "calibrated",
    "budget",
    "dpp_sample",
)

STRATEGIES: dict[str, Strategy[Any]] = {
    name: import_module(f"{__name__}.{name}").STRATEGY for name in _NAMES
}
