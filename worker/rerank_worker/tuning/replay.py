"""Runs settings over the traffic, by the same jobs as the worker runs."""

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
from rerank_worker.tuning.metrics import Judge, list_metrics
from rerank_worker.tuning.space import Setting
from rerank_worker.tuning.traffic import Case, Traffic

# Hands back the cases one by one, and shows how far they have got under a title.
Progress = Callable[[Sequence[Case], str], Iterable[Case]]
UNFILLED = -1


@dataclass(eq=False)
class Trial:
    setting: Setting
    figures: Array  # a row for each case, and a column for each of `list_metrics`
    picks: Array  # every case's rows, each in its `slots`
    nanoseconds: Array
    refusal: str | None = None  # why the worker would reject one of the events

    def rows(self, case: Case) -> Array:
        rows = self.picks[case.slots]
        return rows.compress(rows != UNFILLED)

    @property
    def microseconds(self) -> float:
        """The median, which a busy machine or a kernel's first use hardly moves."""
        return float(np.median(self.nanoseconds)) / 1000


@dataclass(frozen=True)
class Replay:
    traffic: Traffic
    handler: Handler
    name: str
    progress: Progress

    @property
    def profile(self) -> Profile:
        return self.handler.settings.profiles[self.name]

    def request(self, case: Case, compiled: CompiledProfile) -> Request:
        return Request(case.event, compiled, self.handler.catalog, self.handler.settings)

    def run(self, settings: Sequence[Setting], title: str) -> list[Trial]:
        trials = [self._blank(setting) for setting in settings]
        compiled_profiles = [CompiledProfile(self.name, setting.profile) for setting in settings]
        for number, case in enumerate(self.progress(self.traffic.cases, title) if trials else ()):
            judge = None
            for trial, compiled in zip(trials, compiled_profiles, strict=True):
                if trial.refusal:
                    continue
                began = perf_counter_ns()
                try:
                    request = self.request(case, compiled)
                except InputError as error:
                    trial.refusal = f"an event is too large for it ({error})"
                    continue
                selection, measures = request.run()
                trial.nanoseconds[number] = perf_counter_ns() - began
                judge = judge or Judge(request, self.profile)
                trial.figures[number] = judge.figures(selection.rows, measures)
                trial.picks[case.slots][: len(selection.rows)] = selection.rows
        return trials

    def _blank(self, setting: Setting) -> Trial:
        count = len(self.traffic.cases)
        figures = np.full((count, len(list_metrics(self.profile))), np.nan)
        picks = np.full(self.traffic.slots, UNFILLED, np.int32)
        return Trial(setting, figures, picks, np.zeros(count, np.float32))
