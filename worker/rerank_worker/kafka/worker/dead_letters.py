"""The form of a dead letter: the original record, with headers that say why and where from."""

from typing import NamedTuple

from rerank_worker.kafka.client.outbox import record_size
from rerank_worker.kafka.client.records import Headers, Record

CODE = "rerank.error.code"
MESSAGE = "rerank.error.message"
TRUNCATED = "rerank.error.truncated"
SOURCE = ("rerank.source.topic", "rerank.source.partition", "rerank.source.offset")
_OURS = frozenset((CODE, MESSAGE, TRUNCATED, *SOURCE))

MAX_MESSAGE_CHARS = 500


class Source(NamedTuple):
    topic: str
    partition: int
    offset: int


def dead_letter(
    record: Record, code: str, message: str, limit: int
) -> tuple[bytes | None, bytes | None, Headers]:
    """The key, value and headers to send, cut to `limit` bytes, and marked if not whole."""
    facts = (code, message[:MAX_MESSAGE_CHARS], record.topic, record.partition, record.offset)
    ours: Headers = [
        (name, str(fact).encode(errors="replace"))
        for name, fact in zip((CODE, MESSAGE, *SOURCE), facts, strict=True)
    ]
    key, headers = record.key, original_headers(record) + ours
    if not record.excess and record_size(key, record.value, headers) <= limit:
        return key, record.value, headers
    mark: Headers = [(TRUNCATED, b"true")]
    if record_size(key, b"", headers + mark) > limit:
        key, headers = None, ours
    room = limit - record_size(key, b"", headers + mark) - 4  # a longer value has a longer length
    return key, record.value and record.value[: max(room, 0)], headers + mark


def original_headers(record: Record) -> Headers:
    return [header for header in record.headers if header[0] not in _OURS]


def source_of(letter: Record) -> Source | None:
    headers = dict(letter.headers)
    topic, partition, offset = (headers.get(name) or b"" for name in SOURCE)
    if not (topic and partition.isdigit() and offset.isdigit()):
        return None
    return Source(topic.decode(errors="replace"), int(partition), int(offset))
