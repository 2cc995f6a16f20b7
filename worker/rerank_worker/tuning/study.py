"""A whole study: from recorded events to trials and a recommendation."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rerank_worker.config.profile import Profile
from rerank_worker.errors import ConfigError
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.service.handler import Handler
from rerank_worker.tuning.cohort import Cohort, Estimate
from rerank_worker.tuning.errors import TuningError
from rerank_worker.tuning.goal import Goal
from rerank_worker.tuning.metrics import EXPOSURE, RELEVANCE, Metric, list_metrics
from rerank_worker.tuning.replay import Progress, Replay, Trial
from rerank_worker.tuning.space import Space
from rerank_worker.tuning.sweep import Sweep
from rerank_worker.tuning.traffic import Record, gather

FEWEST_LABELLED = 10  # events in each half, unless most of them have labels


@dataclass(frozen=True)
class Question:
    profile: str = "default"
    floor: float = 0.98
    maximize: str = "ild"
    strategies: tuple[str, ...] = ()  # none means all that the events support
    limit: int = 2000

    def check(self, profiles: dict[str, Profile]) -> None:
        if self.profile not in profiles:
            raise ConfigError(f"--profile: {self.profile!r} is not one of {', '.join(profiles)}")
        if not 0 <= self.floor <= 2:
            raise ConfigError("--min-relevance is a share of score order's, such as 0.98")
        profile = profiles[self.profile]
        goals = [name for name in list_metrics(profile) | EXPOSURE if name not in RELEVANCE]
        if self.maximize not in goals:
            raise ConfigError(f"--maximize: {self.maximize!r} is not one of {', '.join(goals)}")
        known = Space(profile).strategies()
        if unknown := [name for name in self.strategies if name not in known]:
            raise ConfigError(f"--strategies: {unknown[0]!r} is not one of {', '.join(known)}")


@dataclass(frozen=True)
class Study:
    replay: Replay
    metrics: dict[str, Metric]  # those that the events have data for
    choosing: Goal
    reported: Goal  # the same, on the users that had no say
    everyone: Cohort
    trials: list[Trial]
    eligible: list[Trial]  # those that keep the profile's rules
    current: Trial | None
    recommended: Trial | None
    notes: list[str]

    @property
    def baseline(self) -> Trial:
        return self.choosing.baseline

    @cached_property
    def frontier(self) -> list[Trial]:
        return self.reported.frontier(self.eligible)

    @cached_property
    def estimates(self) -> dict[Trial, dict[str, Estimate]]:
        return {trial: self.reported.cohort.estimates(trial) for trial in self.trials}

    def against_score_order(self, trial: Trial, name: str) -> Estimate:
        return self.reported.cohort.paired_ratio(trial, self.baseline, name)


def conduct(
    question: Question,
    records: Iterable[Record],
    handler: Handler,
    progress: Progress,
    on_broken: Callable[[str], None],
) -> Study:
    profile = handler.settings.profiles[question.profile]
    space, metrics = Space(profile), list_metrics(profile) | EXPOSURE
    plain, ruled = space.score_order(), space.ruled_order()
    compiled = CompiledProfile(question.profile, plain.profile)
    traffic = gather(records, question.limit, handler, compiled, on_broken)
    replay = Replay(traffic, handler, question.profile, progress)

    constrained = ruled.profile.version() != plain.profile.version()
    fixed = replay.run([plain, *[ruled] * constrained, space.current()], "Measuring score order")
    baseline, current = fixed[0], None if fixed[-1].refusal else fixed[-1]
    choosers, held_out, everyone = (
        Cohort(traffic, included, list(list_metrics(profile)))
        for included in (*traffic.halves(), np.ones(len(traffic.cases), np.bool_))
    )
    if any(math.isnan(half.means(baseline)[question.maximize]) for half in (choosers, held_out)):
        raise TuningError(_nothing_to_measure(question.maximize))
    relevance, notes = _relevance(baseline, (choosers, held_out))
    sign = metrics[question.maximize].sign
    goal = Goal(choosers, baseline, relevance, question.floor, question.maximize, sign)

    space.full_budget = _similarity_spent(choosers, baseline)
    sweep = Sweep(replay, space, goal, question.strategies)
    trials = [trial for trial in fixed if not trial.refusal] + sweep.run()
    eligible = trials[constrained:]
    notes += [f"Not tried, {what}: {why}." for what, why in sweep.left_out.items()]
    if not profile.objectives and any("objectives" in c.event.candidates for c in traffic.cases):
        notes.append("The events have objectives. Give them weights in the profile to tune those.")
    measured = {name for name, mean in held_out.means(baseline).items() if not math.isnan(mean)}
    return Study(
        replay,
        {name: metric for name, metric in metrics.items() if name in measured},
        goal,
        replace(goal, cohort=held_out),
        everyone,
        trials,
        eligible,
        current,
        goal.best(t for t in eligible if t is not current or not question.strategies),
        traffic.notes + notes,
    )


def _relevance(baseline: Trial, halves: Iterable[Cohort]) -> tuple[str, list[str]]:
    """nDCG, if the labels are enough to go by."""
    enough, labelled = True, 0
    for half in halves:
        count = sum(any(g > 0 for g in (case.event.labels or {}).values()) for case in half.cases)
        enough &= count >= min(FEWEST_LABELLED, len(half.cases) / 2)
        enough &= half.means(baseline)["ndcg"] > 0
        labelled += count
    if enough or not labelled:
        return "ndcg" if enough else "relevance_kept", []
    why = "Too few events have labels, or too few labels name an item near the top"
    return "relevance_kept", [f"{why}, so the floor is on relevance_kept and not on nDCG."]


def _similarity_spent(cohort: Cohort, baseline: Trial) -> float:
    """Roughly the sum of similarities in a list in score order, which is what `budget` limits."""
    pairs = np.mean([math.comb(len(baseline.rows(case)), 2) for case in cohort.cases])
    return float(pairs * np.fmax(1 - cohort.means(baseline)["ild"], 0))


def _nothing_to_measure(metric: str) -> str:
    needs = {
        "ild": "two or more items with categories, embeddings or another source of similarity",
        "distinct_n": "items with text",
        "self_bleu": "two or more items with text",
    }
    needs |= dict.fromkeys(("coverage", "entropy", "gini"), "items with categories")
    need = needs.get("ild" if metric == "max_similarity" else metric, "items with a value for it")
    return f"cannot measure {metric}: it needs lists of {need}, from the events or a [catalog]"
