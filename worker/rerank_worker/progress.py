"""Word of a long job, such as loading a catalog, for whoever is waiting."""

import logging
import time
from typing import Any

import structlog

PROGRESS_INTERVAL_S = 2


def _as_sentence(_logger: object, _level: str, line: Any) -> str:
    event = line.pop("event")
    return f"{event}: " + ", ".join(f"{name}={value!r}" for name, value in line.items())


# For all but `run`, which has structured logs.
PLAIN_LOG = structlog.wrap_logger(
    logging.getLogger("rerank_worker"), [_as_sentence], structlog.stdlib.BoundLogger
)


class Progress:
    """Speaks up now and then, once a job has proved long."""

    def __init__(self, log: Any, job: str) -> None:
        self._log, self._job = log, job
        self._due = time.monotonic() + PROGRESS_INTERVAL_S

    def report(self, **figures: int) -> None:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + PROGRESS_INTERVAL_S
            self._log.info(self._job, **figures)
