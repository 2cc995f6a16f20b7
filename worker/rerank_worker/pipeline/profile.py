"""A profile made ready to serve events."""

from functools import lru_cache

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.config import Settings
from rerank_worker.config.profile import Profile
from rerank_worker.config.rules import Boost
from rerank_worker.errors import FieldError
from rerank_worker.pipeline.experiments import variant_for
from rerank_worker.pipeline.rules import Rulebook
from rerank_worker.ranking.stages import Ranker
from rerank_worker.ranking.strategies.registry import STRATEGIES


class CompiledProfile:
    def __init__(self, name: str, profile: Profile) -> None:
        self.name, self.profile, self.version = name, profile, profile.version()
        self._stages = profile.pipeline()
        self.strategy = "+".join(stage.strategy for stage in self._stages)
        strategies = [STRATEGIES[stage.strategy] for stage in self._stages]
        sources = [source for source, weight in profile.similarity.items() if weight]
        read = []
        for stage, strategy in zip(self._stages, strategies, strict=True):
            read += {"similarity": sources, "field": [stage.field]}.get(strategy.reads, [])
        self.reads = " or ".join(dict.fromkeys(read))  # what tells candidates apart, in words
        self.needs_non_negative = any(s.weighs_by_relevance for s in strategies) or any(
            isinstance(rule, Boost) for rule in profile.rules
        )
        # Whether relevance is simply the min-max score that tidying gives.
        self.plain_relevance = profile.normalize == "minmax" and not profile.objectives

        weights = {source: weight for source, weight in profile.similarity.items() if weight}
        self.vector_weight = weights.pop("embedding", 0.0)
        self.text_weight = weights.pop("text", 0.0)
        # The fields that are read as sets of values. Those that similarity weighs come first.
        weighed = list(dict.fromkeys(["categories", *weights]))
        self.set_weights = np.array(
            [weights.get(field, 0.0) for field in weighed] if weights else []
        )
        self.fields = profile.set_fields()
        self.rulebook = Rulebook(profile.rules, self.fields) if profile.rules else None
        self.always_has_sets = bool(profile.rules) or "id" in self.fields
        self.choosers = lru_cache(maxsize=128)(self._choosers)

    def _choosers(self, diversity: float | None, share: float = 1.0) -> list[Ranker]:
        """The stages at a `share` of the event's diversity, or of their own if it has none."""
        choosers = []
        for stage in self._stages:
            whole = stage.diversity if diversity is None else diversity
            options = stage.model_copy(update={"diversity": whole * share})
            choosers.append(Ranker(options, self.fields.index(stage.field), stage.keep))
        return choosers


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
