"""Making consumers, and reading with one outside any group."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import TopicPartition

from rerank_worker.config.kafka import Kafka
from rerank_worker.config.limits import Limits
from rerank_worker.kafka.client.cluster import Topic, connect
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S
from rerank_worker.kafka.client.patches import Consumer, TopicIds
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.client.security import client_options, consumer_options
from rerank_worker.kafka.client.timeouts import StallTimeout
from rerank_worker.kafka.client.topics import require_topics

# The most that one fetch asks of one broker.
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
    """Returns a consumer that starts at the beginning, and commits only when it is told to.

    Given `pinned` topics, it reads no later topic of the same name, and it notices if their logs
    lose records. Values are read whole up to `max_event_bytes`, or up to that limit's default if
    that is more. `in_group` is for the one consumer that joins the worker's group. Other `options`
    go to `Consumer`.
    """
    topic_ids = TopicIds(
        cluster_id=next((topic.cluster_id for topic in pinned), ""),
        by_name={topic.name: topic.id for topic in pinned if topic.id},
    )
    return Consumer(
        max(max_event_bytes, Limits().max_event_bytes),
        topic_ids,
        **client_options(kafka),
        **consumer_options(kafka, in_group),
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
    """Opens a consumer of every partition of `topics`, which joins no group.

    It starts at the beginning, or at a group's offsets if `options` has a `group_id`.
    """
    async with connect(kafka) as cluster:
        found = await require_topics(cluster, topics)
    partitions = [
        TopicPartition(topic.name, number)
        for topic in found.values()
        for number in range(topic.partitions)
    ]
    # A group's offsets outlast the consumer, so they must say which log they belong to.
    pinned = list(found.values()) if "group_id" in options else []
    async with new_consumer(kafka, pinned, **options) as consumer:
        consumer.assign(partitions)
        yield consumer


async def read_before(consumer: Consumer, partition: TopicPartition, end: int) -> list[Record]:
    """Returns a partition's next records before offset `end`, or none once there are no more.

    It leaves the consumer's other partitions paused.
    """
    consumer.pause(*consumer.assignment() - {partition})
    consumer.resume(partition)
    async with StallTimeout(DELIVERY_TIMEOUT_S, lambda: consumer.progressed_at):
        while await consumer.position(partition) < end or not consumer.is_checked(partition):
            taken = await consumer.getmany(
                partition, timeout_ms=100, max_records=_RECORDS_AT_A_TIME
            )
            if taken:
                return [record for record in taken[partition] if record.offset < end]
    return []
