"""The latest records of a topic, read with no group, so that no offset is committed."""

from aiokafka import TopicPartition

from rerank_worker.config.kafka import Kafka
from rerank_worker.formats.framing import RecordValue
from rerank_worker.kafka.client.consumer import read_before, standalone_consumer


async def latest_records(
    kafka: Kafka, topic: str, limit: int, max_bytes: int
) -> list[tuple[str, bytes]]:
    """Returns up to `limit` of a topic's latest values, each after a phrase that says where it was.

    Each partition has a share of `limit` and of `max_bytes`, in proportion to the offsets that it
    holds. Its last value may take it past its share of the bytes.
    """
    sample: list[tuple[str, bytes]] = []
    async with standalone_consumer(kafka, [topic]) as consumer:
        partitions = sorted(consumer.assignment())
        starts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        sizes = {partition: ends[partition] - starts[partition] for partition in partitions}
        shares = _share_out(limit, sizes)
        total = sum(shares.values()) or 1
        consumer.pause(*partitions)
        for partition, share in shares.items():
            consumer.seek(partition, ends[partition] - share)
            consumer.resume(partition)
            bytes_left = max_bytes * share / total
            while bytes_left > 0:
                records = await read_before(consumer, partition, ends[partition])
                if not records:
                    break
                for record in records:
                    if record.value is not None and bytes_left > 0:
                        place = f"{topic} partition {record.partition} offset {record.offset}"
                        sample.append((place, RecordValue(record.value, record.headers, topic)))
                        bytes_left -= len(record.value)
            consumer.pause(partition)
    return sample


def _share_out(limit: int, sizes: dict[TopicPartition, int]) -> dict[TopicPartition, int]:
    """Returns whole numbers in proportion to `sizes`, which add up to `limit` at most."""
    shares = {}
    limit_left = limit
    size_left = sum(sizes.values())
    for partition, size in sizes.items():
        share = min(size, round(limit_left * size / size_left)) if size else 0
        shares[partition] = share
        limit_left -= share
        size_left -= size
    return shares
