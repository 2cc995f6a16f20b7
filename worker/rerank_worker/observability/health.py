"""The worker's state as probes see it, and the HTTP server that they ask."""

import asyncio
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from rerank_worker.config.http import Http
from rerank_worker.errors import RerankError
from rerank_worker.observability.metrics import Metrics

_STOP_POLL_S = 0.05


@dataclass
class Health:
    patience_s: float  # the longest that a sound loop can wait: a whole rebalance, and a delivery
    progressed_at: float = float("inf")  # starting up is healthy, however long it takes
    joined: bool = False  # it is in its group; for `serve`, it has loaded
    connected: bool = True
    kafka_problem: str | None = None  # such as a partition with no leader
    record_problem: str | None = None  # a service that a record needs does not answer
    stopping: bool = False
    draining: bool = False

    @property
    def is_alive(self) -> bool:
        """The watchdog has the first go at a stall, so this fails only when that could not help."""
        return time.monotonic() - self.progressed_at < 2 * self.patience_s

    @property
    def is_ready(self) -> bool:
        return self.joined and self.connected and not (self.stopping or self.problem)

    @property
    def problem(self) -> str | None:
        return self.kafka_problem or self.record_problem

    def sleep(self, seconds: float) -> None:
        """A request to stop cuts it short."""
        wake_at = time.monotonic() + seconds
        while time.monotonic() < wake_at and not self.stopping:
            time.sleep(_STOP_POLL_S)

    async def stop_requested(self) -> None:
        while not self.stopping:  # noqa: ASYNC110 (a signal handler sets it)
            await asyncio.sleep(_STOP_POLL_S)


def probe(path: str, health: Health, metrics: Metrics) -> tuple[HTTPStatus, bytes]:
    match path:
        case "/metrics":
            return HTTPStatus.OK, metrics.exposition(health.is_ready)
        case "/healthz":
            is_well, complaint = health.is_alive, "stalled"
        case "/readyz":
            is_well = health.is_ready
            complaint = f"not ready: {health.problem}" if health.problem else "not ready"
        case _:
            return HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"
    if is_well:
        return HTTPStatus.OK, b"ok\n"
    return HTTPStatus.SERVICE_UNAVAILABLE, f"{complaint}\n".encode(errors="replace")


@contextmanager
def serving_http(http: Http, health: Health, metrics: Metrics) -> Iterator[int | None]:
    """Answer on threads, so that a busy loop delays no probe. Gives the port, if one is set."""
    if http.port is None:
        yield None
        return

    class Endpoints(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = probe(self.path.partition("?")[0], health, metrics)
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Probes are too frequent to log."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: object) -> None:
            """A client that hangs up is no news."""

    try:
        server = Server((http.host, http.port), Endpoints)
    except OSError as error:
        raise RerankError(f"cannot listen on {http.host}:{http.port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
