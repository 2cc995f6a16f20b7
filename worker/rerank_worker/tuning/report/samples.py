"""What the lists themselves look like: a few under every setting, and the categories of all."""

from collections import defaultdict
from typing import Any

from rerank_worker.tuning.dataset import Query
from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.study import Study
from rerank_worker.tuning.wording import headline_metrics, number

LISTS, SLOTS, LETTERS = 6, 20, 200
NAMED_CATEGORIES = 12  # of an item; the rest are only counted
CHARTED_CATEGORIES = 16


class Samples:
    """The first few held-out lists. They are not picked for how they look."""

    def __init__(self, study: Study) -> None:
        self._study, self._request_for = study, study.replay.requests(study.baseline.setting)
        held_out, queries = study.replay.dataset.halves()[1], study.replay.dataset.queries
        usable = [n for n, q in enumerate(queries) if held_out[n] and len(study.baseline.rows(q))]
        self._queries = {n: queries[n] for n in usable[:LISTS]}
        # One user's few labels say little about one list, so relevance goes by its scores.
        names = [*headline_metrics(study)[:-1], "relevance_kept"]
        self._columns = {
            n: study.replay.columns.index(n) for n in names if n in study.replay.columns
        }

    def titles(self) -> list[str]:
        """Those of each list's `values`."""
        return [self._study.metrics[name].title for name in self._columns]

    def events(self) -> list[dict[str, Any]]:
        return list(map(self._event, self._queries.values()))

    def lists(self, trial: Trial) -> list[dict[str, Any]]:
        """Each sample under one setting. `places` is where score order's items went; 0 is out."""
        lists = []
        for index, query in self._queries.items():
            rows, places = trial.rows(query), _places(trial, query)
            before = self._study.baseline.rows(query)[:SLOTS].tolist()
            values = {name: trial.values[index, column] for name, column in self._columns.items()}
            lists.append(
                {
                    "rows": rows[:SLOTS].tolist(),
                    "more": len(rows[SLOTS:]),
                    "places": [places.get(row, 0) for row in before],
                    "values": [_shown(name, value) for name, value in values.items()],
                }
            )
        return lists

    def _event(self, query: Query) -> dict[str, Any]:
        rows = sorted({row for t in self._study.trials for row in t.rows(query)[:SLOTS].tolist()})
        items, places = self._request_for(query).items, _places(self._study.baseline, query)
        texts = items.field("text", rows) or [None] * len(rows)
        ids, labels = query.event.candidates["id"], query.event.labels or {}
        described = {
            row: {
                "text": _shortened(text or f"Item {ids[row]}"),
                "categories": list(map(_shortened, names[:NAMED_CATEGORIES])),
                "categoryCount": len(names),
                "was": places.get(row, 0),
                "liked": labels.get(str(ids[row]), 0) > 0,
            }
            for row, text, names in zip(rows, texts, items.categories(rows), strict=True)
        }
        return {"request": _shortened(query.event.request_id), "items": described}


def category_shares(study: Study) -> list[tuple[str, float, float]]:
    """Each category with its share of all slots before and after, the largest first."""
    before, after = defaultdict[str, float](float), defaultdict[str, float](float)
    queries, request_for = (
        study.held_out.cohort.queries,
        study.replay.requests(study.baseline.setting),
    )
    for shares, trial in (before, study.baseline), (after, study.featured):
        total = sum(len(trial.rows(query)) for query in queries)
        for query in queries:
            for names in request_for(query).items.categories(trial.rows(query).tolist()):
                for name in names:  # an item spreads its slot evenly over its categories
                    shares[name] += 1 / len(names) / total
    rows = [(_shortened(n), before.get(n, 0), after.get(n, 0)) for n in before | after]
    return sorted(rows, key=lambda row: -max(row[1:]))


def _places(trial: Trial, query: Query) -> dict[int, int]:
    return {row: place for place, row in enumerate(trial.rows(query).tolist(), start=1)}


def _shown(metric: str, value: float) -> str:
    if metric == "relevance_kept":
        return f"{value:.1%}"
    return f"{value:g}" if metric == "coverage" and value > 0 else number(value)


def _shortened(text: object) -> str:
    return str(text) if len(str(text)) <= LETTERS else f"{str(text)[:LETTERS]}…"
