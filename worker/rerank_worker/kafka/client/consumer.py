"""Making consumers, and reading with one outside any group."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import TopicPartition

from rerank_worker.config.kafka import Kafka
from rerank_worker.config.limits import Limits
from rerank_worker.kafka.client.cluster import Topic, connect
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S
from rerank_worker.kafka.client.patches import Consumer
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.client.security import client_options, consumer_options
from rerank_worker.kafka.client.timeouts import StallTimeout
from rerank_worker.kafka.client.topics import require_topics

FETCH_BYTES = 4 * 2**20
# A broker serves one fetch at a time, so this is also how long idle partitions hold up busy ones.
FETCH_WAIT_MS = 100
_RECORDS_AT_A_TIME = 100


def new_consumer(
    kafka: Kafka,
    pinned: Collection[Topic] = (),
    max_event_bytes: int = 0,
    in_group: bool = False,
    **options: Any,
) -> Consumer:
    """A consumer that loses nothing: it starts at the beginning, and commits only when told to.

    Given `pinned` topics, it reads no later topic of the same name. Values are read whole up to
    `max_event_bytes`, or up to that limit's default if that is more.
    """
    return Consumer(
        max(max_event_bytes, Limits().max_event_bytes),
        next((topic.cluster_id for topic in pinned), ""),
        {topic.name: topic.id for topic in pinned if topic.id},
        **client_options(kafka) | consumer_options(kafka, in_group),
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=FETCH_WAIT_MS,
        fetch_max_bytes=FETCH_BYTES,
        **options,
    )


@asynccontextmanager
async def standalone_consumer(
    kafka: Kafka, topics: Collection[str], **options: Any
) -> AsyncIterator[Consumer]:
    """Reads all of `topics`, from the start or from a `group_id`'s offsets. It joins no group."""
    async with connect(kafka) as cluster:
        found = await require_topics(cluster, topics)
    async with new_consumer(kafka, **options) as consumer:
        consumer.assign(
            [TopicPartition(name, n) for name in found for n in range(found[name].partitions)]
        )
        yield consumer


async def read_before(consumer: Consumer, partition: TopicPartition, end: int) -> list[Record]:
    """The next records before `end`, or none when there are no more. Other partitions pause."""
    consumer.pause(*consumer.assignment() - {partition})
    consumer.resume(partition)
    async with StallTimeout(DELIVERY_TIMEOUT_S, lambda: consumer.progressed_at):
        while await consumer.position(partition) < end:
            taken = await consumer.getmany(
                partition, timeout_ms=100, max_records=_RECORDS_AT_A_TIME
            )
            if taken:
                return [record for record in taken[partition] if record.offset < end]
    return []
