"""A profile made ready to serve events."""

from functools import lru_cache

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.config import Settings
from rerank_worker.config.profile import Profile
from rerank_worker.config.rules import Boost
from rerank_worker.errors import FieldError
from rerank_worker.pipeline.experiments import variant_for
from rerank_worker.pipeline.rules import CompiledRules
from rerank_worker.ranking.options import WithDiversity, WithField
from rerank_worker.ranking.stages import Stage
from rerank_worker.ranking.strategies import STRATEGIES


class CompiledProfile:
    """All that can be worked out from a profile before any event arrives."""

    def __init__(self, name: str, config: Profile) -> None:
        self.name, self.config, self.version = name, config, config.version()
        self._stages, self.fields = config.pipeline(), config.set_fields()
        self.strategy = "+".join(stage.strategy for stage in self._stages)
        self.stages = lru_cache(maxsize=128)(self._stages_at)
        self.rules = CompiledRules(config.rules, self.fields) if config.rules else None

        weights = {source: weight for source, weight in config.similarity.items() if weight}
        read: list[str] = []
        for stage in self.stages(None):
            sources = {"similarity": [*weights], "field": [self.fields[stage.field]], "nothing": []}
            read += sources[stage.strategy.reads]
        self.reads = " or ".join(dict.fromkeys(read))  # what tells candidates apart, in words
        self.vector_weight = weights.pop("embedding", 0.0)
        self.text_weight = weights.pop("text", 0.0)
        weighed = dict.fromkeys(["categories", *weights] if weights else [])
        self.set_weights = np.array([weights.get(field, 0.0) for field in weighed])

        self.multiplies_relevance = any(isinstance(rule, Boost) for rule in config.rules) or any(
            stage.strategy.multiplies_relevance for stage in self.stages(None)
        )
        # Whether relevance is simply the min-max score that `tidy` gives.
        self.plain_relevance = config.normalize == "minmax" and not config.objectives
        self.always_has_sets = bool(config.rules) or "id" in self.fields

    def _stages_at(self, diversity: float | None, share: float = 1.0) -> list[Stage]:
        """The stages at a `share` of the event's diversity, or of their own if it has none."""
        stages = []
        for stage in self._stages:
            options = stage.options
            if isinstance(options, WithDiversity):
                whole = options.diversity if diversity is None else diversity
                options = options.model_copy(update={"diversity": whole * share})
            field = self.fields.index(options.field) if isinstance(options, WithField) else 0
            stages.append(Stage(STRATEGIES[stage.strategy], options, field, stage.keep or 0))
        return stages


class Profiles(dict[str, CompiledProfile]):
    """Every profile of a configuration, by name."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(
            (name, CompiledProfile(name, profile)) for name, profile in settings.profiles.items()
        )
        self._experiments = settings.experiments

    def choose(self, event: CandidateList) -> tuple[CompiledProfile, str | None]:
        """The profile that serves an event, and the experiment that led to it, if one did."""
        name = "default" if event.profile is None else event.profile
        if name in self:
            return self[name], None
        if name not in self._experiments:
            problem = f"no profile or experiment is named {name[:64]!r}"
            raise FieldError(("profile",), problem, "unknown_profile")
        user = event.request_id if event.user_id is None else event.user_id
        return self[variant_for(name, self._experiments[name], user)], name
