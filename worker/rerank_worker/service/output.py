"""What is written back for a record, as bytes."""

from collections.abc import Sequence
from typing import Any

from rerank_worker.formats import json
from rerank_worker.service.outcome import Outcome

Header = tuple[str, bytes | None]
_REFUSAL_KEYS = ("schema_version", "request_id", "outcome", "error")


class Output:
    def answer(
        self, outcome: Outcome, headers: Sequence[Header]
    ) -> tuple[bytes | None, list[Header]]:
        """The value and headers of the list, or of the refusal, for a record with `headers`."""
        if outcome.result is not None:
            return outcome.result, list(headers)
        refusal = {key: outcome.metric[key] for key in _REFUSAL_KEYS}
        return json.encode(refusal | {"items": []}), list(headers)

    def metric_event(self, metric: dict[str, Any]) -> bytes:
        return json.encode(metric)
