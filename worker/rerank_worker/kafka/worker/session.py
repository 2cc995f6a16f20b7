"""One stay in the consumer group: read, rerank and route, until a stop or a fault."""

import asyncio
import time
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import structlog
from aiokafka import ConsumerRebalanceListener, TopicPartition

from rerank_worker.config import Settings
from rerank_worker.errors import Unavailable
from rerank_worker.kafka.client.batches import UnreadableBatch
from rerank_worker.kafka.client.cluster import Cluster
from rerank_worker.kafka.client.epochs import Truncation
from rerank_worker.kafka.client.errors import StreamError
from rerank_worker.kafka.worker.backpressure import SendWindow
from rerank_worker.kafka.worker.delivery import Delivery, deliveries_for
from rerank_worker.kafka.worker.destinations import Destinations
from rerank_worker.kafka.worker.reader import PartitionQueue, Reader
from rerank_worker.kafka.worker.router import Router
from rerank_worker.kafka.worker.serving import TURN_S, TurnServer
from rerank_worker.kafka.worker.watchdog import Watchdog
from rerank_worker.observability.health import Health
from rerank_worker.observability.metrics import Metrics
from rerank_worker.service.reloading import Reloader

if TYPE_CHECKING:
    from rerank_worker.observability.spans import Tracer

# A pause that lets the event loop's other tasks run several times.
_PAUSE_S = 0.002
_REVIEW_INTERVAL_S = 1
# How long a stop waits for outputs to be sent and committed, and then to leave the group.
DRAIN_TIMEOUT_S = 20
_LEAVE_TIMEOUT_S = 2

log = structlog.get_logger()


@dataclass(frozen=True)
class Worker:
    """The state that lasts from one session to the next.

    Attributes:
        settings: The settings as they were at the start. `reloader` has the current ones.
        thread: Where slow records are served, one at a time.
    """

    settings: Settings
    reloader: Reloader
    destinations: Destinations
    metrics: Metrics
    health: Health
    thread: Executor
    tracer: Tracer | None
    window: SendWindow = field(default_factory=SendWindow)


class Session(ConsumerRebalanceListener):  # type: ignore[misc]
    """One member of the consumer group, with its tasks. If any task fails, the session ends.

    One task serves records, one is the watchdog, and each delivery has one. aiokafka calls
    `on_partitions_revoked` and `on_partitions_assigned`, which can happen at any `await`.
    """

    def __init__(self, worker: Worker, cluster: Cluster) -> None:
        self._worker = worker
        self._cluster = cluster
        topics = worker.settings.topics
        destinations = worker.destinations
        inputs = [destinations.known[name].topic for name in topics.inputs]
        self._reader = Reader(worker.settings, inputs, self._on_truncation)
        self._server = TurnServer(worker.reloader, worker.thread, on_delay=self._flush_all)
        self._router = Router(topics, destinations, worker.reloader.handler.output, worker.tracer)
        self._watchdog = Watchdog(cluster, topics, destinations, self._reader, worker.health)
        self._tasks = asyncio.TaskGroup()
        # Each rebalance replaces this dict, which is how code that has awaited can notice one.
        self._deliveries: dict[TopicPartition, Delivery] = {}
        # The watchdog shares this dict, so it changes in place.
        self._delivery_tasks: dict[Delivery, asyncio.Task[None]] = {}
        # The position that `_review_progress` last asked to commit, for each partition.
        self._reviewed_positions: dict[TopicPartition, int] = {}
        self._leaving = False

    async def run(self) -> None:
        """Serves until a stop is requested, then sends and commits what is served, and leaves."""
        health = self._worker.health
        try:
            async with self._tasks:
                serving = self._tasks.create_task(self._serve())
                watching = self._tasks.create_task(self._watchdog.run(self._delivery_tasks))
                await health.stop_requested()
                self._leaving = True
                health.draining = True
                serving.cancel()
                watching.cancel()
                async with asyncio.timeout(DRAIN_TIMEOUT_S):
                    await self._release_partitions()
        finally:
            self._leaving = True
            health.joined = False
            # In an outage this hangs, or raises CancelledError. Leaving only speeds the handover.
            leaving = asyncio.create_task(self._reader.consumer.stop())
            await asyncio.wait([leaving], timeout=_LEAVE_TIMEOUT_S)

    async def _serve(self) -> None:
        """Joins the group, then fetches, serves a turn and flushes, over and over."""
        reader = self._reader
        worker = self._worker
        await reader.consumer.start()
        reader.consumer.subscribe(worker.settings.topics.inputs, listener=self)
        review_at = 0.0
        while True:
            await reader.fill()
            if reader.unreadable and reader.is_empty:
                await self._stop_at(reader.unreadable)
            began = time.monotonic()
            queue = self._next_turn()
            if queue:
                await self._serve_turn(queue)

            if self._next_turn():
                # More input is waiting, so outputs may gather.
                self._flush_what_has_lingered()
                # A fetch takes many rounds of the event loop, which must not each wait for a
                # long turn.
                was_long = time.monotonic() - began > 2 * TURN_S
                await asyncio.sleep(_PAUSE_S if was_long else 0)
            elif queue and queue.is_behind and reader.is_empty:
                # The next fetch is on its way.
                self._flush_what_has_lingered()
            else:
                self._flush_all()
                if not reader.is_empty:
                    # Records are held up, by the send window or by a retry.
                    await asyncio.sleep(_PAUSE_S)

            now = time.monotonic()
            worker.health.progressed_at = now
            if now > review_at:
                review_at = now + _REVIEW_INTERVAL_S
                await self._review_progress()

    async def _stop_at(self, batch: UnreadableBatch) -> None:
        """Commits all that came before the batch, so that skipping it would skip nothing else."""
        await self._release_partitions()
        raise StreamError(
            f"{batch}. The records before it are served. To skip the rest of its batch, "
            f"move the group's offset for that partition to {batch.next_offset}"
        )

    def _next_turn(self) -> PartitionQueue | None:
        """Returns the queue to serve next, or None if none is ready or too much is unsent."""
        unsent_bytes = sum(delivery.unsent_bytes for delivery in self._delivery_tasks)
        if not self._worker.window.admits(unsent_bytes):
            return None
        return self._reader.next_turn()

    async def _serve_turn(self, queue: PartitionQueue) -> None:
        """Serves the first records of a queue, and adds their outputs to its delivery."""
        worker = self._worker
        deliveries = self._deliveries
        began = time.monotonic()
        was_blocked = bool(queue.blocked_by)
        try:
            for record, outcome, age_ms in await self._server.serve_turn(queue.records):
                reply = None
                if record.headers:
                    reply = await worker.destinations.reply_address(record, self._cluster)
                if self._deliveries is not deliveries:
                    # The partition was revoked meanwhile, so its next owner serves the record.
                    return
                pending = deliveries[queue.source].pending
                metric = self._router.route(record, outcome, reply, age_ms, pending.outbox)
                pending.metric_events.append(metric)
                pending.offsets[queue.source] = record.offset + 1
                self._reader.mark_served(queue)
        except Unavailable as error:
            queue.retry_later(str(error))
            log.warning(
                "waiting to serve a record",
                reason=str(error),
                topic=queue.source.topic,
                partition=queue.source.partition,
                offset=queue.records[0].offset,
            )
        queue.busy_s += time.monotonic() - began
        if was_blocked or queue.blocked_by:
            worker.health.record_problem = self._reader.blocked_by

    def _on_truncation(self, truncation: Truncation) -> None:
        """Forgets the offsets that an input has lost, as they now belong to other records."""
        source, was_at, resumes_at = truncation
        self._reader.drop_from(source, resumes_at)
        for delivery in self._delivery_tasks:
            delivery.rewind(source, resumes_at)
        self._reviewed_positions.pop(source, None)
        self._worker.health.record_problem = self._reader.blocked_by
        self._worker.metrics.truncations.inc()
        log.warning(
            "the input has lost records",
            topic=source.topic,
            partition=source.partition,
            was_at=was_at,
            resumes_at=resumes_at,
        )

    def _on_sent(self, metric_events: list[dict[str, Any]], seconds: float) -> None:
        self._worker.window.delivery_took(seconds)
        self._worker.metrics.count_delivery(metric_events, seconds)

    def _flush_what_has_lingered(self) -> None:
        now = time.monotonic()
        for delivery in self._delivery_tasks:
            if now - delivery.flushed_at > delivery.LINGER_S:
                delivery.flush()

    def _flush_all(self) -> None:
        for delivery in self._delivery_tasks:
            delivery.flush()

    async def _review_progress(self) -> None:
        """Reports lag, and has trailing offsets committed that hold no record to serve.

        Transaction markers and aborted records take up such offsets.
        """
        deliveries = self._deliveries
        partitions = await self._reader.progress()
        if self._deliveries is not deliveries:
            return
        self._worker.metrics.lag = {source: progress.lag for source, progress in partitions.items()}
        for source, progress in partitions.items():
            if source not in deliveries or progress.queued:
                continue
            if progress.position != self._reviewed_positions.get(source):
                deliveries[source].pending.offsets[source] = progress.position
                self._reviewed_positions[source] = progress.position

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        """Starts the deliveries for the partitions that this member has been given."""
        if self._leaving:
            return
        worker = self._worker
        try:
            self._deliveries = deliveries_for(
                assigned, worker.settings.kafka, self._reader.consumer, self._on_sent
            )
        except Exception as error:
            # aiokafka would swallow the error, so a task of the session raises it.
            self._tasks.create_task(_raise(error))
            return
        for delivery in set(self._deliveries.values()):
            self._delivery_tasks[delivery] = self._tasks.create_task(delivery.run())
        self._watchdog.note_rebalance()
        worker.metrics.rebalances.inc()
        worker.health.joined = True
        names = [f"{topic}:{partition}" for topic, partition in sorted(assigned)]
        log.info("partitions assigned", partitions=names)

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self._release_partitions()

    async def _release_partitions(self) -> None:
        """Drops the records that are still queued, and sends and commits those that are served."""
        self._reader.clear()
        self._worker.health.record_problem = None
        self._deliveries = {}
        self._reviewed_positions = {}
        self._worker.metrics.lag = {}
        for delivery in self._delivery_tasks:
            delivery.close()
        if self._delivery_tasks:
            await asyncio.wait(self._delivery_tasks.values())
        self._delivery_tasks.clear()


async def _raise(error: Exception) -> None:
    raise error
