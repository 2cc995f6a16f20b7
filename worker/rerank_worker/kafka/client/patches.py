"""Every change to aiokafka's behaviour.

They are made in subclasses, never to aiokafka's modules, so a program that embeds the reranker
keeps its own clients as they were. Each has a test that fails once aiokafka no longer needs it.
"""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords
from fastcrc import crc32

from rerank_worker.kafka.client.errors import StreamError

# Past this, the rest of a partition's fetch is dropped, and aiokafka asks for it again.
MAX_DECOMPRESSED_BYTES = 32 * 2**20
# Places in a batch of Kafka's record format 2. Its length counts the bytes after the length.
_LENGTH_AT, _LENGTH_END, _MAGIC_AT, _CHECKED_FROM = 8, 12, 16, 21
_RECORD_COUNT = slice(57, 61)


def _using(function: Any, **replacements: Any) -> Any:
    """A copy of one of aiokafka's functions, which sees `replacements` for its module's names."""
    assert replacements.keys() <= set(function.__code__.co_names), "aiokafka has changed"
    names = function.__globals__ | replacements
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _Batches:
    """Stands in for MemoryRecords, keeping track of each batch's bytes."""

    def __init__(self, data: bytes) -> None:
        self._records = MemoryRecords(data)
        self._rest = memoryview(data)
        self.size_in_bytes = self._records.size_in_bytes
        self.decompressed = 0

    def has_next(self) -> bool:
        return self.decompressed < MAX_DECOMPRESSED_BYTES and self._records.has_next()

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        end = _LENGTH_END + int.from_bytes(self._rest[_LENGTH_AT:_LENGTH_END])
        raw, self._rest = self._rest[:end], self._rest[end:]
        return _Batch(batch, raw, self) if raw[_MAGIC_AT] >= 2 else batch


class _Batch:
    def __init__(self, batch: Any, raw: memoryview, fetch: _Batches) -> None:
        self._batch = batch
        self._raw = raw
        self._fetch = fetch
        self.base_offset = batch.base_offset
        self.next_offset = batch.next_offset
        self.producer_id = batch.producer_id
        # Compaction can empty a batch of its transaction marker, which aiokafka takes for a fault.
        self.is_control_batch = batch.is_control_batch and any(raw[_RECORD_COUNT])
        self.is_transactional = batch.is_transactional

    def validate_crc(self) -> bool:
        """In hardware, which serves 5% more small lists a second, and 39% more with embeddings."""
        return bool(crc32.iscsi(self._raw[_CHECKED_FROM:]) == self._batch.crc)

    def __next__(self) -> Any:
        return next(self._batch)

    def __iter__(self) -> Iterator[Any]:
        try:
            records = list(self._batch)
        except UnicodeDecodeError:
            records = list(_ForgivingBatch(self._raw))
        if self._batch.compression_type:
            self._fetch.decompressed += sum(len(record.value or b"") for record in records)
        return iter(records)


class _ForgivingBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    """Reads a bad header name as Kafka's Java client does, with U+FFFD for the bad bytes."""

    _buffer: bytearray

    def _maybe_uncompress(self) -> None:
        super()._maybe_uncompress()
        self._buffer = _ForgivingBytes(self._buffer)


class _ForgivingBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _ForgivingBytes(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    """Says where an unreadable record is."""

    def _unpack_records(self) -> Iterator[Any]:
        try:
            yield from super()._unpack_records()
        except Exception as error:  # each codec has errors of its own
            topic, partition = self._tp
            raise StreamError(
                f"cannot read {topic} partition {partition} at offset {self.next_fetch_offset} "
                f"({type(error).__name__}); to skip it, move the group's offset past it"
            ) from None


class _Fetcher(fetcher.Fetcher):  # type: ignore[misc]
    _proc_fetch_request = _using(
        fetcher.Fetcher._proc_fetch_request,
        MemoryRecords=_Batches,
        PartitionRecords=_PartitionRecords,
    )


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    start = _using(AIOKafkaConsumer.start, Fetcher=_Fetcher)
