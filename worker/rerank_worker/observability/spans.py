"""A span for each record or request. Of what a sender wrote, it has only the trace context."""

import time
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from rerank_worker.errors import ConfigError
from rerank_worker.formats.framing import Header

_HEADERS = ("traceparent", "tracestate")
_FACTS = (
    *("outcome", "profile", "strategy", "config_version", "experiment", "variant"),
    *("candidates", "returned", "relevance_kept", "age_ms"),
)
_W3C = TraceContextTextMapPropagator()


class Span:
    def __init__(self, span: trace.Span, given: Sequence[Header]) -> None:
        self._span = span
        self.trace_id = trace.format_trace_id(span.get_span_context().trace_id)
        own: dict[str, str] = {}
        _W3C.inject(own, trace.set_span_in_context(span))
        # Those that were given, with this span as the parent.
        self.headers: list[Header] = [each for each in given if each[0].lower() not in _HEADERS]
        self.headers += [(name, value.encode()) for name, value in own.items()]

    def end(self, metric: dict[str, Any], http_status: int | None = None) -> None:
        span = self._span
        if span.is_recording():
            facts = {f"rerank.{key}": metric[key] for key in _FACTS if metric.get(key) is not None}
            if error := metric.get("error"):
                facts["error.type"] = error["code"]
            if http_status:
                facts["http.response.status_code"] = int(http_status)
            # By HTTP's conventions, a caller's mistake is no error of the server's.
            if http_status >= 500 if http_status else metric["outcome"] == "rejected":
                span.set_status(trace.StatusCode.ERROR)
            span.set_attributes(facts)
        span.end()


class Tracer:
    """Spans leave from a thread and a bounded queue, so a dead collector only loses them."""

    def __init__(self, exporters: list[str]) -> None:
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "rerank-worker"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        installed = entry_points(group="opentelemetry_traces_exporter")
        for name in exporters:
            if name not in installed.names:
                raise ConfigError(f"no exporter named {name!r} is installed")
            self._provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
        self._tracer = self._provider.get_tracer("rerank_worker")

    def close(self) -> None:
        self._provider.shutdown()

    def record_span(self, headers: Sequence[Header], source: dict[str, Any], spent_us: int) -> Span:
        """For a record that has just been reranked, which took `spent_us`."""
        attributes = {
            "messaging.system": "kafka",
            "messaging.operation.name": "process",
            "messaging.operation.type": "process",
            "messaging.destination.name": source["topic"],
            "messaging.destination.partition.id": str(source["partition"]),
            "messaging.kafka.offset": source["offset"],
        }
        name = f"process {source['topic']}"
        return self._start(name, trace.SpanKind.CONSUMER, attributes, headers, spent_us)

    def request_span(self, headers: Sequence[tuple[bytes, bytes]]) -> Span:
        named = ((name.decode("latin-1").lower(), value) for name, value in headers)
        given = [header for header in named if header[0] in _HEADERS]
        attributes = {"http.request.method": "POST", "http.route": "/rerank", "url.scheme": "http"}
        return self._start("POST /rerank", trace.SpanKind.SERVER, attributes, given, 0)

    def _start(
        self,
        name: str,
        kind: trace.SpanKind,
        attributes: dict[str, Any],
        headers: Sequence[Header],
        spent_us: int,
    ) -> Span:
        given = {
            key.lower(): value.decode("latin-1")
            for key, value in headers
            if value and key.lower() in _HEADERS
        }
        began = time.time_ns() - 1000 * spent_us
        span = self._tracer.start_span(
            name, _W3C.extract(given), kind, attributes, start_time=began
        )
        return Span(span, headers)
