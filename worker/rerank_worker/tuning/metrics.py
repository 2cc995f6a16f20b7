"""The metrics that `tune` reports, and how one list is measured."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rerank_worker.config.profile import Profile
from rerank_worker.pipeline.request import Request
from rerank_worker.ranking.metrics import FIGURES, Measures, measure
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.text import distinct_n
from rerank_worker.tuning.bleu import phrases_of, self_bleu


class Metric(NamedTuple):
    """In the report's words, which are for a reader who does not know the field's."""

    title: str
    meaning: str
    sign: int = 1  # −1 where lower is better


# Of a list's relevance, or of how far it moved. None of these can be what `tune` maximises.
RELEVANCE = {
    "ndcg": Metric("Relevance", "How high a list puts the items that its user liked"),
    "recall": Metric("Liked items shown", "The share of a user's liked items that are in the list"),
    "relevance_kept": Metric("Relevance by score", "How high a list puts the best-scored items"),
    "overlap": Metric("Items kept", "The share of score order's items that stay in the list"),
    "top_changed": Metric("Top {top} changed", "The share of lists with a new item there"),
}
DIVERSITY = {
    "ranked_ild": Metric("Variety overall", "How unlike the items are; the top counts most"),
    "top_ild": Metric("Variety in the top {top}", "How unlike each other the first items are"),
    "ild": Metric("Variety in any order", "How unlike the items are, wherever they stand"),
    "coverage": Metric("Categories in a list", "How many different categories a list has"),
    "entropy": Metric("Category spread", "The entropy of a list's categories, in bits"),
    "gini": Metric("Category imbalance", "0 where a list has as many of each category", -1),
    "max_similarity": Metric("Closest pair", "How alike a list's two most alike items are", -1),
    "distinct_n": Metric("Variety of wording", "The share of phrases that are not repeats"),
    "self_bleu": Metric("Repeated wording", "How far each text repeats the others in its list", -1),
}
# These belong to all the lists together.
EXPOSURE = {
    "catalog_coverage": Metric("Catalog shown", "The share of all candidates that is ever shown"),
    "exposure_gini": Metric("Exposure imbalance", "0 where all items are shown equally often", -1),
}


def list_metrics(profile: Profile, top: int) -> dict[str, Metric]:
    """The metrics that each list has a value for, where the first screen holds `top` items."""
    metrics = {
        name: metric._replace(title=metric.title.format(top=top))
        for name, metric in (RELEVANCE | DIVERSITY).items()
    }
    return metrics | {
        f"objective:{name}": Metric(f"Mean {name}", "Over a list's items", -1 if weight < 0 else 1)
        for name, weight in profile.objectives.items()
        if name != "score"
    }


class Evaluator:
    """Measures the lists of one event. Settings often agree on a set, so sets are remembered."""

    def __init__(self, request: Request, profile: Profile, top: int) -> None:
        self._request, self._top, self._n = request, top, profile.distinct_n or 2
        self._grades, self._discounts, self._labelled = _graded(request)
        items = request.items
        self._texts = items.field("text", list(range(items.count)))
        self._objectives = {n: items.objective(n) for n in profile.objectives if n != "score"}
        self._by_set: dict[frozenset[int], dict[str, float]] = {}
        self._by_top: dict[frozenset[int], dict[str, float]] = {}

    def evaluate(self, rows: Array, measures: Measures) -> dict[str, float]:
        """A value for each of `list_metrics`: NaN where the event has no data for it."""
        picks = rows.tolist()
        chosen, top = frozenset(picks), frozenset(picks[: self._top])
        if chosen not in self._by_set:
            self._by_set[chosen] = self._of_texts(chosen) | self._of_objectives(rows)
        if top not in self._by_top:
            self._by_top[top] = self._of_top(rows[: self._top])
        values: dict[str, float] = dict(zip(FIGURES, measures.after, strict=True))
        values["coverage"] = values["coverage"] or math.nan
        values |= {"relevance_kept": measures.relevance_kept, "overlap": measures.overlap}
        return values | self._of_labels(rows) | self._by_set[chosen] | self._by_top[top]

    def _of_labels(self, rows: Array) -> dict[str, float]:
        if not self._labelled:
            return {"ndcg": math.nan, "recall": math.nan}
        grades = self._grades[rows]
        ndcg = float(grades @ self._discounts[: len(rows)])
        return {"ndcg": ndcg, "recall": np.count_nonzero(grades) / self._labelled}

    def _of_top(self, rows: Array) -> dict[str, float]:
        measures = measure(self._request.ranking_input.features, self._request.by_score, rows)
        distance = measures.after[FIGURES.index("ild")]
        return {"top_ild": distance, "top_changed": measures.overlap < 1}

    def _of_texts(self, rows: Iterable[int]) -> dict[str, float]:
        texts = [text for row in sorted(rows) if (text := self._texts[row])] if self._texts else []
        return {
            "distinct_n": distinct_n(texts, self._n) or math.nan,
            "self_bleu": self_bleu(list(map(phrases_of, texts))),
        }

    def _of_objectives(self, rows: Array) -> dict[str, float]:
        means = {}
        for name, values in self._objectives.items():
            known = values[rows][~np.isnan(values[rows])]
            means[f"objective:{name}"] = (known / len(known)).sum() if len(known) else math.nan
        return means


def _graded(request: Request) -> tuple[Array, Array, int]:
    """Each candidate's grade over the ideal DCG, the slots' discounts, and how many have a label.

    The ideal list has every labelled item to draw on, candidate or not.
    """
    labels = {name: grade for name, grade in (request.event.labels or {}).items() if grade > 0}
    discounts = 1 / np.log2(np.arange(request.ranking_input.k) + 2)
    best = np.array(sorted(labels.values(), reverse=True)[: request.ranking_input.k])
    if not len(best):
        return best, discounts, 0
    grades = np.array([labels.get(str(each), 0.0) for each in request.event.candidates["id"]])
    return grades / best[0] / (best / best[0] @ discounts[: len(best)]), discounts, len(labels)
