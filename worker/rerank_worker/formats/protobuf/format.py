"""Protobuf records, bare or framed. The configured schema reads both."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf import json_format, message_factory
from google.protobuf.message import DecodeError, Message

from rerank_worker.config.budget import ALONE, ON_THE_LOOP, Patience, RecordSize, TooSlow
from rerank_worker.config.formats import Encoding
from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError, Unavailable
from rerank_worker.formats import splitter, walkers
from rerank_worker.formats.documents import (
    Cut,
    Decoded,
    Places,
    binary,
    most_containers,
    most_values,
)
from rerank_worker.formats.framing import (
    FRAME_BYTES,
    Header,
    Incoming,
    Part,
    Record,
    frame,
    indexes_in_header,
    refuse_glue_frame,
    unframe,
)
from rerank_worker.formats.paths import Keys
from rerank_worker.formats.protobuf.columns import Reader, Unusual, is_wrapper
from rerank_worker.formats.protobuf.fields import MessageFields
from rerank_worker.formats.protobuf.indexes import (
    names_in_descriptor,
    names_in_registered,
    write_indexes,
)
from rerank_worker.formats.protobuf.schema import load_message, walk_tables
from rerank_worker.formats.protobuf.type_check import Frame, TypeCheck
from rerank_worker.formats.registry import RegistryClient
from rerank_worker.formats.typed import kernels
from rerank_worker.formats.typed.placeholder import with_placeholders

# Without a registry, the check of a frame may parse the whole record twice.
_QUICK_TO_CHECK_BYTES = 2**17
# Records that could hold more values than this together are decoded one by one.
_BATCH_VALUES = 2**23


class Protobuf:
    batch_bytes = 2**20

    def __init__(
        self,
        encoding: Encoding,
        registry: RegistryClient | None,
        limits: Limits,
        part: Part,
        columns_at: Keys,
        shares_file: bool,
    ) -> None:
        assert encoding.schema_file and encoding.message
        self._descriptor = load_message(encoding.schema_file, encoding.message)
        self._type = message_factory.GetMessageClass(self._descriptor)
        self._fields = MessageFields(self._descriptor)
        self._tables = walk_tables(self._descriptor)
        widths, _, _ = self._tables
        self._most_fields = int(widths.max()) + 2
        self._bounds = most_values(limits), most_containers(limits)
        self._registry, self._part, self._columns_at = registry, part, columns_at
        self._frames: dict[str, bytes] = {}
        # A producer has a file each for keys and values, so one that has both is in another order.
        # A key has too few values to show that its indexes mislead.
        trusts_order = part == "value" and not shares_file
        self._check = TypeCheck(self._descriptor, registry, part, trusts_order, self._parse_as)
        walkers.warm_up_protobuf()
        kernels.warm_up()
        splitter.warm_up()

    def decode(self, value: bytes, headers: Sequence[Header] = (), topic: str | None = None) -> Any:
        (decoded,) = self._decode([Incoming(value, headers, topic)], ALONE, ())
        if isinstance(decoded, Exception):
            raise decoded
        return decoded.document

    def decode_many(
        self, records: Sequence[Record], patience: Patience
    ) -> list[Decoded | Exception]:
        return self._decode(records, patience, self._columns_at)

    def may_block(
        self, value: bytes, headers: Sequence[Header] = (), topic: str | None = None
    ) -> bool:
        if len(value) <= _QUICK_TO_CHECK_BYTES and not self._registry:
            return False
        _, framed_as = self._unframe(value, headers, topic)
        return framed_as is not None and not self._check.is_settled(framed_as)

    def encode(self, document: Any, topic: str) -> bytes:
        """Framed if the registry has a schema for the topic, and else bare."""
        if topic not in self._frames:
            found = self._registry and self._registry.by_subject(f"{topic}-{self._part}")
            self._frames[topic] = (
                frame(found.id) + self._indexes(found.text) if found and found.id else b""
            )
        try:
            message = json_format.ParseDict(document, self._type())
            return self._frames[topic] + message.SerializeToString(deterministic=True)
        except Exception as error:  # ParseDict lets through whatever a value of a wrong type raises
            problem = ascii(str(error).partition("\n")[0][:200])[1:-1]
            raise InputError(f"it does not fit the Protobuf message: {problem}") from None

    def rewrite(
        self,
        value: bytes,
        headers: Sequence[Header],
        document: Any,
        cut: Cut,
        topic: str | None = None,
    ) -> bytes:
        """The library keeps the fields that the schema lacks, and writes them back."""
        start, _ = self._unframe(value, headers, topic)
        message = self._parse(value[start:])
        _cut(message, cut.places, cut)
        return value[:start] + message.SerializePartialToString(deterministic=True)

    def _decode(
        self, records: Sequence[Record], patience: Patience, columns_at: Keys
    ) -> list[Decoded | Exception]:
        decoded: list[Any] = []
        messages: dict[int, bytes] = {}
        for place, record in enumerate(records):
            try:
                start, framed_as = self._unframe(record.value, record.headers, record.topic)
                if framed_as:
                    self._check.check(framed_as, record.value, start)
                size = self._size_of(record.value, start)
                if not patience.allows(size):
                    raise TooSlow
            except (InputError, Unavailable, TooSlow) as error:
                decoded.append(error)
            else:
                decoded.append(size)
                messages[place] = record.value[start:]
        documents: list[Any] = []
        if sum(map(len, messages.values())) // 2 * self._most_fields <= _BATCH_VALUES:
            with suppress(Unusual):
                documents = self._documents(list(messages.values()), columns_at)
        if not documents:
            documents = [
                self._document(records[place].value, messages[place], columns_at)
                for place in messages
            ]
        for place, document in zip(messages, documents, strict=True):
            size = decoded[place]
            is_refused = isinstance(document, InputError)
            decoded[place] = (
                document if is_refused else Decoded(binary(document, self._fields, size), size)
            )
        return decoded

    def _documents(
        self, messages: list[bytes], columns_at: Keys, is_rewritten: bool = False
    ) -> list[Any]:
        data, spans = kernels.as_data(messages)
        most_values, _ = self._bounds
        column = Reader(data, is_rewritten, most_values).messages(self._descriptor, spans)
        return (with_placeholders(column, columns_at) if columns_at else column).values()

    def _document(self, value: bytes, message: bytes, columns_at: Keys) -> Any:
        """Returns the document of one message that may be unusual, or else why it is refused."""
        with suppress(Unusual):
            return self._documents([message], columns_at)[0]
        try:
            self._walk(value, len(value) - len(message))
            parsed = self._parse(message)
            parsed.DiscardUnknownFields()
            return self._documents([parsed.SerializePartialToString()], columns_at, True)[0]
        except Unusual:
            return walkers.refusal(walkers.NOT_UTF8, "Protobuf", *self._bounds)
        except InputError as error:
            return error

    def _size_of(self, value: bytes, start: int) -> RecordSize:
        """Returns a bound on a small record's values, and a count of a larger one's."""
        # A message takes two bytes at least, and has room for each of its fields.
        values = len(value) // 2 * self._most_fields
        if values <= ON_THE_LOOP.values:
            return RecordSize(len(value), len(value) // 2)
        return self._walk(value, start)

    def _walk(self, value: bytes, start: int) -> RecordSize:
        """Returns a record's size, or raises `InputError` if it is broken or past a limit."""
        values, containers = self._bounds
        end, values_left, containers_left = walkers.walk_protobuf(
            np.frombuffer(value, np.uint8), start, *self._tables, values, containers
        )
        if end < 0:
            refuse_glue_frame(value)
            if value.startswith(b'{"'):
                raise InputError("not Protobuf: it is JSON", "invalid_record")
            raise walkers.refusal(end, "Protobuf", *self._bounds)
        return RecordSize(len(value), values - values_left, containers - containers_left)

    def _parse(self, data: bytes) -> Message:
        try:
            return self._type.FromString(data)
        except DecodeError:
            raise walkers.refusal(walkers.BROKEN, "Protobuf", *self._bounds) from None

    def _parse_as(self, descriptor: Any, data: bytes) -> Message | None:
        """Parses data as any message, within the same bounds. Returns None if it is not one."""
        array = np.frombuffer(data, np.uint8)
        if walkers.walk_protobuf(array, 0, *walk_tables(descriptor), *self._bounds)[0] < 0:
            return None
        try:
            return message_factory.GetMessageClass(descriptor).FromString(data)
        except DecodeError:
            return None

    def _unframe(
        self, value: bytes, headers: Sequence[Header], topic: str | None
    ) -> tuple[int, Frame | None]:
        """Returns where the message begins, and its frame if that has indexes.

        No message begins with a zero byte, so a bare one is never mistaken for a framed one.
        """
        schema_id, at = unframe(value, headers, self._part)
        if schema_id is None:
            return 0, None
        if at:  # a count of numbers follows, which lead to the message within its file
            count = value[at] // 2 if at < len(value) else 0
            for _ in range(1 + count):
                at += 2 if value[at : at + 1] >= b"\x80" else 1
            indexes = value[FRAME_BYTES:at]
        else:
            indexes = indexes_in_header(headers, self._part)
        return at, Frame(topic, schema_id, indexes) if indexes else None

    def _indexes(self, registered_text: str) -> bytes:
        """Returns where the message is in the registry's file, or else in the local one."""
        local_names = names_in_descriptor(self._descriptor.file.serialized_pb)
        places = (
            indexes
            for names in (*names_in_registered(registered_text), local_names)
            for indexes, name in names.items()
            if name == self._descriptor.full_name
        )
        return write_indexes(next(places))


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
