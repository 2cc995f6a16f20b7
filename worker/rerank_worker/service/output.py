"""What is written back for a record, as bytes."""

from collections.abc import Sequence
from typing import Any

from rerank_schemas.documents import documents
from rerank_worker.config import Settings
from rerank_worker.formats import json
from rerank_worker.formats.framing import Header, frame
from rerank_worker.formats.registry import RegistryClient
from rerank_worker.service import headers as made
from rerank_worker.service.outcome import Outcome

__all__ = ["Header", "Output"]

_REFUSAL_KEYS = ("schema_version", "request_id", "outcome", "error")
_LIST, _REFUSAL, _METRIC = "diversified-list", "refusal", "metric-event"


class Output:
    """Under `register = true`, each method raises `Unavailable` until `register` has succeeded."""

    def __init__(self, settings: Settings, registry: RegistryClient | None) -> None:
        self._keeps_shape, self._registry = settings.output.shape == "input", registry
        self._frames = dict.fromkeys((_LIST, _REFUSAL, _METRIC), b"")
        # The subject of each schema that is yet to be registered.
        self.unregistered = _subjects(settings) if settings.output.registers else {}

    def register(self) -> None:
        for name, subject in self.unregistered.copy().items():
            assert self._registry
            schema = documents()[f"{name}.json"]
            self._frames[name] = frame(self._registry.register_json(subject, schema))
            self.unregistered.pop(name, None)

    def answer(
        self, outcome: Outcome, headers: Sequence[Header]
    ) -> tuple[bytes | None, list[Header]]:
        """The value and headers of the list, or of the refusal, for a record with `headers`."""
        result, metric = outcome.result, outcome.metric
        if result is not None:
            if self._keeps_shape:
                return result, made.with_facts(made.as_new_event(headers), metric)
            kept = made.for_another_body(headers, b"rerank.list") if headers else []
            return self._framed(_LIST, result), kept
        kept = made.for_another_body(headers, b"rerank.refusal")
        if self._keeps_shape:  # any body in the request's schema would pass for a checked list
            return None, made.with_facts(kept, metric)
        refusal: dict[str, Any] = {key: metric[key] for key in _REFUSAL_KEYS} | {"items": []}
        return self._framed(_REFUSAL, json.encode(refusal)), kept

    def metric_event(self, metric: dict[str, Any]) -> bytes:
        return self._framed(_METRIC, json.encode(metric))

    def _framed(self, name: str, text: bytes) -> bytes:
        if self.unregistered:
            self.register()
        return self._frames[name] + text


def _subjects(settings: Settings) -> dict[str, str]:
    topics, subjects = settings.topics, {}
    if topics.metrics:
        subjects[_METRIC] = f"{topics.metrics}-value"
    if settings.output.shape == "list":
        subjects[_LIST] = f"{topics.output}-value"
        if topics.reply_to:  # a reply goes to whichever topic its request names
            subjects[_REFUSAL] = "rerank-worker-refusal"
    return subjects
