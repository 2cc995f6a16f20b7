"""A whole study: from recorded events to trials and a recommendation."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.service.handler import Handler
from rerank_worker.tuning import diagnostics
from rerank_worker.tuning.cohort import Cohort, Estimate
from rerank_worker.tuning.dataset import Record, load_dataset
from rerank_worker.tuning.errors import TuningError
from rerank_worker.tuning.goal import Goal
from rerank_worker.tuning.metrics import EXPOSURE, Metric, list_metrics
from rerank_worker.tuning.options import StudyOptions
from rerank_worker.tuning.replay import Progress, Replay, Trial
from rerank_worker.tuning.search import GridSearch
from rerank_worker.tuning.space import SearchSpace

FEWEST_LABELLED = 10  # events in each half, unless most of them have labels


@dataclass(frozen=True)
class Study:
    replay: Replay
    metrics: dict[str, Metric]  # those that the events have data for
    choosing: Goal
    held_out: Goal  # the same, on the users that had no say
    everyone: Cohort
    trials: list[Trial]
    eligible: list[Trial]  # those that could be recommended, if they kept the floor
    current: Trial | None
    warnings: list[str]
    not_tried: list[str]

    @property
    def baseline(self) -> Trial:
        return self.choosing.baseline

    @property
    def is_split(self) -> bool:
        return self.held_out.cohort.users < self.everyone.users

    @cached_property
    def recommended(self) -> Trial | None:
        return self.choosing.best(self.eligible)

    @cached_property
    def featured(self) -> Trial:
        """The recommendation, or failing that the trial that comes nearest to the floor."""
        return self.recommended or max(self.eligible, key=self.choosing.kept_lower_bound)

    @cached_property
    def frontier(self) -> list[Trial]:
        return self.held_out.frontier(self.eligible)

    def change(self, trial: Trial, name: str, reference: Trial | None = None) -> Estimate:
        """On the held-out users, from score order unless there is another `reference`."""
        return self.held_out.cohort.change(trial, reference or self.baseline, name)


def run_study(
    options: StudyOptions,
    records: Iterable[Record],
    handler: Handler,
    progress: Progress,
    on_broken: Callable[[str], None],
) -> Study:
    profile = handler.settings.profiles[options.profile]
    space, metrics = SearchSpace(profile), list_metrics(profile, options.top) | EXPOSURE
    plain, ruled = space.score_order(), space.rules_alone()
    checked_by = CompiledProfile(options.profile, ruled.profile)
    dataset = load_dataset(records, options.limit, handler, checked_by, on_broken)
    replay = Replay(dataset, handler, options.profile, options.top, progress)

    # Score order keeps only exclusions, so where there is more to keep it cannot be recommended.
    constrained = ruled.profile.version() != plain.profile.version()
    constrained |= bool(dataset.rule_types - {"exclude"})
    fixed = replay.run([plain, *[ruled] * constrained, space.current()], "Measuring score order")
    baseline, current = fixed[0], fixed[-1]
    choosing, held_out, everyone = (
        Cohort(dataset, included, replay.columns)
        for included in (*dataset.halves(), np.ones(len(dataset.queries), np.bool_))
    )
    if any(math.isnan(half.means(baseline)[options.maximize]) for half in (choosing, held_out)):
        raise TuningError(_nothing_to_measure(options.maximize))
    relevance, few_labels = _relevance_metric(baseline, (choosing, held_out))
    sign = metrics[options.maximize].sign
    goal = Goal(choosing, baseline, relevance, options.floor, options.maximize, sign)

    space.full_budget = _total_similarity(choosing, baseline)
    space.relevance_ranges, unscaled = diagnostics.relevance_ranges(replay, space, choosing.queries)
    search = GridSearch(replay, space, goal, options.strategies)
    trials = [trial for trial in fixed if not trial.refusal] + search.run()

    warnings = [diagnostics.weak_features(replay, plain), few_labels, *dataset.notes(replay.name)]
    if current.refusal:
        warnings.append(f"The current profile cannot be compared: {current.refusal}.")
    not_tried = [unscaled, *(f"Not tried, {what}: {why}." for what, why in search.left_out.items())]
    if not profile.objectives and any("objectives" in q.event.candidates for q in dataset.queries):
        not_tried.append("Not tried, the events' objectives: give them weights in the profile.")
    means = held_out.means(baseline)
    return Study(
        replay=replay,
        metrics={name: metric for name, metric in metrics.items() if not math.isnan(means[name])},
        choosing=goal,
        held_out=replace(goal, cohort=held_out),
        everyone=everyone,
        trials=trials,
        eligible=[t for t in trials[constrained:] if t is not current or not options.strategies],
        current=None if current.refusal else current,
        warnings=list(filter(None, warnings)),
        not_tried=list(filter(None, not_tried)),
    )


def _relevance_metric(baseline: Trial, halves: Iterable[Cohort]) -> tuple[str, str | None]:
    """nDCG if the labels are enough to go by, and a warning if there are some but too few."""
    enough, labelled = True, 0
    for half in halves:
        count = sum(any(g > 0 for g in (q.event.labels or {}).values()) for q in half.queries)
        enough &= count >= min(FEWEST_LABELLED, len(half.queries) / 2)
        enough &= half.means(baseline)["ndcg"] > 0
        labelled += count
    if enough or not labelled:
        return "ndcg" if enough else "relevance_kept", None
    why = "Too few events have labels, or too few labels name an item near the top"
    return "relevance_kept", f"{why}, so relevance goes by the scores and not by what users liked."


def _total_similarity(cohort: Cohort, baseline: Trial) -> float:
    """Roughly the sum of similarities in a list in score order, which is what `budget` limits."""
    pairs = np.mean([math.comb(len(baseline.rows(query)), 2) for query in cohort.queries])
    return float(pairs * np.fmax(1 - cohort.means(baseline)["ild"], 0))


def _nothing_to_measure(metric: str) -> str:
    similar = "two or more items with categories, embeddings or another source of similarity"
    needs = {"distinct_n": "items with text", "self_bleu": "two or more items with text"}
    needs |= dict.fromkeys(("ranked_ild", "top_ild", "ild", "max_similarity"), similar)
    needs |= dict.fromkeys(("coverage", "entropy", "gini"), "items with categories")
    need = needs.get(metric, "items with a value for it")
    return f"cannot measure {metric}: it needs lists of {need}, from the events or a [catalog]"
