"""Ranks the dataset's events under some settings, with the worker's own code."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter_ns

import numpy as np

from rerank_worker.config.budget import ALONE, Budget
from rerank_worker.config.profile import Profile
from rerank_worker.errors import InputError
from rerank_worker.formats.events import Event
from rerank_worker.pipeline.prepare import Prepared
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.rank import rank
from rerank_worker.ranking.native.jit import Array
from rerank_worker.service.batching import MAX_BATCH_ITEMS, cut, items_in
from rerank_worker.service.engine import Job
from rerank_worker.service.handler import Handler
from rerank_worker.tuning.dataset import Dataset, Query
from rerank_worker.tuning.metrics import Evaluator, list_metrics
from rerank_worker.tuning.space import Setting

# A progress display yields the queries one by one, and shows under a title how far they have got.
type Progress = Callable[[Sequence[Query], str], Iterable[Query]]

# This stands in a slot that a short list left empty.
UNFILLED = -1


@dataclass(eq=False)
class Trial:
    """What one setting did with every query.

    Attributes:
        values: A row for each query, and a column for each of `Replay.columns`.
        picks: All the lists end to end, as candidates' rows. A query's list is at its `slots`.
        nanoseconds: Each query's share of the time that its batch took to prepare and rank.
        refusal: Why the worker would reject one of the events, if it would. The trial stops there.
    """

    setting: Setting
    values: Array
    picks: Array
    nanoseconds: Array
    refusal: str | None = None

    def rows(self, query: Query) -> Array:
        """Returns the list that the query got, as its candidates' rows."""
        rows = self.picks[query.slots]
        return rows.compress(rows != UNFILLED)

    @property
    def microseconds(self) -> float:
        """Returns a list's median time, which a busy machine or a kernel's loading hardly moves."""
        return float(np.median(self.nanoseconds)) / 1000


@dataclass(frozen=True)
class Replay:
    """A dataset, with all that is needed to rank it under any setting.

    Attributes:
        name: The name of the profile that is being tuned.
        top: How many items the first screen holds.
    """

    dataset: Dataset
    handler: Handler
    name: str
    top: int
    progress: Progress

    @property
    def profile(self) -> Profile:
        """Returns the profile that is being tuned, as the user has it."""
        return self.handler.settings.profiles[self.name]

    @property
    def columns(self) -> list[str]:
        """Returns the names of the metrics in a trial's `values`."""
        return list(list_metrics(self.profile, self.top))

    def preparer(self, setting: Setting) -> Callable[[Query], Prepared]:
        """Returns a function that prepares one query for the setting, or raises `InputError`."""
        profile = self._compiled(setting)
        limits = self.handler.settings.limits
        return lambda query: self.handler.prepare([_event(query, setting)], profile, Budget(limits))

    def run(self, settings: Sequence[Setting], title: str) -> list[Trial]:
        """Ranks and measures every query under each setting, and returns the settings' trials.

        `title` heads the progress display.
        """
        if not settings:
            return []
        trials = [self._empty_trial(setting) for setting in settings]
        profiles = list(map(self._compiled, settings))
        numbered = enumerate(self.progress(self.dataset.queries, title))
        for batch in cut(numbered, lambda each: items_in(each[1].source), MAX_BATCH_ITEMS):
            # All the settings share a query's evaluator, which is made for the first that ranks it.
            evaluators: dict[int, Evaluator] = {}
            for trial, profile in zip(trials, profiles, strict=True):
                if not trial.refusal:
                    self._run_batch(batch, trial, profile, evaluators)
        return trials

    def _run_batch(
        self,
        batch: list[tuple[int, Query]],
        trial: Trial,
        profile: CompiledProfile,
        evaluators: dict[int, Evaluator],
    ) -> None:
        began = perf_counter_ns()
        events = [_event(query, trial.setting) for _, query in batch]
        lists = self.handler.serve(events, _ranked, ALONE, profile)
        nanoseconds = (perf_counter_ns() - began) / len(batch)
        columns = self.columns
        for (number, query), event, ranked in zip(batch, events, lists, strict=True):
            if isinstance(ranked, InputError):
                trial.refusal = describe_refusal(ranked)
                return
            if isinstance(ranked, Exception):
                raise ranked
            rows, figures = ranked
            if number not in evaluators:
                alone = self.handler.prepare([event], profile, Budget(self.handler.settings.limits))
                evaluators[number] = Evaluator(alone, query.event, self.profile, self.top)
            values = evaluators[number].evaluate(rows, figures)
            trial.values[number] = [values[name] for name in columns]
            trial.picks[query.slots][: len(rows)] = rows
            trial.nanoseconds[number] = nanoseconds

    def _compiled(self, setting: Setting) -> CompiledProfile:
        return CompiledProfile(self.name, setting.profile, self.handler.settings.types)

    def _empty_trial(self, setting: Setting) -> Trial:
        count = len(self.dataset.queries)
        values = np.full((count, len(self.columns)), np.nan)
        picks = np.full(self.dataset.slot_count, UNFILLED, np.int32)
        return Trial(setting, values, picks, np.zeros(count, np.float32))


def _event(query: Query, setting: Setting) -> Event:
    return query.with_exclusions_only() if setting.only_exclusions else query.source


def _ranked(prepared: Prepared, _jobs: Sequence[Job]) -> list[tuple[Array, list[float]]]:
    """Returns each event's picks and its row of `Measures.figures`."""
    selections, measures = rank(prepared)
    rows = [selection.rows for selection in selections]
    return list(zip(rows, measures.figures.tolist(), strict=True))


def describe_refusal(error: InputError) -> str:
    return f"the worker would reject an event ({error})"
