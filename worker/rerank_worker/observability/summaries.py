"""A Prometheus summary that takes all the measures of a list at once.

prometheus-client's own takes two locks for each figure, and a list has a dozen: 5 µs, where a
short list takes 90. Only the event loop adds to this one, so it needs none.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from prometheus_client.core import Metric, SummaryMetricFamily

_Totals = dict[str, tuple[int, float]]  # each measure's count and sum


class Measures:
    def __init__(self, name: str, description: str, labels: list[str]) -> None:
        self._family = name, description
        self._labels = [*labels, "measure"]
        self._totals: dict[tuple[str, ...], _Totals] = defaultdict(dict)

    def observe(self, labels: tuple[str, ...], figures: Mapping[str, float | None]) -> None:
        totals = self._totals[labels]
        for measure, figure in figures.items():
            if figure is not None:
                count, total = totals.get(measure, (0, 0.0))
                totals[measure] = count + 1, total + figure

    def collect(self) -> Iterator[Metric]:
        family = SummaryMetricFamily(*self._family, labels=self._labels)
        for labels, totals in self._totals.copy().items():  # a scrape may be on another thread
            for measure, (count, total) in totals.copy().items():
                family.add_metric((*labels, measure), count, total)
        yield family
