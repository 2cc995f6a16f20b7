"""A profile: everything that decides how a list is reranked."""

import hashlib
import json
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rerank_schemas.rules import Dedupe, IfMissing, Rule
from rerank_worker.config import rules as rule_list
from rerank_worker.config.strategy import OPTION_NAMES, StageConfig, StrategyConfig
from rerank_worker.ranking.candidates import MASK_BELOW
from rerank_worker.ranking.constraints import MAX_CONSTRAINTS
from rerank_worker.ranking.options import Options, Share, WithDiversity, WithField
from rerank_worker.ranking.relevance import Normalization
from rerank_worker.ranking.strategies import STRATEGIES

WholeNumber = Annotated[int, Field(ge=0, lt=2**31)]
Weight = Annotated[float, Field(ge=-1e9, le=1e9)]
DEFAULT_SIMILARITY = {"categories": 1.0, "embedding": 1.0}
_MASK_ABOVE = -MASK_BELOW


class Profile(StrategyConfig):
    """How a list is reranked. An event chooses a profile by name, or gets `default`.

    A profile inherits nothing from another. `default` may also be an experiment. The built-in
    `default` serves only while you define no profile, so that no event can slip past your rules.
    """

    k: WholeNumber = 10
    """The length of the list, up to `limits.max_k`. An event's own `k` overrides it."""
    normalize: Normalization = "minmax"
    """How scores become relevance: stretched to 0..1, as standard deviations from the mean, by
    their rank, or as they were sent. Use `rank` when scores have outliers."""
    lower_is_better: bool = False
    """Set this where scores are distances. They are still returned, and compared by rules, as
    they were sent."""
    mask_below: float = MASK_BELOW
    """Candidates that score this or less are left out, so that they cannot flatten the rest. It
    cannot be changed together with `lower_is_better`."""
    mask_above: float = _MASK_ABOVE
    """With `lower_is_better`, and only then, candidates that score this or more are left out."""
    similarity: dict[str, Annotated[Weight, Field(ge=0)]] = DEFAULT_SIMILARITY
    """The weight of each source of similarity: `categories`, `embedding`, `text` or an
    attribute's name. Two items' similarity is the weighted mean over the sources that both have,
    and one weight must be above 0."""
    objectives: dict[str, Weight] = {}
    """Weights that blend `score` and other predictions into the relevance, each normalised first:
    `{score = 0.7, dwell = 0.3, cost = -0.1}`. A missing value counts as the worst in its column."""
    stages: tuple[StageConfig, ...] = ()
    """Several strategies in a row, in place of `strategy`."""
    rules: tuple[Rule, ...] = ()
    """What every list must keep to. There may be 62 caps, pins, quotas, dedupes and totals in
    all, of which an exclusive pin counts as two."""
    if_missing: IfMissing | None = None
    """The `if_missing` of each `exclude` that has none of its own, in the profile or in a
    request."""
    order: Literal["pick", "score"] = "pick"
    """Whether the list stays in the order of picking, or is then sorted by score. `score` is
    refused together with a pin or a windowed cap, which sorting would undo."""
    min_relevance: Share | None = None
    """A floor on `relevance_kept`: a list below it is made again with a half, a quarter and an
    eighth of the `diversity`, and at last in score order. Rules come before the floor."""
    history_window: WholeNumber = 20
    """How many of the latest items in an event's `history` count as picks already made, for the
    strategy and for `dedupe`. No item of the history is returned, however old."""
    distinct_n: Annotated[int, Field(ge=1, le=8)] | None = None
    """Adds Distinct-n of the items' `text`, for this n, to metric events."""
    shadow: str | None = None
    """Another profile that also ranks this one's events, for the metric event alone. A sampled
    event waits for both rankings, and the shadow has what the first leaves of `limits.max_work`."""
    shadow_share: Share = 1.0
    """The share of events that `shadow` ranks, picked by a hash of `request_id`. Keep it small
    for a costly shadow."""

    def _options_model(self) -> tuple[type[Options], str]:
        if self.stages:
            return WithDiversity, "a profile with stages; put it in a stage"
        return super()._options_model()

    def pipeline(self) -> list[StageConfig]:
        """Returns the stages to run. A profile that has none runs its strategy as the only one."""
        if not self.stages:
            return [StageConfig.model_validate({"strategy": self.strategy} | self.written_options)]
        return [self._with_profile_diversity(stage) for stage in self.stages]

    def _with_profile_diversity(self, stage: StageConfig) -> StageConfig:
        """Returns the stage with the profile's `diversity`, if it takes one and sets none."""
        if not isinstance(stage.options, WithDiversity):
            return stage
        return StageConfig.model_validate(self.written_options | stage.model_dump())

    def unconstrained_strategy(self) -> str | None:
        """Returns the profile's first strategy that cannot keep caps, pins and the like, if any."""
        for stage in self.pipeline():
            if not STRATEGIES[stage.strategy].keeps_constraints:
                return stage.strategy
        return None

    def ranking_fields(self) -> tuple[str, ...]:
        """Returns the fields whose sets of values tell items apart.

        `categories` is first, then those that `similarity` weighs, then the stages' own `field`.
        """
        names = ["categories"]
        for name, weight in self.similarity.items():
            if weight and name not in ("embedding", "text"):
                names.append(name)
        for stage in self.pipeline():
            if isinstance(stage.options, WithField):
                names.append(stage.options.field)
        return tuple(dict.fromkeys(names))

    def set_fields(self) -> tuple[str, ...]:
        """Returns every field that is read as a set of values, for ranking or for a rule."""
        return tuple(dict.fromkeys([*self.ranking_fields(), *rule_list.fields_of(self.rules)]))

    def rule_names(self) -> list[str]:
        """Returns what warnings, explanations and metrics call each rule."""
        return [rule_list.label_of(rule, number) for number, rule in enumerate(self.rules)]

    def version(self) -> str:
        """Returns the `config_version`, a hash of what differs from the defaults.

        Defaults are left out so that a release with a new option does not change it. The shadow
        is left out because every list carries the version, and a shadow must not change a list.
        """
        hashed_as_stages = {"strategy", "stages", *OPTION_NAMES}
        left_out = hashed_as_stages | {"shadow", "shadow_share"}
        own = self.model_dump(exclude_defaults=True, exclude=left_out)
        has_dedupe = any(isinstance(rule, Dedupe) for rule in self.rules)
        if has_dedupe and "similarity" in self.model_fields_set:
            # A dedupe follows a `similarity` that is set, even one that equals the default.
            own["similarity"] = self.similarity
        stages = [
            [stage.strategy, stage.keep, stage.options.model_dump(exclude_defaults=True)]
            for stage in self.pipeline()
        ]
        text = json.dumps([own, stages], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        faults = [*self._weight_faults(), *self._stage_faults(), *self._rule_faults()]
        if faults:
            raise ValueError(faults[0])
        if self.shadow is None and self.shadow_share != 1:
            raise ValueError("shadow_share needs a shadow")
        return self

    def _stated_k(self) -> int | None:
        """Returns `k` if the user set it. A default is no ground to refuse a stage or a rule."""
        return self.k if "k" in self.model_fields_set else None

    def _weight_faults(self) -> Iterator[str]:
        if not any(self.similarity.values()):
            yield "similarity needs a source with a weight above 0"
        # This is the only slip that can be caught, as any other name could be an attribute's.
        if "embeddings" in self.similarity:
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
        if not self.lower_is_better and self.mask_above != _MASK_ABOVE:
            yield "mask_above is only for lower_is_better = true"

    def _stage_faults(self) -> Iterator[str]:
        if self.stages and "strategy" in self.model_fields_set:
            yield "strategy and stages cannot both be set"
        k = self._stated_k() or 0
        previous_keep = None
        for number, stage in enumerate(self.stages):
            if number == len(self.stages) - 1:
                if stage.keep:
                    yield f"stages[{number}].keep is not for the last stage, which returns k items"
            elif stage.keep is None:
                yield f"stages[{number}].keep is required: how many to hand to the next stage"
            elif stage.keep < k:
                yield f"stages[{number}].keep is less than k"
            elif previous_keep and stage.keep > previous_keep:
                yield f"stages[{number}].keep is more than the stage before hands over"
            previous_keep = stage.keep

    def _rule_faults(self) -> Iterator[str]:
        if rule_list.constraint_count(self.rules) > MAX_CONSTRAINTS:
            yield f"rules has more than {MAX_CONSTRAINTS} caps, pins, quotas, dedupes and totals"
        by_score = self.order == "score"
        conflicts = rule_list.conflicts(self.rules, by_score, self.unconstrained_strategy())
        mistakes = rule_list.mistakes(self.rules, self._stated_k())
        for number, problem in (*conflicts, *mistakes):
            yield f"rules[{number}] ({self.rules[number].type}) {problem}"
