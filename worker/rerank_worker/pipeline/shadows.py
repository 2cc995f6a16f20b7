"""A second ranking of an event, by another profile, which only the metric event hears of."""

from typing import NamedTuple

from rerank_worker.errors import ConfigError
from rerank_worker.pipeline import results
from rerank_worker.pipeline.experiments import uniform
from rerank_worker.pipeline.profile import CompiledProfile, Profiles
from rerank_worker.pipeline.request import Request
from rerank_worker.pipeline.warnings import warnings_of
from rerank_worker.ranking.native.jit import Array

_FIGURES = ("returned", "after", "relevance_kept", "warnings")


def check_shadows(profiles: Profiles) -> None:
    for name, profile in profiles.items():
        if (shadow := profile.config.shadow) == name:
            raise ConfigError(f"profiles.{name}.shadow: must be another profile")
        if shadow is not None and shadow not in profiles:
            raise ConfigError(f"profiles.{name}.shadow: no profile is named {shadow!r}")


def shadow_for(request: Request, profiles: Profiles) -> CompiledProfile | None:
    """The shadow of the request's profile, if the request is in its sample."""
    config, drawn = request.profile.config, uniform("shadow", request.event.request_id)
    return profiles[config.shadow] if config.shadow and drawn < config.shadow_share else None


class Shadow(NamedTuple):
    """An event as its profile's shadow has checked it."""

    profile: CompiledProfile
    request: Request | Exception  # the fault, if it did not pass
    spent_ns: int

    def heading(self) -> results.Document:
        own = self.profile
        return {"profile": own.name, "strategy": own.strategy, "config_version": own.version}

    def figures(self, served_rows: Array) -> results.Document:
        """Ranks the event, and compares that with the list that was served. Raises any fault."""
        if isinstance(self.request, Exception):
            raise self.request
        ranking, ids = self.request.run(), self.request.items.ids
        metric = results.metric_event(
            self.request, ranking, warnings_of(self.request, ranking.selection)
        )
        # By id, as two profiles may keep different rows of a repeated one.
        served, picked = set(ids[served_rows].tolist()), ids[ranking.selection.rows].tolist()
        overlap = round(len(served.intersection(picked)) / len(served), 9) if served else None
        return {name: metric[name] for name in _FIGURES} | {"overlap": overlap}
