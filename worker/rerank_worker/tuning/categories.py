"""The names of candidates' categories, which ranking knows only by number."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rerank_worker.catalog import Catalog
from rerank_worker.formats.columns import set_field
from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.traffic import Case


def names(case: Case, rows: Sequence[int], catalog: Catalog | None) -> list[list[str]]:
    """What the event says of an item wins, as it does in ranking."""
    ids, given = case.event.candidates["id"], set_field(case.event.candidates, "categories")
    found = []
    for row in rows:
        cell = catalog.categories_of(ids[row]) if given[row] is None and catalog else given[row]
        values = cell if isinstance(cell, list) else [] if cell is None else [cell]
        found.append(list(dict.fromkeys(map(str, values))))
    return found


def shares(trial: Trial, cases: Iterable[Case], catalog: Catalog | None) -> dict[str, float]:
    """Each shown item spreads one slot evenly over its categories."""
    slots, total = defaultdict[str, float](float), 0
    for case in cases:
        for categories in names(case, trial.rows(case).tolist(), catalog):
            for name in categories:
                slots[name] += 1 / len(categories)
            total += 1
    return {name: count / total for name, count in slots.items()}
