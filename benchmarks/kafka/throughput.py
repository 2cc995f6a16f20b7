"""Events per CPU-second on each workload, and the worker against other set-ups of itself."""

from statistics import geometric_mean, median

from benchmarks.kafka.contenders import STREAMS, WORKER, Worker
from benchmarks.kafka.lane import serving
from benchmarks.kafka.plan import Plan, best_python_peer
from benchmarks.report import Report, figure, summary, target_cells, verdict
from benchmarks.workloads import MEAN_AGAINST_STREAMS, TARGETED, UNTUNED, Target, Workload

TARGETED_TABLE = "Events per CPU-second"
UNTUNED_TABLE = "Events per CPU-second, on shapes without a target"
PYTHON_TABLE = "Against the best Python peer"
STREAMS_TABLE = "Against Kafka Streams"
MEAN = "Geometric mean"
PEAK_MEMORY_MB = 400
EXACTLY_ONCE_SHARE = 0.8


def targeted(plan: Plan) -> None:
    for workload in plan.workloads:
        if workload.name not in UNTUNED:
            with plan.attempt():
                ratios = _race(plan, workload, TARGETED_TABLE, plan.seconds)
                judge(plan.report, workload, ratios)


def untuned(plan: Plan) -> None:
    for workload in plan.workloads:
        if workload.name in UNTUNED:
            with plan.attempt():
                _race(plan, workload, UNTUNED_TABLE, plan.seconds / 2)


def exactly_once(plan: Plan) -> None:
    _against_default(plan, Worker("`exactly_once`", guarantee="exactly_once"), EXACTLY_ONCE_SHARE)


def scale_out(plan: Plan) -> None:
    _against_default(plan, Worker("Two workers", copies=2), must_keep=None)


def judge(report: Report, workload: Workload, ratios: dict[str, float]) -> None:
    """Add each ratio and its verdicts to the table that it is keyed by."""
    targets = {PYTHON_TABLE: workload.against_python, STREAMS_TABLE: workload.against_streams}
    for table, ratio in ratios.items():
        _add_ratio(report, table, f"`{workload.name}`", ratio, targets[table])
    if STREAMS_TABLE in ratios:
        rows = report.tables[STREAMS_TABLE]
        rows.pop(MEAN, None)  # so that it comes last, and is not a part of itself
        mean = geometric_mean(row["data"] for row in rows.values())
        _add_ratio(report, STREAMS_TABLE, MEAN, mean, MEAN_AGAINST_STREAMS)


def _add_ratio(report: Report, table: str, name: str, ratio: float, target: Target) -> None:
    cells = {"Workload": name, "Ratio": f"**{ratio:.2f}×**"}
    report.add(table, cells | target_cells(ratio, *target), ratio)


def _race(plan: Plan, workload: Workload, table: str, seconds: float) -> dict[str, float]:
    """Report the rates, and return the worker's ratio to each kind of peer that ran."""
    with serving(plan.cluster, workload, plan.contenders) as lanes:
        turns = plan.race(lanes, seconds)
        peaks = {lane.contender.name: lane.processes[0].peak_mb() for lane in lanes}
    rates = {name: [turn.per_cpu_second for turn in runs] for name, runs in turns.items()}
    label = {"Workload": f"`{workload.name}`"}
    cells = label | {name: summary(runs) for name, runs in rates.items()}
    peers = {PYTHON_TABLE: best_python_peer(rates), STREAMS_TABLE: STREAMS.name}
    ratios = {
        title: median(rates[WORKER.name]) / median(rates[peer])
        for title, peer in peers.items()
        if WORKER.name in rates and peer in rates
    }
    cells |= {title: f"**{ratio:.2f}×**" for title, ratio in ratios.items()}
    plan.report.add(table, cells, {"per_cpu_second": rates, "turns": turns})

    cells = label | {name: figure(peak) for name, peak in peaks.items()}
    if workload.name == "feed" and WORKER.name in peaks:
        cells["Must"] = f"under {PEAK_MEMORY_MB} {verdict(peaks[WORKER.name] < PEAK_MEMORY_MB)}"
    plan.report.add("Peak resident memory, MB", cells, peaks)

    size = sum(map(len, workload.encoded)) / len(workload.encoded)
    plan.report.add("Shapes", label | {"Shape": workload.shape, "KB": figure(size / 1000)})
    return ratios


def _against_default(plan: Plan, other: Worker, must_keep: float | None) -> None:
    with serving(plan.cluster, TARGETED["feed"], [WORKER, other]) as lanes:
        turns = plan.race(lanes, 2 * plan.seconds)
    for unit, measure in ("CPU-second", "per_cpu_second"), ("second", "per_second"):
        default, changed = ([getattr(turn, measure) for turn in runs] for runs in turns.values())
        share = median(changed) / median(default)
        cells = {
            "Events": f"{other.name}, per {unit}",
            "One worker, defaults": summary(default),
            "This set-up": summary(changed),
            "Share": f"{share:.0%}",
            "Must": f"{must_keep:.0%} {verdict(share >= must_keep)}" if must_keep else "",
        }
        plan.report.add("Other set-ups on `feed`", cells, turns)
