"""What becomes of one input record."""

import traceback
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from rerank_worker.errors import InputError


class Bug(NamedTuple):
    """An exception's type and traceback. Its message is left out, as it may quote the event."""

    error: str
    frames: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        return cls(type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


@dataclass(slots=True)
class Outcome:
    result: bytes | None  # the diversified list
    metric: dict[str, Any]  # the metric event, less what only Kafka knows
    cause: Bug | None = None  # the bug behind an internal_error


def _unserved(outcome: str, code: str, message: str, request_id: str | int | None) -> Outcome:
    metric: dict[str, Any] = {
        "schema_version": 1,
        "request_id": request_id,
        "outcome": outcome,
        "error": {"code": code, "message": message},
        "warnings": [],
    }
    return Outcome(None, metric)


def rejected(code: str, message: str, request_id: str | int | None = None) -> Outcome:
    return _unserved("rejected", code, message, request_id)


def skipped(code: str, message: str, request_id: str | int | None = None) -> Outcome:
    return _unserved("skipped", code, message, request_id)


def of_fault(error: Exception, request_id: str | int | None) -> Outcome:
    """Returns the outcome of an event that is at fault, or that has met a bug."""
    if isinstance(error, InputError):
        return rejected(error.code, str(error), request_id)
    # An exception's own message could quote the event.
    message = f"{type(error).__name__} in the worker; its log has the traceback"
    outcome = rejected("internal_error", message, request_id)
    outcome.cause = Bug.of(error)
    return outcome
