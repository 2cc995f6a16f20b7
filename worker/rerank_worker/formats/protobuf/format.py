"""Protobuf records, bare or framed. The configured schema reads both, so no registry is asked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, Message

from rerank_worker.config.budget import Budget, RecordSize
from rerank_worker.config.formats import Encoding
from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError
from rerank_worker.formats import walkers
from rerank_worker.formats.documents import Cut, Places, binary, most_containers, most_values
from rerank_worker.formats.framing import Header, Part, frame, refuse_glue_frame, unframe
from rerank_worker.formats.paths import Keys
from rerank_worker.formats.protobuf.fields import MessageFields
from rerank_worker.formats.protobuf.schema import load_message, walk_tables
from rerank_worker.formats.protobuf.values import documents, is_wrapper
from rerank_worker.formats.registry import RegistryClient


class Protobuf:
    def __init__(
        self,
        encoding: Encoding,
        registry: RegistryClient | None,
        limits: Limits,
        part: Part,
        columns_at: Keys,
    ) -> None:
        assert encoding.schema_file and encoding.message
        self._descriptor = load_message(encoding.schema_file, encoding.message)
        self._type = message_factory.GetMessageClass(self._descriptor)
        self._fields = MessageFields(self._descriptor)
        self._tables = walk_tables(self._descriptor)
        self._bounds = most_values(limits), most_containers(limits)
        self._registry, self._part, self._columns_at = registry, part, columns_at
        self._frames: dict[str, bytes] = {}
        walkers.warm_up_protobuf()

    def decode(
        self, value: bytes, headers: Sequence[Header] = (), budget: Budget | None = None
    ) -> Any:
        start = self._start(value, headers)
        values, containers = self._bounds
        end, values_left, containers_left = walkers.walk_protobuf(
            np.frombuffer(value, np.uint8), start, *self._tables, values, containers
        )
        if end < 0:
            refuse_glue_frame(value)
            if value.startswith(b'{"'):
                raise InputError("not Protobuf: it is JSON", "invalid_record")
            raise walkers.refusal(end, "Protobuf", *self._bounds)
        size = RecordSize(len(value), values - values_left, containers - containers_left)
        if budget:
            budget.pay_for_record(size)
        document = documents([self._parse(value[start:])], self._descriptor, self._columns_at)[0]
        return binary(document, self._fields, size)

    def may_block(self, value: bytes, headers: Sequence[Header] = ()) -> bool:
        return False

    def encode(self, document: Any, topic: str) -> bytes:
        """Framed if the registry has a schema for the topic, and else bare."""
        if topic not in self._frames:
            found = self._registry and self._registry.by_subject(f"{topic}-{self._part}")
            self._frames[topic] = frame(found.id) + self._indexes() if found and found.id else b""
        try:
            message = json_format.ParseDict(document, self._type())
            return self._frames[topic] + message.SerializeToString(deterministic=True)
        except Exception as error:  # ParseDict lets through whatever a value of a wrong type raises
            problem = ascii(str(error).partition("\n")[0][:200])[1:-1]
            raise InputError(f"it does not fit the Protobuf message: {problem}") from None

    def rewrite(self, value: bytes, headers: Sequence[Header], document: Any, cut: Cut) -> bytes:
        """The library keeps the fields that the schema lacks, and writes them back."""
        start = self._start(value, headers)
        message = self._parse(value[start:])
        _cut(message, cut.places, cut)
        return value[:start] + message.SerializePartialToString(deterministic=True)

    def _parse(self, data: bytes) -> Message:
        try:
            return self._type.FromString(data)
        except DecodeError:
            raise walkers.refusal(walkers.BROKEN, "Protobuf", *self._bounds) from None

    def _start(self, value: bytes, headers: Sequence[Header]) -> int:
        """Past any frame. No message begins with a zero byte, so a bare one is never mistaken."""
        at = unframe(value, headers, self._part)[1]
        if at:  # a count of numbers follows, which lead to the message within its file
            count = value[at] // 2 if at < len(value) else 0
            for _ in range(1 + count):
                at += 2 if value[at : at + 1] >= b"\x80" else 1
        return at

    def _indexes(self) -> bytes:
        """Where the message is in its file, as a frame gives it."""
        indexes, message = list[int](), self._descriptor
        while message:
            outer = message.containing_type
            siblings = outer.nested_types if outer else _messages_of(message.file)
            indexes.insert(0, [each.name for each in siblings].index(message.name))
            message = outer
        return b"".join(map(_zigzag, [0] if indexes == [0] else [len(indexes), *indexes]))


def _messages_of(file: Any) -> Any:
    return FileDescriptorProto.FromString(file.serialized_pb).message_type


def _zigzag(number: int) -> bytes:
    return bytes([2 * number] if number < 64 else [2 * number & 0x7F | 0x80, number >> 6])


def _cut(holder: Any, places: Places, cut: Cut) -> None:
    """`holder` is a message, a map or a repeated field, and is changed in place."""
    while isinstance(holder, Message) and is_wrapper(holder.DESCRIPTOR):
        if not holder.ListFields():  # an empty list
            return
        ((field, inner),) = holder.ListFields()
        if isinstance(inner, str | bytes):
            setattr(holder, field.name, cut.of(inner))
            return
        holder = inner
    if places is None:
        kept = cut.of(holder)
        del holder[:]
        holder.extend(kept)
    elif isinstance(holder, Message):
        for name, inner_places in places.items():
            if isinstance(inner := getattr(holder, name), str | bytes):
                setattr(holder, name, cut.of(inner))
            else:
                _cut(inner, inner_places, cut)
    else:
        for key in [key for key in holder if str(key) in places]:
            if isinstance(holder[key], str | bytes):
                holder[key] = cut.of(holder[key])
            else:
                _cut(holder[key], places[str(key)], cut)
