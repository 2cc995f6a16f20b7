"""A profile: everything that decides how a list is reranked."""

import hashlib
import json
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rerank_worker.config.rules import Cap, Exclude, Pin, Quota, Rule, SlotRule, fields_of
from rerank_worker.config.strategy import StageConfig, StrategyConfig
from rerank_worker.ranking.candidates import MASK_BELOW
from rerank_worker.ranking.constraints import MOST_RULES
from rerank_worker.ranking.options import Options, Share, WithDiversity, WithField
from rerank_worker.ranking.relevance import Normalization
from rerank_worker.ranking.strategies import STRATEGIES

Whole = Annotated[int, Field(ge=0, lt=2**31)]
Weight = Annotated[float, Field(ge=-1e9, le=1e9)]


class Profile(StrategyConfig):
    k: Whole = 10
    normalize: Normalization = "minmax"
    mask_below: float = MASK_BELOW
    similarity: dict[str, Annotated[Weight, Field(ge=0)]] = {"categories": 1.0, "embedding": 1.0}
    objectives: dict[str, Weight] = {}
    stages: tuple[StageConfig, ...] = ()
    rules: tuple[Rule, ...] = ()
    order: Literal["pick", "score"] = "pick"
    min_relevance: Share | None = None
    history_window: Whole = 20
    distinct_n: Annotated[int, Field(ge=1, le=8)] | None = None

    def _options_model(self) -> tuple[type[Options], str]:
        if self.stages:
            return WithDiversity, "a profile with stages; put it in a stage"
        return super()._options_model()

    def pipeline(self) -> list[StageConfig]:
        """The stages, or the one strategy. A stage with no diversity has the profile's."""
        if not self.stages:
            return [StageConfig.model_validate({"strategy": self.strategy} | self.written_options)]
        return [
            StageConfig.model_validate(self.written_options | stage.model_dump())
            if isinstance(stage.options, WithDiversity)
            else stage
            for stage in self.stages
        ]

    def set_fields(self) -> tuple[str, ...]:
        """The fields read as sets of values: `categories`, those weighed, and then the rest."""
        weighed = [name for name, weight in self.similarity.items() if weight]
        named = [
            *(name for name in weighed if name not in ("embedding", "text")),
            *(s.options.field for s in self.pipeline() if isinstance(s.options, WithField)),
            *(name for rule in self.rules for name in fields_of(rule)),
        ]
        return tuple(dict.fromkeys(["categories", *named]))

    def sought_values(self) -> Iterator[tuple[str, str]]:
        """Each value that a rule looks for, as text, after the name of its field."""
        for rule in self.rules:
            for name, wanted in getattr(rule, "where", {}).items():
                values = wanted if isinstance(wanted, list) else [wanted]
                yield from ((name, str(value)) for value in values)

    def version(self) -> str:
        """A hash that changes when the settings do, however they were written."""
        defaults = {
            name: None if field.is_required() else field.default
            for each in reversed(STRATEGIES.values())
            for name, field in each.options.model_fields.items()
        }
        shared = defaults | (self.written_options if self.stages else {})
        stages = [shared | stage.model_dump() for stage in self.pipeline()]
        whole = defaults | self.model_dump() | {"stages": stages}
        return hashlib.sha256(json.dumps(whole, sort_keys=True).encode()).hexdigest()[:8]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for fault in (*self._weight_faults(), *self._stage_faults(), *self._rule_faults()):
            raise ValueError(fault)
        return self

    def _stated_k(self) -> int | None:
        """Where the profile leaves k to its events, nothing can contradict it."""
        return self.k if "k" in self.model_fields_set else None

    def _weight_faults(self) -> Iterator[str]:
        if not any(self.similarity.values()):
            yield "similarity needs a source with a weight above 0"
        if "embeddings" in self.similarity:  # any other name could be an attribute's
            yield "similarity.embeddings should be similarity.embedding"
        if self.objectives and not any(self.objectives.values()):
            yield "objectives needs a weight other than 0"

    def _stage_faults(self) -> Iterator[str]:
        if self.stages and "strategy" in self.model_fields_set:
            yield "strategy and stages cannot both be set"
        needed, handed = self._stated_k() or 0, None
        for number, stage in enumerate(self.stages):
            if number == len(self.stages) - 1:
                if stage.keep:
                    yield f"stages[{number}].keep is not for the last stage, which returns k items"
            elif stage.keep is None:
                yield f"stages[{number}].keep is required: how many to hand to the next stage"
            elif stage.keep < needed:
                yield f"stages[{number}].keep is less than k"
            elif handed and stage.keep > handed:
                yield f"stages[{number}].keep is more than the stage before hands over"
            handed = stage.keep

    def _rule_faults(self) -> Iterator[str]:
        k, pinned = self._stated_k(), set()
        excluded = [rule.where for rule in self.rules if isinstance(rule, Exclude)]
        unruly = [
            s.strategy for s in self.pipeline() if not STRATEGIES[s.strategy].keeps_constraints
        ]
        if sum(isinstance(rule, SlotRule) for rule in self.rules) > MOST_RULES:
            yield f"rules has more than {MOST_RULES} caps, pins and quotas"
        for number, rule in enumerate(self.rules):
            name = f"rules[{number}] ({rule.type})"
            if unruly and isinstance(rule, SlotRule):
                yield f"{name} cannot be kept by strategy {unruly[0]}"
            about_position = isinstance(rule, Pin) or (isinstance(rule, Cap) and rule.window)
            if about_position and self.order == "score":
                yield f'{name} is about position, which order = "score" would undo'
            if isinstance(rule, Pin | Quota) and rule.where in excluded:
                yield f"{name} asks for items that an exclude rule leaves out"
            if isinstance(rule, Quota) and k is not None and rule.min > k:
                yield f"{name} has a min of more than k"
            if isinstance(rule, Pin):
                if k is not None and rule.position > k:
                    yield f"{name} has a position past k"
                if rule.position in pinned:
                    yield f"{name} has the position of an earlier pin"
                pinned.add(rule.position)
