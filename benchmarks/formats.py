"""How an event is put on the wire, and the settings with which the worker reads it."""

import base64
import hashlib
import io
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import orjson

from benchmarks.cache import cache_folder
from benchmarks.peers import schemas

Event = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """The request_id comes first in every format, so an encoded event can be given a new one."""

    name: str  # as the peers know it
    encode: Callable[[Event], bytes]  # all that follows the request_id
    request_id: Callable[[bytes], bytes]
    settings: str = ""


@cache
def descriptor_set() -> Path:
    digest = hashlib.sha256(schemas.PROTO.read_bytes()).hexdigest()
    path = cache_folder() / f"candidates-{digest[:12]}.binpb"
    if not path.exists():
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{schemas.PROTO.parent}"]
        subprocess.run([*protoc, f"-o{path}", schemas.PROTO.name], check=True)
    return path


def _json(event: Event) -> bytes:
    return orjson.dumps(event)[1:]


def _json_id(digits: bytes) -> bytes:
    return b'{"request_id":"%b",' % digits


def _nested(event: Event) -> bytes:
    recs = [
        {
            "item": {"sku": row["id"], "tags": row["categories"], **row["attributes"]},
            "model": {"score": row["score"]},
        }
        for row in event["candidates"]
    ]
    page = {"size": event["k"], "recs": recs}
    return _json({"user": {"id": event["user_id"]}, "page": page, "rules": event["rules"]})


def _avro(event: Event) -> bytes:
    import fastavro

    record = io.BytesIO()
    schema = orjson.loads(schemas.AVRO.read_bytes())
    fastavro.schemaless_writer(record, schema, event | {"request_id": ""})
    return record.getvalue()[1:]  # an empty string is one byte


def _avro_id(digits: bytes) -> bytes:
    return bytes([2 * len(digits)]) + digits  # the length is a zigzag varint


@cache
def _message_class(name: str) -> Any:
    return schemas.message_class(descriptor_set(), name)


def _protobuf(message: str, event: Event) -> bytes:
    if isinstance(columns := event["candidates"], dict):
        matrix = base64.b64decode(columns["embedding"])
        event = event | {"candidates": columns | {"embedding": matrix}}
    return bytes(_message_class(message)(**event).SerializeToString())


def _protobuf_id(digits: bytes) -> bytes:
    return bytes([0x0A, len(digits)]) + digits  # field 1, with a length


def _protobuf_format(name: str, message: str) -> Format:
    settings = f"""
        [input]
        format = "protobuf"
        schema = "{schemas.PROTO}"
        message = "{schemas.PACKAGE}.{message}"
        """
    return Format(name, partial(_protobuf, message), _protobuf_id, settings)


JSON_ROWS = Format("json-rows", _json, _json_id)
JSON_COLUMNS = Format("json-columns", _json, _json_id)
JSON_NESTED = Format(
    "json-nested",
    _nested,
    _json_id,
    """
    [input.fields]
    user_id = "user.id"
    k = "page.size"
    candidates = "page.recs"
    id = "item.sku"
    score = "model.score"
    categories = "item.tags"
    "attributes.seller" = "item.seller"
    "attributes.rating" = "item.rating"
    """,
)
AVRO_ROWS = Format(
    "avro-rows", _avro, _avro_id, f'[input]\nformat = "avro"\nschema = "{schemas.AVRO}"\n'
)
PROTOBUF_ROWS = _protobuf_format("protobuf-rows", "RowList")
PROTOBUF_COLUMNS = _protobuf_format("protobuf-columns", "ColumnList")
