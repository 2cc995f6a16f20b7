"""The group's consumer, with a queue for each partition so that fetching overlaps reranking."""

import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from aiokafka import TopicPartition

from rerank_worker.config import Settings
from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.cluster import Topic
from rerank_worker.kafka.client.consumer import FETCH_WAIT_MS, new_consumer
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.worker.assignor import Assignor

# Past the first, only partitions with nothing queued are read. Past the second, none is.
QUEUE_BYTES, MAX_QUEUE_BYTES = 4 * 2**20, 24 * 2**20
FIRST_RETRY_S, MAX_RETRY_S = 0.1, 5
_RECORDS_PER_POLL = 64


def rebalance_timeout_ms(kafka: Kafka) -> int:
    return max(kafka.session_timeout_ms, 30_000)


class PartitionProgress(NamedTuple):
    position: int  # the offset after the last record taken from the consumer
    queued: int
    end: int

    @property
    def lag(self) -> int:
        return max(self.end - self.position, 0) + self.queued


@dataclass(slots=True)
class PartitionQueue:
    source: TopicPartition
    records: deque[Record] = field(default_factory=deque)
    busy_s: float = 0  # the worker's time that it has had
    is_behind: bool = False  # the broker has more records than were fetched
    retry_at: float = 0
    backoff_s: float = 0
    blocked_by: str | None = None  # why its first record cannot be served yet

    def retry_later(self, reason: str) -> None:
        self.backoff_s = min(2 * self.backoff_s, MAX_RETRY_S) if self.blocked_by else FIRST_RETRY_S
        self.blocked_by, self.retry_at = reason, time.monotonic() + self.backoff_s


class Reader:
    def __init__(self, settings: Settings, inputs: Collection[Topic]) -> None:
        kafka = settings.kafka
        self.assignor = Assignor()
        self.consumer = new_consumer(
            kafka,
            inputs,
            settings.limits.max_event_bytes,
            in_group=True,
            group_id=kafka.group_id,
            partition_assignment_strategy=[self.assignor],
            session_timeout_ms=kafka.session_timeout_ms,
            # Members learn of a rebalance by heartbeat, and the whole group waits for the last.
            heartbeat_interval_ms=250,
            rebalance_timeout_ms=rebalance_timeout_ms(kafka),
            request_timeout_ms=rebalance_timeout_ms(kafka) + 5000,
            max_poll_interval_ms=2**31,  # waiting is no reason to leave; the watchdog sees stalls
        )
        self._queues: dict[TopicPartition, PartitionQueue] = {}
        self._queued_bytes = 0
        self._least_busy_s = 0.0

    @property
    def is_empty(self) -> bool:
        return not self._queued_bytes

    @property
    def blocked_by(self) -> str | None:
        return next((each.blocked_by for each in self._queues.values() if each.blocked_by), None)

    def next_turn(self) -> PartitionQueue | None:
        """Of the partitions with a record to serve, the one that has had the least time."""
        now = time.monotonic()
        ready = [each for each in self._queues.values() if each.records and each.retry_at <= now]
        if queue := min(ready, key=lambda each: each.busy_s, default=None):
            self._least_busy_s = queue.busy_s
        return queue

    async def fill(self) -> None:
        """Top the queues up. It waits only if all are empty, and briefly unless in a rebalance."""
        self.consumer.check_errors()
        while self._queued_bytes < MAX_QUEUE_BYTES:
            wanted = []  # which means all
            if self._queued_bytes >= QUEUE_BYTES:
                wanted = [each for each in self.consumer.assignment() if not self._queued(each)]
                if not wanted:
                    return
            wait_ms = 0 if self._queued_bytes else FETCH_WAIT_MS
            taken = await self.consumer.getmany(
                *wanted, timeout_ms=wait_ms, max_records=_RECORDS_PER_POLL
            )
            if not taken:
                return
            for source, records in taken.items():
                end = self.consumer.last_stable_offset(source) or 0
                self._add(source, records, await self.consumer.position(source) < end)

    def _add(self, source: TopicPartition, records: list[Record], is_behind: bool) -> None:
        queue = self._queues.setdefault(source, PartitionQueue(source))
        if not queue.records:  # an idle partition saves up no time
            queue.busy_s = max(queue.busy_s, self._least_busy_s)
        queue.records += records
        queue.is_behind = is_behind
        self._queued_bytes += sum(record.memory for record in records)

    def _queued(self, source: TopicPartition) -> int:
        return len(self._queues[source].records) if source in self._queues else 0

    def served(self, queue: PartitionQueue) -> None:
        """Drops the queue's first record."""
        self._queued_bytes -= queue.records.popleft().memory
        queue.blocked_by = None

    def clear(self) -> None:
        self._queues.clear()
        self._queued_bytes = 0

    async def progress(self) -> dict[TopicPartition, PartitionProgress]:
        """How far each partition has been read, of those that have had a fetch."""
        consumer = self.consumer
        ends = {source: consumer.last_stable_offset(source) for source in consumer.assignment()}
        return {
            source: PartitionProgress(await consumer.position(source), self._queued(source), end)
            for source, end in ends.items()
            if end is not None
        }

    def seconds_since_fetch(self) -> float | None:
        """None when no fetch is due: aiokafka's fetch task can die without a word."""
        times = list(map(self.consumer.last_poll_timestamp, self.consumer.assignment()))
        if self._queued_bytes or not times:
            return None
        answered_s = time.time() - max(float(each or 0) for each in times) / 1000
        return min(answered_s, time.monotonic() - self.consumer.progressed_at)
