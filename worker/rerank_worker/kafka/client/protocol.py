"""Versions of Kafka's requests that aiokafka lacks, and a way to send them where brokers offer.

The fields are those of Kafka's protocol guide, in its order.
"""

from abc import ABC, abstractmethod
from io import SEEK_CUR, BytesIO
from typing import Any, ClassVar
from uuid import UUID

from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int8,
    Int16,
    Int32,
    Int64,
    Schema,
    UnsignedVarInt32,
)

# Kafka's ways to say that there is no topic id, and no offset or epoch.
NO_ID = UUID(int=0)
NOT_GIVEN = -1

# The oldest and newest version that a broker offers, by API key.
type Versions = dict[int, tuple[int, int]]

_String = CompactString("utf-8")
_Integers = CompactArray(Int32)


class _Uuid:
    """The codec for a topic's id."""

    @staticmethod
    def encode(value: UUID) -> bytes:
        return value.bytes

    @staticmethod
    def decode(data: BytesIO) -> UUID:
        return UUID(bytes=data.read(16))


class _Batches:
    """The codec for fetched batches, which gives a view of the response rather than a copy."""

    @staticmethod
    def decode(data: BytesIO) -> memoryview:
        # The length is stored plus one, so that 0 can stand for null.
        size = max(UnsignedVarInt32.decode(data) - 1, 0)
        end = data.seek(size, SEEK_CUR)
        return memoryview(data.getvalue())[end - size : end]


def _fields(**types: Any) -> Any:
    return Schema(*types.items(), tagged_fields=())


def _array(**types: Any) -> Any:
    return CompactArray(_fields(**types))


def _define(*, api_key: int, version: int, request: Any, response: Any) -> Any:
    """Returns a class for one version of a request, in the form that aiokafka can send."""

    class NewerResponse(Response):  # type: ignore[misc]
        API_KEY = api_key
        API_VERSION = version
        SCHEMA = response

    class NewerRequest(RequestStruct):  # type: ignore[misc]
        API_KEY = api_key
        API_VERSION = version
        SCHEMA = request
        RESPONSE_TYPE = NewerResponse

    return NewerRequest


METADATA_V12 = _define(
    api_key=3,
    version=12,
    request=_fields(topics=_array(id=_Uuid, name=_String), create=Boolean, with_rights=Boolean),
    response=_fields(
        throttle_time_ms=Int32,
        brokers=_array(id=Int32, host=_String, port=Int32, rack=_String),
        cluster_id=_String,
        controller_id=Int32,
        topics=_array(
            error_code=Int16,
            topic=_String,
            id=_Uuid,
            is_internal=Boolean,
            partitions=_array(
                error_code=Int16,
                partition=Int32,
                leader=Int32,
                leader_epoch=Int32,
                replicas=_Integers,
                isr=_Integers,
                offline_replicas=_Integers,
            ),
            rights=Int32,
        ),
    ),
)
FETCH_V13 = _define(
    api_key=1,
    version=13,
    request=_fields(
        replica_id=Int32,
        max_wait_ms=Int32,
        min_bytes=Int32,
        max_bytes=Int32,
        isolation_level=Int8,
        session_id=Int32,
        session_epoch=Int32,
        topics=_array(
            id=_Uuid,
            partitions=_array(
                partition=Int32,
                leader_epoch=Int32,
                offset=Int64,
                last_fetched_epoch=Int32,
                log_start_offset=Int64,
                max_bytes=Int32,
            ),
        ),
        forgotten_topics=_array(id=_Uuid, partitions=_Integers),
        rack_id=_String,
    ),
    response=_fields(
        throttle_time_ms=Int32,
        error_code=Int16,
        session_id=Int32,
        topics=_array(
            id=_Uuid,
            partitions=_array(
                partition=Int32,
                error_code=Int16,
                high_watermark=Int64,
                last_stable_offset=Int64,
                log_start_offset=Int64,
                aborted=_array(producer_id=Int64, first_offset=Int64),
                preferred_read_replica=Int32,
                records=_Batches,
            ),
        ),
    ),
)
OFFSET_FETCH_V7 = _define(
    api_key=9,
    version=7,
    request=_fields(
        group=_String, topics=_array(name=_String, partitions=_Integers), stable=Boolean
    ),
    response=_fields(
        throttle_time_ms=Int32,
        topics=_array(
            name=_String,
            partitions=_array(
                partition=Int32,
                offset=Int64,
                leader_epoch=Int32,
                metadata=_String,
                error_code=Int16,
            ),
        ),
        error_code=Int16,
    ),
)
HEARTBEAT_V4 = _define(
    api_key=12,
    version=4,
    request=_fields(group=_String, generation_id=Int32, member_id=_String, instance_id=_String),
    response=_fields(throttle_time_ms=Int32, error_code=Int16),
)
OFFSET_COMMIT_V8 = _define(
    api_key=8,
    version=8,
    request=_fields(
        group=_String,
        generation_id=Int32,
        member_id=_String,
        instance_id=_String,
        topics=_array(
            name=_String,
            partitions=_array(partition=Int32, offset=Int64, leader_epoch=Int32, metadata=_String),
        ),
    ),
    response=_fields(
        throttle_time_ms=Int32,
        topics=_array(name=_String, partitions=_array(partition=Int32, error_code=Int16)),
    ),
)

TXN_OFFSET_COMMIT_V3 = _define(
    api_key=28,
    version=3,
    request=_fields(
        transactional_id=_String,
        group=_String,
        producer_id=Int64,
        producer_epoch=Int16,
        generation_id=Int32,
        member_id=_String,
        instance_id=_String,
        topics=_array(
            name=_String,
            partitions=_array(partition=Int32, offset=Int64, leader_epoch=Int32, metadata=_String),
        ),
    ),
    response=_fields(
        throttle_time_ms=Int32,
        # This is aiokafka's name for the topics.
        errors=_array(name=_String, partitions=_array(partition=Int32, error_code=Int16)),
    ),
)
OFFSET_FOR_LEADER_EPOCH_V4 = _define(
    api_key=23,
    version=4,
    request=_fields(
        replica_id=Int32,
        topics=_array(
            name=_String,
            partitions=_array(partition=Int32, current_leader_epoch=Int32, leader_epoch=Int32),
        ),
    ),
    response=_fields(
        throttle_time_ms=Int32,
        topics=_array(
            name=_String,
            partitions=_array(
                error_code=Int16, partition=Int32, leader_epoch=Int32, end_offset=Int64
            ),
        ),
    ),
)


def is_offered(request: Any, versions: Versions) -> bool:
    """Returns whether a broker that offers `versions` takes one of the requests above."""
    oldest, newest = versions.get(request.API_KEY, (0, 0))
    return bool(oldest <= request.API_VERSION <= newest)


class UpgradedRequest(ABC):
    """One of aiokafka's requests, sent in a newer version if the broker offers that."""

    newer_version: ClassVar[Any]

    def __init__(self, request: Any) -> None:
        self._request = request

    def prepare(self, versions: Versions) -> Any:
        """Returns what to send to a broker that offers `versions`. aiokafka calls this."""
        self.older = self._request.prepare(versions)
        if is_offered(self.newer_version, versions):
            return self.upgrade(self.older)
        return self.older

    @abstractmethod
    def upgrade(self, older: Any) -> Any:
        """Returns the request in `newer_version`, given what aiokafka would have sent."""

    def adapt(self, response: Any) -> None:  # noqa: B027 - most responses need nothing
        """Changes a response, of either version, into the form that aiokafka expects."""


class MetadataWithIds(UpgradedRequest):
    """Asks for topics' metadata with their ids (KIP-516), and never creates a topic."""

    newer_version = METADATA_V12

    def __init__(self, topics: list[str]) -> None:
        super().__init__(MetadataRequest(topics, allow_auto_topic_creation=False))

    def upgrade(self, older: Any) -> Any:
        topics = [(NO_ID, name) for name in older.topics]
        return self.newer_version(topics=topics, create=False, with_rights=False)
