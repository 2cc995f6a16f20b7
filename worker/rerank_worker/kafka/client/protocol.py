"""Versions of Kafka's requests that are newer than aiokafka's. Older brokers get aiokafka's own.

A topic's id tells it from an earlier topic of the same name (KIP-516). Stable offsets are those
that no open transaction is about to change (KIP-447).
"""

from collections.abc import Mapping
from io import BytesIO
from typing import Any
from uuid import UUID

from aiokafka import errors
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.group import HeartbeatRequest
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

from rerank_worker.kafka.client.sockets import Data, LargeResponse

NO_ID = UUID(int=0)
UNSTABLE_OFFSET_COMMIT = 88
_WRONG_TOPIC_ID = (100, 103)  # UNKNOWN_TOPIC_ID, INCONSISTENT_TOPIC_ID
_Versions = dict[int, tuple[int, int]]
_String, _Integers = CompactString("utf-8"), CompactArray(Int32)


class _Uuid:
    @staticmethod
    def encode(value: UUID) -> bytes:
        return value.bytes

    @staticmethod
    def decode(data: BytesIO) -> UUID:
        return UUID(bytes=data.read(16))


class _Batches:
    @staticmethod
    def decode(data: BytesIO | LargeResponse) -> Data:
        size = max(UnsignedVarInt32.decode(data) - 1, 0)
        return data.view(size) if isinstance(data, LargeResponse) else data.read(size)


def _fields(**types: Any) -> Any:
    return Schema(*types.items(), tagged_fields=())


def _array(**types: Any) -> Any:
    return CompactArray(_fields(**types))


def _version(api_key: int, version: int, request: Any, response: Any) -> Any:
    api = {"API_KEY": api_key, "API_VERSION": version}
    answer = type("Response", (Response,), api | {"SCHEMA": response})
    return type("Request", (RequestStruct,), api | {"SCHEMA": request, "RESPONSE_TYPE": answer})


def _is_offered(request: Any, versions: _Versions) -> bool:
    oldest, newest = versions.get(request.API_KEY, (0, 0))
    return bool(oldest <= request.API_VERSION <= newest)


# fmt: off
_METADATA_V12 = _version(
    3, 12,
    _fields(topics=_array(id=_Uuid, name=_String), create=Boolean, with_rights=Boolean),
    _fields(
        throttle_time_ms=Int32, brokers=_array(id=Int32, host=_String, port=Int32, rack=_String),
        cluster_id=_String, controller_id=Int32,
        topics=_array(
            error_code=Int16, topic=_String, id=_Uuid, is_internal=Boolean,
            partitions=_array(
                error_code=Int16, partition=Int32, leader=Int32, leader_epoch=Int32,
                replicas=_Integers, isr=_Integers, offline_replicas=_Integers),
            rights=Int32)),
)
_FETCH_V13 = _version(
    1, 13,
    _fields(
        replica_id=Int32, max_wait_ms=Int32, min_bytes=Int32, max_bytes=Int32,
        isolation_level=Int8, session_id=Int32, session_epoch=Int32,
        topics=_array(id=_Uuid, partitions=_array(
            partition=Int32, leader_epoch=Int32, offset=Int64, last_fetched_epoch=Int32,
            log_start_offset=Int64, max_bytes=Int32)),
        forgotten_topics=_array(id=_Uuid, partitions=_Integers), rack_id=_String),
    _fields(
        throttle_time_ms=Int32, error_code=Int16, session_id=Int32,
        topics=_array(id=_Uuid, partitions=_array(
            partition=Int32, error_code=Int16, high_watermark=Int64, last_stable_offset=Int64,
            log_start_offset=Int64, aborted=_array(producer_id=Int64, first_offset=Int64),
            preferred_read_replica=Int32, records=_Batches))),
)
_OFFSET_FETCH_V7 = _version(
    9, 7,
    _fields(group=_String, topics=_array(name=_String, partitions=_Integers), stable=Boolean),
    _fields(
        throttle_time_ms=Int32,
        topics=_array(name=_String, partitions=_array(
            partition=Int32, offset=Int64, leader_epoch=Int32, metadata=_String, error_code=Int16)),
        error_code=Int16),
)
_HEARTBEAT_V4 = _version(
    12, 4,
    _fields(group=_String, generation_id=Int32, member_id=_String, instance_id=_String),
    _fields(throttle_time_ms=Int32, error_code=Int16),
)
_OFFSET_COMMIT_V8 = _version(
    8, 8,
    _fields(
        group=_String, generation_id=Int32, member_id=_String, instance_id=_String,
        topics=_array(name=_String, partitions=_array(
            partition=Int32, offset=Int64, leader_epoch=Int32, metadata=_String))),
    _fields(
        throttle_time_ms=Int32,
        topics=_array(name=_String, partitions=_array(partition=Int32, error_code=Int16))),
)
# fmt: on


class MetadataWithIds(MetadataRequest):  # type: ignore[misc]
    """Never creates a topic."""

    def __init__(self, topics: list[str]) -> None:
        super().__init__(topics, allow_auto_topic_creation=False)

    def prepare(self, versions: _Versions) -> Any:
        if not _is_offered(_METADATA_V12, versions):
            return super().prepare(versions)
        return _METADATA_V12([(NO_ID, name) for name in self._topics], False, False)


class StableOffsetFetch(OffsetFetchRequest):  # type: ignore[misc]
    def prepare(self, versions: _Versions) -> Any:
        if not _is_offered(_OFFSET_FETCH_V7, versions):
            return super().prepare(versions)
        return _OFFSET_FETCH_V7(self._consumer_group, self._partitions, True)


class StaticHeartbeat(HeartbeatRequest):  # type: ignore[misc]
    """Names the instance, so that a member learns when another has taken its id (KIP-345)."""

    def __init__(self, instance_id: str, *member: Any) -> None:
        super().__init__(*member)
        self._fields = *member, instance_id

    def prepare(self, versions: _Versions) -> Any:
        if not _is_offered(_HEARTBEAT_V4, versions):
            return super().prepare(versions)
        return _HEARTBEAT_V4(*self._fields)


class StaticCommit(OffsetCommitRequest):  # type: ignore[misc]
    """Likewise. Told only that it is unknown, a member would join again and take the id back."""

    def __init__(self, instance_id: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._member = *arguments[:3], instance_id

    def prepare(self, versions: _Versions) -> Any:
        if not _is_offered(_OFFSET_COMMIT_V8, versions):
            return super().prepare(versions)
        topics = [
            (name, [(number, offset, -1, metadata) for number, offset, metadata in each])
            for name, each in self._topics
        ]
        return _OFFSET_COMMIT_V8(*self._member, topics)


class FetchById(FetchRequest):  # type: ignore[misc]
    """Gets nothing from a later topic of the same name, whose offsets are of other records."""

    def __init__(self, ids: Mapping[str, UUID], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._ids = ids

    def prepare(self, versions: _Versions) -> Any:
        if not (self._ids and _is_offered(_FETCH_V13, versions)):
            return super().prepare(versions)
        topics = [
            (self._ids[name], [(number, -1, offset, -1, -1, most) for number, offset, most in each])
            for name, each in self.topics
        ]
        sizes = self._max_wait_ms, self._min_bytes, self._max_bytes
        return _FETCH_V13(-1, *sizes, self._isolation_level, 0, -1, topics, [], self._rack_id)

    def name_topics(self, response: Any) -> bool:
        """Puts `response` in the older form, which aiokafka reads. False if an id was unknown."""
        names, all_known = {known: name for name, known in self._ids.items()}, True
        response.topics = [(names.get(topic, topic), each) for topic, each in response.topics]
        for _, partitions in response.topics:
            for at, (number, code, *rest) in enumerate(partitions):
                if code in _WRONG_TOPIC_ID:
                    partitions[at] = (number, errors.UnknownTopicOrPartitionError.errno, *rest)
                    all_known = False
        return all_known
