"""A stable split of users between profiles."""

import hashlib
from bisect import bisect_right
from itertools import accumulate

from rerank_worker.config.settings import Experiment


def variant_for(name: str, experiment: Experiment, user: str | int) -> str:
    """A user gets the same variant in every process, however the variants are listed."""
    digest = hashlib.sha256(f"{name}:{user}".encode()).digest()
    variants = sorted(experiment.variants)
    ends = list(accumulate(experiment.variants[variant] for variant in variants))
    point = int.from_bytes(digest[:6]) / 2**48 * ends[-1]
    return variants[bisect_right(ends, point)]
