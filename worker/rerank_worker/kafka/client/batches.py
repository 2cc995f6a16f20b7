"""Turning what a fetch brought for one partition into committed records, as they are asked for.

This takes the place of aiokafka's decoder, which decompresses a batch whole. That one also stops
for good at a header name that is not UTF-8, and at a transaction marker that compaction emptied.
"""

import struct
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import CorruptRecordException
from aiokafka.record.memory_records import MemoryRecords
from fastcrc import crc32

from rerank_worker.kafka.client.budget import Budget
from rerank_worker.kafka.client.epochs import EpochStart
from rerank_worker.kafka.client.errors import StreamError
from rerank_worker.kafka.client.protocol import NOT_GIVEN
from rerank_worker.kafka.client.records import RECORD_OVERHEAD, Pause, Record, RecordReader

# How long one partition's decoding may hold up the event loop.
_MAX_TAKE_S = 0.05

# Positions in a batch, by Kafka's "record batch" layout. The checksum covers all that follows it.
_LENGTH_START = 8
_LENGTH_END = 12
_MAGIC_POSITION = 16
_CHECKSUM_END = 21
_HEADER = struct.Struct(">qiibIhiqqq6xi")
_CURRENT_MAGIC = 2

# Bits of a batch's attributes.
_CODEC = 0x07
_LOG_APPEND_TIME = 0x08
_TRANSACTIONAL = 0x10
_CONTROL = 0x20


class _Header(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    record_count: int


class _BatchStart(NamedTuple):
    """The start of a batch, with the offset at which to go on if it proves to be unreadable."""

    next_offset: int
    leader_epoch: int = NOT_GIVEN


class _BatchEnd(NamedTuple):
    """The end of a batch, whose `next_offset` is past any records that compaction took from it."""

    next_offset: int


class AbortedTransaction(NamedTuple):
    producer_id: int
    first_offset: int


@dataclass
class UnreadableBatch(StreamError):
    """A batch whose records cannot be read, from `offset` up to `next_offset`."""

    source: TopicPartition
    offset: int
    next_offset: int
    reason: str

    def __str__(self) -> str:
        topic, partition = self.source
        return f"cannot read {topic} partition {partition} at offset {self.offset} ({self.reason})"


class FetchedBatches:
    """A reader of one partition's fetched batches, from `offset` on.

    `data` is whole batches, perhaps followed by part of another. Records of the `aborted`
    transactions are left out.

    Attributes:
        failure: Why no more can be read, if that is so. The caller should raise it once it has
            handed on the records that came before.
        epoch_starts: Where each leader epoch begins, in the batches that have been reached.
    """

    def __init__(
        self,
        source: TopicPartition,
        data: memoryview,
        aborted: list[AbortedTransaction],
        offset: int,
        budget: Budget,
    ) -> None:
        self.source = source
        # The bytes that `data` is a view of, all of which it keeps in memory.
        self.response: Any = data.obj
        # aiokafka reads this name.
        self.next_fetch_offset = offset
        self.is_finished = False
        self.failure: UnreadableBatch | None = None
        self.epoch_starts: list[EpochStart] = []
        self._budget = budget
        self._batch_end = offset
        self._leader_epoch: int | None = None
        self._steps = _read_batches(source, data, aborted, budget)

    def take(self, max_records: int | None) -> list[Record]:
        """Returns the next records, as far as memory and time allow, which may be none."""
        records: list[Record] = []
        try:
            self._take_into(records, max_records)
        except Exception as error:
            # Each codec has errors of its own, so none can be singled out.
            offset = self.next_fetch_offset
            next_offset = max(self._batch_end, offset + 1)
            self.failure = UnreadableBatch(self.source, offset, next_offset, type(error).__name__)
        return records

    def _take_into(self, records: list[Record], max_records: int | None) -> None:
        budget = self._budget
        budget.used_at = time.monotonic()
        deadline = budget.used_at + _MAX_TAKE_S
        while budget.bytes_left_in_poll > 0 and len(records) != max_records:
            match next(self._steps, None):
                # A fetch brings whole batches, so the first may start before the wanted offset.
                case Record() as record if record.offset >= self.next_fetch_offset:
                    records.append(record)
                    budget.bytes_left_in_poll -= record.memory
                    self.next_fetch_offset = record.offset + 1
                    continue
                case _BatchStart(next_offset, epoch):
                    self._batch_end = next_offset
                    if epoch != self._leader_epoch:
                        self._leader_epoch = epoch
                        self.epoch_starts.append(EpochStart(epoch, self.next_fetch_offset))
                case _BatchEnd(next_offset):
                    self.next_fetch_offset = max(self.next_fetch_offset, next_offset)
                case Pause.NO_ROOM:
                    break
                case None:
                    self.is_finished = True
                    break
            if time.monotonic() > deadline:
                break


def batch_spans(data: bytes | memoryview) -> Iterator[tuple[int, int]]:
    """Yields where each whole batch in `data` starts and ends."""
    start = 0
    while start + _MAGIC_POSITION < len(data):
        length = int.from_bytes(data[start + _LENGTH_START : start + _LENGTH_END])
        end = start + _LENGTH_END + length
        if end > len(data):
            return
        yield start, end
        start = end


def _read_batches(
    source: TopicPartition, data: memoryview, aborted: list[AbortedTransaction], budget: Budget
) -> Iterator[Record | _BatchStart | _BatchEnd | Pause]:
    """Yields the committed records of every whole batch, after checking its checksum."""
    # The next to begin is last, so that it can be popped.
    upcoming = sorted(aborted, key=lambda transaction: transaction.first_offset, reverse=True)
    aborted_producers: set[int] = set()
    for start, end in batch_spans(data):
        if data[start + _MAGIC_POSITION] < _CURRENT_MAGIC:
            yield from _read_message_set(source, bytes(data[start:end]))
            continue
        header = _Header._make(_HEADER.unpack_from(data, start))
        next_offset = header.base_offset + header.last_offset_delta + 1
        if crc32.iscsi(data[start + _CHECKSUM_END : end]) != header.crc:
            # The header may be what is damaged, so the next batch's offset is surer.
            has_next = len(data) >= end + _LENGTH_START
            following = int.from_bytes(data[end : end + _LENGTH_START])
            yield _BatchStart(following if has_next else next_offset)
            raise CorruptRecordException
        yield _BatchStart(next_offset, header.leader_epoch)
        while upcoming and upcoming[-1].first_offset <= header.base_offset:
            aborted_producers.add(upcoming.pop().producer_id)
        is_aborted = header.attributes & _TRANSACTIONAL and header.producer_id in aborted_producers
        if header.attributes & _CONTROL:
            # This is the marker that ends the producer's transaction.
            aborted_producers.discard(header.producer_id)
        elif not is_aborted:
            yield from _read_batch(source, header, data[start + _HEADER.size : end], budget)
        yield _BatchEnd(next_offset)


def _read_batch(
    source: TopicPartition, header: _Header, body: memoryview, budget: Budget
) -> Iterator[Record | Pause]:
    """Yields the records of one batch, decompressing no more than the next one needs."""
    topic, partition = source
    codec = header.attributes & _CODEC
    with closing(budget.decompress(codec, body)) as pieces:
        if codec:
            reader = RecordReader(b"", pieces, budget.max_value_bytes)
        else:
            reader = RecordReader(body, iter(()), budget.max_value_bytes)
        for _ in range(header.record_count):
            record = Record(
                topic, partition, header.base_offset, header.base_timestamp, None, None, []
            )
            yield from reader.read_into(record)
            if header.attributes & _LOG_APPEND_TIME:
                record.timestamp = header.max_timestamp
            elif record.timestamp == -1:
                record.timestamp = None
            yield record


def _read_message_set(source: TopicPartition, data: bytes) -> Iterator[Record]:
    """Yields records in the format of Kafka before 0.11, which old topics may still hold."""
    topic, partition = source
    batch = MemoryRecords(data).next_batch()
    if not batch.validate_crc():
        raise CorruptRecordException
    for old in batch:
        memory = RECORD_OVERHEAD + len(old.key or b"") + len(old.value or b"")
        yield Record(topic, partition, old.offset, old.timestamp, old.key, old.value, [], memory)
