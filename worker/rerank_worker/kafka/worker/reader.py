"""The group's consumer, with a queue for each partition so that fetching overlaps reranking."""

import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from aiokafka import TopicPartition

from rerank_worker.config import Settings
from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.batches import UnreadableBatch
from rerank_worker.kafka.client.cluster import Topic
from rerank_worker.kafka.client.consumer import FETCH_WAIT_MS, new_consumer
from rerank_worker.kafka.client.epochs import Truncation
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.worker.assignor import Assignor

# With this much queued, only the partitions whose queues are empty are read.
QUEUE_BYTES = 4 * 2**20
# With this much queued, no partition is read.
MAX_QUEUE_BYTES = 24 * 2**20
# The backoff for a record that cannot be served yet.
FIRST_RETRY_S = 0.1
MAX_RETRY_S = 5
_RECORDS_PER_POLL = 64


def rebalance_timeout_ms(kafka: Kafka) -> int:
    """Returns how long the group waits for its members to join again in a rebalance."""
    return max(kafka.session_timeout_ms, 30_000)


class PartitionProgress(NamedTuple):
    """How far a partition has been read.

    Attributes:
        position: The offset after the last record taken from the consumer.
        queued: How many of the records taken are yet to be served.
        end: The partition's last stable offset.
    """

    position: int
    queued: int
    end: int

    @property
    def lag(self) -> int:
        return max(self.end - self.position, 0) + self.queued


@dataclass(slots=True)
class PartitionQueue:
    """The records of one partition that are fetched and wait to be served.

    Attributes:
        busy_s: How much of the worker's time the partition has had.
        is_behind: Whether the broker has more records than were fetched.
        retry_at: The `time.monotonic` before which the partition gets no turn.
        blocked_by: Why the first record cannot be served yet, if it cannot.
    """

    source: TopicPartition
    records: deque[Record] = field(default_factory=deque)
    busy_s: float = 0
    is_behind: bool = False
    retry_at: float = 0
    backoff_s: float = 0
    blocked_by: str | None = None

    def retry_later(self, reason: str) -> None:
        """Holds the partition back, for twice as long each time that the same record fails."""
        if self.blocked_by:
            self.backoff_s = min(2 * self.backoff_s, MAX_RETRY_S)
        else:
            self.backoff_s = FIRST_RETRY_S
        self.blocked_by = reason
        self.retry_at = time.monotonic() + self.backoff_s


class Reader:
    """Fetches records into bounded queues, and chooses which partition is served next.

    `fill` calls `on_truncation` if a partition's log has lost records that were read.

    Attributes:
        unreadable: A batch that cannot be read, if one was met. Nothing more is fetched then.
    """

    def __init__(
        self,
        settings: Settings,
        inputs: Collection[Topic],
        on_truncation: Callable[[Truncation], None],
    ) -> None:
        kafka = settings.kafka
        self.assignor = Assignor()
        self.consumer = new_consumer(
            kafka,
            inputs,
            settings.limits.max_event_bytes,
            in_group=True,
            on_truncation=on_truncation,
            group_id=kafka.group_id,
            partition_assignment_strategy=[self.assignor],
            session_timeout_ms=kafka.session_timeout_ms,
            # Members learn of a rebalance by heartbeat, and the whole group waits for the last.
            heartbeat_interval_ms=250,
            rebalance_timeout_ms=rebalance_timeout_ms(kafka),
            request_timeout_ms=rebalance_timeout_ms(kafka) + 5000,
            # Waiting is no reason to leave the group. The watchdog sees real stalls.
            max_poll_interval_ms=2**31,
        )
        self.unreadable: UnreadableBatch | None = None
        self._queues: dict[TopicPartition, PartitionQueue] = {}
        self._queued_bytes = 0
        # The `busy_s` of the partition that was last chosen for a turn.
        self._least_busy_s = 0.0

    @property
    def is_empty(self) -> bool:
        return not self._queued_bytes

    @property
    def blocked_by(self) -> str | None:
        """Returns why some partition's first record cannot be served, or None if all can."""
        for queue in self._queues.values():
            if queue.blocked_by:
                return queue.blocked_by
        return None

    def next_turn(self) -> PartitionQueue | None:
        """Returns the queue that has had the least time, of those with a record to serve now."""
        now = time.monotonic()
        ready = [
            queue for queue in self._queues.values() if queue.records and queue.retry_at <= now
        ]
        if not ready:
            return None
        least_busy = min(ready, key=lambda queue: queue.busy_s)
        self._least_busy_s = least_busy.busy_s
        return least_busy

    async def fill(self) -> None:
        """Tops the queues up. It waits only if all are empty, and briefly unless in a rebalance."""
        self.consumer.check_errors()
        try:
            if not self.unreadable:
                await self._fetch()
        except UnreadableBatch as error:
            self.unreadable = error

    async def _fetch(self) -> None:
        consumer = self.consumer
        while self._queued_bytes < MAX_QUEUE_BYTES:
            # To `getmany`, no partitions means all of them.
            wanted = []
            if self._queued_bytes >= QUEUE_BYTES:
                wanted = [source for source in consumer.assignment() if not self._queued(source)]
                if not wanted:
                    return
            wait_ms = 0 if self._queued_bytes else FETCH_WAIT_MS
            polled = await consumer.getmany(
                *wanted, timeout_ms=wait_ms, max_records=_RECORDS_PER_POLL
            )
            if not polled:
                return
            for source, records in polled.items():
                end = consumer.last_stable_offset(source) or 0
                position = await consumer.position(source)
                self._enqueue(source, records, is_behind=position < end)

    def _enqueue(self, source: TopicPartition, records: list[Record], is_behind: bool) -> None:
        queue = self._queues.setdefault(source, PartitionQueue(source))
        if not queue.records:
            # A partition saves up no time while it is idle, or it could shut the others out.
            queue.busy_s = max(queue.busy_s, self._least_busy_s)
        queue.records += records
        queue.is_behind = is_behind
        self._queued_bytes += sum(record.memory for record in records)

    def _queued(self, source: TopicPartition) -> int:
        """Returns how many of a partition's records are queued."""
        return len(self._queues[source].records) if source in self._queues else 0

    def mark_served(self, queue: PartitionQueue) -> None:
        """Drops the queue's first record."""
        self._queued_bytes -= queue.records.popleft().memory
        queue.blocked_by = None

    def drop_from(self, source: TopicPartition, offset: int) -> None:
        """Drops a partition's queued records from `offset` on."""
        queue = self._queues.get(source)
        if queue is None:
            return
        while queue.records and queue.records[-1].offset >= offset:
            self._queued_bytes -= queue.records.pop().memory
        if not queue.records:
            queue.blocked_by = None

    def clear(self) -> None:
        """Drops every queued record."""
        self._queues.clear()
        self.unreadable = None
        self._queued_bytes = 0

    async def progress(self) -> dict[TopicPartition, PartitionProgress]:
        """Returns how far each partition has been read, of those that have had a fetch."""
        consumer = self.consumer
        ends = {source: consumer.last_stable_offset(source) for source in consumer.assignment()}
        progress = {}
        for source, end in ends.items():
            if end is not None:
                position = await consumer.position(source)
                progress[source] = PartitionProgress(position, self._queued(source), end)
        return progress

    def seconds_since_fetch(self) -> float | None:
        """Returns how long ago a fetch was answered or made progress, or None if none is due.

        The watchdog asks, because aiokafka's fetch task can die without a word.
        """
        consumer = self.consumer
        timestamps_ms = [consumer.last_poll_timestamp(source) for source in consumer.assignment()]
        if self._queued_bytes or not timestamps_ms:
            return None
        latest_ms = max(float(timestamp or 0) for timestamp in timestamps_ms)
        since_answer_s = time.time() - latest_ms / 1000
        since_progress_s = time.monotonic() - consumer.progressed_at
        return min(since_answer_s, since_progress_s)
