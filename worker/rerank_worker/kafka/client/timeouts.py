"""A timeout that tells slow from stuck."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_CHECK_INTERVAL_S = 0.5


@asynccontextmanager
async def stall_timeout(seconds: float, progressed_at: Callable[[], float]) -> AsyncIterator[None]:
    """Raises TimeoutError after `seconds` with no progress, however long the block has run.

    `progressed_at` gives the latest progress as a `time.monotonic()`, which may lie ahead.
    """
    loop, began = asyncio.get_running_loop(), time.monotonic()
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        if time.monotonic() - max(began, progressed_at()) > seconds:
            timeout.reschedule(loop.time())
        else:
            timer = loop.call_later(_CHECK_INTERVAL_S, check)

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(_CHECK_INTERVAL_S, check)
        try:
            yield
        finally:
            timer.cancel()
