"""The check that a framed record is of the configured message.

Protobuf reads most other messages without complaint, as one whose fields are unset. The frame's
indexes name the record's type, but they count within the producer's .proto file. A registry has
that file. The local one may be trimmed or in another order, so it can only give a hint.
"""

import math
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from google.protobuf.message import Message

from rerank_worker.errors import InputError
from rerank_worker.formats.framing import Part, SchemaId
from rerank_worker.formats.protobuf.indexes import (
    Indexes,
    MessageNames,
    names_in_descriptor,
    names_in_registered,
    read_indexes,
)
from rerank_worker.formats.registry import RegistryClient, subject_of

# An id that the registry lacks is asked about again after this long, as it may have been added.
_RETRY_S = 5.0
_MAX_FRAMES = 1000
_MAX_NAME_CHARS = 200


class Frame(NamedTuple):
    """All that a record says about its type. Records with equal frames are of one type."""

    topic: str | None
    schema_id: SchemaId
    indexes: bytes


class _Verdict(NamedTuple):
    """What is known of a frame. With neither a `problem` nor a `suspect`, its records pass.

    Attributes:
        problem: Why the registry's schema rules them out.
        suspect: The other message of the local file that the indexes name.
        expires_at: When to ask the registry again.
    """

    problem: str | None = None
    suspect: Any = None
    expires_at: float = math.inf


_PASSES = _Verdict()


class TypeCheck:
    """A check of frames against one message, which remembers what it found for each.

    Args:
        descriptor: The configured message.
        registry: The registry to ask, if there is one.
        part: Whether the records are keys or values.
        trusts_local_order: Whether indexes may be looked up in the local file.
        parse_as: Parses data as a descriptor's message, or returns None if it cannot.
    """

    def __init__(
        self,
        descriptor: Any,
        registry: RegistryClient | None,
        part: Part,
        trusts_local_order: bool,
        parse_as: Callable[[Any, bytes], Message | None],
    ) -> None:
        self._descriptor = descriptor
        self._registry = registry
        self._part = part
        self._parse_as = parse_as
        self._local_names: MessageNames = {}
        if trusts_local_order:
            self._local_names = names_in_descriptor(descriptor.file.serialized_pb)
        self._verdicts: dict[Frame, _Verdict] = {}

    def is_settled(self, frame: Frame) -> bool:
        """Returns whether `check` needs neither the registry nor the record."""
        verdict = self._verdicts.get(frame)
        return verdict is not None and verdict.suspect is None

    def check(self, frame: Frame, value: bytes, start: int) -> None:
        """Raises `InputError` if the message that begins at `start` is of another type."""
        verdict = self._verdicts.get(frame)
        if verdict is _PASSES:
            return
        if verdict is None or monotonic() >= verdict.expires_at:
            verdict = self._judge(frame)
            if len(self._verdicts) >= _MAX_FRAMES:
                self._verdicts.clear()
            self._verdicts[frame] = verdict
        if verdict.problem:
            raise InputError(verdict.problem, "invalid_record")
        if verdict.suspect is None:
            return
        if not self._is_evidently_ours(value[start:], verdict.suspect):
            raise InputError(
                f"its frame says that it is a {verdict.suspect.full_name}, not a "
                f"{self._descriptor.full_name}. If the producer's file has its messages in "
                "another order, use that file as the schema, or set [registry] url",
                "invalid_record",
            )
        self._verdicts[frame] = _PASSES

    def _judge(self, frame: Frame) -> _Verdict:
        indexes = read_indexes(frame.indexes)
        if not self._registry:
            return self._judge_by_local_file(indexes, math.inf)
        ours = self._descriptor.full_name
        found = self._registry.by_id(frame.schema_id, subject_of(frame.topic, self._part))
        if found and found.type != "PROTOBUF":
            return _Verdict(f"schema {frame.schema_id} is {found.type[:20]!a}, not a {ours}")
        countings = names_in_registered(found.text) if found else []
        named = [names[indexes] for names in countings if indexes in names]
        if not named:
            return self._judge_by_local_file(indexes, monotonic() + _RETRY_S)
        if ours in named:
            return _PASSES
        theirs = ascii(named[0][:_MAX_NAME_CHARS])[1:-1]
        return _Verdict(f"schema {frame.schema_id} says that it is a {theirs}, not a {ours}")

    def _judge_by_local_file(self, indexes: Indexes, expires_at: float) -> _Verdict:
        name = self._local_names.get(indexes)
        if name in (None, self._descriptor.full_name):
            return _PASSES
        other = self._descriptor.file.pool.FindMessageTypeByName(name)
        if _fields_of(self._descriptor) <= _fields_of(other):
            # Whichever of the two the record is, each field means what the worker takes it for.
            return _PASSES
        return _Verdict(suspect=other, expires_at=expires_at)

    def _is_evidently_ours(self, data: bytes, other: Any) -> bool:
        """Returns whether the configured message finds over twice as many values as the other.

        A message finds every value in its own records, so a record of the other cannot pass. The
        margin allows for a few fields that its producer has added since.
        """
        as_ours = _count_values(self._parse_as(self._descriptor, data))
        as_other = _count_values(self._parse_as(other, data))
        return as_ours > 2 * as_other


def _fields_of(descriptor: Any) -> set[tuple[Any, ...]]:
    return {
        (field.number, field.name, field.type, field.is_repeated, field.message_type)
        for field in descriptor.fields
    }


def _count_values(message: Message | None) -> int:
    """Returns how many values a message holds at any depth. A map's entry counts as one."""
    count = 0
    for field, content in message.ListFields() if message is not None else ():
        values = content if field.is_repeated else [content]
        count += len(values)
        if field.message_type and not field.message_type.GetOptions().map_entry:
            count += sum(map(_count_values, values))
    return count
