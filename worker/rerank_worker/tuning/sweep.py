"""The search: every strategy in coarse steps, then other weights, then finer near the floor."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from pydantic import ValidationError

from rerank_worker.errors import InputError, describe
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.ranking.strategies import STRATEGIES
from rerank_worker.tuning.goal import Goal
from rerank_worker.tuning.replay import Replay, Trial
from rerank_worker.tuning.space import STEPS, Family, Setting, Space

_SLOW_WORK = 50_000_000  # about 50 ms a list
_REWEIGHED_FAMILIES = 2
# For each round: how many of the leading families, and into how many parts their step is cut.
_ROUNDS = ((4, 5), (2, 4))


class Sweep:
    def __init__(self, replay: Replay, space: Space, goal: Goal, named: Collection[str]) -> None:
        self._replay, self._space, self._goal, self._named = replay, space, goal, named
        self.families: dict[Family, list[Trial]] = defaultdict(list)
        self.left_out: dict[str, str] = {}  # why, by what

    def run(self) -> list[Trial]:
        self._try(list(self._coarse()), "Sweeping")
        reweighed = [
            setting
            for family in self._leaders(_REWEIGHED_FAMILIES)
            for other in self._space.reweighed(family)
            for setting in self._steps(other)
        ]
        self._try(reweighed, "Weighing objectives")
        for count, parts in _ROUNDS:
            finer = [s for family in self._leaders(count) for s in self._finer(family, parts)]
            self._try(finer, "Refining")
        for trials in self.families.values():
            trials.sort(key=lambda trial: trial.setting.strength)
        return [trial for trials in self.families.values() for trial in trials]

    def _try(self, settings: list[Setting], title: str) -> None:
        for trial in self._replay.run(settings, f"{title}: {len(settings)} settings"):
            family = trial.setting.family
            assert family is not None
            if trial.refusal:
                self.left_out[family.strategy] = trial.refusal
            else:
                self.families[family].append(trial)

    def _coarse(self) -> Iterator[Setting]:
        for strategy in self._named or self._space.strategies():
            if obstacle := self._obstacle(strategy):
                self.left_out[strategy] = obstacle
                continue
            yield from self._steps(self._space.family(strategy, "pick"))
            if strategy in STRATEGIES and STRATEGIES[strategy].picks_a_set:
                continue  # a set is listed by score anyway
            try:
                yield from self._steps(self._space.family(strategy, "score"))
            except ValidationError as error:
                self.left_out['order = "score"'] = describe(error)

    def _steps(self, family: Family) -> list[Setting]:
        steps: tuple[float, ...] = STEPS if self._space.knob(family.strategy) else (1.0,)
        if family.strategy in STRATEGIES and family.strategy not in self._named:
            steps = STRATEGIES[family.strategy].trial_strengths or steps
        return [self._space.setting(family, strength) for strength in steps]

    def _obstacle(self, strategy: str) -> str | None:
        replay, cases = self._replay, self._replay.traffic.cases
        try:
            setting = self._space.setting(self._space.family(strategy, "pick"), 0.5)
            compiled = CompiledProfile(replay.name, setting.profile)
            work = replay.request(
                max(cases, key=lambda case: len(case.items) * case.k), compiled
            ).work
            costly = (each := STRATEGIES.get(strategy)) and (each.all_pairs or each.picks_a_set)
            if costly and work > _SLOW_WORK and strategy not in self._named:
                return "it is slow on lists this long; name it in --strategies to try it"
            if all(replay.request(case, compiled).run()[0].no_features for case in cases):
                return "no candidate has the features that it reads"
        except ValidationError as error:
            return describe(error)
        except InputError as error:
            return f"an event is too large for it ({error})"
        return None

    def _leaders(self, count: int) -> list[Family]:
        promise = {family: self._goal.promise(trials) for family, trials in self.families.items()}
        return sorted(promise, key=promise.__getitem__, reverse=True)[:count]

    def _finer(self, family: Family, parts: int) -> list[Setting]:
        if (crossing := self._goal.crossing(self.families[family])) is None:
            return []
        inside, outside = (trial.setting.strength for trial in crossing)
        between = np.linspace(inside, outside, parts + 1)[1:-1].round(4).tolist()
        return [self._space.setting(family, strength) for strength in between]
