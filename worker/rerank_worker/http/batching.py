"""Serves together the requests that are already waiting. None waits for another to arrive."""

import asyncio
import time

from rerank_worker.config.budget import ON_THE_LOOP
from rerank_worker.formats.framing import Incoming
from rerank_worker.http.admission import Admission
from rerank_worker.service.batching import cut
from rerank_worker.service.handler import Deferral
from rerank_worker.service.outcome import Outcome
from rerank_worker.service.reloading import Reloader

type _Waiting = tuple[Incoming, asyncio.Future[Outcome | Deferral]]


class Batcher:
    """Gathers the bodies that come in during one round of the event loop."""

    def __init__(self, reloader: Reloader, admission: Admission) -> None:
        self._reloader = reloader
        self._admission = admission
        self._waiting: list[_Waiting] = []

    async def serve(self, body: bytes) -> Outcome | Deferral:
        """Returns a body's outcome, or why it cannot be served on the loop. Raises `Refused`."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._serve_waiting)
        answer = loop.create_future()
        self._waiting.append((Incoming(body), answer))
        outcome: Outcome | Deferral = await answer
        return outcome

    def _serve_waiting(self) -> None:
        # A request whose caller has hung up is cancelled.
        waiting = [each for each in self._waiting if not each[1].cancelled()]
        self._waiting = []
        handler = self._reloader.handler
        for batch in cut(waiting, _size_of, handler.format.batch_bytes):
            began = time.monotonic()
            try:
                self._admission.check_wait()
                outcomes = handler.handle_many([record for record, _ in batch], ON_THE_LOOP)
            except Exception as error:
                for _, answer in batch:
                    answer.set_exception(error)
                continue
            self._admission.busy_s += time.monotonic() - began
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                answer.set_result(outcome)


def _size_of(waiting: _Waiting) -> int:
    record, _ = waiting
    return len(record.value)
