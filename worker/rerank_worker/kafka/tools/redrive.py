"""Putting dead letters back on their source topic, once each."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from aiokafka import TopicPartition
from aiokafka.codec import gzip_encode

from rerank_worker.config.kafka import Kafka
from rerank_worker.config.topics import Topics
from rerank_worker.kafka.client.consumer import new_consumer, read_before, standalone_consumer
from rerank_worker.kafka.client.destination import Destination
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S, Outbox, new_producer
from rerank_worker.kafka.client.patches import Consumer, Producer
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.client.topics import inspect_topics
from rerank_worker.kafka.worker.dead_letters import TRUNCATED, Source, original_headers, source_of

# A commit is bounded by bytes, as small letters can stand for large originals.
_COMMIT_BYTES = 2**20


@dataclass
class Redrive:
    """One run of `redrive`, which moves the dead letters that exist at its start.

    Under `exactly_once`, the records and the offsets of their letters commit in one transaction.

    Attributes:
        report: Is called with a line about each letter that cannot be sent.
        dry_run: Whether to count the letters only, and write nothing.
        max_event_bytes: The largest value to read whole, if that is over the default limit.
        sent: How many records were put back.
        left: How many letters could not be sent.
    """

    kafka: Kafka
    topics: Topics
    report: Callable[[str], None]
    dry_run: bool = False
    max_event_bytes: int = 0
    sent: int = 0
    left: int = 0
    # Under at_least_once, one record can have two dead letters.
    _sent_sources: set[Source] = field(default_factory=set)
    _inputs: dict[str, Destination] = field(default_factory=dict)

    @property
    def _group_id(self) -> str:
        return f"{self.kafka.group_id}-redrive"

    @property
    def _uses_transactions(self) -> bool:
        return self.kafka.guarantee == "exactly_once"

    async def run(self) -> None:
        described = await inspect_topics(self.kafka, self.topics)
        self._inputs = {name: Destination(described[name]) for name in self.topics.inputs}
        transactional_id = self._group_id if self._uses_transactions else None
        producer = new_producer(self.kafka, transactional_id=transactional_id)
        if not self.dry_run:
            # A transactional producer fences any other, so it starts before the offsets are read.
            await asyncio.wait_for(producer.start(), DELIVERY_TIMEOUT_S)
        dead_letters = [self.topics.dead_letters]
        async with standalone_consumer(
            self.kafka, dead_letters, group_id=self._group_id, max_event_bytes=self.max_event_bytes
        ) as consumer:
            ends = await consumer.end_offsets(list(consumer.assignment()))
            for partition, end in sorted(ends.items()):
                while letters := await read_before(consumer, partition, end):
                    await self._move(letters, partition, producer, consumer)
        await producer.stop()

    async def _move(
        self,
        letters: list[Record],
        partition: TopicPartition,
        producer: Producer,
        consumer: Consumer,
    ) -> None:
        """Sends the originals of letters from one partition, and commits past those letters."""
        outbox = Outbox()
        for letter in letters:
            problem = await self._add_original(letter, outbox)
            if problem:
                self.left += 1
                self.report(f"partition {letter.partition} offset {letter.offset}: {problem}")
            if letter is letters[-1] or outbox.size > _COMMIT_BYTES:
                if not self.dry_run:
                    offsets = consumer.to_commit({partition: letter.offset + 1})
                    await self._commit(outbox, offsets, producer, consumer)
                outbox = Outbox()

    async def _commit(
        self,
        outbox: Outbox,
        offsets: dict[TopicPartition, Any],
        producer: Producer,
        consumer: Consumer,
    ) -> None:
        if self._uses_transactions:
            await outbox.commit(producer, offsets, self._group_id)
        else:
            await outbox.deliver(producer)
            await asyncio.wait_for(consumer.commit(offsets), DELIVERY_TIMEOUT_S)

    async def _add_original(self, letter: Record, outbox: Outbox) -> str | None:
        """Puts the letter's original record in the outbox, or returns why it cannot be sent."""
        source = source_of(letter)
        if source is None:
            return "it does not say where it came from"
        destination = self._inputs.get(source.topic)
        if destination is None or source.partition >= destination.topic.partitions:
            return "it did not come from topics.input"
        if source in self._sent_sources:
            return None
        is_cut = letter.excess or TRUNCATED in dict(letter.headers)
        record = await self._refetch(source) if is_cut else letter
        if record and record.excess:
            return f"it would be rejected again: {record.excess}"
        # On a topic that was made again, the offset may hold some other record.
        if record is None or not (record.value or b"").startswith(letter.value or b""):
            return "it was cut short, and the original is no longer on its topic"
        contents = (record.key, record.value, original_headers(record))
        if not outbox.add(destination, source.partition, *contents):
            # It may have fitted the first time only because it was compressed.
            value = record.value or b""
            saved_by_compression = len(value) - len(gzip_encode(value))
            if not outbox.add(destination, source.partition, *contents, saved_by_compression):
                return f"it is too large for {source.topic}"
        self._sent_sources.add(source)
        self.sent += 1
        return None

    async def _refetch(self, source: Source) -> Record | None:
        """Returns the record that is at `source`, or None if there is none."""
        partition = TopicPartition(source.topic, source.partition)
        async with new_consumer(self.kafka, max_event_bytes=self.max_event_bytes) as consumer:
            consumer.assign([partition])
            ends = await consumer.end_offsets([partition])
            if source.offset >= ends[partition]:
                return None
            consumer.seek(partition, source.offset)
            records = await read_before(consumer, partition, source.offset + 1)
        return next((record for record in records if record.offset == source.offset), None)
