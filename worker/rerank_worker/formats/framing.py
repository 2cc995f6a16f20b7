"""Confluent's framing: a schema's id before the record's key or value, or in a header.

AWS Glue's framing is only recognised, so that an error can name it.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol, Self
from uuid import UUID

from rerank_worker.errors import InputError

Header = tuple[str, bytes | None]
Part = Literal["key", "value"]
SchemaId = int | UUID

FRAME_BYTES = 5  # a zero byte, then the id
_GUID_FRAME_BYTES = 17  # a byte of 1, then the GUID
# No file nests its messages so deeply that their indexes take more than this.
_MAX_INDEX_BYTES = 128
# Glue's frame has its version, 3; 0 or 5 for plain or zlib; and the schema's UUID.
_GLUE_STARTS = (b"\3\0", b"\3\5")
_GLUE_FRAME_BYTES = 18


class Record(Protocol):
    """A record's value, with the headers and the topic that may name its schema."""

    @property
    def value(self) -> Any: ...

    @property
    def headers(self) -> Sequence[Header]: ...

    @property
    def topic(self) -> str | None: ...


class Incoming(NamedTuple):
    """A `Record` that did not come from Kafka's client."""

    value: Any
    headers: Sequence[Header] = ()
    topic: str | None = None


class RecordValue(bytes):
    """A record's value that takes along its headers and its topic, which may name its schema."""

    headers: Sequence[Header]
    topic: str | None

    def __new__(
        cls, value: bytes, headers: Sequence[Header] = (), topic: str | None = None
    ) -> Self:
        made = super().__new__(cls, value)
        made.headers = headers
        made.topic = topic
        return made


def frame(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big")


def id_in_header(headers: Sequence[Header], part: Part) -> SchemaId | None:
    found = dict(headers).get(f"__{part}_schema_id") or b""
    if found[:1] == b"\1" and len(found) >= _GUID_FRAME_BYTES:
        return UUID(bytes=bytes(found[1:_GUID_FRAME_BYTES]))
    return _id_in_frame(found)


def indexes_in_header(headers: Sequence[Header], part: Part) -> bytes:
    """Returns what follows the schema's id in its header, which for Protobuf is the indexes."""
    found = dict(headers).get(f"__{part}_schema_id") or b""
    start = _GUID_FRAME_BYTES if found[:1] == b"\1" else FRAME_BYTES
    return bytes(found[start : start + _MAX_INDEX_BYTES])


def unframe(value: bytes, headers: Sequence[Header], part: Part) -> tuple[SchemaId | None, int]:
    """The schema's id, if there is one, and where the data begins."""
    if headers and (schema_id := id_in_header(headers, part)) is not None:
        return schema_id, 0
    schema_id = _id_in_frame(value)
    return schema_id, 0 if schema_id is None else FRAME_BYTES


def refuse_glue_frame(value: bytes, code: str = "invalid_record") -> None:
    """Raises `InputError` if Glue's frame would explain why a value could not be read."""
    if len(value) > _GLUE_FRAME_BYTES and value[:2] in _GLUE_STARTS:
        raise InputError(
            "it seems to have the frame of AWS Glue's schema registry, which is not supported. "
            "Write the records with no frame, or with Confluent's",
            code,
        )


def _id_in_frame(value: bytes) -> int | None:
    is_framed = len(value) >= FRAME_BYTES and value[0] == 0
    return int.from_bytes(value[1:FRAME_BYTES], "big") if is_framed else None
