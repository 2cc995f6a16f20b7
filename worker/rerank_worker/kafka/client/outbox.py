"""Records on their way out, grouped by partition so that they travel as whole batches."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from murmurhash2 import murmurhash2

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.cluster import KAFKA_DEFAULT_MAX_BYTES, Topic
from rerank_worker.kafka.client.errors import StreamError
from rerank_worker.kafka.client.security import client_options

# aiokafka would retry for ever.
DELIVERY_TIMEOUT_S = 30
_KAFKA_HASH_SEED = 0x9747B28C

Headers = list[tuple[str, bytes | None]]
_Row = tuple[bytes | None, bytes | None, Headers, int]

# At most this many bytes, for a batch that holds the one record (key, value, headers).
record_size = DefaultRecordBatchBuilder.estimate_size_in_bytes


class Destination:
    """A topic to write to, with the size limits that the worker believes it has."""

    def __init__(self, topic: Topic) -> None:
        self.update(topic)

    def update(self, topic: Topic) -> None:
        """In place, since an outbox keeps order only among the records of one Destination."""
        self.topic = topic
        self.record_limit = self.batch_limit = topic.max_bytes or KAFKA_DEFAULT_MAX_BYTES

    def accepts(self, key: bytes | None) -> bool:
        return key is not None or not self.topic.compacted

    def partition_for(self, key: bytes | None, keyless: int) -> int:
        """As Kafka's Java producer chooses. Records with no key are placed by `keyless`."""
        spread = keyless if key is None else murmurhash2(key, _KAFKA_HASH_SEED) & 0x7FFFFFFF
        return spread % self.topic.partitions


@dataclass
class Refused(StreamError):
    """A topic turned a batch down. The producer that sent it cannot be used again."""

    destination: Destination
    records: int
    size: int
    reason: errors.BrokerResponseError

    def __str__(self) -> str:
        return f"{self.destination.topic.name} refused a batch: {type(self.reason).__name__}"


@dataclass(slots=True)
class Outbox:
    rows: dict[tuple[Destination, int], list[_Row]] = field(default_factory=dict)
    size: int = 0

    def add(
        self,
        destination: Destination,
        partition: int,
        key: bytes | None,
        value: bytes | None,
        headers: Headers,
        saved_by_compression: int = 0,
    ) -> bool:
        """Queue a record, unless it is too large for its topic."""
        size = record_size(key, value, headers)
        if size - saved_by_compression > destination.record_limit:
            return False
        self.rows.setdefault((destination, partition), []).append((key, value, headers, size))
        self.size += size
        return True

    async def deliver(self, producer: AIOKafkaProducer) -> None:
        """Return only when every record is acknowledged.

        A partition's next batch waits for the one before, so that a failure cannot reorder them.
        """
        for destination, partition in self.rows:
            while partition not in await producer.partitions_for(destination.topic.name):
                await producer.client.force_metadata_update()  # the topic has grown
        queues = [_batches(*place, rows) for place, rows in self.rows.items()]
        for batches in zip_longest(*queues):
            await _send_together(list(filter(None, batches)), producer)

    async def commit(
        self, producer: AIOKafkaProducer, offsets: dict[TopicPartition, int], group_id: str
    ) -> None:
        """Deliver the records and a group's offsets in one transaction.

        aiokafka commits even if a send failed, so delivery comes first. A failure leaves the
        transaction open, for the next producer with the same id to abort as it starts.
        """
        await producer.begin_transaction()
        await self.deliver(producer)
        await producer.send_offsets_to_transaction(offsets, group_id)
        await producer.commit_transaction()


TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_REFUSALS = (
    *TOO_LARGE,
    errors.TopicAuthorizationFailedError,
    errors.InvalidTimestampError,
    errors.CorruptRecordException,
    errors.UnknownError,  # aiokafka has no name for INVALID_RECORD
)


@dataclass(slots=True)
class _Batch:
    destination: Destination
    partition: int
    rows: list[_Row]
    size: int

    async def send(self, producer: AIOKafkaProducer) -> Any:
        """Hand the batch over, and give the future of its acknowledgement."""
        batch = producer.create_batch()
        for key, value, headers, _ in self.rows:
            batch.append(timestamp=None, key=key, value=value, headers=headers)
        topic = self.destination.topic.name
        return await producer.send_batch(batch, topic, partition=self.partition)


async def _send_together(batches: list[_Batch], producer: AIOKafkaProducer) -> None:
    acknowledgements = [await batch.send(producer) for batch in batches]
    results = await asyncio.gather(*acknowledgements, return_exceptions=True)
    # In a transaction one refusal makes the other batches fail too, so look for it first.
    for batch, result in zip(batches, results, strict=True):
        if isinstance(result, _REFUSALS):
            raise Refused(batch.destination, len(batch.rows), batch.size, result)
    for result in results:
        if isinstance(result, BaseException):
            raise result


def _batches(destination: Destination, partition: int, rows: list[_Row]) -> Iterator[_Batch]:
    start = size = 0
    for end, row in enumerate(rows):
        if size and size + row[-1] > destination.batch_limit:
            yield _Batch(destination, partition, rows[start:end], size)
            start, size = end, 0
        size += row[-1]
    yield _Batch(destination, partition, rows[start:], size)


def new_producer(kafka: Kafka, **options: Any) -> AIOKafkaProducer:
    """An idempotent producer with acks=all, for an Outbox, which cuts the batches itself."""
    compression = None if kafka.compression == "none" else kafka.compression
    safe = {"enable_idempotence": True, "max_batch_size": 2**31, "compression_type": compression}
    return AIOKafkaProducer(**client_options(kafka) | safe | options)
