"""Making and filling the catalog's topic."""

from collections.abc import Iterable

from rerank_worker.config.kafka import Kafka
from rerank_worker.errors import ConfigError
from rerank_worker.kafka.client.cluster import connect
from rerank_worker.kafka.client.outbox import record_size
from rerank_worker.kafka.client.topics import create_topic
from rerank_worker.kafka.tools.publish import Item, find_destination, publish

# Workers read the topic whole as they start, and the newest segment is never compacted.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(128 * 2**20)}


async def create_catalog_topic(kafka: Kafka, topic: str, replication: int | None = None) -> bool:
    """False if it exists. One partition keeps an id's records in order, whoever produces them."""
    async with connect(kafka) as cluster:
        if await cluster.describe([topic]):
            return False
        await create_topic(cluster, topic, 1, replication, _COMPACTED)
    return True


async def publish_items(
    kafka: Kafka, topic: str, dry_run: Iterable[Item], items: Iterable[Item]
) -> int:
    """Checks all of `dry_run`, then sends `items`, which are the same again. Gives how many."""
    destination = await find_destination(kafka, topic)
    for key, value, place in dry_run:
        if record_size(key, value, []) > destination.record_limit:
            raise ConfigError(f"{place}: the item is over the max.message.bytes of {topic}")
    sent, _ = await publish(kafka, destination, items)
    return sent
