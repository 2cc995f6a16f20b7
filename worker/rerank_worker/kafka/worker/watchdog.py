"""Watches the cluster for what aiokafka would miss, or wait out for ever."""

import asyncio
import time
from collections.abc import Collection

import structlog

from rerank_worker.config.kafka import Topics
from rerank_worker.kafka.client.cluster import Cluster
from rerank_worker.kafka.client.errors import Interruption
from rerank_worker.kafka.worker.delivery import Delivery
from rerank_worker.kafka.worker.destinations import Destinations
from rerank_worker.kafka.worker.reader import Reader
from rerank_worker.observability.health import Health

REFRESH_INTERVAL_S = 5
# A shorter outage is ridden out in place, which keeps the worker's seat in the group.
OUTAGE_TIMEOUT_S = 30
UNREADY_AFTER_S = 10
_TICK_S = 0.5

log = structlog.get_logger()


class Watchdog:
    """Fails readiness while something is in the way, and ends a session that cannot go on."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Topics,
        destinations: Destinations,
        reader: Reader,
        health: Health,
    ) -> None:
        self._cluster, self._topics = cluster, topics
        self._destinations, self._known = destinations, destinations.known
        self._reader, self._health = reader, health
        self._ids = {name: self._known[name].topic.id for name in topics.names}
        self._refreshed_at = self._fetching_at = time.monotonic()

    def rebalanced(self) -> None:
        self._fetching_at = time.monotonic()

    async def run(self, deliveries: Collection[Delivery]) -> None:
        while True:
            self._report(self._offline_partitions() or _stuck_delivery(deliveries))
            await asyncio.sleep(_TICK_S)
            slow = [each for each in deliveries if each.stalled_s > _TICK_S]
            is_due = time.monotonic() - self._refreshed_at > REFRESH_INTERVAL_S
            if slow or is_due or self._health.kafka_problem:
                await self._refresh()
            for delivery in slow:
                self._check_partitions_exist(delivery)
            self._check_loop()

    async def _refresh(self) -> None:
        try:
            await self._destinations.refresh(self._cluster)
        except Interruption as error:
            log.warning("waiting for Kafka", reason=str(error))
            self._health.connected = False
            if time.monotonic() - self._refreshed_at > OUTAGE_TIMEOUT_S:
                raise
            return
        self._health.connected = True
        self._refreshed_at = time.monotonic()
        for name, first_id in self._ids.items():
            if self._known[name].topic.id != first_id:
                raise Interruption(f"{name} was deleted and made again")
        inputs = [self._known[name].topic for name in self._topics.inputs]
        if self._reader.assignor.is_outdated(inputs):
            self._reader.consumer.rejoin()

    def _offline_partitions(self) -> str | None:
        """Those that this worker reads, or may have to write to."""
        assigned = self._reader.consumer.assignment()
        offline = [
            f"{name} partition {number}"
            for name in self._topics.names
            for number in self._known[name].topic.offline
            if name not in self._topics.inputs or (name, number) in assigned
        ]
        return f"no leader for {', '.join(offline[:5])}" if offline else None

    def _report(self, problem: str | None) -> None:
        if problem and problem != self._health.kafka_problem:
            log.warning("waiting for Kafka", reason=problem, code="partitions")
        self._health.kafka_problem = problem

    def _check_partitions_exist(self, delivery: Delivery) -> None:
        for destination, partition in delivery.in_flight.outbox.rows:
            name = destination.topic.name
            if name not in self._known or partition >= self._known[name].topic.partitions:
                raise Interruption(f"{name} was deleted with replies on the way")

    def _check_loop(self) -> None:
        now = time.monotonic()
        silence = self._reader.seconds_since_fetch()
        if silence is None or silence < REFRESH_INTERVAL_S:
            self._fetching_at = now
        if now - min(self._fetching_at, self._health.progressed_at) > self._health.patience_s:
            raise Interruption(self._health.kafka_problem or "the consumer has stalled")


def _stuck_delivery(deliveries: Collection[Delivery]) -> str | None:
    for delivery in deliveries:
        if delivery.stalled_s > UNREADY_AFTER_S and (who := delivery.in_flight.outbox.waiting_for):
            return f"no acknowledgement from {who()}"
    return None
