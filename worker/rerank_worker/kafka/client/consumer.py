"""Reading topics without joining a group, and so without disturbing one."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.cluster import connect
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S
from rerank_worker.kafka.client.topics import require_topics
from rerank_worker.kafka.worker.reader import new_consumer

_RECORDS_AT_A_TIME = 100


@asynccontextmanager
async def following(
    kafka: Kafka, topics: Collection[str], **options: Any
) -> AsyncIterator[AIOKafkaConsumer]:
    """A consumer of every partition of `topics`, from the start or from a `group_id`'s offsets."""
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
