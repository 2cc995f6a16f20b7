"""Sending a stream of records to one topic."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.cluster import connect
from rerank_worker.kafka.client.destination import Destination
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S, Outbox, new_producer
from rerank_worker.kafka.client.topics import require_topics

_FLUSH_BYTES = 4 * 2**20


class Item(NamedTuple):
    key: bytes | None
    value: bytes
    place: str  # where it is in its file, such as "line 7"


async def find_destination(kafka: Kafka, topic: str) -> Destination:
    async with connect(kafka) as cluster:
        return Destination((await require_topics(cluster, [topic]))[topic])


async def publish(
    kafka: Kafka,
    destination: Destination,
    items: Iterable[Item],
    is_paused: Callable[[], bool] = lambda: False,
) -> tuple[int, list[str]]:
    """Gives how many items were sent, and the places of those too large for the topic.

    `is_paused` says that the next item may be a while, so that those before it do not wait.
    """
    producer = new_producer(kafka)
    await asyncio.wait_for(producer.start(), DELIVERY_TIMEOUT_S)
    outbox, sent, too_large = Outbox(), 0, []
    for key, value, place in items:
        if outbox.add(destination, destination.partition_for(key, sent), key, value, []):
            sent += 1
        else:
            too_large.append(place)
        if outbox.size > _FLUSH_BYTES or is_paused():
            await outbox.deliver(producer)
            outbox = Outbox()
    await outbox.deliver(producer)
    await producer.stop()
    return sent, too_large
