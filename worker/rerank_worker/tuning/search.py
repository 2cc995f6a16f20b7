"""A grid search: every strategy in coarse steps, variants of the best, then finer steps.

A *setting* is a profile to try, and a *trial* is its result. A *sweep* is a series of settings that
differ only in *strength*, from 0 (sorted by score) to 1. The *floor* is the share of relevance that
a recommendation must keep. A sweep's strategy may also be a profile's stages, such as "mmr+dpp".
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from rerank_worker.errors import InputError, describe
from rerank_worker.pipeline.rank import rank
from rerank_worker.ranking.strategies import STRATEGIES
from rerank_worker.tuning.goal import Goal
from rerank_worker.tuning.replay import Replay, Trial, describe_refusal
from rerank_worker.tuning.space import SearchSpace, Setting, Sweep


class _Refinement(NamedTuple):
    """A round of finer steps, for a number of the leading sweeps.

    In each of them, the step that crosses the floor is cut into `parts`.
    """

    sweeps: int
    parts: int


_COARSE_STRENGTHS = tuple(step / 10 for step in range(11))
# These give steps of 0.02, and then of 0.005.
_REFINEMENTS = (_Refinement(sweeps=4, parts=5), _Refinement(sweeps=2, parts=4))
# This many of the leading sweeps are tried again with other weights or another `normalize`.
_VARIED_SWEEPS = 2
# This much work, in the units of `limits.max_work`, takes about 50 ms a list.
_SLOW_WORK = 50_000_000
_SCORE_ORDER_OPTION = 'order = "score"'


class GridSearch:
    """Decides which settings to try, and replays them.

    Attributes:
        left_out: Each strategy or option that was not tried, with the reason. `run` fills it in.
    """

    def __init__(
        self, replay: Replay, space: SearchSpace, goal: Goal, requested: Collection[str]
    ) -> None:
        """`requested` has the strategies that the user asked for. If it is empty, all are tried."""
        self._replay = replay
        self._space = space
        self._goal = goal
        self._requested = requested
        self._sweeps: dict[Sweep, list[Trial]] = defaultdict(list)
        self.left_out: dict[str, str] = {}

    def run(self) -> list[Trial]:
        """Runs the search, and returns the trials of each sweep together, in rising strength."""
        self._try(list(self._coarse_settings()), "Sweeping")
        self._try(list(self._variant_settings()), "Varying the best")
        for refinement in _REFINEMENTS:
            settings = []
            for sweep in self._sweeps_best_first()[: refinement.sweeps]:
                settings += self._finer_settings(sweep, refinement.parts)
            self._try(settings, "Refining")
        for trials in self._sweeps.values():
            trials.sort(key=lambda trial: trial.setting.strength)
        return [trial for trials in self._sweeps.values() for trial in trials]

    def _try(self, settings: list[Setting], title: str) -> None:
        """Replays the settings, and adds each trial to its sweep, or its refusal to `left_out`."""
        for trial in self._replay.run(settings, f"{title}: {len(settings)} settings"):
            sweep = trial.setting.sweep
            assert sweep is not None
            if not trial.refusal:
                self._sweeps[sweep].append(trial)
            elif sweep.order == "score" and Sweep(sweep.strategy) in self._sweeps:
                # The same strategy was accepted with its items left in the order of picking, which
                # is the default. So sorting them by score is at fault.
                self.left_out[_SCORE_ORDER_OPTION] = trial.refusal
            else:
                self.left_out[sweep.strategy] = trial.refusal

    def _coarse_settings(self) -> Iterator[Setting]:
        """Yields each usable strategy in coarse steps, listed in pick order and in score order."""
        for strategy in self._requested or self._space.strategies():
            if reason := self._reason_to_skip(strategy):
                self.left_out[strategy] = reason
                continue
            yield from self._coarse_steps(Sweep(strategy))
            # A strategy that picks a whole set has no order of its own, and sorts by score anyway.
            if strategy in STRATEGIES and STRATEGIES[strategy].picks_a_set:
                continue
            try:
                yield from self._coarse_steps(Sweep(strategy, order="score"))
            except ValidationError as error:
                self.left_out[_SCORE_ORDER_OPTION] = describe(error)

    def _variant_settings(self) -> Iterator[Setting]:
        """Yields the leading sweeps with other weights of objectives, or another `normalize`."""
        space = self._space
        for sweep in self._sweeps_best_first()[:_VARIED_SWEEPS]:
            for variant in space.reweighted(sweep):
                yield from self._coarse_steps(variant)
            for normalize in space.relevance_ranges:
                if normalize != space.profile.normalize:
                    yield from self._coarse_steps(replace(sweep, normalize=normalize))

    def _coarse_steps(self, sweep: Sweep) -> list[Setting]:
        strengths = self._coarse_strengths(sweep.strategy)
        return [self._space.setting(sweep, strength) for strength in strengths]

    def _coarse_strengths(self, name: str) -> tuple[float, ...]:
        strategy = STRATEGIES.get(name)
        # A slow strategy gets only a few strengths, unless the user asked for it.
        if strategy and strategy.trial_strengths and name not in self._requested:
            return strategy.trial_strengths
        if self._space.swept_option(name):
            return _COARSE_STRENGTHS
        # The strategy has no option to sweep, so it gets one trial.
        return (1.0,)

    def _reason_to_skip(self, name: str) -> str | None:
        """Returns why a strategy is not worth trying or cannot be tried, or None to try it."""
        queries = self._replay.dataset.queries
        largest = max(queries, key=lambda query: len(query.items) * query.k)
        strategy = STRATEGIES.get(name)
        can_be_slow = strategy is not None and (strategy.all_pairs or strategy.picks_a_set)
        try:
            prepare = self._replay.preparer(self._space.setting(Sweep(name), 0.5))
            work = prepare(largest).items.budget.work
            if can_be_slow and work > _SLOW_WORK and name not in self._requested:
                return "it is slow on lists this long; name it in --strategies to try it"
            if all(rank(prepare(query)).selections.lists["no_features"][0] for query in queries):
                return "no candidate has the features that it reads"
        except ValidationError as error:
            return describe(error)
        except InputError as error:
            return describe_refusal(error)
        return None

    def _sweeps_best_first(self) -> list[Sweep]:
        """Ranks the sweeps by their value at the floor, and then by the relevance surely kept."""

        def standing(sweep: Sweep) -> tuple[float, float]:
            trials = self._sweeps[sweep]
            return self._goal.value_at_floor(trials), max(map(self._goal.kept_lower_bound, trials))

        return sorted(self._sweeps, key=standing, reverse=True)

    def _finer_settings(self, sweep: Sweep, parts: int) -> list[Setting]:
        """Returns the settings that cut the step at which a sweep crosses the floor into parts."""
        bracket = self._goal.bracket(self._sweeps[sweep])
        if bracket is None:
            return []
        weaker = bracket.inside.setting.strength
        stronger = bracket.outside.setting.strength
        between = np.linspace(weaker, stronger, parts + 1)[1:-1].round(4).tolist()
        return [self._space.setting(sweep, strength) for strength in between]
