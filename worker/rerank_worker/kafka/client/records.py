"""The records inside one batch, in Kafka's format 2, of which only the next is ever in memory."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

from rerank_worker.kafka.client.sockets import Data

MAX_KEY_AND_HEADER_BYTES = 2**20
# What Python needs for a record and for a header, beyond their bytes.
RECORD_OVERHEAD, HEADER_OVERHEAD = 500, 64
_SAMPLE_BYTES = 4096  # what is kept of a value that is too large
_START_BYTES, _LENGTH_BYTES = 26, 5  # at most: the fields before a key, and a length

Headers = list[tuple[str, bytes | None]]
# Reading yields False after each piece that it decompresses, and True while it waits to begin one.
Waiting = bool


@dataclass(slots=True)
class Record:
    topic: str
    partition: int
    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: Headers
    memory: int = RECORD_OVERHEAD
    excess: str | None = None  # what was too large to read, and so is missing or cut short


class RecordReader:
    """Reads `data`, and then `pieces`."""

    def __init__(self, data: Data, pieces: Iterator[bytes | Waiting], max_value_bytes: int) -> None:
        self._data, self._at, self._pieces = data, 0, pieces
        self._max_value_bytes = max_value_bytes
        self._dropped = 0  # how many bytes came before `data`

    def read(self, record: Record) -> Iterator[Waiting]:
        """Fills in `record`, which comes with its batch's base offset and timestamp."""
        if len(self._data) - self._at < _START_BYTES:
            yield from self._load(_START_BYTES)
        length = self._varint()
        end = self._dropped + self._at + length
        self._at += 1  # the attributes, which are unused
        record.timestamp = (record.timestamp or 0) + self._varint()
        record.offset += self._varint()

        key_size = self._varint()
        if key_size > MAX_KEY_AND_HEADER_BYTES:
            yield from self._take(key_size, keep=0)
        elif key_size >= 0:
            record.key = yield from self._take(key_size, keep=key_size)

        if (value_size := self._varint()) >= 0:
            keep = value_size
            if value_size > self._max_value_bytes:
                keep = _SAMPLE_BYTES
                record.excess = f"the value has {value_size:,} bytes, over limits.max_event_bytes"
            record.value = yield from self._take(value_size, keep)
            record.memory += keep

        count = self._varint()
        rest = end - self._dropped - self._at
        size = max(key_size, 0) + rest + count * HEADER_OVERHEAD
        record.memory += min(size, MAX_KEY_AND_HEADER_BYTES)
        if size > MAX_KEY_AND_HEADER_BYTES:
            record.excess = "the record's key and headers are over 1 MiB"
            yield from self._take(rest, keep=0)
        elif count:
            yield from self._load(rest)
            record.headers = [self._header() for _ in range(count)]
        if self._dropped + self._at != end:
            raise ValueError("a record's fields do not add up to its length")

    def _header(self) -> tuple[str, bytes | None]:
        """A name that is not UTF-8 is read as by Kafka's Java client, with U+FFFD."""
        name = self._slice(self._varint()).decode(errors="replace")
        return name, None if (size := self._varint()) < 0 else self._slice(size)

    def _slice(self, size: int) -> bytes:
        self._at += size
        return bytes(self._data[self._at - size : self._at])

    def _varint(self) -> int:
        data, at = self._data, self._at
        byte, shift = data[at], 7
        number = byte & 0x7F
        while byte > 0x7F:
            if shift > 63:
                raise ValueError("a number is too long")
            at += 1
            byte = data[at]
            number |= (byte & 0x7F) << shift
            shift += 7
        self._at = at + 1
        return (number >> 1) ^ -(number & 1)

    def _take(self, size: int, keep: int) -> Generator[Waiting, None, bytes]:
        """Passes `size` bytes, and gives the first `keep`. The length after them is loaded too."""
        if len(self._data) - self._at >= size + _LENGTH_BYTES:
            self._at += size
            return bytes(self._data[self._at - size : self._at - size + keep])
        yield from self._load(keep)
        kept = bytes(self._data[self._at : self._at + keep])
        while size > (available := len(self._data) - self._at):
            size, self._at = size - available, len(self._data)
            yield from self._load(1)
            if self._at == len(self._data):
                raise EOFError
        self._at += size
        yield from self._load(_LENGTH_BYTES)
        return kept

    def _load(self, size: int) -> Iterator[Waiting]:
        """Makes the next `size` bytes available in `data`, or as many as the batch has left."""
        missing, parts = size - (len(self._data) - self._at), []
        while missing > 0 and (piece := next(self._pieces, None)) is not None:
            if isinstance(piece, bytes):
                parts.append(piece)
                missing -= len(piece)
            yield piece is True
        if parts:
            self._dropped += self._at
            self._data, self._at = b"".join([self._data[self._at :], *parts]), 0
