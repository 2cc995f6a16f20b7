"""Structured logs on stderr, with floods held back."""

import logging
import sys
import time
from dataclasses import dataclass

import structlog
from structlog.typing import EventDict, Processor

from rerank_worker.service.outcome import Outcome

_MAX_REASON_CHARS = 500
# How many lines of one kind are logged in each window of time.
BURST = 10
WINDOW_S = 10

log = structlog.get_logger()


@dataclass
class _Window:
    """A stretch of time, and how many lines of one kind came in it."""

    ends_at: float
    seen: int = 0


class RateLimit:
    """A structlog processor that lets `BURST` lines of each kind through in a window.

    A line's kind is its event and its `code`, or else its `place` if it gives one. The first line
    of the next window says how many were suppressed.
    """

    def __init__(self) -> None:
        self._windows: dict[object, _Window] = {}

    def __call__(self, _logger: object, _level: str, line: EventDict) -> EventDict:
        place = line.pop("place", None)
        if place:
            # In an outage each place in the client repeats itself, so once a window is enough.
            kind = place
            burst = 1
        else:
            kind = (line["event"], line.get("code"))
            burst = BURST
        now = time.monotonic()
        window = self._windows.get(kind)
        if window is None or now > window.ends_at:
            if window and window.seen > burst:
                line["suppressed"] = window.seen - burst
            window = _Window(ends_at=now + WINDOW_S)
            self._windows[kind] = window
        window.seen += 1
        if window.seen > burst:
            raise structlog.DropEvent
        return line


def configure_logs(level: str, as_json: bool) -> None:
    """Sends lines of `level` and above to stderr, as JSON or as text for a terminal."""
    renderer: Processor
    if as_json:
        renderer = structlog.processors.JSONRenderer()
    else:
        # Quoted strings keep escape codes in an event from reaching the terminal.
        renderer = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
    structlog.configure(
        processors=[
            RateLimit(),
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )


def log_faults(outcome: Outcome, **source: object) -> None:
    """Logs an outcome's bug or rejection, if any. A bug in a shadow leaves the outcome `ok`."""
    if outcome.cause:
        log.error("record hit a bug", **outcome.cause._asdict(), **source)
    elif outcome.metric["outcome"] == "rejected":
        error = outcome.metric["error"]
        reason = error["message"][:_MAX_REASON_CHARS]
        log.warning("record rejected", code=error["code"], reason=reason, **source)


class _ClientLog(logging.Handler):
    """Passes aiokafka's lines on to the worker's log, as warnings if they matter."""

    def emit(self, record: logging.LogRecord) -> None:
        # aiokafka warns of every rebalance, yet only mentions that unread records have expired.
        text = str(record.msg)
        is_warning = record.levelno >= logging.WARNING and "rebalancing" not in text
        records_expired = "out of range" in text
        structlog.get_logger().log(
            logging.WARNING if is_warning or records_expired else logging.DEBUG,
            "kafka client",
            message=record.getMessage(),
            place=(record.name, record.lineno),
        )


def show_client_logs(shown: bool) -> None:
    """Shows aiokafka's logs in the worker's own, or silences them."""
    logger = logging.getLogger("aiokafka")
    logger.handlers = [_ClientLog() if shown else logging.NullHandler()]
    logger.propagate = False
    # At the debug level aiokafka prints whole requests, passwords included.
    logger.setLevel(logging.INFO)
