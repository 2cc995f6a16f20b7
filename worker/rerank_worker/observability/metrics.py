"""Every Prometheus metric. No label takes its value from an event."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, get_args

import prometheus_client as prometheus
from prometheus_client import Counter, Gauge, Histogram, Summary
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.metrics import MetricWrapperBase

from rerank_worker.config import Settings
from rerank_worker.observability.summaries import Measures
from rerank_worker.service.reloading import Reloader, Result

# The buckets run from 10 µs to 50 s, in steps of 1, 2.5 and 5 for each power of ten.
_SECONDS_BUCKETS = tuple(float(f"{step}e{power}") for power in range(-5, 2) for step in (1, 2.5, 5))
_SHARE_BUCKETS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 1.0)
# The series with these labels start at zero, or Prometheus would miss their first increase.
_ERROR_CODES = (
    "invalid_json",
    "invalid_record",
    "unknown_schema",
    "invalid_event",
    "unknown_profile",
    "too_large",
    "internal_error",
)
_STATUSES = (200, 400, 500, 503)


def _by_labels[M: MetricWrapperBase](metric: M) -> Callable[..., M]:
    """Returns a function from label values to the metric's series, which it creates at zero.

    Finding a series by its labels costs more than updating it, so each is found only once.
    """
    return cache(metric.labels)


class Metrics:
    """The registry of a worker or a server, and the methods that count into it.

    A worker takes its figures from metric events once those are delivered, and only if `enabled`.
    Its session writes `lag`: the offsets left to serve, by topic and partition.
    """

    def __init__(self, settings: Settings, enabled: bool) -> None:
        self.lag: dict[tuple[str, int], int] = {}
        self._enabled = enabled
        self._reloader: Reloader | None = None
        # The names of each profile's own rules, as opposed to those that come with a request.
        self._own_rules: dict[str, set[str]] = {}
        self._unknown_items = 0

        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        self._registry.register(self)
        self._define_worker_metrics()
        self._define_record_metrics()
        self._define_experiment_metrics()
        self._define_reload_metrics()
        self._responses = self._counter("rerank_http_responses", "Answers of /rerank.", ["status"])

        for outcome in ("rejected", "skipped"):
            self._records(outcome, "")
        for code in _ERROR_CODES:
            self._dead_letters(code)
        for result in get_args(Result):
            self._reloads(result)
        self._start_profile_series(settings)

    def _define_worker_metrics(self) -> None:
        registry = self._registry
        self.rebalances = Counter("rerank_rebalances", "Assignments received.", registry=registry)
        self.restarts = Counter(
            "rerank_restarts", "Reconnections after a fault.", registry=registry
        )
        self.truncations = Counter(
            "rerank_truncations", "Times that an input lost records.", registry=registry
        )
        self._ready = Gauge("rerank_ready", "1 while /readyz passes.", registry=registry)
        self._age = self._histogram("rerank_record_age_seconds", "A record's age when served.")
        self._delivery = self._histogram("rerank_delivery_seconds", "Time to deliver outputs.")

    def _define_record_metrics(self) -> None:
        self._records = self._counter("rerank_records", "Records served.", ["outcome", "profile"])
        self._dead_letters = self._counter("rerank_dead_letters", "Records rejected.", ["code"])
        self._warnings = self._counter("rerank_warnings", "Warnings on lists.", ["code"])
        self._rule_candidates = self._counter(
            "rerank_rule_candidates", "Candidates excluded or blocked.", ["profile", "rule"]
        )
        self._duration = _by_labels(
            self._histogram("rerank_duration_seconds", "Time to rerank a list.", ["profile"])
        )
        self._relevance_kept = _by_labels(
            self._histogram(
                "rerank_relevance_kept", "Share of the relevance kept.", ["profile"], _SHARE_BUCKETS
            )
        )
        self._diversity = Measures(
            "rerank_diversity",
            "Diversity measures of lists, before and after.",
            ["profile", "stage"],
        )
        self._registry.register(self._diversity)

    def _define_experiment_metrics(self) -> None:
        self._variant_lists = self._counter(
            "rerank_variant_lists", "Lists by variant.", ["experiment", "variant"]
        )
        self._variant_measures = Measures(
            "rerank_variant",
            "Measures of the lists of each variant of an experiment.",
            ["experiment", "variant"],
        )
        self._registry.register(self._variant_measures)
        self._shadows = self._counter(
            "rerank_shadows", "Shadow rankings.", ["profile", "shadow", "outcome"]
        )
        self._shadow_overlap = _by_labels(
            Summary(
                "rerank_shadow_overlap",
                "Overlap with the list served.",
                ["profile", "shadow"],
                registry=self._registry,
            )
        )

    def _define_reload_metrics(self) -> None:
        self._reloads = self._counter("rerank_reloads", "Reloads, by how they ended.", ["result"])
        self._config_stale = Gauge(
            "rerank_config_stale",
            "1 while a change to the files is not in force.",
            registry=self._registry,
        )

    def _counter(self, name: str, description: str, labels: list[str]) -> Callable[..., Counter]:
        """Registers a counter that has labels, and returns the function that finds its series."""
        return _by_labels(Counter(name, description, labels, registry=self._registry))

    def _histogram(
        self,
        name: str,
        description: str,
        labels: Sequence[str] = (),
        buckets: Sequence[float] = _SECONDS_BUCKETS,
    ) -> Histogram:
        return Histogram(name, description, labels, registry=self._registry, buckets=buckets)

    def _start_profile_series(self, settings: Settings) -> None:
        """Starts the series of each profile, rule and variant at zero, and notes the rules' names.

        Old names stay known, as lists that were made under them may still be on their way.
        """
        for name, profile in (settings.profiles | settings.variant_profiles()).items():
            self._records("ok", name)
            self._own_rules[name] = {*self._own_rules.get(name, ()), *profile.rule_names()}
            for rule in profile.rule_names():
                self._rule_candidates(name, rule)
        for name, experiment in settings.experiments.items():
            for variant in experiment.variants:
                self._variant_lists(name, variant)

    def start_response_series(self) -> None:
        """Starts the series of the usual HTTP statuses at zero. Only `serve` has them."""
        for status in _STATUSES:
            self._responses(status)

    def follow(self, reloader: Reloader) -> None:
        """Reports on the reloads and the catalog of a reloader, which must have started."""
        self._reloader = reloader
        reloader.before_switch = self._start_profile_series
        reloader.on_result = self._count_reload

    def _count_reload(self, result: Result) -> None:
        self._reloads(result).inc()
        self._config_stale.set(result != "ok")

    def count_response(self, status: int) -> None:
        self._responses(int(status)).inc()

    def count_delivery(self, events: list[dict[str, Any]], seconds: float) -> None:
        """Counts a delivery that took `seconds`, and the metric events of its records."""
        if self._enabled and events:
            self._delivery.observe(seconds)
            for event in events:
                self.count_event(event)

    def count_event(self, event: dict[str, Any]) -> None:
        """Counts the figures of one metric event."""
        outcome = event["outcome"]
        profile = event.get("profile") or ""
        self._records(outcome, profile).inc()
        if event.get("age_ms") is not None:
            self._age.observe(event["age_ms"] / 1e3)
        if outcome == "rejected":
            self._dead_letters(event["error"]["code"]).inc()
        if outcome != "ok":
            return

        seconds = event["rerank_us"] / 1e6
        self._duration(profile).observe(seconds)
        relevance_kept = event.get("relevance_kept")
        if relevance_kept is not None:
            self._relevance_kept(profile).observe(relevance_kept)
        self._unknown_items += event.get("unknown_items", 0)
        for code in event["warnings"]:
            self._warnings(code).inc()
        for rule, candidates in (event.get("rules") or {}).items():
            is_own = rule in self._own_rules.get(profile, ())
            self._rule_candidates(profile, rule if is_own else "request").inc(candidates)
        for stage in ("before", "after"):
            self._diversity.observe((profile, stage), event.get(stage) or {})

        experiment = event.get("experiment")
        if experiment is not None:
            self._variant_lists(experiment, profile).inc()
            measures = {"relevance_kept": relevance_kept, "seconds": seconds}
            measures |= event.get("after") or {}
            self._variant_measures.observe((experiment, profile), measures)

        if shadow := event.get("shadow"):
            shadow_outcome = "failed" if "error" in shadow else "ok"
            self._shadows(profile, shadow["profile"], shadow_outcome).inc()
            if shadow.get("overlap") is not None:
                self._shadow_overlap(profile, shadow["profile"]).observe(shadow["overlap"])

    def exposition(self, ready: bool) -> bytes:
        """Returns the text of /metrics."""
        self._ready.set(ready)
        return prometheus.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yields the series that come and go with partitions and the catalog, at each scrape."""
        lag = GaugeMetricFamily(
            "rerank_lag", "Offsets left to serve.", labels=("topic", "partition")
        )
        for (topic, partition), offsets in self.lag.items():
            lag.add_metric((topic, str(partition)), offsets)
        yield lag
        if self._reloader is None:
            return
        if catalog := self._reloader.handler.catalog:
            yield GaugeMetricFamily("rerank_catalog_items", "Items held.", catalog.size)
            yield CounterMetricFamily("rerank_unknown_items", "Ids not held.", self._unknown_items)
        if follower := self._reloader.loaded.follower:
            yield CounterMetricFamily("rerank_catalog_skipped", "Bad records.", follower.skipped)
            yield GaugeMetricFamily(
                "rerank_catalog_bad_items", "Items whose last record was bad.", follower.bad_items
            )
            yield GaugeMetricFamily("rerank_catalog_age_seconds", "Staleness.", follower.age_s)
