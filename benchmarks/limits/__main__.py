"""Search for the events that take `serve` the most memory and time, and hold up others longest."""

import http.client
import random
import resource
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import orjson
import typer

from benchmarks import options
from benchmarks.limits import shapes
from benchmarks.process import PATIENCE_S, Process
from benchmarks.report import RESULTS, Report, figure
from rerank_worker.testing.broker import free_ports
from rerank_worker.testing.process import wait_for

_HOST = "127.0.0.1"
_SMALL = shapes.Shape(20, 5, "mmr", ()).event()
# This cap counts room that is reserved but never touched, so it is above the promised 1 GB.
_RESERVED_BYTES = 3 * 10**9
_PAUSE_S = 0.005
# Mutations start from one of this many worst shapes so far.
_PARENTS = 5


class Cost(NamedTuple):
    """What one event cost. `wait_s` is the longest that a small request took beside it."""

    peak_mb: float
    seconds: float
    wait_s: float


_HEADINGS = ("Memory, MB", "Time, s", "A small request's wait, s")
_ALLOWED = Cost(1000, 30, 0.4)


def main(
    minutes: Annotated[float, typer.Option(help="How long to go on after the first shapes.")] = 10,
    seed: int = 0,
    out: options.Out = RESULTS,
) -> None:
    """Send `serve` costly events, mutate the costliest, and fail if one breaks a promise."""
    with TemporaryDirectory(prefix="rerank-benchmark-") as folder:
        server = _Server(Path(folder))
        try:
            costs = _search(server, minutes, random.Random(seed))
        finally:
            server.process.kill()
    report = Report(out, "limits")
    broken = []
    for column, heading in enumerate(_HEADINGS):
        shape, cost = max(costs.items(), key=lambda pair: pair[1][column])
        cells = {"Measure": heading, "Worst": figure(cost[column]), "Shape": str(shape)}
        report.add("The costliest events", cells | {"Shapes tried": str(len(costs))})
        if cost[column] > _ALLOWED[column]:
            broken.append(heading)
    print(report.markdown())
    if broken:
        sys.exit(f"FAILED: {'; '.join(broken)}")


def _search(server: _Server, minutes: float, draw: random.Random) -> dict[shapes.Shape, Cost]:
    server.wait_until_ready()
    costs = {shape: server.cost_of(shape) for shape in shapes.first_shapes()}
    deadline = time.monotonic() + 60 * minutes
    while time.monotonic() < deadline:
        column = draw.randrange(len(Cost._fields))
        worst = sorted(costs, key=lambda shape: costs[shape][column])[-_PARENTS:]
        # A mutation of any shape at all keeps the search from settling.
        shape = shapes.mutated(draw.choice(worst if draw.random() < 0.6 else list(costs)), draw)
        if shape not in costs:
            costs[shape] = server.cost_of(shape)
    return costs


class _Server:
    def __init__(self, folder: Path) -> None:
        (self._port,) = free_ports(1)
        (folder / "catalog.jsonl").write_bytes(shapes.catalog())
        config = folder / "rerank.toml"
        config.write_text(f'[http]\nhost = "{_HOST}"\nport = {self._port}\n{shapes.CONFIG}')
        command = [sys.executable, "-m", "rerank_worker", "serve", "--config", str(config)]
        self.process = Process(command, folder / "log", ())
        resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (_RESERVED_BYTES,) * 2)

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            if self.process.has_exited():
                sys.exit(self.process.last_words())
            with suppress(OSError):
                return self._post(_SMALL) == "ok"
            return False

        wait_for(is_ready, "the server", PATIENCE_S)

    def cost_of(self, shape: shapes.Shape) -> Cost:
        event = shape.event()
        self.process.reset_peak()
        peak_mb = 0.0
        wait_s = 0.0
        began = time.perf_counter()
        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(self._post, event)
            while not answer.done():
                asked = time.perf_counter()
                if self._post(_SMALL) != "ok":
                    sys.exit(f"FAILED: a small request was refused beside {shape}")
                wait_s = max(wait_s, time.perf_counter() - asked)
                peak_mb = max(peak_mb, self.process.children_peak_mb())
                time.sleep(_PAUSE_S)
        cost = Cost(max(peak_mb, self.process.peak_mb()), time.perf_counter() - began, wait_s)
        print(*map(figure, cost), shape, answer.result(), sep=" | ", file=sys.stderr)
        if answer.result().startswith("internal_error"):
            sys.exit(f"FAILED: {shape}\n{self.process.last_words()}")
        return cost

    def _post(self, event: bytes) -> str:
        """Returns "ok", or the start of the refusal."""
        connection = http.client.HTTPConnection(_HOST, self._port, timeout=PATIENCE_S)
        with closing(connection):
            # The server hangs up on a body that is too large.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("POST", "/rerank", event)
            response = connection.getresponse()
            body = response.read()
        if response.status == 200:
            return "ok"
        error = orjson.loads(body)["error"]
        return f"{error['code']}: {error['message'][:70]}"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that every child is stopped
    typer.run(main)
