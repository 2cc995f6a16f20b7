"""The choice, explained in plain words."""

from functools import cached_property

from rerank_worker.tuning.goal import DEFAULT_METRIC
from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.study import Study
from rerank_worker.tuning.wording import percent, share

_SLIGHT = 0.01  # a smaller change is called slight
_UNCLEAR = "no clear change in"


class Reasons:
    """Reasons quote the choosing users' figures, since those are what decided."""

    def __init__(self, study: Study) -> None:
        self._study, self._goal = study, study.choosing
        self._title = study.metrics[self._goal.metric].title
        self._where = "For the users who decided the choice, it" if study.is_split else "It"

    def headline(self) -> str:
        """What switching would do, from where the user is today."""
        study, best = self._study, self._study.recommended
        if best is None:
            return "No setting can be recommended"
        today = study.current or study.baseline
        if best.setting.profile.version() == today.setting.profile.version():
            return "Keep the current settings"
        gain = "variety" if self._goal.metric == DEFAULT_METRIC else f"“{self._title}”"
        variety = self._amount(best, today, self._goal.metric)
        relevance = self._amount(best, today, self._goal.relevance)
        if variety == relevance == _UNCLEAR:
            return "The best setting is not clearly different from the current one"
        return f"Switch for {variety} {gain} and {relevance} relevance"

    def _amount(self, trial: Trial, reference: Trial, name: str) -> str:
        means = self._study.held_out.cohort.means
        before, after = means(reference)[name], means(trial)[name]
        change = self._study.change(trial, name, reference)
        if after == before or change.low < 0 < change.high:
            return _UNCLEAR
        return "slightly " * (abs(change.value) < _SLIGHT) + ("more" if after > before else "less")

    def rule(self) -> str:
        """How the recommendation was picked."""
        return (
            f"It did best on “{self._title}” of the settings that safely keep "
            f"{share(self._goal.floor)} of score order's relevance."
        )

    def against_today(self) -> str | None:
        """Why the profile in use will not do, where it costs too much."""
        current = self._study.current
        if current is None or self._goal.is_feasible(current):
            return None
        return f"The current profile does not safely keep that much. {self._too_costly(current)}"

    @cached_property
    def rivals(self) -> list[Trial]:
        """The trials that look better than the recommendation on the chart, the best first."""
        goal, best = self._study.held_out, self._study.recommended
        if best is None:
            return []
        least = min(goal.floor, goal.kept(best))
        found = [
            trial
            for trial in self._study.trials
            if goal.value(trial) > goal.value(best) and goal.kept(trial) >= least
        ]
        return sorted(found, key=goal.value, reverse=True)

    def of(self, trial: Trial) -> str:
        """Why a trial was chosen, or was not."""
        study, goal, best = self._study, self._goal, self._study.recommended
        if trial is best:
            return f"Recommended. {self.rule()}"
        if trial not in study.eligible and trial is study.baseline:
            return "Shown only for comparison, since it leaves out rules or objectives."
        if trial not in study.eligible:
            return "Shown only for comparison, since --strategies names what to choose from."
        if best is None or not goal.is_feasible(trial):
            return f"Not chosen. {self._too_costly(trial)}"
        if goal.value(trial) < goal.value(best):
            return f"Not chosen. {self._behind(trial, best, goal.metric)}"
        if trial not in self._shortlist:
            return (
                f"Not chosen: it does too little at the top. {self._behind(trial, best, 'top_ild')}"
            )
        return "Not chosen. It only ties with the recommendation."

    @cached_property
    def _shortlist(self) -> list[Trial]:
        return self._goal.shortlist(self._study.eligible)

    def _too_costly(self, trial: Trial) -> str:
        goal = self._goal
        kept, by_score = goal.kept(trial), goal.cohort.means(trial)["relevance_kept"]

        def short(value: float) -> str:
            """Never rounded up to the floor."""
            return f"{min(value, goal.floor - 0.001):.1%}"

        if kept < goal.floor:
            return f"{self._where} kept {short(kept)} of relevance, short of {share(goal.floor)}."
        doubt = f", but only {short(by_score)} going by the scores" if by_score < goal.floor else ""
        return (
            f"{self._where} kept {kept:.1%} of relevance{doubt}. Allowing for luck, we can count "
            f"on only {short(goal.kept_lower_bound(trial))}, short of {share(goal.floor)}."
        )

    def _behind(self, trial: Trial, best: Trial, name: str) -> str:
        goal, title = self._goal, self._study.metrics[name].title
        own, other = (goal.cohort.change(t, goal.baseline, name).value for t in (trial, best))
        if percent(own) == percent(other):
            return f"{self._where} was just behind the recommendation on “{title}”."
        return (
            f"{self._where} changed “{title}” by {percent(own)}, "
            f"and the recommendation by {percent(other)}."
        )
