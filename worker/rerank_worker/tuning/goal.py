"""What makes one trial better than another."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rerank_worker.tuning.cohort import Z_95, Cohort
from rerank_worker.tuning.replay import Trial

DEFAULT_METRIC = "ranked_ild"
_FIRST_SCREEN_SHARE = 0.5  # of the best gain in top_ild, which a setting must reach
# In standard errors. Labels are noisy, and of hundreds of trials some keep the floor by luck.
# Scores are not, so a trial that keeps the floor by labels alone needs much stronger evidence.
_MARGIN, _MARGIN_AGAINST_SCORES = 1, 3
_DIGITS = 9  # differences beyond these are rounding error


@dataclass(frozen=True)
class Goal:
    """The most of `metric` that keeps `floor` of score order's `relevance`, among some users."""

    cohort: Cohort
    baseline: Trial
    relevance: str
    floor: float
    metric: str
    sign: int

    def kept(self, trial: Trial) -> float:
        """The trial's share of score order's relevance."""
        return 1 + self.cohort.change(trial, self.baseline, self.relevance).value

    def kept_lower_bound(self, trial: Trial) -> float:
        """What is kept, less a margin for chance."""
        change, low, high = self.cohort.change(trial, self.baseline, self.relevance)
        doubted = (
            self.relevance == "ndcg" and self.cohort.means(trial)["relevance_kept"] < self.floor
        )
        margin = _MARGIN_AGAINST_SCORES if doubted else _MARGIN
        return 1 + change - margin * (high - low) / (2 * Z_95)

    def value(self, trial: Trial) -> float:
        """The metric, signed so that more is better."""
        value = self.cohort.means(trial)[self.metric]
        return -math.inf if math.isnan(value) else round(self.sign * value, _DIGITS)

    def first_screen_gain(self, trial: Trial) -> float:
        after, before = (self.cohort.means(each)["top_ild"] for each in (trial, self.baseline))
        return 0.0 if math.isnan(after - before) else round(after - before, _DIGITS)

    def is_feasible(self, trial: Trial) -> bool:
        return round(self.kept_lower_bound(trial), _DIGITS) >= self.floor

    def shortlist(self, trials: Iterable[Trial]) -> list[Trial]:
        """The feasible trials, without those that hide their diversity below the first screen.

        A user who names another metric gets the most of that one, wherever in the list it is.
        """
        feasible = list(filter(self.is_feasible, trials))
        most = max(map(self.first_screen_gain, feasible), default=0)
        if self.metric != DEFAULT_METRIC or most <= 0:
            return feasible
        return [t for t in feasible if self.first_screen_gain(t) >= _FIRST_SCREEN_SHARE * most]

    def best(self, trials: Iterable[Trial]) -> Trial | None:
        """Ties go by scores, since labels are too noisy to part them, and then to the earlier."""

        def standing(trial: Trial) -> tuple[float, float]:
            return self.value(trial), self.cohort.means(trial)["relevance_kept"]

        return max(self.shortlist(trials), key=standing, default=None)

    def frontier(self, trials: Iterable[Trial]) -> list[Trial]:
        """The Pareto front: the trials that no other beats on both counts, most relevant first."""
        found: list[Trial] = []
        for trial in sorted(trials, key=lambda t: (-round(self.kept(t), _DIGITS), -self.value(t))):
            if not found or self.value(trial) > self.value(found[-1]):
                found.append(trial)
        return found

    def bracket(self, sweep: Sequence[Trial]) -> tuple[Trial, Trial] | None:
        """A sweep's best trial and the next stronger one, if the floor lies between them."""
        if (best := self.best(sweep)) is None:
            return None
        stronger = [trial for trial in sweep if trial.setting.strength > best.setting.strength]
        stronger.sort(key=lambda trial: trial.setting.strength)
        # A run of equal trials, as where a weak setting changes nothing, counts as its last.
        while stronger and self.is_feasible(stronger[0]):
            best = stronger.pop(0)
        return (best, stronger[0]) if stronger else None

    def value_at_floor(self, sweep: Sequence[Trial]) -> float:
        """What a sweep would reach right at the floor, by linear interpolation."""
        best = self.best(sweep)
        value = self.value(best) if best else -math.inf
        if bracket := self.bracket(sweep):
            inside, outside = map(self.value, bracket)
            above, below = map(self.kept_lower_bound, bracket)
            share = (above - self.floor) / (above - below)
            value = max(value, (1 - share) * inside + share * outside)
        return value
