"""A stand-in for an OpenTelemetry collector, so that spans are encoded and sent in full."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class _Discard(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(HTTPStatus.OK)
        self.end_headers()


@contextmanager
def collector() -> Iterator[str]:
    """Its URL, on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Discard) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
