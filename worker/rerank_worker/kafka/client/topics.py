"""Checking and creating the configured topics."""

import asyncio
from collections.abc import Collection

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.metadata import MetadataRequest

from rerank_worker.config.kafka import Kafka, Topics
from rerank_worker.kafka.client.cluster import KAFKA_DEFAULT_MAX_BYTES, Cluster, Topic, connect
from rerank_worker.kafka.client.errors import StreamError

# What a dead letter's own headers can add to the original record, rounded up.
HEADER_ROOM = 4096
_BROKER_DEFAULT = -1


async def require_topics(cluster: Cluster, names: Collection[str]) -> dict[str, Topic]:
    found = await cluster.describe(names)
    if missing := [name for name in names if name not in found]:
        raise StreamError(
            f"no such topic, or no right to see it: {', '.join(missing)}. "
            "`rerank-worker topics create` makes what is missing"
        )
    return {name: found[name] for name in names}


async def verify_topics(cluster: Cluster, topics: Topics) -> dict[str, Topic]:
    """All that the worker needs of its topics before it can start."""
    found = await require_topics(cluster, topics.names)
    for name in topics.metrics, topics.dead_letters:
        if name and found[name].compacted:
            raise StreamError(f"{name} is compacted, so it would refuse or drop records")
    return found


async def inspect_topics(kafka: Kafka, topics: Topics) -> dict[str, Topic]:
    async with connect(kafka) as cluster:
        return await verify_topics(cluster, topics)


def dead_letter_shortfall(found: dict[str, Topic], topics: Topics) -> str | None:
    """What to change so that dead letters are not cut short, if anything."""
    needed, actual = _dead_letter_bytes(found, topics), found[topics.dead_letters].max_bytes
    if actual is None or actual >= needed:
        return None
    return (
        f"{topics.dead_letters} takes {actual} bytes, so large dead letters would be cut: "
        f"set its max.message.bytes to {needed} or more"
    )


def _dead_letter_bytes(found: dict[str, Topic], topics: Topics) -> int:
    largest = max(found[name].max_bytes or KAFKA_DEFAULT_MAX_BYTES for name in topics.inputs)
    return largest + HEADER_ROOM


async def create_topics(
    kafka: Kafka,
    topics: Topics,
    partitions: int,
    replication: int | None = None,
    retention_ms: int | None = None,
) -> list[str]:
    """Create the missing topics, and give their names. None leaves a setting to the broker."""
    async with connect(kafka) as cluster:
        existing = await cluster.describe(topics.names)
        missing = [name for name in topics.names if name not in existing]
        config = {} if retention_ms is None else {"retention.ms": str(retention_ms)}
        for name in missing:  # the inputs come first
            if name == topics.dead_letters:
                size = _dead_letter_bytes(await cluster.describe(topics.inputs), topics)
                config["max.message.bytes"] = str(size)
            await create_topic(cluster, name, partitions, replication, config)
    return missing


async def create_topic(
    cluster: Cluster,
    name: str,
    partitions: int,
    replication: int | None = None,
    config: dict[str, str] | None = None,
) -> None:
    """Create one topic, unless it exists, and wait until the cluster shows it."""
    settings = list((config or {}).items())
    wanted: tuple[object, ...] = (name, partitions, replication or _BROKER_DEFAULT, [], settings)
    try:
        response = await cluster.ask(CreateTopicsRequest([wanted], 5000, validate_only=False))
    except errors.IncompatibleBrokerVersion:  # the embedded broker has this way only
        await cluster.ask(MetadataRequest([name], allow_auto_topic_creation=True))
    else:
        ((_, code, message),) = response.topic_errors
        if code not in (errors.NoError.errno, errors.TopicAlreadyExistsError.errno):
            raise StreamError(f"cannot create {name}: {message or errors.for_code(code)()}")
    for _ in range(200):
        if await cluster.describe([name]):
            return
        await asyncio.sleep(0.05)
    raise StreamError(f"{name} was created, but the cluster does not show it")
