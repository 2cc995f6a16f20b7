"""Putting events on the input topic."""

from collections.abc import Callable, Iterable

from rerank_worker.config import Settings
from rerank_worker.errors import InputError
from rerank_worker.formats import json
from rerank_worker.formats.mapping import FieldMapping
from rerank_worker.kafka.tools.publish import Item, find_destination, publish


async def send_events(
    settings: Settings,
    topic: str,
    events: Iterable[tuple[int, bytes]],
    is_paused: Callable[[], bool],
) -> tuple[int, list[str]]:
    """Send (line number, event) pairs as they are. `publish` explains the rest."""
    mapping = FieldMapping(settings.input.fields)
    items = (Item(_key(event, mapping), event, f"line {line}") for line, event in events)
    destination = await find_destination(settings.kafka, topic)
    return await publish(settings.kafka, destination, items, is_paused)


def _key(event: bytes, mapping: FieldMapping) -> bytes | None:
    """The user's id, which keeps each user's lists in order."""
    try:
        user_id = mapping.user_id(json.decode(event))
    except InputError:
        return None
    return None if user_id is None else str(user_id).encode()
