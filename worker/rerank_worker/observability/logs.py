"""Structured logs on stderr, with floods held back."""

import logging
import sys
import time
import traceback
from dataclasses import dataclass

import structlog
from structlog.typing import EventDict, Processor

from rerank_worker.service.outcome import Outcome

_MAX_REASON_CHARS = 500
BURST = 10
WINDOW_S = 10

log = structlog.get_logger()


@dataclass
class _Window:
    ends_at: float
    seen: int = 0


class RateLimit:
    """Lets BURST lines of each kind through in a window. The next line counts the rest."""

    def __init__(self) -> None:
        self._windows: dict[object, _Window] = {}

    def __call__(self, _logger: object, _level: str, line: EventDict) -> EventDict:
        # In an outage each place in the client repeats itself, so once a window is enough.
        place = line.pop("place", None)
        kind, burst = (place, 1) if place else ((line["event"], line.get("code")), BURST)
        now = time.monotonic()
        window = self._windows.get(kind)
        if window is None or now > window.ends_at:
            if window and window.seen > burst:
                line["suppressed"] = window.seen - burst
            window = self._windows[kind] = _Window(now + WINDOW_S)
        window.seen += 1
        if window.seen > burst:
            raise structlog.DropEvent
        return line


def configure_logs(level: str, as_json: bool) -> None:
    renderer: Processor = structlog.processors.JSONRenderer()
    if not as_json:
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
    """A rejection, or a bug, which in a shadow leaves the outcome `ok`."""
    if outcome.cause:
        # An exception's own message may quote the event.
        frames = "".join(traceback.format_tb(outcome.cause.__traceback__))
        log.error("record hit a bug", error=type(outcome.cause).__name__, frames=frames, **source)
    elif outcome.metric["outcome"] == "rejected":
        error = outcome.metric["error"]
        reason = error["message"][:_MAX_REASON_CHARS]
        log.warning("record rejected", code=error["code"], reason=reason, **source)


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # aiokafka warns of every rebalance, yet only mentions that unread records have expired.
        text = str(record.msg)
        warns = record.levelno >= logging.WARNING and "rebalancing" not in text
        structlog.get_logger().log(
            logging.WARNING if warns or "out of range" in text else logging.DEBUG,
            "kafka client",
            message=record.getMessage(),
            place=(record.name, record.lineno),
        )


def show_client_logs(shown: bool) -> None:
    """aiokafka's debug level is never on: it prints whole requests, passwords included."""
    logger = logging.getLogger("aiokafka")
    logger.handlers = [_Forward() if shown else logging.NullHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
