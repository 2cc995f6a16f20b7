"""The settings to try. Each is the user's profile with another strategy, strength or order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from rerank_worker.config.profile import Profile
from rerank_worker.config.strategy import OPTION_NAMES
from rerank_worker.ranking.strategies import STRATEGIES

STEPS = tuple(step / 10 for step in range(11))
WEIGHT_FACTORS = (0.25, 0.5, 2.0)


@dataclass(frozen=True)
class Family:
    """Settings that differ only in strength, from 0 (score order) to 1."""

    strategy: str  # stages' strategies are joined by +
    order: str
    objectives: tuple[tuple[str, float], ...]
    reweighed: str = ""  # how the objectives differ from the user's

    @property
    def label(self) -> str:
        parts = self.strategy, "by score" * (self.order == "score"), self.reweighed
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Setting:
    label: str
    profile: Profile
    family: Family | None = None
    strength: float = 0.0
    knob: str | None = None  # the option that the strength sets


class Space:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._written = profile.model_dump(exclude_unset=True, exclude_none=True)
        self._shared = {
            name: value
            for name, value in self._written.items()
            if name not in (*OPTION_NAMES, "strategy", "stages", "order")
        }
        self._pipeline = "+".join(stage.strategy for stage in profile.stages)
        self.full_budget = 0.0  # the similarity that score order spends, once it is known

    def strategies(self) -> list[str]:
        others = [name for name, each in STRATEGIES.items() if each.reads != "nothing"]
        return [self._pipeline, *others] if self._pipeline else others

    def score_order(self) -> Setting:
        """The `before` of metric events: only exclusions apply."""
        plain = {name: value for name, value in self._shared.items() if name != "objectives"}
        if "rules" in plain:
            plain["rules"] = [rule for rule in plain["rules"] if rule["type"] == "exclude"]
        return Setting("score order", Profile.model_validate(plain | {"strategy": "relevance"}))

    def ruled_order(self) -> Setting:
        """No diversification, but all the rules and objectives."""
        profile = Profile.model_validate(self._shared | {"strategy": "relevance"})
        return Setting("rules and objectives alone", profile)

    def current(self) -> Setting:
        return Setting("current profile", self.profile)

    def family(self, strategy: str, order: str) -> Family:
        return Family(strategy, order, tuple(self.profile.objectives.items()))

    def reweighed(self, family: Family) -> Iterator[Family]:
        """The family with one objective's weight changed at a time."""
        weights = {name: weight for name, weight in family.objectives if weight}
        for name in sorted(weights.keys() - {"score"}) if len(weights) > 1 else ():
            for factor in WEIGHT_FACTORS:
                changed = weights | {name: min(max(weights[name] * factor, -1e9), 1e9)}
                words = f"weight {changed[name]:g} on {name}"
                yield replace(family, objectives=tuple(changed.items()), reweighed=words)

    def knob(self, strategy: str) -> str | None:
        if strategy == self._pipeline or (strategy == "heap" and "threshold" in self._written):
            return "diversity"
        steered = "diversity" in STRATEGIES[strategy].options.model_fields
        return STRATEGIES[strategy].swept_option or ("diversity" if steered else None)

    def setting(self, family: Family, strength: float) -> Setting:
        """Raises pydantic's `ValidationError` where the profile's rules forbid it."""
        written = self._choice(family.strategy) | self._shared | {"order": family.order}
        if family.objectives:
            written["objectives"] = dict(family.objectives)
        label = family.label
        if knob := self.knob(family.strategy):
            value = strength if knob == "diversity" else 1 - strength
            written[knob] = round(value * (self.full_budget if knob == "budget" else 1), 4)
            start = knob if knob == family.strategy else f"{family.strategy}, {knob}"
            label = label.replace(family.strategy, f"{start} {written[knob]:g}", 1)
        return Setting(label, Profile.model_validate(written), family, strength, knob)

    def _choice(self, strategy: str) -> dict[str, Any]:
        if strategy == self._pipeline:
            # The last stage takes the profile's diversity only if it has none of its own.
            *first, last = self._written["stages"]
            last = {name: value for name, value in last.items() if name != "diversity"}
            return {"stages": [*first, last]}
        model = STRATEGIES[strategy].options
        usable = {name: self._written[name] for name in model.model_fields if name in self._written}
        return {"strategy": strategy, **model.required_examples(), **usable}
