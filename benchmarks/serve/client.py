"""A bare HTTP/1.1 client, since a full one would be slower than the servers that it loads."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import closing

from benchmarks.reference import WrongOutput
from benchmarks.workloads import Workload

HOST = "127.0.0.1"
CONNECTIONS = 8
TIMEOUT_S = 120

HEAD = (
    b"POST /rerank HTTP/1.1\r\nHost: localhost\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
)
LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


async def post_all(port: int, workload: Workload, numbers: range) -> dict[int, bytes]:
    """The answer to each event. Every connection is kept alive, with one request at a time."""
    answers: dict[int, bytes] = {}

    async def call(waiting: Iterator[int]) -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        with closing(writer):
            for number in waiting:
                event = workload.event(number)
                writer.write(HEAD % len(event) + event)
                answers[number] = await _answer(reader)

    shared = iter(numbers)
    async with asyncio.timeout(TIMEOUT_S):
        await asyncio.gather(*(call(shared) for _ in range(CONNECTIONS)))
    return answers


async def _answer(reader: asyncio.StreamReader) -> bytes:
    head = await reader.readuntil(b"\r\n\r\n")
    length = LENGTH.search(head)
    body = await reader.readexactly(int(length[1])) if length else b""
    if not head.startswith(b"HTTP/1.1 200"):
        raise WrongOutput(f"{head.splitlines()[0].decode()}: {body[:200]!r}")
    return body
