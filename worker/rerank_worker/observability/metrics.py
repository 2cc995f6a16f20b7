"""Every Prometheus metric. No label takes its value from an event."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    SummaryMetricFamily,
)

from rerank_worker.catalog import Catalog
from rerank_worker.kafka.worker.catalog_follower import Follower

_SECONDS = tuple(float(f"{step}e{power}") for power in range(-5, 2) for step in (1, 2.5, 5))
_SHARES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 1.0)
_ERROR_CODES = ("invalid_json", "invalid_event", "unknown_profile", "too_large", "internal_error")

_Labels = tuple[str, ...]


class _Histogram:
    """prometheus_client's takes a lock and scans its buckets for each value."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def observe(self, value: float) -> None:
        self._counts[bisect_left(self._bounds, value)] += 1
        self._sum += value

    def add_to(self, family: HistogramMetricFamily, labels: _Labels) -> None:
        bounds = [*map(str, self._bounds), "+Inf"]
        buckets = list(zip(bounds, accumulate(self._counts), strict=True))
        family.add_metric(labels, buckets, self._sum)


class Metrics:
    """Figures are taken from metric events once those are delivered, and only if `enabled`."""

    def __init__(self, profiles: Iterable[str], enabled: bool) -> None:
        self.lag: dict[tuple[str, int], int] = {}
        self.rebalances = 0
        self.restarts = 0
        self.catalog: Catalog | None = None
        self.follower: Follower | None = None
        self._unknown_ids = 0
        self._enabled = enabled
        self._lock = threading.Lock()
        self._records: Counter[_Labels] = Counter({("ok", name): 0 for name in profiles})
        self._records.update({("rejected", ""): 0, ("skipped", ""): 0})
        self._errors: Counter[_Labels] = Counter({(code,): 0 for code in _ERROR_CODES})
        self._warnings: Counter[_Labels] = Counter()
        self._rerank: dict[str, _Histogram] = defaultdict(lambda: _Histogram(_SECONDS))
        self._kept: dict[str, _Histogram] = defaultdict(lambda: _Histogram(_SHARES))
        self._age = _Histogram(_SECONDS)
        self._delivery = _Histogram(_SECONDS)
        self._diversity: dict[_Labels, list[float]] = defaultdict(lambda: [0, 0.0])

    def delivered(self, events: list[dict[str, Any]], seconds: float) -> None:
        if not (self._enabled and events):
            return
        with self._lock:
            self._delivery.observe(seconds)
            for event in events:
                self._count(event)

    def _count(self, event: dict[str, Any]) -> None:
        outcome, profile = event["outcome"], event.get("profile") or ""
        self._records[outcome, profile] += 1
        if event["age_ms"] is not None:
            self._age.observe(event["age_ms"] / 1e3)
        if outcome == "rejected":
            self._errors[event["error"]["code"],] += 1
        if outcome != "ok":
            return
        self._rerank[profile].observe(event["rerank_us"] / 1e6)
        if (kept := event.get("relevance_kept")) is not None:
            self._kept[profile].observe(kept)
        self._unknown_ids += event.get("unknown_items", 0)
        for code in event["warnings"]:
            self._warnings[code,] += 1
        for stage in "before", "after":
            for measure, value in (event.get(stage) or {}).items():
                if value is not None:
                    totals = self._diversity[profile, stage, measure]
                    totals[0] += 1
                    totals[1] += value

    def exposition(self, ready: bool) -> bytes:
        """The text of /metrics."""
        with self._lock:
            families = list(self._families(ready))

        class Snapshot:
            def collect(self) -> list[Metric]:
                return families

        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(Snapshot())
        return generate_latest(registry)

    def _families(self, ready: bool) -> Iterator[Metric]:
        yield _counter("rerank_records", "Records served.", ("outcome", "profile"), self._records)
        yield _counter("rerank_dead_letters", "Records rejected.", ("code",), self._errors)
        yield _counter("rerank_warnings", "Warnings on lists.", ("code",), self._warnings)
        yield _histogram("rerank_duration_seconds", "Time to rerank a list.", self._rerank)
        yield _histogram("rerank_relevance_kept", "Share of the relevance kept.", self._kept)
        yield _histogram("rerank_record_age_seconds", "A record's age when served.", self._age)
        yield _histogram("rerank_delivery_seconds", "Time to deliver outputs.", self._delivery)
        diversity = SummaryMetricFamily(
            "rerank_diversity",
            "Diversity measures of lists, before and after.",
            labels=("profile", "stage", "measure"),
        )
        for labels, (count, total) in self._diversity.items():
            diversity.add_metric(labels, int(count), total)
        yield diversity
        lag = GaugeMetricFamily(
            "rerank_lag", "Offsets left to serve.", labels=("topic", "partition")
        )
        for (topic, partition), offsets in self.lag.items():
            lag.add_metric((topic, str(partition)), offsets)
        yield lag
        if self.catalog:
            yield GaugeMetricFamily("rerank_catalog_items", "Items held.", self.catalog.size)
            yield CounterMetricFamily("rerank_unknown_items", "Ids not held.", self._unknown_ids)
        if follower := self.follower:
            yield CounterMetricFamily("rerank_catalog_skipped", "Bad records.", follower.skipped)
            yield GaugeMetricFamily("rerank_catalog_age_seconds", "Staleness.", follower.age_s)
        yield GaugeMetricFamily("rerank_ready", "1 while /readyz passes.", ready)
        yield CounterMetricFamily("rerank_rebalances", "Assignments received.", self.rebalances)
        yield CounterMetricFamily("rerank_restarts", "Reconnections after a fault.", self.restarts)


def _counter(name: str, text: str, labels: _Labels, counts: Mapping[_Labels, int]) -> Metric:
    family = CounterMetricFamily(name, text, labels=labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family


def _histogram(name: str, text: str, figures: _Histogram | Mapping[str, _Histogram]) -> Metric:
    """One histogram, or one for each profile."""
    if isinstance(figures, _Histogram):
        family = HistogramMetricFamily(name, text)
        figures.add_to(family, ())
    else:
        family = HistogramMetricFamily(name, text, labels=("profile",))
        for profile, histogram in figures.items():
            histogram.add_to(family, (profile,))
    return family
