"""Making and filling the catalog's topic."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from rerank_worker.config.kafka import Kafka
from rerank_worker.errors import ConfigError
from rerank_worker.kafka.client.cluster import connect
from rerank_worker.kafka.client.outbox import (
    DELIVERY_TIMEOUT_S,
    Destination,
    Outbox,
    new_producer,
    record_size,
)
from rerank_worker.kafka.client.topics import create_topic, require_topics

_FLUSH_BYTES = 4 * 2**20
# Workers read the topic whole as they start, and the newest segment is never compacted.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(128 * 2**20)}


class Item(NamedTuple):
    key: bytes
    value: bytes
    place: str  # in its file


async def create_catalog_topic(kafka: Kafka, topic: str, replication: int | None = None) -> bool:
    """False if it exists. One partition keeps an id's records in order, whoever produces them."""
    async with connect(kafka) as cluster:
        if await cluster.describe([topic]):
            return False
        await create_topic(cluster, topic, 1, replication, _COMPACTED)
    return True


async def publish_items(
    kafka: Kafka, topic: str, rehearsal: Iterable[Item], items: Iterable[Item]
) -> int:
    """Goes through `rehearsal` for faults, then sends `items`, the same again. Gives how many."""
    async with connect(kafka) as cluster:
        destination = Destination((await require_topics(cluster, [topic]))[topic])
    for key, value, place in rehearsal:
        if record_size(key, value, []) > destination.record_limit:
            raise ConfigError(f"{place}: the item is over the max.message.bytes of {topic}")
    producer = new_producer(kafka)
    await asyncio.wait_for(producer.start(), DELIVERY_TIMEOUT_S)
    outbox, sent = Outbox(), 0
    for key, value, _ in items:
        sent += outbox.add(destination, destination.partition_for(key, 0), key, value, [])
        if outbox.size > _FLUSH_BYTES:
            await asyncio.wait_for(outbox.deliver(producer), DELIVERY_TIMEOUT_S)
            outbox = Outbox()
    await asyncio.wait_for(outbox.deliver(producer), DELIVERY_TIMEOUT_S)
    await producer.stop()
    return sent
