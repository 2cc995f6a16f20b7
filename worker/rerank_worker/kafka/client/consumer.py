"""Making consumers, and reading with one outside any group."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.cluster import connect
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S
from rerank_worker.kafka.client.patches import Consumer
from rerank_worker.kafka.client.security import client_options
from rerank_worker.kafka.client.topics import require_topics

FETCH_BYTES = 4 * 2**20
# A broker serves one fetch at a time, so this is also how long idle partitions hold up busy ones.
FETCH_WAIT_MS = 100
_RECORDS_AT_A_TIME = 100


def new_consumer(kafka: Kafka, **options: Any) -> AIOKafkaConsumer:
    """A consumer that loses nothing: it starts at the beginning, and commits only when told to."""
    return Consumer(
        **client_options(kafka),
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=FETCH_WAIT_MS,
        fetch_max_bytes=FETCH_BYTES,
        max_partition_fetch_bytes=FETCH_BYTES,
        **options,
    )


@asynccontextmanager
async def standalone_consumer(
    kafka: Kafka, topics: Collection[str], **options: Any
) -> AsyncIterator[AIOKafkaConsumer]:
    """Reads all of `topics`, from the start or from a `group_id`'s offsets. It joins no group."""
    async with connect(kafka) as cluster:
        found = await require_topics(cluster, topics)
    async with new_consumer(kafka, **options) as consumer:
        consumer.assign(
            [TopicPartition(name, n) for name in found for n in range(found[name].partitions)]
        )
        yield consumer


async def read_before(
    consumer: AIOKafkaConsumer, partition: TopicPartition, end: int
) -> list[ConsumerRecord]:
    """The next records before `end`, or none when there are no more."""
    async with asyncio.timeout(DELIVERY_TIMEOUT_S):
        while await consumer.position(partition) < end:
            taken = await consumer.getmany(
                partition, timeout_ms=100, max_records=_RECORDS_AT_A_TIME
            )
            if taken:
                return [record for record in taken[partition] if record.offset < end]
    return []
