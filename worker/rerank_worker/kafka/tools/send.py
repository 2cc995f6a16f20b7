"""Putting events on the input topic."""

import asyncio
from collections.abc import Callable, Iterable

import orjson

from rerank_worker.config import Settings
from rerank_worker.kafka.client.cluster import connect
from rerank_worker.kafka.client.outbox import DELIVERY_TIMEOUT_S, Destination, Outbox, new_producer
from rerank_worker.kafka.client.topics import require_topics

_FLUSH_BYTES = 4 * 2**20


async def send_events(
    settings: Settings,
    topic: str,
    events: Iterable[tuple[int, bytes]],
    is_paused: Callable[[], bool],
) -> tuple[int, list[int]]:
    """Send (line, event) pairs as they are. Gives how many went, and the lines too large to go.

    `is_paused` says that the next event may be a while, so that those before it do not wait.
    """
    kafka, key_field = settings.kafka, settings.input.fields.get("user_id", "user_id")
    async with connect(kafka) as cluster:
        destination = Destination((await require_topics(cluster, [topic]))[topic])
    producer = new_producer(kafka)
    await asyncio.wait_for(producer.start(), DELIVERY_TIMEOUT_S)
    sent, too_large = 0, []
    outbox = Outbox()
    for line, event in events:
        key = _user_id(event, key_field)
        if outbox.add(destination, destination.partition_for(key, sent), key, event, []):
            sent += 1
        else:
            too_large.append(line)
        if outbox.size > _FLUSH_BYTES or is_paused():
            await asyncio.wait_for(outbox.deliver(producer), DELIVERY_TIMEOUT_S)
            outbox = Outbox()
    await asyncio.wait_for(outbox.deliver(producer), DELIVERY_TIMEOUT_S)
    await producer.stop()
    return sent, too_large


def _user_id(event: bytes, field: str) -> bytes | None:
    """The record's key, which keeps each user's lists in order."""
    try:
        user_id = orjson.loads(event).get(field)
    except (orjson.JSONDecodeError, AttributeError):
        return None
    return str(user_id).encode() if isinstance(user_id, str | int) else None
