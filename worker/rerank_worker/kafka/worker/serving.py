"""Calling the handler from an event loop, which heartbeats, fetches and sends must share."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from itertools import islice

from rerank_worker.config.budget import ALONE, ON_THE_LOOP, Patience, TooSlow
from rerank_worker.errors import Unavailable
from rerank_worker.kafka.client.records import Record
from rerank_worker.service.handler import Handler, Prepared
from rerank_worker.service.outcome import Outcome, rejected
from rerank_worker.service.reloading import Reloader

# A record, its outcome, and its age in milliseconds if it has a timestamp.
type Served = tuple[Record, Outcome, int | None]

# A partition's turn ends after this many records, or once it has taken this long.
TURN_RECORDS = 64
TURN_S = 0.02


class TurnServer:
    """Serves a partition's records a turn at a time, so that the event loop is never held long.

    Slow records go to `thread`. `on_delay` is called when one has taken longer than a turn.
    """

    def __init__(self, reloader: Reloader, thread: Executor, on_delay: Callable[[], None]) -> None:
        self._reloader = reloader
        self._thread = thread
        self._on_delay = on_delay
        self._max_age_ms = reloader.handler.settings.input.max_age_ms or math.inf

    async def serve_turn(self, records: Sequence[Record]) -> list[Served]:
        """Serves as many of the first records as fit in a turn, and at least one.

        A slow record has a turn to itself, so that the outcomes before it do not wait.
        `Unavailable` is raised only for the first record. For a later one, it just ends the turn.
        """
        handler = self._reloader.handler
        served: list[Served] = []
        deadline = time.monotonic() + TURN_S
        now = time.time()
        for record in islice(records, TURN_RECORDS):
            age_ms = _age_ms(record, now)
            try:
                if handler.may_block(record.value, record.headers, record.topic):
                    raise TooSlow
                prepared = self._screen_then(handler.prepare, handler, record, age_ms, ON_THE_LOOP)
            except TooSlow:
                if served:
                    break
                outcome = await self._on_thread(
                    self._screen_then, handler.handle, handler, record, age_ms, ALONE
                )
                return [(record, outcome, age_ms)]
            except Unavailable:
                if served:
                    break
                raise
            if not isinstance(prepared, Prepared):
                # The record was rejected or skipped, so there is nothing to rank.
                outcome = prepared
            elif not prepared.is_slow:
                outcome = handler.finish(prepared)
            elif served:
                break
            else:
                outcome = await self._on_thread(handler.finish, prepared)
                return [(record, outcome, age_ms)]
            served.append((record, outcome, age_ms))
            if time.monotonic() > deadline:
                break
        return served

    def _screen_then[T](
        self,
        step: Callable[..., T],
        handler: Handler,
        record: Record,
        age_ms: int | None,
        patience: Patience,
    ) -> T | Outcome:
        """Turns away a record that is too large or too old, and passes any other to `step`."""
        if record.excess:
            # The handler would register the output's schemas. Without that, routing could fail.
            handler.output.register()
            return rejected("too_large", record.excess)
        if age_ms is not None and age_ms > self._max_age_ms:
            return handler.skip(
                record.value, record.headers, "older than input.max_age_ms", record.topic, patience
            )
        return step(record.value, record.headers, record.topic, patience)

    async def _on_thread(self, function: Callable[..., Outcome], *arguments: object) -> Outcome:
        loop = asyncio.get_running_loop()
        timer = loop.call_later(TURN_S, self._on_delay)
        try:
            return await loop.run_in_executor(self._thread, function, *arguments)
        finally:
            timer.cancel()


def _age_ms(record: Record, now: float) -> int | None:
    if record.timestamp is None:
        return None
    return max(int(now * 1000) - record.timestamp, 0)
