"""Race `rerank-worker serve` against FastAPI with pyversity."""

import signal
import sys
from statistics import median

import typer

from benchmarks import options
from benchmarks.reference import WrongOutput
from benchmarks.report import RESULTS, Report, summary, target_cells
from benchmarks.serve.servers import FASTAPI, WORKER, serving
from benchmarks.turns import rotate, turn_size
from benchmarks.workloads import TARGETED, Target, Workload

WORKLOADS = {name: TARGETED[name] for name in ("feed", "small", "vectors-b64")}
TARGET = Target(3, 5)


def main(
    workloads: options.Workloads = None,
    runs: options.Runs = 5,
    seconds: options.Seconds = 1.0,
    out: options.Out = RESULTS,
) -> None:
    """Race `rerank-worker serve` against FastAPI with pyversity, on feed, small and vectors-b64."""
    report = Report(out, "serve")
    try:
        for workload in options.choose(workloads, WORKLOADS):
            _race(report, workload, runs, seconds)
    except WrongOutput as error:
        sys.exit(f"FAILED: {error}")
    print(report.markdown())


def _race(report: Report, workload: Workload, runs: int, seconds: float) -> None:
    with serving(WORKER, workload) as worker, serving(FASTAPI, workload) as peer:
        servers = {WORKER: worker, FASTAPI: peer}
        event_bytes = len(workload.event(0))
        sizes = {each: turn_size(each.turn, seconds, event_bytes) for each in servers.values()}
        turns = rotate(servers, runs, lambda server: server.turn(sizes[server]))
    rates = {name: [turn.per_cpu_second for turn in each] for name, each in turns.items()}
    ratio = median(rates[WORKER]) / median(rates[FASTAPI])
    cells = {"Workload": f"`{workload.name}`"} | {name: summary(rates[name]) for name in rates}
    cells |= {"Ratio": f"**{ratio:.2f}×**"} | target_cells(ratio, *TARGET)
    report.add("Requests per server CPU-second", cells, {"per_cpu_second": rates, "turns": turns})


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that every child is stopped
    typer.run(main)
