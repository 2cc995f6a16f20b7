"""Watching a topic's records, as documents."""

import itertools
from collections.abc import Callable

from aiokafka import ConsumerRecord

from rerank_worker.config.kafka import Kafka
from rerank_worker.errors import InputError
from rerank_worker.formats import json
from rerank_worker.kafka.client.consumer import standalone_consumer
from rerank_worker.kafka.worker.dead_letters import CODE, MESSAGE, TRUNCATED, source_of


async def show_records(
    kafka: Kafka, topic: str, back: int | None, count: int | None, show: Callable[[object], None]
) -> None:
    """Start `back` offsets before the end of each partition, and stop after `count` records."""
    async with standalone_consumer(kafka, [topic]) as consumer:
        if back is not None:
            partitions = list(consumer.assignment())
            starts = await consumer.beginning_offsets(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                consumer.seek(partition, max(starts[partition], end - back))
        for _ in itertools.islice(itertools.count(), count):
            show(as_document(await consumer.getone()))


def as_document(record: ConsumerRecord) -> object:
    """A dead letter with its error and source, or else the record's value."""
    value = record.value or b""
    text = value.decode(errors="replace")
    if source := source_of(record):
        headers = {name: (fact or b"").decode(errors="replace") for name, fact in record.headers}
        return {
            "error": {"code": headers.get(CODE), "message": headers.get(MESSAGE)},
            "source": source._asdict(),
            "truncated": TRUNCATED in headers,
            "value": text,
        }
    try:
        return json.decode(value)
    except InputError:
        return None if record.value is None else text
