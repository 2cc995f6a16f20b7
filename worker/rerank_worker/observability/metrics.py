"""Every Prometheus metric. No label takes its value from an event."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, get_args

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from rerank_worker.config import Settings
from rerank_worker.observability.summaries import Measures
from rerank_worker.service.reloading import Reloader, Result

_SECONDS = tuple(float(f"{step}e{power}") for power in range(-5, 2) for step in (1, 2.5, 5))
_SHARES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 1.0)
_ERROR_CODES = ("invalid_json", "invalid_event", "unknown_profile", "too_large", "internal_error")
_STATUSES = (200, 400, 500, 503)


class Metrics:
    """Figures are taken from metric events once those are delivered, and only if `enabled`."""

    def __init__(self, settings: Settings, enabled: bool) -> None:
        self.lag: dict[tuple[str, int], int] = {}
        self._reloader: Reloader | None = None
        self._own_rules: dict[str, set[str]] = {}
        self._enabled, self._unknown_ids = enabled, 0

        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)
        counter = partial(prometheus.Counter, registry=registry)
        histogram = partial(prometheus.Histogram, registry=registry, buckets=_SECONDS)
        self.rebalances = counter("rerank_rebalances", "Assignments received.")
        self.restarts = counter("rerank_restarts", "Reconnections after a fault.")
        self._ready = prometheus.Gauge("rerank_ready", "1 while /readyz passes.", registry=registry)
        self._age = histogram("rerank_record_age_seconds", "A record's age when served.")
        self._delivery = histogram("rerank_delivery_seconds", "Time to deliver outputs.")
        records = counter("rerank_records", "Records served.", ["outcome", "profile"])
        errors = counter("rerank_dead_letters", "Records rejected.", ["code"])
        warnings = counter("rerank_warnings", "Warnings on lists.", ["code"])
        rules = counter(
            "rerank_rule_candidates", "Candidates excluded or blocked.", ["profile", "rule"]
        )
        duration = histogram("rerank_duration_seconds", "Time to rerank a list.", ["profile"])
        kept = histogram(
            "rerank_relevance_kept", "Share of the relevance kept.", ["profile"], buckets=_SHARES
        )
        self._diversity = Measures(
            "rerank_diversity",
            "Diversity measures of lists, before and after.",
            ["profile", "stage"],
        )
        registry.register(self._diversity)
        lists = counter("rerank_variant_lists", "Lists by variant.", ["experiment", "variant"])
        self._variant = Measures(
            "rerank_variant",
            "Measures of the lists of each variant of an experiment.",
            ["experiment", "variant"],
        )
        registry.register(self._variant)
        shadows = counter("rerank_shadows", "Shadow rankings.", ["profile", "shadow", "outcome"])
        overlap = prometheus.Summary(
            "rerank_shadow_overlap",
            "Overlap with the list served.",
            ["profile", "shadow"],
            registry=registry,
        )
        reloads = counter("rerank_reloads", "Reloads, by how they ended.", ["result"])
        self._stale = prometheus.Gauge(
            "rerank_config_stale",
            "1 while a change to the files is not in force.",
            registry=registry,
        )
        responses = counter("rerank_http_responses", "Answers of /rerank.", ["status"])
        # Finding a series by its labels costs more than updating it, so each is found once.
        self._records, self._errors = cache(records.labels), cache(errors.labels)
        self._warnings, self._duration = cache(warnings.labels), cache(duration.labels)
        self._kept, self._rules = cache(kept.labels), cache(rules.labels)
        self._variant_lists = cache(lists.labels)
        self._shadows, self._overlap = cache(shadows.labels), cache(overlap.labels)
        self._reloads, self._responses = reloads.labels, cache(responses.labels)
        # Series start at zero, or Prometheus would miss their first increase.
        for outcome in "rejected", "skipped":
            self._records(outcome, "")
        for code in _ERROR_CODES:
            self._errors(code)
        for result in get_args(Result):
            self._reloads(result)
        self._learn_names(settings)

    def _learn_names(self, settings: Settings) -> None:
        """Old names stay known, as lists that were made under them may still be on their way."""
        for name, profile in (settings.profiles | settings.variant_profiles()).items():
            self._records("ok", name)
            self._own_rules[name] = {*self._own_rules.get(name, ()), *profile.rule_names()}
            for rule in profile.rule_names():
                self._rules(name, rule)
        for name, experiment in settings.experiments.items():
            for variant in experiment.variants:
                self._variant_lists(name, variant)

    def follow(self, reloader: Reloader) -> None:
        """Reports on its reloads and its catalog. It must have started."""
        self._reloader = reloader
        reloader.before_switch, reloader.on_result = self._learn_names, self._reloaded

    def _reloaded(self, result: Result) -> None:
        self._reloads(result).inc()
        self._stale.set(result != "ok")

    def expect_responses(self) -> None:
        for status in _STATUSES:
            self._responses(status)

    def responded(self, status: int) -> None:
        self._responses(int(status)).inc()

    def delivered(self, events: list[dict[str, Any]], seconds: float) -> None:
        if self._enabled and events:
            self._delivery.observe(seconds)
            for event in events:
                self.count(event)

    def count(self, event: dict[str, Any]) -> None:
        outcome, profile = event["outcome"], event.get("profile") or ""
        self._records(outcome, profile).inc()
        if event.get("age_ms") is not None:
            self._age.observe(event["age_ms"] / 1e3)
        if outcome == "rejected":
            self._errors(event["error"]["code"]).inc()
        if outcome != "ok":
            return
        self._duration(profile).observe(event["rerank_us"] / 1e6)
        if (kept := event.get("relevance_kept")) is not None:
            self._kept(profile).observe(kept)
        self._unknown_ids += event.get("unknown_items", 0)
        for code in event["warnings"]:
            self._warnings(code).inc()
        for name, count in (event.get("rules") or {}).items():
            is_own = name in self._own_rules.get(profile, ())
            self._rules(profile, name if is_own else "request").inc(count)
        for stage in "before", "after":
            self._diversity.observe((profile, stage), event.get(stage) or {})
        if (experiment := event.get("experiment")) is not None:
            self._variant_lists(experiment, profile).inc()
            measures = {"relevance_kept": kept, "seconds": event["rerank_us"] / 1e6}
            self._variant.observe((experiment, profile), measures | (event.get("after") or {}))
        if shadow := event.get("shadow"):
            self._shadows(profile, shadow["profile"], "failed" if "error" in shadow else "ok").inc()
            if shadow.get("overlap") is not None:
                self._overlap(profile, shadow["profile"]).observe(shadow["overlap"])

    def exposition(self, ready: bool) -> bytes:
        """The text of /metrics."""
        self._ready.set(ready)
        return prometheus.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """The series that come and go with partitions and the catalog, read at each scrape."""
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
            yield CounterMetricFamily("rerank_unknown_items", "Ids not held.", self._unknown_ids)
        if follower := self._reloader.loaded.follower:
            yield CounterMetricFamily("rerank_catalog_skipped", "Bad records.", follower.skipped)
            yield GaugeMetricFamily("rerank_catalog_age_seconds", "Staleness.", follower.age_s)
