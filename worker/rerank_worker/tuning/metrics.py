"""The figures that `tune` reports, and how one list gets its own."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rerank_worker.config.profile import Profile
from rerank_worker.pipeline.request import Request
from rerank_worker.ranking.metrics import Measures
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.text import distinct_n
from rerank_worker.tuning.bleu import phrases_of, self_bleu


class Metric(NamedTuple):
    title: str
    meaning: str
    sign: int = 1  # −1 where lower is better


RELEVANCE = {
    "ndcg": Metric("nDCG", "Discounted grades of the list, over the best that the labels allow"),
    "recall": Metric("Recall", "Share of the labelled items that are in the list"),
    "relevance_kept": Metric("Relevance kept", "Discounted scores, over those of score order"),
    "overlap": Metric("Overlap", "Share of score order's items that stay in the list"),
}
VARIETY = {
    "coverage": Metric("Categories", "Distinct categories in a list"),
    "entropy": Metric("Entropy", "Of a list's category counts, in bits"),
    "gini": Metric("Category Gini", "0 where a list's categories are even", -1),
    "ild": Metric("Intra-list distance", "Mean of 1 − similarity over a list's pairs"),
    "max_similarity": Metric("Closest pair", "Similarity of a list's two most alike items", -1),
    "distinct_n": Metric("Distinct-n", "Share of the texts' n-grams that are distinct"),
    "self_bleu": Metric("Self-BLEU", "How far each text repeats the others in its list", -1),
}
# These belong to all the lists together.
EXPOSURE = {
    "catalog_coverage": Metric("Catalog coverage", "Share of all candidate items ever shown"),
    "exposure_gini": Metric("Exposure Gini", "0 where all items are shown equally often", -1),
}


def objectives_of(profile: Profile) -> dict[str, Metric]:
    return {
        f"objective:{name}": Metric(f"Mean {name}", "Over a list's items", -1 if weight < 0 else 1)
        for name, weight in profile.objectives.items()
        if name != "score"
    }


def list_metrics(profile: Profile) -> dict[str, Metric]:
    """The figures of `Judge.figures`, in its order."""
    return RELEVANCE | VARIETY | objectives_of(profile)


class Judge:
    """Measures the lists of one event. Many settings pick one set, which is then read only once."""

    def __init__(self, request: Request, profile: Profile) -> None:
        items, self._n = request.items, profile.distinct_n or 2
        self._grades, self._discounts, self._labelled = _graded(request)
        self._texts = items.field("text", list(range(items.count)))
        self._objectives = [items.objective(name) for name in profile.objectives if name != "score"]
        self._by_set: dict[frozenset[int], list[float]] = {}

    def figures(self, rows: Array, measures: Measures) -> list[float]:
        """A figure that the event has no data for is NaN."""
        chosen = frozenset(rows.tolist())
        if chosen not in self._by_set:
            self._by_set[chosen] = [*self._of_texts(chosen), *self._of_objectives(rows)]
        ndcg = recall = math.nan
        if self._labelled:
            grades = self._grades[rows]
            ndcg = float(grades @ self._discounts[: len(rows)])
            recall = np.count_nonzero(grades) / self._labelled
        coverage, *variety = measures.after
        relevance = ndcg, recall, measures.relevance_kept, measures.overlap
        return [*relevance, coverage or math.nan, *variety, *self._by_set[chosen]]

    def _of_texts(self, rows: Iterable[int]) -> tuple[float, float]:
        texts = [text for row in sorted(rows) if (text := self._texts[row])] if self._texts else []
        return distinct_n(texts, self._n) or math.nan, self_bleu(list(map(phrases_of, texts)))

    def _of_objectives(self, rows: Array) -> Iterable[float]:
        for values in self._objectives:
            known = values[rows][~np.isnan(values[rows])]
            yield (known / len(known)).sum() if len(known) else math.nan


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
