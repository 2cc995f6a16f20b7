"""The one handler behind Kafka, `serve` and `file`: a batch of records in, their outcomes out."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter_ns
from typing import Any

from rerank_worker.config import Settings
from rerank_worker.config.budget import ALONE, NO_RECORD, ON_THE_LOOP, Patience, TooSlow
from rerank_worker.errors import Unavailable
from rerank_worker.formats import json, registry
from rerank_worker.formats.documents import Binary, Decoded
from rerank_worker.formats.events import Event
from rerank_worker.formats.framing import Header, Incoming, Record, RecordValue
from rerank_worker.formats.wire import WireFormat, wire_format
from rerank_worker.pipeline import results, shadows
from rerank_worker.pipeline.prepare import Prepared
from rerank_worker.pipeline.rank import Ranking, rank
from rerank_worker.pipeline.warnings import warnings_of
from rerank_worker.service.batching import cut, detach
from rerank_worker.service.engine import Engine, Job
from rerank_worker.service.outcome import Outcome, of_fault, skipped
from rerank_worker.service.output import Output
from rerank_worker.service.warm_up import warm_up

# These are no fault of a record. It should be tried again later, or where nobody waits for it.
type Deferral = Unavailable | TooSlow


class Handler(Engine):
    """Any thread may use it. A fault of an event, or of this code, is a rejected outcome."""

    def __init__(
        self, settings: Settings, explain: bool = False, replaces: Handler | None = None
    ) -> None:
        """`replaces` is the handler before a reload, whose formats and schemas this one keeps."""
        self.json = json.Json(settings.limits)
        self._keeps_shape = settings.output.shape == "input"
        if replaces:
            self.registry: registry.RegistryClient | None = replaces.registry
            self.output: Output = replaces.output
            self.format: WireFormat = replaces.format
        else:
            self.registry = registry.connect(settings.registry)
            self.output = Output(settings, self.registry)
            columns_at = settings.input.fields.get("candidates", "candidates")
            self.format = wire_format(
                settings.input, self.registry, settings.limits, columns_at=columns_at
            )
        super().__init__(settings, explain)
        self._has_shadows = any(profile.config.shadow for profile in self.profiles.values())

    def warm_up(self) -> None:
        """Compiles or loads every kernel that the profiles can reach."""
        warm_up(self.settings)

    def handle_many(
        self, records: Sequence[Record], patience: Patience = ALONE
    ) -> list[Outcome | Deferral]:
        """Returns each record's outcome, or why it must wait."""
        try:
            self.register(patience)
        except (Unavailable, TooSlow) as deferral:
            return [deferral] * len(records)
        outcomes = []
        for batch in cut(records, _size_of, self.format.batch_bytes):
            outcomes += self._handle(batch, self.format, patience)
        return outcomes

    def handle(
        self,
        value: bytes | None,
        headers: Sequence[Header] = (),
        topic: str | None = None,
        patience: Patience = ALONE,
    ) -> Outcome:
        """Returns one record's outcome, or raises why it must wait."""
        (outcome,) = self.handle_many([Incoming(value, headers, topic)], patience)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def handle_events(self, events: Sequence[Any]) -> list[Outcome]:
        """Serves JSON texts or documents, as files have them, whatever `[input] format` is."""
        outcomes = self._handle([Incoming(event) for event in events], self.json, ALONE)
        # With no registry and no limit on patience, none is deferred.
        return [outcome for outcome in outcomes if isinstance(outcome, Outcome)]

    def skip(self, record: Record, message: str, patience: Patience = ALONE) -> Outcome:
        """Returns the outcome of a record that is too old to serve. It fetches no schema for it."""
        request_id = None
        if record.value is not None and not self._may_block(record, self.format):
            (decoded,) = self.decode_many([record], self.format, patience)
            if isinstance(decoded, TooSlow):
                raise decoded
            if not isinstance(decoded, Exception):
                request_id = self.mapping.request_id(decoded.document)
        return skipped("stale", message, request_id)

    def decode_many(
        self, records: Sequence[Record], wire: WireFormat, patience: Patience = ALONE
    ) -> list[Decoded | Exception]:
        """Returns each record's document, or what stops it. A document stands for itself."""
        decoded: list[Any] = [None] * len(records)
        places = []
        most_bytes = self.settings.limits.max_event_bytes
        for place, record in enumerate(records):
            value: Any = record.value
            if not isinstance(value, bytes):
                decoded[place] = Decoded(
                    value, value.size if isinstance(value, Binary) else NO_RECORD
                )
            elif len(value) > most_bytes:
                decoded[place] = self.settings.limits.error("max_event_bytes", len(value), "bytes")
            elif patience is ON_THE_LOOP and self._may_block(record, wire):
                decoded[place] = TooSlow()
            else:
                places.append(place)
        if len(places) == len(records):
            return wire.decode_many(records, patience)
        others = wire.decode_many([records[place] for place in places], patience)
        for place, other in zip(places, others, strict=True):
            decoded[place] = other
        return decoded

    def events_of(self, decoded: Sequence[Decoded | Exception]) -> list[Event | Exception]:
        """Checks each document's envelope."""
        events: list[Event | Exception] = []
        for each in decoded:
            try:
                events.append(each if isinstance(each, Exception) else self.mapping.event(*each))
            except Exception as error:
                events.append(error)
        return events

    def document(self, event: Any) -> Any:
        """Decodes a `RecordValue`, and parses other bytes as JSON, whatever `[input] format` is."""
        is_record = isinstance(event, RecordValue)
        record = (
            Incoming(bytes(event), event.headers, event.topic) if is_record else Incoming(event)
        )
        (decoded,) = self.decode_many([record], self.format if is_record else self.json)
        if isinstance(decoded, Exception):
            raise decoded
        return self.mapping.unpacked(decoded.document)

    def register(self, patience: Patience) -> None:
        """Registers the output's schemas, if that is yet to be done, or raises a `Deferral`."""
        if self.output.unregistered:
            if patience is ON_THE_LOOP:
                raise TooSlow
            self.output.register()

    def _may_block(self, record: Record, wire: WireFormat) -> bool:
        assert record.value is not None
        return wire.may_block(record.value, record.headers, record.topic)

    def _handle(
        self, records: Sequence[Record], wire: WireFormat, patience: Patience
    ) -> list[Outcome | Deferral]:
        began = perf_counter_ns()
        decoded = self.decode_many(records, wire, patience)
        served = self.serve(self.events_of(decoded), partial(self._finish, records, wire), patience)
        # The events of a batch are not timed one by one, so each has an equal share.
        spent_us = (perf_counter_ns() - began) // 1000
        if self._has_shadows:
            metrics = (each.metric for each in served if isinstance(each, Outcome))
            spent_us -= sum(
                metric["shadow"]["rerank_us"] for metric in metrics if "shadow" in metric
            )
        microseconds = spent_us // max(len(records), 1)
        outcomes: list[Any] = served
        for place, outcome in enumerate(served):
            if isinstance(outcome, Unavailable | TooSlow):
                detach(outcome)
                continue
            if isinstance(outcome, Exception):
                error = outcome
                document = getattr(decoded[place], "document", None)
                outcome = of_fault(error, self.mapping.request_id(document))
                detach(error)
                if records[place].value is None and wire is self.format:
                    outcome = skipped("tombstone", "the record has no value")
            outcome.metric["rerank_us"] = microseconds
            outcomes[place] = outcome
        return outcomes

    def _finish(
        self, records: Sequence[Record], wire: WireFormat, prepared: Prepared, jobs: Sequence[Job]
    ) -> list[Outcome]:
        """Ranks one batch, and writes its lists."""
        ranking = rank(prepared)
        warnings = warnings_of(prepared, ranking.selections)
        headings = results.headings(prepared, [job.experiment for job in jobs])
        if self._keeps_shape:
            each = zip(jobs, prepared.events, ranking.selections, strict=True)
            bodies = [
                self._cut(records[job.place], wire, event, one.rows.tolist())
                for job, event, one in each
            ]
        else:
            lists = results.diversified_lists(prepared, ranking, headings, warnings)
            bodies = list(map(json.encode, lists))
        metrics = results.metric_events(prepared, ranking, headings, warnings)
        outcomes = list(map(Outcome, bodies, metrics, strict=True))
        if prepared.profile.config.shadow:
            self._add_shadows(prepared, ranking, outcomes)
        return outcomes

    def _cut(self, record: Record, wire: WireFormat, event: Event, rows: list[int]) -> bytes:
        """Returns a record as it came, but with only these of its candidates."""
        value = record.value if isinstance(record.value, bytes) else b""
        kept = self.mapping.cut(event.document, rows, event.count)
        return wire.rewrite(value, record.headers, event.document, kept, record.topic)

    def _add_shadows(self, prepared: Prepared, ranking: Ranking, outcomes: list[Outcome]) -> None:
        """Adds the shadow's figures to the metric events of its sample, or else its fault."""
        profile = prepared.profile
        shadow = self.profiles[profile.config.shadow or ""]
        numbers = shadows.sampled(prepared.events, profile)
        if not numbers:
            return
        began = perf_counter_ns()
        served = shadows.picked_ids(prepared, ranking)
        try:
            events = [prepared.events[number] for number in numbers]
            again = self.prepare(events, shadow, prepared.items.budget.for_what_is_left())
            all_figures = shadows.shadow_figures(again, [served[number] for number in numbers])
        except Exception as error:
            if len(outcomes) > 1 or isinstance(error, TooSlow):
                raise
            failure = of_fault(error, None)
            outcomes[0].cause = failure.cause
            all_figures = [{"error": failure.metric["error"]}]
        timing = {"rerank_us": (perf_counter_ns() - began) // (1000 * len(numbers))}
        for number, figures in zip(numbers, all_figures, strict=True):
            outcomes[number].metric["shadow"] = shadows.heading_of(shadow) | figures | timing


def _size_of(record: Record) -> int:
    return len(record.value or b"")
