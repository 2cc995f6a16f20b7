"""From an event's scores, query or objectives to candidates in order of relevance."""

import math

import numpy as np

from rerank_worker.config.profile import Profile
from rerank_worker.errors import FieldError
from rerank_worker.formats.embeddings import vector
from rerank_worker.pipeline.items import Items
from rerank_worker.ranking.candidates import Candidates, tidy
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.relevance import blended, normalized

Warnings = dict[str, str]  # each code's message


def score_order(
    items: Items, profile: Profile, drop_unknown: bool, warnings: Warnings
) -> tuple[Candidates, Array]:
    """The tidy candidates by score, and the numbers that served as scores."""
    sent, mask_below = items.event.candidates.get("score"), profile.mask_below
    if sent and (sent[0] is not None or sent.count(None) < len(sent)):
        scores = np.fromiter(sent, np.float64, len(sent))
    else:
        scores, mask_below = _without_scores(items, profile, warnings), -math.inf
    dropped = 0
    if items.lookup and items.lookup.unknown is not None:
        unknown = items.lookup.unknown[: items.count]
        if count := np.count_nonzero(unknown):
            fate = "were left out" if drop_unknown else "have only the event's features"
            warnings["unknown_items"] = f"{count} of the ids are not in the catalog, and {fate}"
            if drop_unknown:
                scores[unknown], dropped = np.nan, int(count)
    candidates, (duplicates, missing, masked) = tidy(
        scores, mask_below, items.ids, items.remembered
    )
    if duplicates:
        warnings["duplicate_ids"] = f"{duplicates} repeated; each id keeps its highest score"
    if missing > dropped:
        warnings["missing_scores"] = f"{missing - dropped} with no score left out"
    if masked:
        warnings["masked_scores"] = f"{masked} with a score of {mask_below:g} or less left out"
    return candidates, scores


def relevance(
    items: Items, profile: Profile, candidates: Candidates, scores: Array, warnings: Warnings
) -> Array:
    scores = np.append(scores, np.zeros(items.remembered))
    if not profile.objectives:
        return normalized(scores, candidates.order, profile.normalize)
    weighed = {
        name: (scores if name == "score" else items.objective(name), weight)
        for name, weight in profile.objectives.items()
        if weight
    }
    absent = [name for name, (values, _) in weighed.items() if np.isnan(values).all()]
    if absent and items.count:
        warnings["objective_missing"] = f"no candidate has {', '.join(absent)}"
    return blended(list(weighed.values()), candidates.order, profile.normalize)


def _without_scores(items: Items, profile: Profile, warnings: Warnings) -> Array:
    query, scales = items.event.query_embedding, items.vectors[1][: items.count]
    if query and scales.any():
        return _cosines(items.vectors[0][: items.count], scales, vector(query, _QUERY))
    if items.count and profile.objectives.get("score", not profile.objectives):
        warnings["no_scores"] = "no candidate has a score, so input order is the relevance"
    return 1 - np.arange(items.count) / max(items.count, 1)


_QUERY = ("query_embedding",)


def _cosines(vectors: Array, scales: Array, query: Array) -> Array:
    if len(query) != vectors.shape[1]:
        problem = f"has {len(query)} dimensions, where the candidates' have {vectors.shape[1]}"
        raise FieldError(_QUERY, problem)
    if not np.isfinite(query).all() or not query.any():
        raise FieldError(_QUERY, "is all zeros, or holds something that is not a number")
    unit = query.astype(np.float64)
    unit /= np.linalg.norm(unit)
    # einsum adds up every row alike, so equal vectors tie; BLAS does not promise that.
    return np.where(scales > 0, np.einsum("ij,j->i", vectors, unit) * scales, np.nan)
