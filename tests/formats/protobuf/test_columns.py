"""Whatever bytes Google's library reads as a message, the kernels read alike, and no others.

FUZZ_EVENTS=100000 makes a long run.
"""

import base64
import math
import os
import random
from pathlib import Path

import pytest
from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError

from rerank_worker.config.budget import ALONE
from rerank_worker.errors import InputError
from rerank_worker.formats.framing import Incoming
from rerank_worker.formats.protobuf.schema import load_message
from tests.formats.support import handler_for

PROTO = Path(__file__).with_name("kinds.proto")
BATCHES = int(os.environ.get("FUZZ_EVENTS", "2000")) // 5
VALUES = {
    Field.CPPTYPE_DOUBLE: [0.0, -1.5, math.nan, math.inf],
    Field.CPPTYPE_FLOAT: [0.0, 0.1, math.nan],
    Field.CPPTYPE_INT32: [0, -1, 2**31 - 1, -(2**31)],
    Field.CPPTYPE_UINT32: [0, 300, 2**32 - 1],
    Field.CPPTYPE_INT64: [0, -1, 2**63 - 1, -(2**63)],
    Field.CPPTYPE_UINT64: [0, 2**64 - 1],
    Field.CPPTYPE_BOOL: [False, True],
    Field.CPPTYPE_STRING: ["", "a", "longer than one word", "é\0商😀"],
}


@pytest.fixture(scope="module")
def kinds():
    return message_factory.GetMessageClass(load_message(PROTO, "kinds.Kinds"))


def scalar(rng, field):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    value = rng.choice(VALUES[field.cpp_type])
    return value.encode() if field.type == Field.TYPE_BYTES else value


def fill(rng, message, depth):
    for field in rng.sample(list(message.DESCRIPTOR.fields), rng.randint(0, 7)):
        held = getattr(message, field.name)
        if field.name == "by_name":
            held[rng.choice(["", "b", "a"])] = rng.randint(-1, 1)
        elif field.message_type and depth:
            if field.name == "by_number":
                held = held[rng.choice([10, 9])]
            fill(rng, held.add() if field.name == "children" else held, depth - 1)
        elif field.is_repeated and not field.message_type:
            held.extend(scalar(rng, field) for _ in range(rng.randint(1, 3)))
        elif not field.message_type:
            setattr(message, field.name, scalar(rng, field))
    return message


def random_bytes(rng, kinds):
    """Returns a message, or two run together, perhaps with a byte changed or some cut off."""
    parts = [fill(rng, kinds(), 2).SerializeToString() for _ in range(rng.choice([1, 1, 2]))]
    data = bytearray(b"".join(parts))
    if data and rng.random() < 0.3:
        data[rng.randrange(len(data))] = rng.randrange(256)
    if data and rng.random() < 0.05:
        del data[rng.randrange(len(data)) :]
    # A leading zero would be taken for a frame.
    return bytes(data).lstrip(b"\0")


def plain(value, field):
    if field.message_type:
        return document(value)
    if field.enum_type:
        named = field.enum_type.values_by_number.get(value)
        return named.name if named else value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return None if value != value else value


def document(message):
    """Returns a message as docs/reference/formats.md says that it is read."""
    fields = {}
    for field in message.DESCRIPTOR.fields:
        held = getattr(message, field.name)
        if field.name.startswith("by_"):
            value_field = field.message_type.fields_by_name["value"]
            fields[field.name] = {str(key): plain(held[key], value_field) for key in sorted(held)}
        elif field.is_repeated:
            fields[field.name] = [plain(value, field) for value in held]
        elif not field.has_presence or field.has_default_value:
            fields[field.name] = None if held == "" else plain(held, field)
        elif message.HasField(field.name) and plain(held, field) is not None:
            fields[field.name] = plain(held, field)
    return fields


def test_messages_in_a_batch_are_read_as_the_library_reads_each(kinds):
    wire = handler_for({"format": "protobuf", "schema": PROTO, "message": "kinds.Kinds"}).format
    rng = random.Random(int(os.environ.get("FUZZ_SEED", "0")))
    read = 0
    for _ in range(BATCHES):
        values = [random_bytes(rng, kinds) for _ in range(5)]
        batch = wire.decode_many(list(map(Incoming, values)), ALONE)
        for value, decoded in zip(values, batch, strict=True):
            try:
                expected = document(kinds.FromString(value))
            except DecodeError:
                assert isinstance(decoded, InputError), value
                continue
            if isinstance(decoded, InputError):
                # The library drops the bits of a number past 64, where the worker refuses it.
                assert any(min(value[at : at + 9]) >= 0x80 for at in range(len(value) - 9)), value
                continue
            assert decoded.document == expected, value
            read += 1
    assert read > BATCHES * 3
