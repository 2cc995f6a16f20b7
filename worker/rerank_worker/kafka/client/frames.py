"""A change to how aiokafka reads its sockets, made when this module is imported.

Through asyncio's streams a fetched byte is copied four times before it is decoded, which takes
longer than reranking a list of embeddings. Here the kernel writes each response into one buffer.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from aiokafka import conn

_SIZE_BYTES = 4


class Frames(asyncio.BufferedProtocol):
    """Hands each size-prefixed frame to `handle`, and the connection's end to `streams`."""

    def __init__(self, handle: Callable[[memoryview], None], streams: asyncio.Protocol) -> None:
        self._handle = handle
        self._streams = streams
        self._buffer = memoryview(bytearray(2**16))
        self._filled = 0

    def get_buffer(self, sizehint: int) -> memoryview:
        if self._filled == len(self._buffer):
            self._buffer = memoryview(bytearray(self._buffer) + bytes(self._filled // 2))
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        while self._filled >= (end := _SIZE_BYTES + int.from_bytes(self._buffer[:_SIZE_BYTES])):
            self._handle(self._buffer[_SIZE_BYTES:end])
            self._buffer[: self._filled - end] = self._buffer[end : self._filled]
            self._filled -= end

    def connection_lost(self, exc: Exception | None) -> None:
        self._streams.connection_lost(exc)


class _Connection(conn.AIOKafkaConnection):  # type: ignore[misc]
    def _create_reader_task(self) -> Any:
        self._writer.transport.set_protocol(Frames(self._handle_frame, self._protocol))
        return super()._create_reader_task()  # which now only waits for the connection to end


conn.AIOKafkaConnection = _Connection
