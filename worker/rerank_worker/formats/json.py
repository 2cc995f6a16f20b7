"""JSON, bare or framed for Schema Registry."""

import codecs
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from rerank_worker.config.budget import ON_THE_LOOP, Patience, RecordSize, TooSlow
from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError
from rerank_worker.formats.documents import Cut, Decoded, most_containers, too_many
from rerank_worker.formats.framing import (
    FRAME_BYTES,
    Header,
    Part,
    Record,
    refuse_glue_frame,
    unframe,
)

_DEFAULT_LIMITS = Limits()
# A value takes two bytes at least, so a record of this size is always quick to decode.
_UNCOUNTED_BYTES = 2 * ON_THE_LOOP.values


class Json:
    # Parsed, these are several times as many bytes of objects, which should stay in the cache.
    batch_bytes = 2**18

    def __init__(self, limits: Limits, part: Part = "value") -> None:
        self._most, self._part = most_containers(limits), part

    def decode(self, value: bytes, headers: Sequence[Header] = (), topic: str | None = None) -> Any:
        self._size_of(value)
        return self._parse(value, headers)

    def decode_many(
        self, records: Sequence[Record], patience: Patience
    ) -> list[Decoded | Exception]:
        decoded: list[Decoded | Exception] = []
        for record in records:
            try:
                size = self._size_of(record.value)
                if not patience.allows(size):
                    raise TooSlow
                decoded.append(Decoded(self._parse(record.value, record.headers), size))
            except (InputError, TooSlow) as error:
                decoded.append(error)
        return decoded

    def _parse(self, value: bytes, headers: Sequence[Header]) -> Any:
        text = value if value[:1] == b"{" else value[_start(value) :]
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError as error:
            if "depth" in error.msg or "recursion" in error.msg:
                raise InputError("the event is nested too deeply") from None
            problem = _explained(error)
        refuse_glue_frame(value, "invalid_json")
        if unframe(value, headers, self._part)[0] is not None and text[:1] != b"{":
            problem = (
                "it has a schema registry's id, so it may be Avro or Protobuf. "
                'Set format = "avro" or "protobuf"'
            )
        raise InputError(f"not JSON: {problem}", "invalid_json")

    def may_block(
        self, value: bytes, headers: Sequence[Header] = (), topic: str | None = None
    ) -> bool:
        return False

    def encode(self, document: Any, topic: str) -> bytes:
        return encode(document)

    def rewrite(
        self,
        value: bytes,
        headers: Sequence[Header],
        document: Any,
        cut: Cut,
        topic: str | None = None,
    ) -> bytes:
        return value[: FRAME_BYTES * (value[:1] == b"\0")] + encode(cut.applied(document))

    def _size_of(self, value: bytes) -> RecordSize:
        """Counts commas and brackets, even those in strings, as that is far quicker."""
        if len(value) <= _UNCOUNTED_BYTES:
            return RecordSize(len(value), len(value) // 2)
        containers = 0
        # A shorter record is within the limit on containers, whatever it holds.
        if len(value) > self._most:
            containers = _count(value, "[") + _count(value, "{")
            if containers > self._most:
                raise too_many("arrays and objects", self._most)
        return RecordSize(len(value), _count(value, ",") + containers, containers)


decode = Json(_DEFAULT_LIMITS).decode


def encode(document: Any) -> bytes:
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:
        raise InputError("a payload or the context is nested too deeply") from None


def _count(value: bytes, character: str) -> int:
    """Returns what `bytes.count` does, which takes twice as long as parsing a long string."""
    return int(np.count_nonzero(np.frombuffer(value, np.uint8) == ord(character)))


def _start(value: bytes) -> int:
    """Where the text begins, after any frame and byte order mark."""
    start = FRAME_BYTES * (value[:1] == b"\0")
    return start + len(codecs.BOM_UTF8) * value.startswith(codecs.BOM_UTF8, start)


def _explained(error: orjson.JSONDecodeError) -> str:
    place = f"(line {error.lineno}, column {error.colno})"
    for word, remedy in _NOT_NUMBERS.items():
        if error.doc.startswith(word, error.pos) or error.doc.startswith(word, error.pos - 1):
            return f"{word} {place}, as Python's json.dumps writes it. {remedy}"
    return f"{error.msg} {place}"


_NOT_NUMBERS = {
    "NaN": "Send null for a missing number",
    "-Infinity": "Send -1e9 to mask a score",
    "Infinity": "Send a finite number",
}
