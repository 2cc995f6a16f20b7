"""From the events' scores, queries or objectives to candidates in order of relevance."""

import math
from typing import Any

import numpy as np

from rerank_worker.config.profile import Profile
from rerank_worker.errors import FieldError
from rerank_worker.formats.documents import Binary
from rerank_worker.formats.embeddings import vector
from rerank_worker.formats.numbers import Numbers
from rerank_worker.formats.typed.arrays import as_floats
from rerank_worker.formats.typed.checks import INFINITE_SCORE
from rerank_worker.formats.typed.columns import Column, as_list
from rerank_worker.pipeline.items import Items
from rerank_worker.ranking.candidates import tidy
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.relevance import Scale

_QUERY = ("query_embedding",)


class Scores:
    """The numbers that serve as a batch's scores, and the candidates that they leave to rank.

    Attributes:
        values: By candidate: its score, turned so that higher is better, or NaN if it has none.
        returned: The column of scores that the lists show, if there is one.
        dropped: A mask of the rows that were left out since the catalog lacks them, if any were.
        warnings: For each event, the message of each warning so far, by its code.
    """

    def __init__(self, items: Items, profile: Profile, drop_unknown: bool) -> None:
        self._items = items
        self._profile = profile
        self.warnings: list[dict[str, str]] = [{} for _ in items.batch.events]
        self.returned: Any = items.batch.candidates.get("score")
        self.values = self._sent_scores()
        if np.count_nonzero(np.isnan(self.values)):
            self._score_the_unscored()
        self.dropped = items.unknown if drop_unknown else None
        if self.dropped is not None:
            self.values[self.dropped[: items.rows.candidates]] = np.nan
        self.unknown_counts = [0] * len(self.warnings)
        if items.unknown is not None:
            self.unknown_counts = items.counts(items.unknown)
        self.by_score = tidy(items.rows.layout, self.values, items.ids)
        self._warn_of_dropped(drop_unknown)

    def relevance(self, scale: Scale) -> Array:
        """Returns each row's, in event order, normalised and blended as the profile says."""
        items = self._items
        profile = self._profile
        scores = np.append(self.values, np.zeros(items.rows.recent))
        if not profile.objectives:
            return scale.normalized(items.rows.in_event_order(scores), profile.normalize)
        weighed = []
        absent: list[list[str]] = [[] for _ in self.warnings]
        for name, weight in profile.objectives.items():
            if not weight:
                continue
            values = scores if name == "score" else items.objective(name)
            weighed.append((items.rows.in_event_order(values), weight))
            for names, count in zip(absent, items.counts(~np.isnan(values)), strict=True):
                names += [] if count else [name]
        for event, warnings, names in zip(items.batch.events, self.warnings, absent, strict=True):
            if names and event.count:
                warnings["objective_missing"] = f"no candidate has {', '.join(names)}"
        return scale.blended(weighed, profile.normalize)

    def _sent_scores(self) -> Array:
        count = self._items.rows.candidates
        if not self.returned:
            return np.full(count, np.nan)
        if isinstance(self.returned, Column):
            values = as_floats(self.returned)
            assert values is not None
        else:
            values = np.fromiter(self.returned, np.float64, count)
        if self._profile.lower_is_better:
            values = -values
        # The worst score there is masks a candidate. The best would flatten all the others.
        is_binary = isinstance(self._items.batch.events[0].document, Binary)
        if is_binary and (is_infinite := values == INFINITE_SCORE).any():
            raise FieldError(("candidates", "score", int(is_infinite.argmax())), "is infinite")
        return values

    def _score_the_unscored(self) -> None:
        """Scores each event that has no scores by its query, or else by its order."""
        items = self._items
        rows = items.rows
        vectors, scales = items.vectors
        has_cosine = np.zeros(rows.count, np.bool_)
        scored_counts = items.counts(~np.isnan(self.values))
        for number, event in enumerate(items.batch.events):
            if scored_counts[number] or not event.count:
                continue
            own = rows.candidates_of(number)
            rows.layout["mask_below"][number] = -math.inf
            query = event.envelope.query_embedding
            if query and scales[own].any():
                self.values[own] = _cosines(vectors[own], scales[own], vector(query, _QUERY))
                has_cosine[own] = True
                continue
            self.values[own] = 1 - np.arange(event.count) / event.count
            if self._profile.objectives.get("score", not self._profile.objectives):
                problem = "no candidate has a score, so input order is the relevance"
                self.warnings[number]["no_scores"] = problem
        if has_cosine.any():
            self._show_cosines(has_cosine)

    def _show_cosines(self, has_cosine: Array) -> None:
        """Makes these rows' cosines the scores that lists show and that rules compare."""
        items = self._items
        rows = has_cosine.nonzero()[0]
        cosines = self.values[rows].clip(-1, 1)
        returned = np.empty(items.rows.candidates, object)
        returned[:] = as_list(self.returned) or None
        returned[rows] = cosines
        self.returned = returned.tolist()
        if sent := items.numbers.get(("score", "number")):
            is_kept = ~has_cosine[sent.rows]
            items.numbers["score", "number"] = Numbers(
                np.append(sent.rows[is_kept], rows), np.append(sent.values[is_kept], cosines)
            )

    def _warn_of_dropped(self, drop_unknown: bool) -> None:
        profile = self._profile
        layout = self._items.rows.layout
        counts = zip(
            self.warnings,
            self.unknown_counts,
            layout["repeated"].tolist(),
            layout["missing"].tolist(),
            layout["masked"].tolist(),
            strict=True,
        )
        for warnings, unknown, repeated, missing, masked in counts:
            if unknown:
                fate = "were left out" if drop_unknown else "have only the event's features"
                warnings["unknown_items"] = (
                    f"{unknown} of the ids are not in the catalog, and {fate}"
                )
            if repeated:
                best = "lowest" if profile.lower_is_better else "highest"
                warnings["duplicate_ids"] = f"{repeated} repeated; each id keeps its {best} score"
            if (unscored := missing - unknown * drop_unknown) > 0:
                warnings["missing_scores"] = f"{unscored} with no score left out"
            if masked:
                limit = f"{profile.mask_below:g} or less"
                if profile.lower_is_better:
                    limit = f"{profile.mask_above:g} or more"
                warnings["masked_scores"] = f"{masked} with a score of {limit} left out"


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
