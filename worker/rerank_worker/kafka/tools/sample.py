"""The latest records of a topic, read with no group, so that no offset is committed."""

from aiokafka import TopicPartition

from rerank_worker.config.kafka import Kafka
from rerank_worker.formats.framing import RecordValue
from rerank_worker.kafka.client.consumer import read_before, standalone_consumer


async def latest_records(
    kafka: Kafka, topic: str, limit: int, most_bytes: int
) -> list[tuple[str, bytes]]:
    """Up to `limit` values, each with where it was. Partitions give in step with what they hold."""
    found: list[tuple[str, bytes]] = []
    async with standalone_consumer(kafka, [topic]) as consumer:
        partitions = sorted(consumer.assignment())
        starts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        shares = _shares({each: ends[each] - starts[each] for each in partitions}, limit)
        consumer.pause(*partitions)
        for partition, share in shares.items():
            consumer.seek(partition, ends[partition] - share)
            consumer.resume(partition)
            room = most_bytes * share / (sum(shares.values()) or 1)
            while room > 0 and (records := await read_before(consumer, partition, ends[partition])):
                for record in records:
                    if record.value is not None and room > 0:
                        place = f"{topic} partition {record.partition} offset {record.offset}"
                        found.append((place, RecordValue(record.value, record.headers)))
                        room -= len(record.value)
            consumer.pause(partition)
    return found


def _shares(sizes: dict[TopicPartition, int], limit: int) -> dict[TopicPartition, int]:
    """Whole numbers in proportion to `sizes`, which add up to `limit` if there is that much."""
    shares, left = {}, sum(sizes.values())
    for partition, size in sizes.items():
        shares[partition] = min(size, round(limit * size / left)) if size else 0
        limit, left = limit - shares[partition], left - size
    return shares
