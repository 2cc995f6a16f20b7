"""What one run of the command measures, and the taking of turns."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median

from benchmarks.kafka.cluster import Cluster
from benchmarks.kafka.contenders import PYTHON_PEERS, Contender
from benchmarks.kafka.lane import Lane
from benchmarks.kafka.warm_up import warm_up, warm_up_for_trickle
from benchmarks.reference import WrongOutput
from benchmarks.report import Report
from benchmarks.turns import Turn, rotate
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Plan:
    cluster: Cluster
    report: Report
    workloads: list[Workload]
    contenders: list[Contender]
    runs: int
    seconds: float
    soak_events: int
    failures: list[WrongOutput] = field(default_factory=list)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A wrong output ends this measurement with no figure, and lets the others go on."""
        try:
            yield
        except WrongOutput as error:
            print(f"FAILED: {error}", file=sys.stderr)
            self.failures.append(error)

    def alternate(self, lanes: list[Lane], turn: Callable[[Lane], Turn]) -> dict[str, list[Turn]]:
        return rotate({lane.contender.name: lane for lane in lanes}, self.runs, turn)

    def race(self, lanes: list[Lane], seconds: float) -> dict[str, list[Turn]]:
        """Turns of about `seconds` each, after a warm-up that finds each contender's pace."""
        sizes = {lane: warm_up(lane, seconds) for lane in lanes}
        if rate := lanes[0].workload.arrivals_per_second:
            for lane in lanes:
                warm_up_for_trickle(lane)
            events = round(rate * 2 * seconds)  # twice as long, since it is mostly waiting
            return self.alternate(lanes, lambda lane: lane.trickle(events, rate))
        return self.alternate(lanes, lambda lane: lane.drain(sizes[lane]))


def best_python_peer(rates: dict[str, list[float]]) -> str | None:
    names = [peer.name for peer in PYTHON_PEERS if peer.name in rates]
    return max(names, key=lambda name: median(rates[name]), default=None)
