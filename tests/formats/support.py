"""One shop's events in each format, written and read by libraries that the worker does not use."""

import base64
import functools
import io
import json
import random
import struct
import tempfile
import warnings
from pathlib import Path

import avro.io
import avro.schema
from google.protobuf import descriptor_pb2, json_format, message_factory
from grpc_tools import protoc

from rerank_worker.config import load_settings
from rerank_worker.service.handler import Handler

HERE = Path(__file__).parent
AVSC = (HERE / "recs.avsc").read_text()
FIELDS = {
    "request_id": "trace",
    "candidates": "page.recs",
    "id": "item.sku",
    "attributes.author": "item.by",
}
INPUTS = {
    "json": {"fields": FIELDS},
    "avro": {"fields": FIELDS, "format": "avro", "schema": HERE / "recs.avsc"},
    "protobuf": {
        "fields": FIELDS,
        "format": "protobuf",
        "schema": HERE / "recs.proto",
        "message": "shop.Recs",
    },
}
PROFILE = {"diversity": 0.6, "rules": [{"type": "cap", "field": "author", "max": 2}]}


def handler_for(input_table, profile=PROFILE, **tables):
    overrides = {"input": input_table, "profiles": {"default": profile}} | tables
    return Handler(load_settings(overrides=overrides))


def recs(seed, count=12):
    """An event as the shop has it. Embeddings are bytes."""
    rng = random.Random(seed)
    rows = [
        {
            "item": {"sku": f"sku-{number}", "by": rng.choice("abcd")},
            "score": rng.random(),
            "categories": rng.sample(["news", "sport", "café", "tech"], rng.randint(0, 2)),
            "embedding": struct.pack("<3f", *(rng.gauss() for _ in range(3))),
            "attributes": {"colour": rng.choice(["red", "blue"])},
            "adult": rng.random() < 0.2,
        }
        for number in range(count)
    ]
    page = {"title": "For you", "recs": rows, "footer": "The end"}
    return {"trace": f"r-{seed}", "k": 5, "page": page, "sent_at": 2**62 + 1}


def as_standard(event):
    """The same event under the standard names, with no mapping needed."""
    candidates = [
        {
            "id": row["item"]["sku"],
            "score": row["score"],
            "categories": row["categories"],
            "embedding": list(struct.unpack("<3f", row["embedding"])),
            "attributes": row["attributes"] | {"author": row["item"]["by"]},
            "adult": row["adult"],
        }
        for row in event["page"]["recs"]
    ]
    return {"request_id": event["trace"], "k": event["k"], "candidates": candidates}


def expected_ids(event, profile=PROFILE):
    outcome = handler_for({}, profile).handle(as_json(as_standard(event)))
    return [item["id"] for item in json.loads(outcome.result)["items"]]


def with_only(event, ids):
    by_id = {row["item"]["sku"]: row for row in event["page"]["recs"]}
    return event | {"page": event["page"] | {"recs": [by_id[each] for each in ids]}}


def as_json(event):
    return json.dumps(event, default=lambda data: base64.b64encode(data).decode()).encode()


@functools.cache
def _avro_schema(text):
    with warnings.catch_warnings(action="ignore"):  # of logical types that it does not know
        return avro.schema.parse(text)


def as_avro(event, schema=AVSC):
    stream = io.BytesIO()
    avro.io.DatumWriter(_avro_schema(schema)).write(event, avro.io.BinaryEncoder(stream))
    return stream.getvalue()


def from_avro(data, schema=AVSC):
    stream = io.BytesIO(data)
    event = avro.io.DatumReader(_avro_schema(schema)).read(avro.io.BinaryDecoder(stream))
    assert not stream.read()
    return event


def avro_long(number):
    return varint(number << 1 ^ number >> 63)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@functools.cache
def descriptor_set():
    well_known = Path(protoc.__file__).with_name("_proto")
    with tempfile.TemporaryDirectory() as folder:
        options = [f"-I{HERE}", f"-I{well_known}", "--include_imports", f"-o{folder}/set"]
        assert protoc.main(["protoc", *options, "recs.proto"]) == 0
        return Path(folder, "set").read_bytes()


@functools.cache
def messages():
    return message_factory.GetMessages(
        descriptor_pb2.FileDescriptorSet.FromString(descriptor_set()).file
    )


def as_message(event, name="shop.Recs"):
    return json_format.Parse(as_json(event), messages()[name]())


def as_protobuf(event, name="shop.Recs"):
    return as_message(event, name).SerializeToString()


WRITERS = {"json": as_json, "avro": as_avro, "protobuf": as_protobuf}
