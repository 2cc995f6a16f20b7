"""The answer to each HTTP request."""

import json
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import quote

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from rerank_worker.config import Settings
from rerank_worker.config.budget import ON_A_THREAD, TooSlow
from rerank_worker.errors import InputError, Unavailable
from rerank_worker.http.access import Access
from rerank_worker.http.admission import SMALL_BYTES, Admission, Refused, Transfer, overloaded
from rerank_worker.http.batching import Batcher
from rerank_worker.http.child import in_a_child
from rerank_worker.http.openapi import media_type, openapi
from rerank_worker.observability.health import Health, probe
from rerank_worker.observability.logs import log_faults
from rerank_worker.observability.metrics import Metrics
from rerank_worker.service.outcome import Outcome, rejected
from rerank_worker.service.output import Output
from rerank_worker.service.reloading import Reloader

if TYPE_CHECKING:
    from rerank_worker.observability.spans import Tracer

_JSON = "application/json"
_STATUS_OF_CODE = {
    "too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "internal_error": HTTPStatus.INTERNAL_SERVER_ERROR,
}
_HEADERS_OF_STATUS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.METHOD_NOT_ALLOWED: {"Allow": "POST"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}
# These codes are spelt out, as Python's own names for statuses change between its versions.
_CODE_OF_STATUS = {
    401: "unauthorized",
    403: "forbidden",
    405: "method_not_allowed",
    408: "timeout",
    415: "unsupported_encoding",
    503: "unavailable",
}

log = structlog.get_logger()


class App:
    """The function that aiohttp calls with each request, for /rerank and for the other pages."""

    def __init__(
        self, reloader: Reloader, health: Health, metrics: Metrics, tracer: Tracer | None
    ) -> None:
        settings = reloader.first_settings
        self.access = Access(settings.http)
        self.admission = Admission(settings.limits)
        self._reloader = reloader
        self._batcher = Batcher(reloader, self.admission)
        self._health = health
        self._metrics = metrics
        self._tracer = tracer
        # orjson cannot write this, as some bounds in the schemas need more than 64 bits.
        self._openapi = json.dumps(openapi(settings)).encode()
        self._media_type = media_type(settings) if settings.output.shape == "input" else _JSON
        # The status tells a refusal from a list, so a refusal has a body under any output.shape.
        self._refusals = Output(Settings(), None)

    async def __call__(self, request: web.BaseRequest) -> web.Response:
        if request.path != "/rerank":
            return self._page(request)
        span = None
        if self._tracer and request.method == "POST":
            span = self._tracer.request_span(request.raw_headers)
        with Transfer(self.admission, request) as transfer:
            outcome, status = await self._outcome(request, transfer)
            response = self._response(outcome, status)
            self._metrics.count_response(status)
            if span:
                response.headers.update(
                    (name, (text or b"").decode()) for name, text in span.headers
                )
                span.end(outcome.metric, status)
            if self._health.draining or not request.content.is_eof():
                response.force_close()
            if self._health.draining or len(outcome.result or b"") > SMALL_BYTES:
                await transfer.send(response)
        return response

    async def _outcome(
        self, request: web.BaseRequest, transfer: Transfer
    ) -> tuple[Outcome, HTTPStatus]:
        """Checks, reads and serves a request. Returns its outcome, and the status to send."""
        try:
            if request.method != "POST":
                raise Refused(HTTPStatus.METHOD_NOT_ALLOWED, "send the event with POST")
            self.access.check(request.headers)
            if not self._health.joined:
                raise overloaded("the server is starting")
            outcome = await self._serve(request, await transfer.read())
        except InputError as error:
            outcome = rejected(error.code, str(error))
        except Refused as error:
            return rejected(_CODE_OF_STATUS[error.status], str(error)), error.status
        except Unavailable as error:
            log.warning("waiting to serve a record", reason=str(error))
            problem = "the schema registry or the catalog cannot be read; try again"
            return rejected("unavailable", problem), HTTPStatus.SERVICE_UNAVAILABLE
        except ConnectionError:
            # Nobody is left to read this answer.
            return rejected("timeout", "the caller hung up"), HTTPStatus.REQUEST_TIMEOUT
        self._metrics.count_event(outcome.metric)
        log_faults(outcome)
        if outcome.result is not None:
            return outcome, HTTPStatus.OK
        code = outcome.metric["error"]["code"]
        return outcome, _STATUS_OF_CODE.get(code, HTTPStatus.BAD_REQUEST)

    async def _serve(self, request: web.BaseRequest, body: bytes) -> Outcome:
        """Serves a quick event on the event loop, and a slow one on the thread."""
        outcome = await self._batcher.serve(body)
        if isinstance(outcome, TooSlow):
            return await self.admission.on_thread(request, lambda: self._serve_slow(body))
        if isinstance(outcome, Unavailable):
            raise outcome
        return outcome

    def _serve_slow(self, body: bytes) -> Outcome:
        handler = self._reloader.handler
        try:
            return handler.handle(body, patience=ON_A_THREAD)
        except TooSlow:
            return in_a_child(lambda: handler.handle(body))

    def _response(self, outcome: Outcome, status: HTTPStatus) -> web.Response:
        if outcome.result is None:
            body, _ = self._refusals.answer(outcome, ())
            headers = _HEADERS_OF_STATUS.get(status)
            return web.Response(body=body, status=status, headers=headers, content_type=_JSON)
        body, record_headers = self._reloader.handler.output.answer(outcome, ())
        headers = {name: quote(value or b"", safe=",") for name, value in record_headers}
        headers["Content-Type"] = self._media_type
        return web.Response(body=body, headers=headers)

    def _page(self, request: web.BaseRequest) -> web.Response:
        """Answers a request for any path but /rerank."""
        if request.path == "/openapi.json":
            return web.Response(body=self._openapi, content_type=_JSON)
        status, body = probe(request.path, self._health, self._metrics)
        if status == HTTPStatus.NOT_FOUND:
            body = b"try POST /rerank, /openapi.json, /metrics, /healthz or /readyz\n"
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=body, status=status, headers=headers)
