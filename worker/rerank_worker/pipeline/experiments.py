"""A stable split of users between profiles."""

import hashlib
from math import log

from rerank_worker.config.settings import Experiment


def variant_for(name: str, experiment: Experiment, user: str | int) -> str:
    """Weighted rendezvous hashing: each variant bids for the user, and the highest bid wins.

    A bid depends on no other variant. So a change of one weight moves users only to or from that
    variant, and variants whose weights keep their proportion trade no users.
    """
    bids = [
        (log(weight) - log(-log(uniform(name, variant, user))), variant)
        for variant, weight in experiment.variants.items()
        if weight
    ]
    return max(bids)[1]


def uniform(*key: str | int) -> float:
    """A number strictly between 0 and 1, which is the same for this key in every process."""
    digest = hashlib.sha256("\0".join(map(str, key)).encode()).digest()
    return (int.from_bytes(digest[:6]) + 0.5) / 2**48
