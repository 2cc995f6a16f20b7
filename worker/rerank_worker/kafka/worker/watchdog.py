"""Ends a session that has stalled, which aiokafka would wait out for ever."""

import asyncio
import time
from collections.abc import Collection

import structlog

from rerank_worker.kafka.client.cluster import Cluster
from rerank_worker.kafka.client.errors import Interruption
from rerank_worker.kafka.worker.delivery import Delivery
from rerank_worker.kafka.worker.destinations import Destinations
from rerank_worker.kafka.worker.reader import Reader
from rerank_worker.observability.health import Health

REFRESH_INTERVAL_S = 5
# A shorter outage is ridden out in place, which keeps the worker's seat in the group.
OUTAGE_TIMEOUT_S = 30
_TICK_S = 0.5

log = structlog.get_logger()


class Watchdog:
    def __init__(
        self, cluster: Cluster, destinations: Destinations, reader: Reader, health: Health
    ) -> None:
        self._cluster = cluster
        self._destinations = destinations
        self._reader = reader
        self._health = health
        self._refreshed_at = self._fetching_at = time.monotonic()

    def rebalanced(self) -> None:
        self._fetching_at = time.monotonic()

    async def run(self, deliveries: Collection[Delivery]) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            now = time.monotonic()
            slow = [
                each
                for each in deliveries
                if each.in_flight.offsets and now - each.flushed_at > _TICK_S
            ]
            if slow or now - self._refreshed_at > REFRESH_INTERVAL_S:
                await self._refresh()
            for delivery in slow:
                self._check_topics_exist(delivery)
            self._check_loop()

    async def _refresh(self) -> None:
        try:
            await self._destinations.refresh(self._cluster)
        except Interruption as error:
            log.warning("waiting for Kafka", reason=str(error))
            self._health.connected = False
            if time.monotonic() - self._refreshed_at > OUTAGE_TIMEOUT_S:
                raise
        else:
            self._health.connected = True
            self._refreshed_at = time.monotonic()

    def _check_topics_exist(self, delivery: Delivery) -> None:
        for destination, _ in delivery.in_flight.outbox.rows:
            if destination.topic.name not in self._destinations.known:
                raise Interruption(f"{destination.topic.name} was deleted with replies on the way")

    def _check_loop(self) -> None:
        now = time.monotonic()
        silence = self._reader.seconds_since_fetch()
        if silence is None or silence < REFRESH_INTERVAL_S:
            self._fetching_at = now
        if now - min(self._fetching_at, self._health.progressed_at) > self._health.patience_s:
            raise Interruption("the consumer has stalled")
