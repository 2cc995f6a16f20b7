"""The choice of broker for this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from rerank_worker.testing.broker import Broker, BrokerUnavailable
from rerank_worker.testing.container import container_broker, docker_answers
from rerank_worker.testing.embedded import embedded_broker
from rerank_worker.testing.local import LocalCluster


@contextmanager
def start_broker() -> Iterator[Broker]:
    """The first there is: RERANK_TEST_KAFKA's address, Docker, Java and Maven, or embedded."""
    if address := os.environ.get("RERANK_TEST_KAFKA"):
        yield Broker(address, "address")
    elif docker_answers():
        with container_broker() as broker:
            yield broker
    elif cluster := _local_cluster():
        with cluster:
            yield cluster.broker
    else:
        with embedded_broker() as broker:
            yield broker


def _local_cluster() -> LocalCluster | None:
    try:
        return LocalCluster()
    except BrokerUnavailable:
        return None
