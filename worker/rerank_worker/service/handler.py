"""The one handler behind Kafka, `file`, `tune` and the Python API."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter_ns
from typing import Any, NamedTuple

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog
from rerank_worker.config import Settings
from rerank_worker.config.budget import ALONE, ON_THE_LOOP, Budget, Patience, TooSlow
from rerank_worker.errors import FieldError, InputError, Unavailable
from rerank_worker.formats import json, registry
from rerank_worker.formats.documents import Binary
from rerank_worker.formats.framing import RecordValue
from rerank_worker.formats.items import INFINITE_SCORE
from rerank_worker.formats.mapping import FieldMapping
from rerank_worker.formats.wire import WireFormat, wire_format
from rerank_worker.pipeline import results
from rerank_worker.pipeline.profile import CompiledProfile, Profiles
from rerank_worker.pipeline.request import Request
from rerank_worker.pipeline.shadows import Shadow, check_shadows, shadow_for
from rerank_worker.pipeline.warm_up import warm_up
from rerank_worker.pipeline.warnings import warnings_of
from rerank_worker.ranking.native.jit import Array
from rerank_worker.service.outcome import Bug, Outcome, rejected, skipped
from rerank_worker.service.output import Header, Output


class Sent(NamedTuple):
    """A record as it came, which `shape = "input"` hands back."""

    format: WireFormat
    value: bytes
    headers: Sequence[Header]
    document: Any
    topic: str | None


class Prepared(NamedTuple):
    """An event that has passed every check, and is yet to be ranked."""

    request: Request
    spent_ns: int
    sent: Sent | None = None
    shadow: Shadow | None = None

    @property
    def is_slow(self) -> bool:
        """Whether an event loop had better call `finish` on a thread."""
        return self.request.budget.work > ON_THE_LOOP.work


class Handler:
    """Any thread may use it. A fault of an event, or of this code, is a rejected outcome.

    Only `Unavailable` is raised, which is no fault of the record: try it again later. A caller
    whose `patience` is limited may also get `TooSlow`.
    """

    def __init__(
        self, settings: Settings, explain: bool = False, replaces: Handler | None = None
    ) -> None:
        """`replaces` is the handler before a reload, whose formats and schemas this one keeps."""
        self.settings, self._explain = settings, explain
        self.mapping = FieldMapping(settings.input.fields, settings.limits)
        self._json = json.Json(settings.limits)
        self._keeps_shape = settings.output.shape == "input"
        if replaces:
            self.registry: registry.RegistryClient | None = replaces.registry
            self.output: Output = replaces.output
            self.format: WireFormat = replaces.format
        else:
            self.registry = registry.connect(settings.registry)
            self.output = Output(settings, self.registry)
            columns_at = self.mapping.path("candidates")
            self.format = wire_format(
                settings.input, self.registry, settings.limits, columns_at=columns_at
            )
        self.profiles = Profiles(settings)
        check_shadows(self.profiles)
        # Empty until the caller fills it from its file or its topic.
        self.catalog = Catalog(settings) if settings.catalog.is_set else None

    def warm_up(self) -> None:
        """Compiles or loads every kernel that the profiles can reach."""
        warm_up(self.profiles, self.settings.catalog)

    def handle(
        self,
        value: bytes | None,
        headers: Sequence[Header] = (),
        topic: str | None = None,
        patience: Patience = ALONE,
    ) -> Outcome:
        return self._finished(self.prepare(value, headers, topic, patience))

    def handle_event(self, event: Any) -> Outcome:
        """Serves JSON text or a document, as files have them, whatever `[input] format` is."""
        return self._finished(self._prepare(event, (), self._json, ALONE))

    def may_block(
        self, value: bytes | None, headers: Sequence[Header] = (), topic: str | None = None
    ) -> bool:
        """Returns whether serving a record may have to wait for the registry."""
        if self.output.unregistered:
            return True
        return value is not None and self.format.may_block(value, headers, topic)

    def prepare(
        self,
        value: bytes | None,
        headers: Sequence[Header] = (),
        topic: str | None = None,
        patience: Patience = ALONE,
    ) -> Prepared | Outcome:
        """The first half of `handle`, which does all but rank."""
        if self.output.unregistered:
            self.output.register()
        if value is None:
            return _timed(skipped("tombstone", "the record has no value"), perf_counter_ns())
        return self._prepare(value, headers, self.format, patience, topic)

    def finish(self, prepared: Prepared) -> Outcome:
        """The second half of `handle`."""
        request, began = prepared.request, perf_counter_ns() - prepared.spent_ns
        try:
            ranking = request.run()
            warnings = warnings_of(request, ranking.selection)
            if sent := prepared.sent:
                rows, total = ranking[0].rows.tolist(), len(request.event.candidates["id"])
                cut = self.mapping.cut(sent.document, rows, total)
                result = sent.format.rewrite(
                    sent.value, sent.headers, sent.document, cut, sent.topic
                )
            else:
                listed = results.diversified_list(request, ranking, warnings)
                result = json.encode(listed)
            outcome = Outcome(result, results.metric_event(request, ranking, warnings))
        except Exception as error:
            return _timed(_rejection(error, request.event.request_id), began)
        _timed(outcome, began)
        if prepared.shadow:
            _add_shadow(outcome, prepared.shadow, ranking.selection.rows)
        return outcome

    def skip(
        self,
        value: bytes | None,
        headers: Sequence[Header],
        message: str,
        topic: str | None = None,
        patience: Patience = ALONE,
    ) -> Outcome:
        """The outcome of a record that is too old to serve. It fetches no schema for it."""
        self.output.register()
        request_id = None
        if value is not None and not self.format.may_block(value, headers, topic):
            with suppress(InputError):
                budget = Budget(self.settings.limits, patience)
                request_id = self.mapping.request_id(self.decode(value, headers, topic, budget))
        return skipped("stale", message, request_id)

    def decode(
        self,
        value: bytes | bytearray | memoryview | str,
        headers: Sequence[Header] = (),
        topic: str | None = None,
        budget: Budget | None = None,
    ) -> Any:
        """A record's value as a document. A string is always JSON. Raises `InputError`."""
        if isinstance(value, str):
            return self._decode(value.encode(errors="surrogatepass"), (), self._json, budget)
        return self._decode(bytes(value), headers, self.format, budget, topic)

    def document(self, event: Any) -> Any:
        """Decodes a `RecordValue`, and parses other bytes as JSON, whatever `[input] format` is."""
        if isinstance(event, RecordValue):
            return self.decode(event, event.headers, event.topic)
        return self._decode(event, (), self._json, None)

    def request(
        self, document: Any, profile: CompiledProfile | None = None, budget: Budget | None = None
    ) -> Request:
        """Checks a document, or takes a `CandidateList`. Raises `InputError`.

        `profile` is used in place of the one that the event names.
        """
        return self._request(document, None, profile, budget)

    def _request(
        self,
        document: Any,
        event: CandidateList | None,
        profile: CompiledProfile | None,
        budget: Budget | None,
    ) -> Request:
        """`event` is the document, if that has been checked already."""
        try:
            event, experiment = event or self.mapping.check(document), None
            if profile is None:
                profile, experiment = self.profiles.choose(event)
            if isinstance(document, Binary):
                _refuse_unmasked_infinity(event.candidates.get("score") or [], profile)
            sent = self.mapping.as_sent(document)
            return Request(
                event, sent, profile, self.catalog, self.settings, experiment, budget, self._explain
            )
        except FieldError as error:
            raise self.mapping.located(error, document) from None

    def _decode(
        self,
        value: Any,
        headers: Sequence[Header],
        wire: WireFormat,
        budget: Budget | None,
        topic: str | None = None,
    ) -> Any:
        if not isinstance(value, bytes):
            if budget and isinstance(value, Binary):
                budget.pay_for_record(value.size)
            return value
        self.settings.limits.check("max_event_bytes", len(value), "bytes")
        return wire.decode(value, headers, topic, budget)

    def _prepare(
        self,
        value: Any,
        headers: Sequence[Header],
        wire: WireFormat,
        patience: Patience,
        topic: str | None = None,
    ) -> Prepared | Outcome:
        began, document, sent = perf_counter_ns(), None, None
        budget = Budget(self.settings.limits, patience)
        try:
            document = self._decode(value, headers, wire, budget, topic)
            request = self.request(document, budget=budget)
        except Unavailable, TooSlow:
            raise
        except Exception as error:
            return _timed(_rejection(error, self.mapping.request_id(document)), began)
        if self._keeps_shape:
            sent = Sent(wire, value if isinstance(value, bytes) else b"", headers, document, topic)
        spent_ns = perf_counter_ns() - began
        shadow = self._shadow(request, document) if request.profile.config.shadow else None
        return Prepared(request, spent_ns, sent, shadow)

    def _shadow(self, request: Request, document: Any) -> Shadow | None:
        if not (profile := shadow_for(request, self.profiles)):
            return None
        began = perf_counter_ns()
        try:
            made: Request | Exception = self._request(
                document, request.event, profile, request.budget
            )
        except TooSlow:
            raise
        except Exception as error:
            made = error
        return Shadow(profile, made, perf_counter_ns() - began)

    def _finished(self, prepared: Prepared | Outcome) -> Outcome:
        return prepared if isinstance(prepared, Outcome) else self.finish(prepared)


def _refuse_unmasked_infinity(scores: list[Any], profile: CompiledProfile) -> None:
    """The worst score there is masks a candidate. The best would flatten all the others."""
    best = -INFINITE_SCORE if profile.config.lower_is_better else INFINITE_SCORE
    if best in scores:
        raise FieldError(("candidates", "score", scores.index(best)), "is infinite")


def _add_shadow(outcome: Outcome, shadow: Shadow, served_rows: Array) -> None:
    began, figures = perf_counter_ns() - shadow.spent_ns, shadow.heading()
    try:
        figures |= shadow.figures(served_rows)
    except Exception as error:
        failure = _rejection(error, None)
        figures["error"], outcome.cause = failure.metric["error"], failure.cause
    outcome.metric["shadow"] = figures | {"rerank_us": (perf_counter_ns() - began) // 1000}


def _timed(outcome: Outcome, began_ns: int) -> Outcome:
    outcome.metric["rerank_us"] = (perf_counter_ns() - began_ns) // 1000
    return outcome


def _rejection(error: Exception, request_id: str | int | None) -> Outcome:
    if isinstance(error, InputError):
        return rejected(error.code, str(error), request_id)
    # Only the type: an exception's own message could quote the event.
    message = f"{type(error).__name__} in the worker; its log has the traceback"
    return replace(rejected("internal_error", message, request_id), cause=Bug.of(error))
