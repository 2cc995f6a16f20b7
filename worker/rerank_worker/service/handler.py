"""The one handler behind Kafka, `file`, `tune` and the Python API."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter_ns
from typing import Any, NamedTuple

from rerank_worker.catalog import Catalog
from rerank_worker.config import Settings
from rerank_worker.errors import FieldError, InputError, Unavailable
from rerank_worker.formats import json
from rerank_worker.formats.mapping import FieldMapping
from rerank_worker.pipeline import results
from rerank_worker.pipeline.profile import CompiledProfile, Profiles
from rerank_worker.pipeline.request import Request
from rerank_worker.pipeline.warm_up import warm_up
from rerank_worker.service.outcome import Outcome, rejected, skipped
from rerank_worker.service.output import Header, Output

# Past these, an event could hold up an event loop for more than about 50 ms.
_SLOW_BYTES, _SLOW_WORK = 2**20, 50_000_000


class Prepared(NamedTuple):
    """An event that has passed every check, and is yet to be ranked."""

    request: Request
    spent_ns: int

    @property
    def is_slow(self) -> bool:
        """Whether an event loop had better call `finish` on a thread."""
        return self.request.work > _SLOW_WORK


class Handler:
    """Any thread may use it. A fault of an event, or of this code, is a rejected outcome.

    Only `Unavailable` is raised, which is no fault of the record: try it again later.
    """

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        self.settings, self._explain = settings, explain
        self.mapping, self.output = FieldMapping(settings.input.fields), Output()
        self.profiles = Profiles(settings)
        # Empty until the caller fills it from its file or its topic.
        self.catalog = Catalog(settings) if settings.catalog.is_set else None

    def warm_up(self) -> None:
        """Compiles or loads every kernel that the profiles can reach."""
        warm_up(self.profiles, self.catalog is not None)

    def handle(self, value: bytes | None, headers: Sequence[Header] = ()) -> Outcome:
        prepared = self.prepare(value, headers)
        return prepared if isinstance(prepared, Outcome) else self.finish(prepared)

    def may_block(self, value: bytes | None, headers: Sequence[Header] = ()) -> bool:
        """Whether an event loop had better call even `prepare` on a thread."""
        return value is not None and len(value) > _SLOW_BYTES

    def prepare(self, value: bytes | None, headers: Sequence[Header] = ()) -> Prepared | Outcome:
        """The first half of `handle`, whose time grows only with the size of the record."""
        began, document = perf_counter_ns(), None
        if value is None:
            return _timed(skipped("tombstone", "the record has no value"), began)
        try:
            document = self.decode(value)
            return Prepared(self.request(document), perf_counter_ns() - began)
        except Unavailable:
            raise
        except Exception as error:
            return _timed(_rejection(error, self.mapping.request_id(document)), began)

    def finish(self, prepared: Prepared) -> Outcome:
        """The second half of `handle`."""
        request, began = prepared.request, perf_counter_ns() - prepared.spent_ns
        try:
            ranking = request.run()
            result = results.diversified_list(request, ranking, self._explain)
            outcome = Outcome(json.encode(result), results.metric_event(request, ranking))
        except Exception as error:
            outcome = _rejection(error, request.event.request_id)
        return _timed(outcome, began)

    def skip(self, value: bytes | None, headers: Sequence[Header], message: str) -> Outcome:
        """The outcome of a record that is too old to serve."""
        try:
            request_id = self.mapping.request_id(self.decode(value or b""))
        except InputError:
            request_id = None
        return skipped("stale", message, request_id)

    def decode(self, value: bytes | bytearray | memoryview | str) -> Any:
        """A record's value as a document. Raises `InputError`."""
        self.settings.limits.check("max_event_bytes", len(value), "bytes")
        return json.decode(value)

    def request(self, document: Any, profile: CompiledProfile | None = None) -> Request:
        """Checks a document, or takes a `CandidateList`. Raises `InputError`.

        `profile` is used in place of the one that the event names.
        """
        try:
            event, experiment = self.mapping.check(document), None
            if profile is None:
                profile, experiment = self.profiles.choose(event)
            return Request(event, profile, self.catalog, self.settings, experiment)
        except FieldError as error:
            raise self.mapping.located(error, document) from None


def _timed(outcome: Outcome, began_ns: int) -> Outcome:
    outcome.metric["rerank_us"] = (perf_counter_ns() - began_ns) // 1000
    return outcome


def _rejection(error: Exception, request_id: str | int | None) -> Outcome:
    if isinstance(error, InputError):
        return rejected(error.code, str(error), request_id)
    # Only the type: an exception's own message could quote the event.
    message = f"{type(error).__name__} in the worker; its log has the traceback"
    return replace(rejected("internal_error", message, request_id), cause=error)
