"""A file for each strategy, under the name that users give it. `mmr` is the shortest to copy."""

from importlib import import_module
from typing import Any

from rerank_worker.ranking.strategy import Strategy

_NAMES = (
    *("relevance", "mmr", "msd", "dpp", "ssd", "cover"),
    *("novelty", "two_phase", "heap", "decay", "calibrated", "budget", "dpp_sample"),
)

STRATEGIES: dict[str, Strategy[Any]] = {
    name: import_module(f"{__name__}.{name}").STRATEGY for name in _NAMES
}
