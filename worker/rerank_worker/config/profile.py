"""A profile: everything that decides how a list is reranked."""

import hashlib
import json
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rerank_schemas.conditions import Condition
from rerank_schemas.rules import Rule
from rerank_worker.config import rules as rule_list
from rerank_worker.config.strategy import OPTION_NAMES, StageConfig, StrategyConfig
from rerank_worker.ranking.candidates import MASK_BELOW
from rerank_worker.ranking.constraints import MOST_RULES
from rerank_worker.ranking.options import Options, Share, WithDiversity, WithField
from rerank_worker.ranking.relevance import Normalization
from rerank_worker.ranking.strategies import STRATEGIES

Whole = Annotated[int, Field(ge=0, lt=2**31)]
Weight = Annotated[float, Field(ge=-1e9, le=1e9)]
DEFAULT_SIMILARITY = {"categories": 1.0, "embedding": 1.0}


class Profile(StrategyConfig):
    k: Whole = 10
    normalize: Normalization = "minmax"
    lower_is_better: bool = False
    mask_below: float = MASK_BELOW
    mask_above: float = -MASK_BELOW
    similarity: dict[str, Annotated[Weight, Field(ge=0)]] = DEFAULT_SIMILARITY
    objectives: dict[str, Weight] = {}
    stages: tuple[StageConfig, ...] = ()
    rules: tuple[Rule, ...] = ()
    order: Literal["pick", "score"] = "pick"
    min_relevance: Share | None = None
    history_window: Whole = 20
    distinct_n: Annotated[int, Field(ge=1, le=8)] | None = None
    shadow: str | None = None
    shadow_share: Share = 1.0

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

    def unconstrained_strategy(self) -> str | None:
        """One of its strategies that cannot keep caps, pins and the like, if there is one."""
        names = (stage.strategy for stage in self.pipeline())
        return next((name for name in names if not STRATEGIES[name].keeps_constraints), None)

    def ranking_fields(self) -> tuple[str, ...]:
        """The set fields that tell items apart: `categories`, those weighed, and then the rest."""
        weighed = [name for name, weight in self.similarity.items() if weight]
        named = [
            *(name for name in weighed if name not in ("embedding", "text")),
            *(s.options.field for s in self.pipeline() if isinstance(s.options, WithField)),
        ]
        return tuple(dict.fromkeys(["categories", *named]))

    def set_fields(self) -> tuple[str, ...]:
        """Every field that it reads as a set of values, for ranking or for a rule."""
        return tuple(dict.fromkeys([*self.ranking_fields(), *rule_list.fields_of(self.rules)]))

    def number_fields(self) -> dict[str, str]:
        """The fields that its rules compare or add up, each as a "number" or a "date"."""
        numbers = rule_list.numbers_of(self.rules)
        return {name: "date" if kind == "date" else "number" for name, kind in numbers}

    def sought_values(self) -> Iterator[tuple[str, str]]:
        """Each value that a rule looks for, as text, after the name of its field."""
        for name, match in rule_list.matches_in(self.rules):
            if not isinstance(match, Condition):
                values = match if isinstance(match, list) else [match]
                yield from ((name, str(value)) for value in values)

    def rule_names(self) -> list[str]:
        return [rule_list.label_of(rule, number) for number, rule in enumerate(self.rules)]

    def version(self) -> str:
        """A hash of what differs from the defaults, so that a new option does not change it.

        It is a part of every list, which a shadow must leave as it is.
        """
        apart = {"strategy", "stages", *OPTION_NAMES, "shadow", "shadow_share"}
        own = self.model_dump(exclude_defaults=True, exclude=apart)
        stages = [
            [stage.strategy, stage.keep, stage.options.model_dump(exclude_defaults=True)]
            for stage in self.pipeline()
        ]
        return hashlib.sha256(json.dumps([own, stages], sort_keys=True).encode()).hexdigest()[:8]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for fault in (*self._weight_faults(), *self._stage_faults(), *self._rule_faults()):
            raise ValueError(fault)
        if self.shadow is None and self.shadow_share != 1:
            raise ValueError("shadow_share needs a shadow")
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
        if self.objectives.get("score", 0) < 0 and (self.min_relevance or self.order == "score"):
            yield (
                'min_relevance and order = "score" favour high scores, against the negative weight '
                "on score; for distances, set lower_is_better = true and a positive weight"
            )
        if self.lower_is_better and self.mask_below != MASK_BELOW:
            yield "mask_below would leave out the best scores; with lower_is_better use mask_above"
        if not self.lower_is_better and self.mask_above != -MASK_BELOW:
            yield "mask_above is only for lower_is_better = true"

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
        if rule_list.constraint_count(self.rules) > MOST_RULES:
            yield f"rules has more than {MOST_RULES} caps, pins, quotas, dedupes and totals"
        for number, fault in (
            *rule_list.conflicts(self.rules, self.order == "score", self.unconstrained_strategy()),
            *rule_list.mistakes(self.rules, self._stated_k()),
        ):
            yield f"rules[{number}] ({self.rules[number].type}) {fault}"
