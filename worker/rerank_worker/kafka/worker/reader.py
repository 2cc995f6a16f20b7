"""The consumer, with a bounded queue in front so that fetching overlaps reranking."""

import time
from collections import Counter, deque
from typing import NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.consumer import FETCH_WAIT_MS, new_consumer

QUEUE_BYTES = 4 * 2**20
# A queued record's own cost, which bounds a queue of tiny or empty values.
_RECORD_BYTES = 500
# Fetched batches stay compressed until their records are taken, so take few at a time.
_RECORDS_PER_TAKE = 32


def rebalance_timeout_ms(kafka: Kafka) -> int:
    return max(kafka.session_timeout_ms, 30_000)


class PartitionProgress(NamedTuple):
    position: int  # the offset after the last record taken from the consumer
    queued: int
    end: int

    @property
    def lag(self) -> int:
        return max(self.end - self.position, 0) + self.queued


class Reader:
    def __init__(self, kafka: Kafka) -> None:
        self.consumer = new_consumer(
            kafka,
            group_id=kafka.group_id,
            session_timeout_ms=kafka.session_timeout_ms,
            # Members learn of a rebalance by heartbeat, and the whole group waits for the last.
            heartbeat_interval_ms=250,
            rebalance_timeout_ms=rebalance_timeout_ms(kafka),
            request_timeout_ms=rebalance_timeout_ms(kafka) + 5000,
        )
        self.queue: deque[ConsumerRecord] = deque()
        self._queued_bytes = 0

    async def fill(self) -> None:
        """Top the queue up. Only an empty queue waits, and briefly unless the group rebalances."""
        while self._queued_bytes < QUEUE_BYTES:
            wait_ms = 0 if self.queue else FETCH_WAIT_MS
            taken = await self.consumer.getmany(timeout_ms=wait_ms, max_records=_RECORDS_PER_TAKE)
            count = 0
            for records in taken.values():
                self.queue += records
                self._queued_bytes += sum(map(_memory_of, records))
                count += len(records)
            if count < _RECORDS_PER_TAKE:
                return

    def take(self, most_records: int, enough_bytes: int) -> list[ConsumerRecord]:
        records: list[ConsumerRecord] = []
        size = 0
        while self.queue and len(records) < most_records and size < enough_bytes:
            records.append(self.queue.popleft())
            size += _memory_of(records[-1])
        self._queued_bytes -= size
        return records

    def clear(self) -> None:
        self.queue.clear()
        self._queued_bytes = 0

    async def progress(self) -> dict[TopicPartition, PartitionProgress]:
        """How far each partition has been read, of those that have had a fetch."""
        consumer = self.consumer
        queued = Counter((record.topic, record.partition) for record in self.queue)
        ends = {source: consumer.last_stable_offset(source) for source in consumer.assignment()}
        return {
            source: PartitionProgress(await consumer.position(source), queued[source], end)
            for source, end in ends.items()
            if end is not None
        }

    def seconds_since_fetch(self) -> float | None:
        """None when no fetch is due: aiokafka's fetch task can die without a word."""
        times = list(map(self.consumer.last_poll_timestamp, self.consumer.assignment()))
        if self.queue or not times:
            return None
        return time.time() - max(float(each or 0) for each in times) / 1000


def _memory_of(record: ConsumerRecord) -> int:
    size: int = _RECORD_BYTES + record.serialized_key_size + record.serialized_value_size
    for name, value in record.headers:
        size += len(name) + len(value or b"")
    return size
