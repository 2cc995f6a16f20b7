"""Calling the handler from an event loop, which heartbeats, fetches and sends must share."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from itertools import islice, takewhile

from rerank_worker.config.budget import ALONE, ON_THE_LOOP, Patience, TooSlow
from rerank_worker.errors import Unavailable
from rerank_worker.kafka.client.records import Record
from rerank_worker.service.batching import cut
from rerank_worker.service.handler import Deferral, Handler
from rerank_worker.service.outcome import Outcome, rejected
from rerank_worker.service.reloading import Reloader

# A record, its outcome, and its age in milliseconds if it has a timestamp.
type Served = tuple[Record, Outcome, int | None]

# A partition's turn ends after this many records, or once it has taken this long.
TURN_RECORDS = 256
TURN_S = 0.02
# For this long after a slow record, one that is nearly as large is taken to be slow too.
_REMEMBER_SLOW_S = 1


class TurnServer:
    """Serves a partition's records a turn at a time, so that the event loop is never held long.

    Slow records go to `thread`. `on_delay` is called when one has taken longer than a turn.
    """

    def __init__(self, reloader: Reloader, thread: Executor, on_delay: Callable[[], None]) -> None:
        self._reloader = reloader
        self._thread = thread
        self._on_delay = on_delay
        self._max_age_ms = reloader.handler.settings.input.max_age_ms or math.inf
        self._slow_size = 0
        self._slow_until = 0.0

    async def serve_turn(self, records: Sequence[Record]) -> list[Served]:
        """Serves as many of the first records as fit in a turn, and at least one.

        A slow record has a turn to itself, so that the outcomes before it do not wait.
        `Unavailable` is raised only for the first record. For a later one, it just ends the turn.
        """
        handler = self._reloader.handler
        began = time.monotonic()
        now_ms = int(time.time() * 1000)
        served: list[Served] = []
        waiting: Iterable[Record] = islice(records, TURN_RECORDS)
        if began < self._slow_until:
            # Finding that a record is slow takes a first reading of it, which would be wasted.
            waiting = takewhile(lambda record: 2 * record.memory < self._slow_size, waiting)
        for batch in cut(
            waiting, lambda record: len(record.value or b""), handler.format.batch_bytes
        ):
            ages_ms = [_age_ms(record, now_ms) for record in batch]
            outcomes = self._serve(handler, batch, ages_ms, ON_THE_LOOP)
            for record, outcome, age_ms in zip(batch, outcomes, ages_ms, strict=True):
                if isinstance(outcome, Outcome):
                    served.append((record, outcome, age_ms))
                elif served:
                    return served
                elif isinstance(outcome, Unavailable):
                    raise outcome
                else:
                    self._slow_size = record.memory
                    self._slow_until = began + _REMEMBER_SLOW_S
                    return [await self._serve_on_thread(handler, record, now_ms)]
            if time.monotonic() > began + TURN_S:
                break
        return served or [await self._serve_on_thread(handler, records[0], now_ms)]

    def _serve(
        self, handler: Handler, batch: list[Record], ages_ms: list[int | None], patience: Patience
    ) -> list[Outcome | Deferral]:
        """Turns away the records that are too large or too old, and serves the others."""
        fresh = [
            record
            for record, age_ms in zip(batch, ages_ms, strict=True)
            if not record.excess and (age_ms or 0) <= self._max_age_ms
        ]
        outcomes = handler.handle_many(fresh, patience)
        if len(fresh) == len(batch):
            return outcomes
        outcome_by_offset = {
            record.offset: each for record, each in zip(fresh, outcomes, strict=True)
        }
        return [
            outcome_by_offset.get(record.offset) or _turned_away(handler, record, patience)
            for record in batch
        ]

    async def _serve_on_thread(self, handler: Handler, record: Record, now_ms: int) -> Served:
        age_ms = _age_ms(record, now_ms)
        loop = asyncio.get_running_loop()
        timer = loop.call_later(TURN_S, self._on_delay)
        try:
            (outcome,) = await loop.run_in_executor(
                self._thread, self._serve, handler, [record], [age_ms], ALONE
            )
        finally:
            timer.cancel()
        if isinstance(outcome, Exception):
            raise outcome
        return record, outcome, age_ms


def _turned_away(handler: Handler, record: Record, patience: Patience) -> Outcome | Deferral:
    try:
        # Without the output's schemas, routing could fail.
        handler.register(patience)
        if record.excess:
            return rejected("too_large", record.excess)
        return handler.skip(record, "older than input.max_age_ms", patience)
    except (Unavailable, TooSlow) as deferral:
        return deferral


def _age_ms(record: Record, now_ms: int) -> int | None:
    return None if record.timestamp is None else max(now_ms - record.timestamp, 0)
