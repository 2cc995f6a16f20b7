"""Profiles, made ready to serve events."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from rerank_schemas import CandidateList
from rerank_schemas.meaning import FieldType
from rerank_worker.config import Settings
from rerank_worker.config.profile import DEFAULT_SIMILARITY, Profile
from rerank_worker.errors import FieldError
from rerank_worker.pipeline.experiments import variant_for
from rerank_worker.pipeline.reads import Reads
from rerank_worker.pipeline.rules import CompiledRules
from rerank_worker.ranking.options import WithDiversity, WithField
from rerank_worker.ranking.stages import Stage
from rerank_worker.ranking.strategies import STRATEGIES

# The shares of its diversity that `min_relevance` tries in turn.
FALLBACK_SHARES = (1 / 2, 1 / 4, 1 / 8)


class CompiledProfile:
    """All that can be worked out from a profile before any event arrives."""

    def __init__(self, name: str, config: Profile, types: Mapping[str, FieldType]) -> None:
        self.name, self.config, self.version = name, config, config.version()
        self._stages, self._fields = config.pipeline(), config.ranking_fields()
        self.strategy = "+".join(stage.strategy for stage in self._stages)
        self.stages = lru_cache(maxsize=128)(self._stages_at)
        self.unconstrained = config.unconstrained_strategy()

        weights = {source: weight for source, weight in config.similarity.items() if weight}
        self.sources = [*weights]
        self.expects_every_source = config.similarity != DEFAULT_SIMILARITY
        self.similarity_is_set = "similarity" in config.model_fields_set
        read: list[str] = []
        for stage in self.stages(None):
            sources = {"similarity": self.sources, "field": [self._fields[stage.field]]}
            read += sources.get(stage.strategy.reads, [])
        self.tells_apart_by = " or ".join(dict.fromkeys(read))
        self.vector_weight = weights.pop("embedding", 0.0)
        self.text_weight = weights.pop("text", 0.0)
        weighed = dict.fromkeys(["categories", *weights] if weights else [])
        self.set_weights = np.array([weights.get(field, 0.0) for field in weighed])

        reads = Reads([*self._fields], bool(self.vector_weight), config.history_window, types)
        self.rules = CompiledRules(reads, config.if_missing).extended([config.rules])
        self.multiplies_relevance = any(s.strategy.multiplies_relevance for s in self.stages(None))
        # Whether relevance is simply the min-max score that `tidy` gives.
        self.plain_relevance = config.normalize == "minmax" and not config.objectives

    def _stages_at(self, diversity: float | None, share: float = 1.0) -> list[Stage]:
        """The stages at a `share` of the event's diversity, or of their own if it has none."""
        stages = []
        for stage in self._stages:
            options = stage.options
            if isinstance(options, WithDiversity):
                whole = options.diversity if diversity is None else diversity
                options = options.model_copy(update={"diversity": whole * share})
            field = self._fields.index(options.field) if isinstance(options, WithField) else 0
            stages.append(Stage(STRATEGIES[stage.strategy], options, field, stage.keep or 0))
        return stages


class Profiles(dict[str, CompiledProfile]):
    """Every profile that can serve an event, by name."""

    def __init__(self, settings: Settings) -> None:
        self._named, self._experiments = settings.profiles, settings.experiments
        super().__init__(
            (name, CompiledProfile(name, profile, settings.types))
            for name, profile in (settings.variant_profiles() | settings.profiles).items()
        )

    def choose(self, event: CandidateList) -> tuple[CompiledProfile, str | None]:
        """The profile that serves an event, and the experiment that led to it, if one did."""
        name = "default" if event.profile is None else event.profile
        if name in self._experiments:
            user = event.request_id if event.user_id is None else event.user_id
            return self[variant_for(name, self._experiments[name], user)], name
        if name in self._named:
            return self[name], None
        problem = f"no profile or experiment is named {name[:64]!r}"
        if event.profile is None:
            problem = f"required, as {problem}"
        raise FieldError(("profile",), problem, "unknown_profile")
