"""What the user asks of a study, checked before any event is read."""

from collections.abc import Mapping
from dataclasses import dataclass

from rerank_worker.config.profile import Profile
from rerank_worker.errors import ConfigError
from rerank_worker.tuning.metrics import EXPOSURE, RELEVANCE, list_metrics
from rerank_worker.tuning.space import SearchSpace


@dataclass(frozen=True)
class StudyOptions:
    profile: str
    floor: float  # the share of score order's relevance to keep
    maximize: str
    top: int  # how many items the first screen holds
    strategies: tuple[str, ...]  # none means all that the events support
    limit: int  # the most events to use

    def check(self, profile: Profile) -> None:
        if not 0 <= self.floor <= 2:
            raise ConfigError("--min-relevance is a share of score order's, such as 0.98")
        metrics = list_metrics(profile, self.top) | EXPOSURE
        goals = [name for name in metrics if name not in RELEVANCE]
        if self.maximize not in goals:
            raise ConfigError(f"--maximize: {self.maximize!r} is not one of {', '.join(goals)}")
        known = SearchSpace(profile).strategies()
        if unknown := [name for name in self.strategies if name not in known]:
            raise ConfigError(f"--strategies: {unknown[0]!r} is not one of {', '.join(known)}")


def profile_to_tune(name: str | None, profiles: Mapping[str, Profile]) -> str:
    """The one that is named, or else `default`, or else the only one."""
    names = ", ".join(profiles)
    if name is None and "default" not in profiles and len(profiles) > 1:
        raise ConfigError(f"no profile is named default: choose one of {names} with --profile")
    if name is None:
        return "default" if "default" in profiles else next(iter(profiles))
    if name not in profiles:
        raise ConfigError(f"--profile: {name!r} is not one of {names}")
    return name
