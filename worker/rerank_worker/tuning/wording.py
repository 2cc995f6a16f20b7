"""A study's outcome in words, for the terminal, the report and recommended.toml alike."""

import math

from rerank_worker.tuning.cohort import Estimate
from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.study import Study

_RARELY = 0.1  # of the lists


def number(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.3f}" if abs(value) < 10 else f"{value:,.1f}"


def percent(change: float) -> str:
    return "–" if math.isnan(change) else f"{change:+z.1%}"


def share(value: float) -> str:
    """A limit as the user gave it, such as 98% or 96.5%."""
    return f"{100 * value:.6g}%"


def interval(change: Estimate) -> str:
    """Nothing where resamples cannot differ, as with one user: that is no sign of certainty."""
    return f"{percent(change.low)} to {percent(change.high)}" if change.low < change.high else ""


def headline_metrics(study: Study) -> list[str]:
    """What a setting gains, and last what it costs."""
    objectives = [name for name in study.metrics if name.startswith("objective:")]
    names = ["top_ild", study.held_out.metric, "coverage", *objectives, study.held_out.relevance]
    return [name for name in dict.fromkeys(names) if name in study.metrics]


def references(study: Study) -> dict[str, Trial]:
    """What the recommendation is compared with."""
    current = {"the current profile": study.current} if study.current else {}
    return {"score order": study.baseline, **current}


def basis(study: Study) -> str:
    events, users = len(study.everyone.queries), study.everyone.users
    tried = f"{len(study.trials):,} settings on {events:,} events from {users:,} users"
    if not study.is_split:
        return f"{tried}."
    choosing, held_out = study.choosing.cohort.users, study.held_out.cohort.users
    return f"{tried}: chosen on {choosing:,} users, measured on the other {held_out:,}."


def outcome(study: Study, trial: Trial) -> list[str]:
    """The recommendation, and what it changes."""
    lines = [f"Recommended: {trial.setting.label}"]
    for title, reference in references(study).items():
        lines.append(f"Against {title}:")
        for name in headline_metrics(study):
            before, after = (study.held_out.cohort.means(t)[name] for t in (reference, trial))
            change = study.change(trial, name, reference)
            lines.append(
                f"  {study.metrics[name].title} ({name}) {number(before)} -> {number(after)}: "
                + percent(change.value)
                + (f" (95% interval {interval(change)})" if interval(change) else "")
            )
    return lines


def warnings(study: Study) -> list[str]:
    goal, trial, found = study.held_out, study.recommended, []
    if trial and study.choosing.value(trial) <= study.choosing.value(study.baseline):
        found.append(
            f"No setting that surely keeps {share(goal.floor)} of relevance does better than score "
            "order. Lower --min-relevance, or record more events."
        )
    elif trial and (changed := goal.cohort.means(trial)["top_changed"]) < _RARELY:
        found.append(
            f"Few users will notice: the top {study.replay.top} gets a new item in only "
            f"{changed:.0%} of lists."
        )
    if trial and round(goal.kept(trial), 9) < goal.floor:
        by_chance = 1 + study.change(trial, goal.relevance).high >= goal.floor
        found.append(
            f"For the users it was measured on, it keeps {goal.kept(trial):.1%} of relevance. "
            f"That is under the {share(goal.floor)} asked for, "
            f"{'which may be chance' if by_chance else 'by more than chance'}. "
            "More events make the choice surer."
        )
    return found + study.warnings


def shortfall(study: Study) -> str:
    """Why there is no recommendation."""
    goal = study.choosing
    cause = (
        "the rules or objectives cost too much before any variety is added"
        if study.baseline not in study.eligible and goal.floor <= 1
        else "that is more than score order itself has"
    )
    return f"no setting safely keeps {share(goal.floor)} of score order's relevance: {cause}"


def reachable_floor(study: Study) -> str:
    """The flag that would give a recommendation."""
    most = study.choosing.kept_lower_bound(study.featured)
    return f"--min-relevance {max(math.floor(100 * most), 0) / 100:g}"
