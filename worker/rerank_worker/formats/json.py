"""JSON, bare or framed for Schema Registry."""

from typing import Any

import orjson

from rerank_worker.errors import InputError

_FRAME_BYTES = 5  # Schema Registry puts a zero byte and a schema id before the JSON


def decode(value: bytes | bytearray | memoryview | str) -> Any:
    try:
        return orjson.loads(value[_FRAME_BYTES:] if value[:1] == b"\0" else value)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise InputError("the event is nested too deeply") from None
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"not JSON: {error.msg} ({place})", "invalid_json") from None


def encode(document: Any) -> bytes:
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:
        raise InputError("a payload or the context is nested too deeply") from None
