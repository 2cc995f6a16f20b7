"""A grid search: every strategy in coarse steps, variants of the best, then finer steps."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from rerank_worker.errors import InputError, describe
from rerank_worker.ranking.strategies import STRATEGIES
from rerank_worker.tuning.goal import Goal
from rerank_worker.tuning.replay import Replay, Trial, refusal
from rerank_worker.tuning.space import SearchSpace, Setting, Sweep

_STEPS = tuple(step / 10 for step in range(11))
_SLOW_WORK = 50_000_000  # about 50 ms a list
_VARIED_SWEEPS = 2
# For each round: how many of the leading sweeps, and into how many parts their step is cut.
_ROUNDS = ((4, 5), (2, 4))


class GridSearch:
    def __init__(
        self, replay: Replay, space: SearchSpace, goal: Goal, named: Collection[str]
    ) -> None:
        """`named` are the strategies that the user asked for; none means all."""
        self._replay, self._space, self._goal, self._named = replay, space, goal, named
        self._sweeps: dict[Sweep, list[Trial]] = defaultdict(list)
        self.left_out: dict[str, str] = {}  # why, by what

    def run(self) -> list[Trial]:
        """The trials of each sweep together, weakest first."""
        self._try(list(self._coarse()), "Sweeping")
        self._try(list(self._variants()), "Varying the best")
        for count, parts in _ROUNDS:
            leaders = self._leaders()[:count]
            self._try([each for sweep in leaders for each in self._finer(sweep, parts)], "Refining")
        for trials in self._sweeps.values():
            trials.sort(key=lambda trial: trial.setting.strength)
        return [trial for trials in self._sweeps.values() for trial in trials]

    def _try(self, settings: list[Setting], title: str) -> None:
        for trial in self._replay.run(settings, f"{title}: {len(settings)} settings"):
            sweep = trial.setting.sweep
            assert sweep is not None
            if trial.refusal:
                # Pick order is tried first, so if that was accepted, the order is at fault.
                accepted = sweep.order == "score" and Sweep(sweep.strategy) in self._sweeps
                self.left_out['order = "score"' if accepted else sweep.strategy] = trial.refusal
            else:
                self._sweeps[sweep].append(trial)

    def _coarse(self) -> Iterator[Setting]:
        for strategy in self._named or self._space.strategies():
            if obstacle := self._obstacle(strategy):
                self.left_out[strategy] = obstacle
                continue
            yield from self._steps(Sweep(strategy))
            if strategy in STRATEGIES and STRATEGIES[strategy].picks_a_set:
                continue  # a set is listed by score anyway
            try:
                yield from self._steps(Sweep(strategy, order="score"))
            except ValidationError as error:
                self.left_out['order = "score"'] = describe(error)

    def _variants(self) -> Iterator[Setting]:
        """The leading sweeps with other weights of objectives, or scores normalised otherwise."""
        space = self._space
        others = [name for name in space.relevance_ranges if name != space.profile.normalize]
        for sweep in self._leaders()[:_VARIED_SWEEPS]:
            for variant in (
                *space.reweighted(sweep),
                *(replace(sweep, normalize=n) for n in others),
            ):
                yield from self._steps(variant)

    def _steps(self, sweep: Sweep) -> list[Setting]:
        steps: tuple[float, ...] = _STEPS if self._space.swept_option(sweep.strategy) else (1.0,)
        if sweep.strategy in STRATEGIES and sweep.strategy not in self._named:
            steps = STRATEGIES[sweep.strategy].trial_strengths or steps
        return [self._space.setting(sweep, strength) for strength in steps]

    def _obstacle(self, strategy: str) -> str | None:
        """Why a strategy is not worth trying, or cannot be tried."""
        queries = self._replay.dataset.queries
        try:
            request_for = self._replay.requests(self._space.setting(Sweep(strategy), 0.5))
            work = request_for(max(queries, key=lambda query: len(query.items) * query.k)).work
            costly = (each := STRATEGIES.get(strategy)) and (each.all_pairs or each.picks_a_set)
            if costly and work > _SLOW_WORK and strategy not in self._named:
                return "it is slow on lists this long; name it in --strategies to try it"
            if all(request_for(query).run()[0].no_features for query in queries):
                return "no candidate has the features that it reads"
        except ValidationError as error:
            return describe(error)
        except InputError as error:
            return refusal(error)
        return None

    def _leaders(self) -> list[Sweep]:
        """The sweeps, best first. Of those that never reach the floor, the nearest leads."""

        def standing(sweep: Sweep) -> tuple[float, float]:
            goal, trials = self._goal, self._sweeps[sweep]
            return goal.value_at_floor(trials), max(map(goal.kept_lower_bound, trials))

        return sorted(self._sweeps, key=standing, reverse=True)

    def _finer(self, sweep: Sweep, parts: int) -> list[Setting]:
        if (bracket := self._goal.bracket(self._sweeps[sweep])) is None:
            return []
        inside, outside = (trial.setting.strength for trial in bracket)
        between = np.linspace(inside, outside, parts + 1)[1:-1].round(4).tolist()
        return [self._space.setting(sweep, strength) for strength in between]
