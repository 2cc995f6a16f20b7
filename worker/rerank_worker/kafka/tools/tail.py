"""Showing a topic's records as JSON Lines."""

import itertools
import json

import orjson
from aiokafka import ConsumerRecord

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.consumer import following
from rerank_worker.kafka.worker.dead_letters import CODE, MESSAGE, TRUNCATED, source_of


async def print_records(kafka: Kafka, topic: str, back: int | None, count: int | None) -> None:
    """Start `back` offsets before the end of each partition, and stop after `count` records."""
    async with following(kafka, [topic]) as consumer:
        if back is not None:
            partitions = list(consumer.assignment())
            starts = await consumer.beginning_offsets(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                consumer.seek(partition, max(starts[partition], end - back))
        for _ in itertools.islice(itertools.count(), count):
            print(as_line(await consumer.getone()), flush=True)


def as_line(record: ConsumerRecord) -> str:
    """ASCII, so that nothing in a record can act on the terminal."""
    value = record.value or b""
    text = value.decode(errors="replace")
    if source := source_of(record):
        headers = {name: (fact or b"").decode(errors="replace") for name, fact in record.headers}
        shown: object = {
            "error": {"code": headers.get(CODE), "message": headers.get(MESSAGE)},
            "source": source._asdict(),
            "truncated": TRUNCATED in headers,
            "value": text,
        }
    else:
        try:
            shown = orjson.loads(value)
        except orjson.JSONDecodeError:
            shown = None if record.value is None else text
    return json.dumps(shown, separators=(",", ":"))
