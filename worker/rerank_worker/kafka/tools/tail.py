"""Watching a topic's records, as documents."""

from collections.abc import Callable
from contextlib import suppress

from rerank_worker.config import Settings
from rerank_worker.errors import InputError
from rerank_worker.formats import json, registry
from rerank_worker.formats.wire import WireFormat, wire_format
from rerank_worker.kafka.client.consumer import standalone_consumer
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.worker.dead_letters import CODE, MESSAGE, TRUNCATED, source_of


async def show_records(
    settings: Settings,
    topic: str,
    back: int | None,
    count: int | None,
    show: Callable[[object], None],
) -> None:
    """Calls `show` with each record of a topic, as a document.

    Args:
        back: How many offsets before each partition's end to start, or None for its beginning.
        count: How many records to show, or None to go on for ever.
    """
    wire = wire_format(settings.input, registry.connect(settings.registry), settings.limits)
    binary_format = None if settings.input.format == "json" else wire
    # An output in the input's shape keeps the schema's id that it had on the input topic.
    written_for = settings.topics.inputs[0] if topic == settings.topics.output else topic
    async with standalone_consumer(settings.kafka, [topic]) as consumer:
        if back is not None:
            partitions = list(consumer.assignment())
            starts = await consumer.beginning_offsets(partitions)
            ends = await consumer.end_offsets(partitions)
            for partition, end in ends.items():
                consumer.seek(partition, max(starts[partition], end - back))
        shown = 0
        while count is None or shown < count:
            record = await consumer.getone()
            show(_as_document(record, binary_format, written_for))
            shown += 1


def _as_document(record: Record, binary_format: WireFormat | None, topic: str) -> object:
    """Returns a record's value. A dead letter, or a refusal with no body, shows its error."""
    headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
    error = {"code": headers.get(CODE), "message": headers.get(MESSAGE)}
    if source := source_of(record):
        return {
            "error": error,
            "source": source._asdict(),
            "truncated": TRUNCATED in headers,
            "value": _readable_value(record, binary_format, source.topic),
        }
    if record.value is None:
        return {"error": error} if CODE in headers else None
    # Lists and metric events are JSON, whatever the input's format is.
    with suppress(InputError):
        document = json.decode(record.value)
        if isinstance(document, dict) or not binary_format:
            return document
    return _readable_value(record, binary_format, topic)


def _readable_value(record: Record, binary_format: WireFormat | None, topic: str) -> object:
    """Returns a binary value as JSON would have it, or any other value as text."""
    value = record.value or b""
    if binary_format:
        with suppress(InputError):
            document = binary_format.decode(value, record.headers, topic)
            return json.decode(json.encode(document))
    return value.decode(errors="replace")
