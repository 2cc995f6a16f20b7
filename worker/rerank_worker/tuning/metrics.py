"""The metrics that `tune` reports, and how one list is measured."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.config.profile import Profile
from rerank_worker.pipeline.prepare import Prepared
from rerank_worker.ranking.batch import LIST, Selections
from rerank_worker.ranking.metrics import AFTER, FIGURES, OVERLAP, RELEVANCE_KEPT, measure
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.text import distinct_n
from rerank_worker.tuning.bleu import phrases_of, self_bleu


class Metric(NamedTuple):
    """How the report presents a metric, in words for a reader who does not know the field."""

    title: str
    meaning: str
    # This is -1 where lower is better.
    sign: int = 1


# These measure a list's relevance, or how far it moved. `tune` cannot maximise any of them.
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
# These are measured over all the lists together, and not for each list.
EXPOSURE = {
    "catalog_coverage": Metric("Catalog shown", "The share of all candidates that is ever shown"),
    "exposure_gini": Metric("Exposure imbalance", "0 where all items are shown equally often", -1),
}


def list_metrics(profile: Profile, top: int) -> dict[str, Metric]:
    """Returns the metrics that each list has a value for. `top` is the size of the first screen."""
    metrics = {
        name: metric._replace(title=metric.title.format(top=top))
        for name, metric in (RELEVANCE | DIVERSITY).items()
    }
    for name, weight in profile.objectives.items():
        if name != "score":
            sign = -1 if weight < 0 else 1
            metrics[f"objective:{name}"] = Metric(f"Mean {name}", "Over a list's items", sign)
    return metrics


class Evaluator:
    """Measures the lists that different settings give for one event."""

    def __init__(
        self, prepared: Prepared, event: CandidateList, profile: Profile, top: int
    ) -> None:
        """`prepared` is a batch of this one event."""
        self._prepared = prepared
        self._top = top
        self._ngram_size = profile.distinct_n or 2
        self._labels = _labels(event, prepared.batch[0].k)
        items = prepared.items
        self._texts = items.field("text", np.arange(items.rows.candidates))
        self._objectives = {
            name: items.objective(name) for name in profile.objectives if name != "score"
        }
        # Settings often pick the same set of rows, so the metrics that ignore order are kept.
        self._by_set: dict[frozenset[int], dict[str, float]] = {}
        self._by_top_set: dict[frozenset[int], dict[str, float]] = {}

    def evaluate(self, rows: Array, figures: list[float]) -> dict[str, float]:
        """Returns a list's value for each of `list_metrics`, or NaN where the event has no data."""
        picks = rows.tolist()
        picked = frozenset(picks)
        if picked not in self._by_set:
            self._by_set[picked] = self._text_metrics(picked) | self._objective_means(rows)
        top = frozenset(picks[: self._top])
        if top not in self._by_top_set:
            self._by_top_set[top] = self._first_screen_metrics(rows[: self._top])

        values: dict[str, float] = dict(zip(FIGURES, figures[AFTER], strict=True))
        # A list with no categories has no coverage, and must not pull the mean down.
        values["coverage"] = values["coverage"] or math.nan
        values["relevance_kept"] = figures[RELEVANCE_KEPT]
        values["overlap"] = figures[OVERLAP]
        return values | self._label_metrics(rows) | self._by_set[picked] | self._by_top_set[top]

    def _label_metrics(self, rows: Array) -> dict[str, float]:
        if self._labels is None:
            return {"ndcg": math.nan, "recall": math.nan}
        gains = self._labels.gains[rows]
        return {
            "ndcg": float(gains @ self._labels.discounts[: len(rows)]),
            "recall": np.count_nonzero(gains) / self._labels.liked_count,
        }

    def _first_screen_metrics(self, rows: Array) -> dict[str, float]:
        batch = self._prepared.batch
        lists = np.zeros(1, LIST)
        lists["length"] = len(rows)
        # Only the rows are measured, so they stand in for the other arrays.
        selections = Selections(rows, rows, rows, lists, rows, batch.layout)
        (figures,) = measure(batch.features, self._prepared.scores.by_score, selections).figures
        distance = figures[AFTER][FIGURES.index("ild")]
        return {"top_ild": distance, "top_changed": figures[OVERLAP] < 1}

    def _text_metrics(self, rows: Iterable[int]) -> dict[str, float]:
        texts = []
        if self._texts:
            texts = [text for row in sorted(rows) if (text := self._texts[row])]
        return {
            "distinct_n": distinct_n(texts, self._ngram_size) or math.nan,
            "self_bleu": self_bleu(list(map(phrases_of, texts))),
        }

    def _objective_means(self, rows: Array) -> dict[str, float]:
        means = {}
        for name, values in self._objectives.items():
            known = values[rows][~np.isnan(values[rows])]
            # Dividing before adding keeps huge values from overflowing.
            means[f"objective:{name}"] = (known / len(known)).sum() if len(known) else math.nan
        return means


class _Labels(NamedTuple):
    """An event's labels, prepared so that a list's nDCG is one dot product.

    Attributes:
        gains: Each candidate's grade, divided by the DCG of the ideal list.
        discounts: Each slot's weight.
        liked_count: How many items have a grade above 0, whether they are candidates or not.
    """

    gains: Array
    discounts: Array
    liked_count: int


def _labels(event: CandidateList, k: int) -> _Labels | None:
    """Returns the event's labels, or None if no grade is above 0 or the list has no slots."""
    liked = {item: grade for item, grade in (event.labels or {}).items() if grade > 0}
    # The ideal list has every liked item to draw on, candidate or not.
    ideal = np.array(sorted(liked.values(), reverse=True)[:k])
    if not len(ideal):
        return None
    discounts = 1 / np.log2(np.arange(k) + 2)
    grades = np.array([liked.get(str(item), 0.0) for item in event.candidates["id"]])
    # Grades are scaled by the highest, so that huge ones cannot overflow the sum.
    highest = ideal[0]
    ideal_dcg = ideal / highest @ discounts[: len(ideal)]
    return _Labels(grades / highest / ideal_dcg, discounts, len(liked))
