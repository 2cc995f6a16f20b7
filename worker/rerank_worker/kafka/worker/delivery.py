"""The two delivery guarantees: send outputs, and commit offsets only for what was acknowledged."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

import structlog
from aiokafka import TopicPartition, errors

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.errors import Interruption
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S, Outbox, new_producer
from rerank_worker.kafka.client.patches import Consumer, Producer
from rerank_worker.kafka.client.timeouts import StallTimeout

# How often `AtLeastOnce` commits.
COMMIT_INTERVAL_S = 0.5

# It is called with the metric events of what was acknowledged, and the seconds that sending took.
type OnSent = Callable[[list[dict[str, Any]], float], None]

log = structlog.get_logger()


@dataclass(slots=True)
class Outputs:
    """What some input records led to, and the offsets to commit once that is sent."""

    outbox: Outbox = field(default_factory=Outbox)
    metric_events: list[dict[str, Any]] = field(default_factory=list)
    offsets: dict[TopicPartition, int] = field(default_factory=dict)


class Delivery(ABC):
    """A producer, and the task that sends outputs with it. Each guarantee is a subclass.

    The session adds to `pending` while `in_flight` is being sent, and calls `flush` to have
    `pending` go next.
    """

    # While more input waits, outputs gather for this long. With none waiting they go at once.
    LINGER_S: ClassVar[float]

    def __init__(self, producer: Producer, consumer: Consumer, on_sent: OnSent) -> None:
        self._producer = producer
        self._consumer = consumer
        self._on_sent = on_sent
        self.pending = Outputs()
        self.in_flight = Outputs()
        self.flushed_at = time.monotonic()
        self._flush_requested = asyncio.Event()
        self._closing = False

    @property
    def unsent_bytes(self) -> int:
        return self.pending.outbox.size + self.in_flight.outbox.size

    @property
    def stalled_s(self) -> float:
        """Returns how long the outputs in flight have made no progress, or 0 if none wait."""
        outbox = self.in_flight.outbox
        if outbox.waiting_for is None:
            return 0
        moved_at = max(outbox.waiting_since, float(self._producer.client.progressed_at))
        return time.monotonic() - moved_at

    def flush(self) -> None:
        """Asks `run` to send what is pending. It does not wait for that."""
        if self.pending.offsets:
            self._flush_requested.set()

    def rewind(self, source: TopicPartition, offset: int) -> None:
        """Holds a partition's uncommitted offsets at `offset`, from where it is read again."""
        _lower(self.pending.offsets, source, offset)
        _lower(self.in_flight.offsets, source, offset)

    def close(self) -> None:
        """Makes `run` return, once all that is pending is sent and committed."""
        self._closing = True
        self._flush_requested.set()

    async def run(self) -> None:
        """Starts the producer, and sends what is pending at each `flush`, until `close`."""
        await self._open()
        while self.pending.offsets or not self._closing:
            if not self._closing:
                await self._flush_requested.wait()
                self._flush_requested.clear()
            if self.pending.offsets:
                await self._send_pending()
        await self._producer.stop()

    async def _send_pending(self) -> None:
        self.in_flight = self.pending
        self.pending = Outputs()
        self.flushed_at = time.monotonic()
        await self._publish(self.in_flight)
        self._on_sent(self.in_flight.metric_events, time.monotonic() - self.flushed_at)
        self.in_flight = Outputs()

    async def _open(self) -> None:
        """Does what must come before the first send."""
        async with StallTimeout(DELIVERY_TIMEOUT_S, lambda: self._producer.client.progressed_at):
            await self._producer.start()

    @abstractmethod
    async def _publish(self, outputs: Outputs) -> None:
        """Sends the outputs, and has their offsets committed only if all are acknowledged."""


class AtLeastOnce(Delivery):
    """A delivery with one producer for all partitions.

    Commits follow behind on a task of their own, so that they never delay a list.
    """

    LINGER_S = 0.04

    def __init__(self, kafka: Kafka, consumer: Consumer, on_sent: OnSent) -> None:
        super().__init__(new_producer(kafka), consumer, on_sent)
        self._acknowledged: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}

    def rewind(self, source: TopicPartition, offset: int) -> None:
        super().rewind(source, offset)
        _lower(self._acknowledged, source, offset)
        # If the same offset is reached again, it has another epoch and needs a commit of its own.
        self._committed.pop(source, None)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                committer = group.create_task(self._keep_committing())
                await super().run()
                committer.cancel()
        except BaseException:
            # This commit only saves duplicates, so it may fail.
            with suppress(errors.KafkaError, TimeoutError):
                await self._commit(timeout_s=1)
            raise
        await self._commit()

    async def _publish(self, outputs: Outputs) -> None:
        await outputs.outbox.deliver(self._producer)
        self._acknowledged |= outputs.offsets

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(COMMIT_INTERVAL_S)
            await self._commit()

    async def _commit(self, timeout_s: float = DELIVERY_TIMEOUT_S) -> None:
        """Commits the offsets whose outputs are acknowledged, if they have moved."""
        offsets = self._acknowledged.copy()
        if offsets == self._committed:
            return
        try:
            async with asyncio.timeout(timeout_s):
                await self._consumer.commit(self._consumer.to_commit(offsets))
            self._committed = offsets
        except errors.CommitFailedError:
            log.warning("the group moved on before a commit, so some records may be served twice")


class ExactlyOnce(Delivery):
    """A delivery for one input partition, whose producer has that partition's transactional id.

    aiokafka's transactional offsets carry no group generation, so the group cannot fence a worker
    that has lost a partition. The next owner does, by starting a producer with the same id.
    """

    LINGER_S = 0.25

    def __init__(
        self, kafka: Kafka, consumer: Consumer, on_sent: OnSent, source: TopicPartition
    ) -> None:
        transactional_id = f"{kafka.group_id}-{source.topic}-{source.partition}"
        producer = new_producer(kafka, transactional_id=transactional_id)
        super().__init__(producer, consumer, on_sent)
        self._group_id = kafka.group_id
        self._source = source
        consumer.pause(source)

    async def _open(self) -> None:
        """Fences the partition's last owner, and then reads on from the committed offset."""
        # Until the producer has started, the last owner can still move that offset.
        await super()._open()
        offset = await self._committed_offset()
        if offset is not None:
            self._consumer.seek(self._source, offset)
        self._consumer.resume(self._source)

    async def _committed_offset(self) -> int | None:
        """Returns the committed offset, which Kafka withholds while a transaction may change it."""
        try:
            async with asyncio.timeout(DELIVERY_TIMEOUT_S):
                offset: int | None = await self._consumer.committed(self._source)
        except TimeoutError:
            raise Interruption(
                f"Kafka gives no committed offsets for the group {self._group_id}; if this repeats,"
                " look for a hanging transaction on __consumer_offsets with kafka-transactions.sh"
            ) from None
        return offset

    async def _publish(self, outputs: Outputs) -> None:
        offsets = self._consumer.to_commit(outputs.offsets)
        await outputs.outbox.commit(self._producer, offsets, self._group_id)


def _lower(offsets: dict[TopicPartition, int], source: TopicPartition, limit: int) -> None:
    if source in offsets:
        offsets[source] = min(offsets[source], limit)


def deliveries_for(
    partitions: Collection[TopicPartition],
    kafka: Kafka,
    consumer: Consumer,
    on_sent: OnSent,
) -> dict[TopicPartition, Delivery]:
    """Returns each partition's delivery. Under `at_least_once` they all share one."""
    if not partitions:
        return {}
    if kafka.guarantee == "exactly_once":
        return {source: ExactlyOnce(kafka, consumer, on_sent, source) for source in partitions}
    return dict.fromkeys(partitions, AtLeastOnce(kafka, consumer, on_sent))
