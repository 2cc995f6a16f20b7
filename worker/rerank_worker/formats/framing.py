"""Confluent's framing: a schema's id before the record's key or value, or in a header."""

from collections.abc import Sequence
from typing import Literal, Self
from uuid import UUID

Header = tuple[str, bytes | None]
Part = Literal["key", "value"]
SchemaId = int | UUID

FRAME_BYTES = 5  # a zero byte, then the id


class RecordValue(bytes):
    """A record's value that takes its headers along, since its schema's id may be in one."""

    headers: Sequence[Header]

    def __new__(cls, value: bytes, headers: Sequence[Header] = ()) -> Self:
        made = super().__new__(cls, value)
        made.headers = headers
        return made


def frame(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big")


def id_in_header(headers: Sequence[Header], part: Part) -> SchemaId | None:
    found = dict(headers).get(f"__{part}_schema_id") or b""
    if found[:1] == b"\1" and len(found) >= 17:
        return UUID(bytes=bytes(found[1:17]))
    return _id_in_frame(found)


def unframe(value: bytes, headers: Sequence[Header], part: Part) -> tuple[SchemaId | None, int]:
    """The schema's id, if there is one, and where the data begins."""
    if headers and (schema_id := id_in_header(headers, part)) is not None:
        return schema_id, 0
    schema_id = _id_in_frame(value)
    return schema_id, 0 if schema_id is None else FRAME_BYTES


def _id_in_frame(value: bytes) -> int | None:
    is_framed = len(value) >= FRAME_BYTES and value[0] == 0
    return int.from_bytes(value[1:FRAME_BYTES], "big") if is_framed else None
