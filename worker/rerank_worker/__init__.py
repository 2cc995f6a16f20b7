"""Rerank candidate lists for diversity, from Kafka, from files or in your own process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rerank_worker.errors import ConfigError, InputError, RerankError

if TYPE_CHECKING:
    from rerank_worker.api.arrays import diversify, dpp_probability
    from rerank_worker.api.reranker import Reranker

__all__ = ["ConfigError", "InputError", "RerankError", "Reranker", "diversify", "dpp_probability"]

# Loaded on first use: the command line sets up BLAS before NumPy is imported.
_HOMES = {"diversify": "api.arrays", "dpp_probability": "api.arrays", "Reranker": "api.reranker"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]
