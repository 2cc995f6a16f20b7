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
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S, Outbox, new_producer
from rerank_worker.kafka.client.patches import Consumer, Producer
from rerank_worker.kafka.client.timeouts import StallTimeout

COMMIT_INTERVAL_S = 0.5

# Called with the metric events of what was acknowledged, and the seconds that it took.
OnSent = Callable[[list[dict[str, Any]], float], None]

log = structlog.get_logger()


@dataclass(slots=True)
class Outputs:
    """What some input records led to, and the offsets to commit once that is sent."""

    outbox: Outbox = field(default_factory=Outbox)
    events: list[dict[str, Any]] = field(default_factory=list)
    offsets: dict[TopicPartition, int] = field(default_factory=dict)


class Delivery(ABC):
    """Owns a producer. The session adds to `pending` while `in_flight` is being sent."""

    # While more input waits, outputs gather for this long. With none waiting they go at once.
    LINGER_S: ClassVar[float]

    def __init__(self, producer: Producer, consumer: Consumer, on_sent: OnSent) -> None:
        self._producer = producer
        self._consumer = consumer
        self._on_sent = on_sent
        self.pending = Outputs()
        self.in_flight = Outputs()
        self.flushed_at = time.monotonic()
        self._due = asyncio.Event()
        self._closing = False

    @property
    def size(self) -> int:
        return self.pending.outbox.size + self.in_flight.outbox.size

    @property
    def stalled_s(self) -> float:
        """How long what is in flight has made no progress."""
        outbox = self.in_flight.outbox
        moved_at = max(outbox.waiting_since, float(self._producer.client.progressed_at))
        return time.monotonic() - moved_at if outbox.waiting_for else 0

    def flush(self) -> None:
        if self.pending.offsets:
            self._due.set()

    def close(self) -> None:
        """Make `run` return, once all that is pending is sent and committed."""
        self._closing = True
        self._due.set()

    async def run(self) -> None:
        async with StallTimeout(DELIVERY_TIMEOUT_S, lambda: self._producer.client.progressed_at):
            await self._open()
        while self.pending.offsets or not self._closing:
            if not self._closing:
                await self._due.wait()
                self._due.clear()
            if self.pending.offsets:
                await self._flush()
        await self._producer.stop()

    async def _flush(self) -> None:
        self.in_flight, self.pending = self.pending, Outputs()
        self.flushed_at = time.monotonic()
        await self._publish(self.in_flight)
        self._on_sent(self.in_flight.events, time.monotonic() - self.flushed_at)
        self.in_flight = Outputs()

    async def _open(self) -> None:
        await self._producer.start()

    @abstractmethod
    async def _publish(self, outputs: Outputs) -> None: ...


class AtLeastOnce(Delivery):
    """One producer for all partitions. Commits follow behind, so that they never delay a list."""

    LINGER_S = 0.04

    def __init__(self, kafka: Kafka, consumer: Consumer, on_sent: OnSent) -> None:
        super().__init__(new_producer(kafka), consumer, on_sent)
        self._acknowledged: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                committer = group.create_task(self._keep_committing())
                await super().run()
                committer.cancel()
        except BaseException:
            with suppress(errors.KafkaError, TimeoutError):  # it only saves duplicates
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
    """One producer for each input partition, whose transactional id is the partition's own.

    aiokafka's transactional offsets carry no group generation, so the group cannot fence a worker
    that has lost a partition. The next owner does, by starting a producer with the same id.
    """

    LINGER_S = 0.25

    def __init__(
        self, kafka: Kafka, consumer: Consumer, on_sent: OnSent, source: TopicPartition
    ) -> None:
        name = f"{kafka.group_id}-{source.topic}-{source.partition}"
        super().__init__(new_producer(kafka, transactional_id=name), consumer, on_sent)
        self._group_id = kafka.group_id
        self._source = source
        consumer.pause(source)

    async def _open(self) -> None:
        # Only after the fence can the committed offset no longer move.
        await super()._open()
        if (offset := await self._consumer.committed(self._source)) is not None:
            self._consumer.seek(self._source, offset)
        self._consumer.resume(self._source)

    async def _publish(self, outputs: Outputs) -> None:
        offsets = self._consumer.to_commit(outputs.offsets)
        await outputs.outbox.commit(self._producer, offsets, self._group_id)


def deliveries_for(
    partitions: Collection[TopicPartition],
    kafka: Kafka,
    consumer: Consumer,
    on_sent: OnSent,
) -> dict[TopicPartition, Delivery]:
    if kafka.guarantee == "exactly_once":
        return {source: ExactlyOnce(kafka, consumer, on_sent, source) for source in partitions}
    return dict.fromkeys(partitions, AtLeastOnce(kafka, consumer, on_sent)) if partitions else {}
