"""One spell in the consumer group: read, rerank, route, until told to stop or something fails."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import structlog
from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition

from rerank_worker.config import Settings
from rerank_worker.kafka.client.cluster import Cluster
from rerank_worker.kafka.worker.delivery import Delivery, deliveries_for
from rerank_worker.kafka.worker.destinations import Destinations
from rerank_worker.kafka.worker.reader import Reader
from rerank_worker.kafka.worker.router import Router
from rerank_worker.kafka.worker.watchdog import Watchdog
from rerank_worker.observability.health import Health
from rerank_worker.observability.metrics import Metrics
from rerank_worker.service.handler import Handler
from rerank_worker.service.outcome import Outcome

# Heartbeats, fetches and sends share the event loop, and get a turn after each slice of work.
SLICE_S = 0.002
BATCH_EVENTS, BATCH_BYTES = 64, 2**18
MAX_UNSENT_BYTES = 16 * 2**20
DRAIN_TIMEOUT_S = 20
_LEAVE_TIMEOUT_S = 2

log = structlog.get_logger()


@dataclass(frozen=True)
class Worker:
    """What lasts from one session to the next."""

    settings: Settings
    handler: Handler
    destinations: Destinations
    metrics: Metrics
    health: Health


class Session(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, worker: Worker, cluster: Cluster) -> None:
        self._worker = worker
        self._cluster = cluster
        self._reader = Reader(worker.settings.kafka)
        self._router = Router(worker.settings.topics, worker.destinations, worker.handler.output)
        self._watchdog = Watchdog(cluster, worker.destinations, self._reader, worker.health)
        self._max_age_ms = worker.settings.input.max_age_ms or math.inf
        self._tasks = asyncio.TaskGroup()
        self._deliveries: dict[tuple[str, int], Delivery] = {}
        self._running: dict[Delivery, asyncio.Task[None]] = {}
        self._positions: dict[TopicPartition, int] = {}
        self._leaving = False

    async def run(self) -> None:
        consumer = self._reader.consumer
        try:
            async with self._tasks:
                serving = self._tasks.create_task(self._serve())
                watching = self._tasks.create_task(self._watchdog.run(self._running))
                await self._worker.health.stop_requested()
                self._leaving = self._worker.health.draining = True
                serving.cancel()
                watching.cancel()
                async with asyncio.timeout(DRAIN_TIMEOUT_S):
                    await self._release_partitions()
        finally:
            self._leaving = True
            self._worker.health.joined = False
            # In an outage this hangs, or raises CancelledError. Leaving only speeds the handover.
            await asyncio.wait([asyncio.create_task(consumer.stop())], timeout=_LEAVE_TIMEOUT_S)

    async def _serve(self) -> None:
        reader = self._reader
        await reader.consumer.start()
        reader.consumer.subscribe(self._worker.settings.topics.inputs, listener=self)
        review_at = 0.0
        while True:
            await reader.fill()
            await self._serve_slice()
            await self._send_what_is_due()
            now = self._worker.health.progressed_at = time.monotonic()
            if now > review_at:
                review_at = now + 1
                await self._review_progress()

    async def _serve_slice(self) -> None:
        handler, route, deliveries = self._worker.handler, self._router.route, self._deliveries
        records = self._reader.take(BATCH_EVENTS, BATCH_BYTES)
        now = time.time()
        for record in records:
            value, headers, age_ms = record.value, record.headers, _age_ms(record, now)
            if (age_ms or 0) > self._max_age_ms:
                outcome = handler.skip(value, headers, "older than input.max_age_ms")
            elif handler.may_block(value, headers):
                outcome = await self._on_thread(partial(handler.handle, value, headers))
            elif isinstance(prepared := handler.prepare(value, headers), Outcome):
                outcome = prepared
            elif prepared.is_slow:
                outcome = await self._on_thread(partial(handler.finish, prepared))
            else:
                outcome = handler.finish(prepared)
            reply = None
            if record.headers:
                reply = await self._worker.destinations.reply_address(record, self._cluster)
            if self._deliveries is not deliveries:
                return  # revoked meanwhile: the partitions' next owners serve these records
            source = record.topic, record.partition
            pending = deliveries[source].pending
            pending.events.append(route(record, outcome, reply, age_ms, pending.outbox))
            pending.offsets[source] = record.offset + 1

    async def _on_thread(self, handle: Callable[[], Outcome]) -> Outcome:
        # If it takes long, the lists that are ready do not wait for it.
        timer = asyncio.get_running_loop().call_later(10 * SLICE_S, self._flush_all)
        try:
            return await asyncio.to_thread(handle)
        finally:
            timer.cancel()

    async def _send_what_is_due(self) -> None:
        if self._reader.queue:
            now = time.monotonic()
            for delivery in self._running:
                if now - delivery.flushed_at > delivery.LINGER_S:
                    delivery.flush()
            await asyncio.sleep(0)
        else:
            self._flush_all()
        while sum(delivery.size for delivery in self._running) > MAX_UNSENT_BYTES:
            self._flush_all()
            await asyncio.sleep(SLICE_S)

    def _flush_all(self) -> None:
        for delivery in self._running:
            delivery.flush()

    async def _review_progress(self) -> None:
        """Report lag, and commit past trailing offsets that hold no record to serve."""
        deliveries = self._deliveries
        partitions = await self._reader.progress()
        if deliveries is not self._deliveries:
            return
        self._worker.metrics.lag = {source: each.lag for source, each in partitions.items()}
        for source, (position, queued, _) in partitions.items():
            if source in deliveries and not queued and position != self._positions.get(source):
                deliveries[source].pending.offsets[source] = self._positions[source] = position

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        if self._leaving:
            return
        worker, consumer = self._worker, self._reader.consumer
        try:
            self._deliveries = deliveries_for(
                assigned, worker.settings.kafka, consumer, worker.metrics
            )
        except Exception as error:  # aiokafka would swallow it
            self._tasks.create_task(_fail(error))
            return
        for delivery in set(self._deliveries.values()):
            self._running[delivery] = self._tasks.create_task(delivery.run())
        self._watchdog.rebalanced()
        worker.metrics.rebalances.inc()
        worker.health.joined = True
        log.info("partitions assigned", partitions=[f"{t}:{p}" for t, p in sorted(assigned)])

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self._release_partitions()

    async def _release_partitions(self) -> None:
        """Drop the records not yet begun; send and commit the rest."""
        self._reader.clear()
        self._deliveries, self._positions, self._worker.metrics.lag = {}, {}, {}
        for delivery in self._running:
            delivery.close()
        if self._running:
            await asyncio.wait(self._running.values())
        self._running.clear()


def _age_ms(record: ConsumerRecord, now: float) -> int | None:
    timestamp: int | None = record.timestamp
    return None if timestamp is None else max(int(now * 1000) - timestamp, 0)


async def _fail(error: Exception) -> None:
    raise error
