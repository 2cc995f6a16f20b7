"""A timeout that tells slow from stuck."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

_CHECK_INTERVAL_S = 0.5


class StallTimeout:
    """Raises TimeoutError after `seconds` with no progress, however long its block has run.

    `progressed_at` gives the latest progress as a `time.monotonic()`, which may lie ahead.
    """

    def __init__(self, seconds: float, progressed_at: Callable[[], float]) -> None:
        self._seconds, self._progressed_at = seconds, progressed_at
        self._loop, self._timeout = asyncio.get_running_loop(), asyncio.Timeout(None)

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._began = time.monotonic()
        self._timer = self._loop.call_later(_CHECK_INTERVAL_S, self._check)

    async def __aexit__(self, *error: Any) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(*error)

    def _check(self) -> None:
        if time.monotonic() - max(self._began, self._progressed_at()) > self._seconds:
            self._timeout.reschedule(self._loop.time())
        else:
            self._timer = self._loop.call_later(_CHECK_INTERVAL_S, self._check)
