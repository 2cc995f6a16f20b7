"""A second ranking of some events, by another profile, which only their metric events hear of."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from rerank_worker.errors import ConfigError
from rerank_worker.formats.events import Event
from rerank_worker.formats.typed.columns import take
from rerank_worker.pipeline import results
from rerank_worker.pipeline.experiments import uniform
from rerank_worker.pipeline.prepare import Prepared
from rerank_worker.pipeline.profile import CompiledProfile, Profiles
from rerank_worker.pipeline.rank import Ranking, rank
from rerank_worker.pipeline.warnings import warnings_of

_FIGURES = ("returned", "after", "relevance_kept", "warnings")


def check_shadows(profiles: Profiles) -> None:
    for name, profile in profiles.items():
        if (shadow := profile.config.shadow) == name:
            raise ConfigError(f"profiles.{name}.shadow: must be another profile")
        if shadow is not None and shadow not in profiles:
            raise ConfigError(f"profiles.{name}.shadow: no profile is named {shadow!r}")


def sampled(events: Sequence[Event], profile: CompiledProfile) -> list[int]:
    """Returns the numbers of the events that the profile's shadow ranks too."""
    share = profile.config.shadow_share
    draws = (uniform("shadow", event.envelope.request_id) for event in events)
    return [number for number, drawn in enumerate(draws) if drawn < share]


def heading_of(shadow: CompiledProfile) -> results.Document:
    return {"profile": shadow.name, "strategy": shadow.strategy, "config_version": shadow.version}


def picked_ids(prepared: Prepared, ranking: Ranking) -> list[set[str]]:
    """Returns the ids in each list. Two profiles may keep different rows of a repeated one."""
    ids = map(str, take(prepared.items.batch.candidates["id"], ranking.measures.picked))
    return [set(islice(ids, length)) for length in ranking.selections.lists["length"].tolist()]


def shadow_figures(prepared: Prepared, served: Sequence[set[str]]) -> list[dict[str, Any]]:
    """Ranks a shadow's batch, and compares each list with the ids that were `served`."""
    ranking = rank(prepared)
    warnings = warnings_of(prepared, ranking.selections)
    metrics = results.metric_events(prepared, ranking, [{}] * len(served), warnings)
    all_figures = []
    for metric, picked, shown in zip(metrics, picked_ids(prepared, ranking), served, strict=True):
        figures = {name: metric[name] for name in _FIGURES}
        figures["overlap"] = round(len(shown & picked) / len(shown), 9) if shown else None
        all_figures.append(figures)
    return all_figures
