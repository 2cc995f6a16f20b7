"""Watching a topic's records, as documents."""

import itertools
from collections.abc import Callable
from contextlib import suppress

from aiokafka import ConsumerRecord

from rerank_worker.config import Settings
from rerank_worker.errors import InputError
from rerank_worker.formats import json, registry
from rerank_worker.formats.wire import WireFormat, wire_format
from rerank_worker.kafka.client.consumer import standalone_consumer
from rerank_worker.kafka.worker.dead_letters import CODE, MESSAGE, TRUNCATED, source_of


async def show_records(
    settings: Settings,
    topic: str,
    back: int | None,
    count: int | None,
    show: Callable[[object], None],
) -> None:
    """Start `back` offsets before the end of each partition, and stop after `count` records."""
    wire = wire_format(settings.input, registry.connect(settings.registry), settings.limits)
    binary = None if settings.input.format == "json" else wire
    async with standalone_consumer(settings.kafka, [topic]) as consumer:
        if back is not None:
            partitions = list(consumer.assignment())
            starts = await consumer.beginning_offsets(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                consumer.seek(partition, max(starts[partition], end - back))
        for _ in itertools.islice(itertools.count(), count):
            show(as_document(await consumer.getone(), binary))


def as_document(record: ConsumerRecord, binary: WireFormat | None) -> object:
    """A dead letter or an empty refusal with its error, or else the record's value."""
    headers = {name: (fact or b"").decode(errors="replace") for name, fact in record.headers}
    error = {"code": headers.get(CODE), "message": headers.get(MESSAGE)}
    if source := source_of(record):
        return {
            "error": error,
            "source": source._asdict(),
            "truncated": TRUNCATED in headers,
            "value": _translated(record, binary),
        }
    if record.value is None:
        return {"error": error} if CODE in headers else None
    with suppress(InputError):  # lists and metric events are JSON, whatever the input is
        if isinstance(document := json.decode(record.value), dict) or not binary:
            return document
    return _translated(record, binary)


def _translated(record: ConsumerRecord, binary: WireFormat | None) -> object:
    """A binary value as JSON would have it, or else the value as text."""
    value = record.value or b""
    if binary:
        with suppress(InputError):
            return json.decode(json.encode(binary.decode(value, record.headers)))
    return value.decode(errors="replace")
