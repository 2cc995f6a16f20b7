"""What becomes of one input record."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Outcome:
    result: bytes | None  # the diversified list
    metric: dict[str, Any]  # the metric event, less what only Kafka knows
    cause: Exception | None = None  # the bug behind an internal_error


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
