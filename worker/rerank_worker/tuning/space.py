"""The settings that can be tried: the user's profile with another strategy, strength or order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from rerank_worker.config.profile import Profile
from rerank_worker.config.strategy import OPTION_NAMES
from rerank_worker.ranking.strategies import STRATEGIES

WEIGHT_FACTORS = (0.25, 0.5, 2.0)


@dataclass(frozen=True)
class Sweep:
    """Settings that differ only in strength, from 0 (score order) to 1."""

    strategy: str  # stages' strategies are joined by +
    order: str = "pick"
    normalize: str | None = None  # in place of the profile's
    weight: tuple[str, float] | None = None  # an objective's, in place of the profile's

    @property
    def label(self) -> str:
        parts = [self.strategy]
        if self.order == "score":
            parts.append("by score")
        if self.normalize:
            parts.append(f"normalize {self.normalize}")
        if self.weight:
            parts.append(f"weight {self.weight[1]:g} on {self.weight[0]}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Setting:
    label: str
    profile: Profile
    sweep: Sweep | None = None
    strength: float = 0.0
    option: str | None = None  # the one that the strength sets
    only_exclusions: bool = False  # of the events' own rules


class SearchSpace:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._written = profile.model_dump(exclude_unset=True, exclude_none=True, by_alias=True)
        self._shared = {
            name: value
            for name, value in self._written.items()
            if name not in (*OPTION_NAMES, "strategy", "stages", "order")
        }
        self._stages = "+".join(stage.strategy for stage in profile.stages)
        # The scales of the options, which the study fills in once it has seen the events.
        self.full_budget = 0.0  # the total similarity of a list in score order
        self.relevance_ranges: dict[str, float] = {}  # of a typical list, by `normalize`

    def strategies(self) -> list[str]:
        others = [name for name, each in STRATEGIES.items() if each.reads != "nothing"]
        return [self._stages, *others] if self._stages else others

    def score_order(self, **changes: Any) -> Setting:
        """The `before` of metric events: only exclusions apply."""
        plain = {name: value for name, value in self._shared.items() if name != "objectives"}
        if "rules" in plain:
            plain["rules"] = [rule for rule in plain["rules"] if rule["type"] == "exclude"]
        profile = Profile.model_validate(plain | changes | {"strategy": "relevance"})
        return Setting("score order", profile, only_exclusions=True)

    def rules_alone(self) -> Setting:
        """No diversification, but all the rules and objectives."""
        profile = Profile.model_validate(self._shared | {"strategy": "relevance"})
        return Setting("rules and objectives alone", profile)

    def current(self) -> Setting:
        return Setting("current profile", self.profile)

    def reweighted(self, sweep: Sweep) -> Iterator[Sweep]:
        """The sweep with one objective's weight changed at a time."""
        weights = {name: weight for name, weight in self.profile.objectives.items() if weight}
        for name in sorted(weights.keys() - {"score"}) if len(weights) > 1 else ():
            for factor in WEIGHT_FACTORS:
                yield replace(sweep, weight=(name, min(max(weights[name] * factor, -1e9), 1e9)))

    def swept_option(self, strategy: str) -> str | None:
        # With a threshold, heap's diversity decides which items the penalty spares.
        if strategy == self._stages or (strategy == "heap" and "threshold" in self._written):
            return "diversity"
        has_diversity = "diversity" in STRATEGIES[strategy].options.model_fields
        return STRATEGIES[strategy].swept_option or ("diversity" if has_diversity else None)

    def setting(self, sweep: Sweep, strength: float) -> Setting:
        """Raises pydantic's `ValidationError` where the profile's rules forbid it."""
        written = self._strategy(sweep.strategy) | self._shared | {"order": sweep.order}
        if sweep.normalize:
            written["normalize"] = sweep.normalize
        if sweep.weight:
            written["objectives"] = self.profile.objectives | dict([sweep.weight])
        label = sweep.label
        if option := self.swept_option(sweep.strategy):
            written[option] = self._value(option, strength, sweep)
            start = option if option == sweep.strategy else f"{sweep.strategy}, {option}"
            label = label.replace(sweep.strategy, f"{start} {written[option]:.15g}", 1)
        return Setting(label, Profile.model_validate(written), sweep, strength, option)

    def _value(self, option: str, strength: float, sweep: Sweep) -> float:
        if option != "diversity":
            return round((1 - strength) * (self.full_budget if option == "budget" else 1), 4)
        # Diversity is weighed against relevance, so scores that range twice as far need twice the
        # odds of diversity for the same effect.
        scale = self.relevance_ranges.get(sweep.normalize or self.profile.normalize, 1.0)
        value = strength * scale / (strength * scale + (1 - strength))
        margin = min(value, 1 - value)  # to three digits, however near an end it is
        return round(value, 2 - math.floor(math.log10(margin))) if margin > 0 else value

    def _strategy(self, strategy: str) -> dict[str, Any]:
        """The strategy, with those of the profile's options that it takes."""
        if strategy == self._stages:
            # The last stage takes the profile's diversity only if it has none of its own.
            *first, last = self._written["stages"]
            last = {name: value for name, value in last.items() if name != "diversity"}
            return {"stages": [*first, last]}
        model = STRATEGIES[strategy].options
        usable = {name: self._written[name] for name in model.model_fields if name in self._written}
        return {"strategy": strategy, **model.required_examples(), **usable}
