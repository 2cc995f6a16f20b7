"""What the lists themselves look like: a few under every setting, and the categories of all."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.tuning.dataset import Query
from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.study import Study
from rerank_worker.tuning.wording import headline_metrics, number

# These limits keep the report small, whatever the events hold.
MAX_LISTS = 6
MAX_SLOTS = 20
MAX_TEXT_LENGTH = 200
# An item's further categories are only counted.
NAMED_CATEGORIES = 12
CHARTED_CATEGORIES = 16


class Samples:
    """The first few held-out lists, as data for samples.js. They are not picked for their looks.

    A place in a list counts from 1, and 0 means that the item is not in that list.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self._prepare = study.replay.preparer(study.baseline.setting)
        dataset = study.replay.dataset
        held_out = dataset.halves().held_out
        usable = [
            (index, query)
            for index, query in enumerate(dataset.queries)
            if held_out[index] and len(study.baseline.rows(query))
        ]
        self._queries = dict(usable[:MAX_LISTS])
        # One user's few labels say little about one list, so relevance goes by its scores.
        *gains, _relevance = headline_metrics(study)
        columns = study.replay.columns
        self._columns = {
            name: columns.index(name) for name in [*gains, "relevance_kept"] if name in columns
        }

    def titles(self) -> list[str]:
        """Returns the titles of the metrics in each list's `values`."""
        return [self._study.metrics[name].title for name in self._columns]

    def events(self) -> list[dict[str, Any]]:
        """Returns each sample's request id, and the items that any setting shows for it."""
        return list(map(self._event, self._queries.values()))

    def lists(self, trial: Trial) -> list[dict[str, Any]]:
        """Returns each sample's list under one setting.

        `more` counts the items beyond `rows`, and `places` says where score order's items went.
        """
        lists = []
        for index, query in self._queries.items():
            rows = trial.rows(query)
            places = _places(trial, query)
            baseline_rows = self._study.baseline.rows(query)[:MAX_SLOTS].tolist()
            values = {name: trial.values[index, column] for name, column in self._columns.items()}
            lists.append(
                {
                    "rows": rows[:MAX_SLOTS].tolist(),
                    "more": len(rows[MAX_SLOTS:]),
                    "places": [places.get(row, 0) for row in baseline_rows],
                    "values": [_formatted(name, value) for name, value in values.items()],
                }
            )
        return lists

    def _event(self, query: Query) -> dict[str, Any]:
        shown: set[int] = set()
        for trial in self._study.trials:
            shown.update(trial.rows(query)[:MAX_SLOTS].tolist())
        rows = sorted(shown)
        items = self._prepare(query).items
        texts = items.field("text", np.array(rows, np.int64)) or [None] * len(rows)
        baseline_places = _places(self._study.baseline, query)
        ids = query.event.candidates["id"]
        labels = query.event.labels or {}
        items_by_row = {
            row: {
                "text": _shortened(text or f"Item {ids[row]}"),
                "categories": list(map(_shortened, categories[:NAMED_CATEGORIES])),
                "categoryCount": len(categories),
                "was": baseline_places.get(row, 0),
                "liked": labels.get(str(ids[row]), 0) > 0,
            }
            for row, text, categories in zip(
                rows, texts, items.categories(np.array(rows, np.int64)), strict=True
            )
        }
        return {"request": _shortened(query.event.request_id), "items": items_by_row}


class CategoryShare(NamedTuple):
    """A category's share of all the slots, in score order and under the featured setting."""

    name: str
    before: float
    after: float

    @property
    def larger(self) -> float:
        return max(self.before, self.after)


def category_shares(study: Study) -> list[CategoryShare]:
    """Returns the share of each category in the held-out users' lists, the largest first."""
    before = _slot_shares(study, study.baseline)
    after = _slot_shares(study, study.featured)
    shares = [
        CategoryShare(_shortened(name), before.get(name, 0), after.get(name, 0))
        for name in before | after
    ]
    return sorted(shares, key=lambda share: -share.larger)


def _slot_shares(study: Study, trial: Trial) -> dict[str, float]:
    """Returns each category's share of a trial's slots. An item's categories split its slot."""
    queries = study.held_out.cohort.queries
    prepare = study.replay.preparer(study.baseline.setting)
    slot_count = sum(len(trial.rows(query)) for query in queries)
    shares: dict[str, float] = defaultdict(float)
    for query in queries:
        for categories in prepare(query).items.categories(trial.rows(query)):
            for name in categories:
                shares[name] += 1 / len(categories) / slot_count
    return shares


def _places(trial: Trial, query: Query) -> dict[int, int]:
    """Returns the place of each row in the query's list, counting from 1."""
    return {row: place for place, row in enumerate(trial.rows(query).tolist(), start=1)}


def _formatted(metric: str, value: float) -> str:
    if metric == "relevance_kept":
        return f"{value:.1%}"
    # One list's coverage is a whole number.
    if metric == "coverage" and value > 0:
        return f"{value:g}"
    return number(value)


def _shortened(value: object) -> str:
    text = str(value)
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"
