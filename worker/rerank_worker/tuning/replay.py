"""Ranks the dataset's events under some settings, with the worker's own code."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter_ns

import numpy as np

from rerank_worker.config.profile import Profile
from rerank_worker.errors import InputError
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.request import Request
from rerank_worker.ranking.native.jit import Array
from rerank_worker.service.handler import Handler
from rerank_worker.tuning.dataset import Dataset, Query
from rerank_worker.tuning.metrics import Evaluator, list_metrics
from rerank_worker.tuning.space import Setting

# Hands back the queries one by one, and shows how far they have got under a title.
Progress = Callable[[Sequence[Query], str], Iterable[Query]]
UNFILLED = -1


@dataclass(eq=False)
class Trial:
    """What one setting did with every query."""

    setting: Setting
    values: Array  # a row for each query, and a column for each of `list_metrics`
    picks: Array  # every query's rows, each in its `slots`
    nanoseconds: Array
    refusal: str | None = None  # why the worker would reject one of the events

    def rows(self, query: Query) -> Array:
        rows = self.picks[query.slots]
        return rows.compress(rows != UNFILLED)

    @property
    def microseconds(self) -> float:
        """The median, which a busy machine or a kernel's first use hardly moves."""
        return float(np.median(self.nanoseconds)) / 1000


@dataclass(frozen=True)
class Replay:
    dataset: Dataset
    handler: Handler
    name: str  # the profile's
    top: int  # how many items the first screen holds
    progress: Progress

    @property
    def profile(self) -> Profile:
        return self.handler.settings.profiles[self.name]

    @property
    def columns(self) -> list[str]:
        """Those of a trial's `values`."""
        return list(list_metrics(self.profile, self.top))

    def requests(self, setting: Setting) -> Callable[[Query], Request]:
        """A function that makes a query ready to rank under the setting, or raises `InputError`."""
        profile = CompiledProfile(self.name, setting.profile)

        def request(query: Query) -> Request:
            event = query.with_exclusions_only() if setting.only_exclusions else query.event
            return Request(event, profile, self.handler.catalog, self.handler.settings)

        return request

    def run(self, settings: Sequence[Setting], title: str) -> list[Trial]:
        queries, columns = self.dataset.queries, self.columns
        trials = {self._empty_trial(setting): self.requests(setting) for setting in settings}
        for number, query in enumerate(self.progress(queries, title) if trials else ()):
            evaluator = None
            for trial, request_for in trials.items():
                if trial.refusal:
                    continue
                began = perf_counter_ns()
                try:
                    request = request_for(query)
                except InputError as error:
                    trial.refusal = refusal(error)
                    continue
                selection, measures = request.run()
                trial.nanoseconds[number] = perf_counter_ns() - began
                evaluator = evaluator or Evaluator(request, self.profile, self.top)
                values = evaluator.evaluate(selection.rows, measures)
                trial.values[number] = [values[name] for name in columns]
                trial.picks[query.slots][: len(selection.rows)] = selection.rows
        return list(trials)

    def _empty_trial(self, setting: Setting) -> Trial:
        count = len(self.dataset.queries)
        values = np.full((count, len(self.columns)), np.nan)
        picks = np.full(self.dataset.slots, UNFILLED, np.int32)
        return Trial(setting, values, picks, np.zeros(count, np.float32))


def refusal(error: InputError) -> str:
    return f"the worker would reject an event ({error})"
