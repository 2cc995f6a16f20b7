"""Finds the caps that look back on a history whose items' values nobody has given."""

from collections.abc import Iterable, Iterator

from rerank_schemas.rules import Cap
from rerank_worker.errors import FieldError, path_of
from rerank_worker.pipeline.constraints import Constraint
from rerank_worker.pipeline.items import Items


def caps_without_history(constraints: Iterable[Constraint], items: Items) -> dict[int, list[str]]:
    """Returns, by event, the names of the soft caps that cannot count an item of its history.

    A hard cap never gives way, so for one of those it raises `FieldError`.
    """
    labels: dict[int, list[str]] = {}
    for constraint in constraints:
        if not isinstance(constraint.rule, Cap):
            continue
        for event, index, field in _unknown_values(constraint.rule, items):
            if constraint.hard:
                raise FieldError(
                    ("history", "id", index),
                    f"has only an id, and {constraint.label} must count its {path_of([field])}; "
                    "send the history as candidates, or give that field in a catalog",
                )
            labels.setdefault(event, []).append(constraint.label)
    return labels


def _unknown_values(cap: Cap, items: Items) -> Iterator[tuple[int, int, str]]:
    """Yields each event in whose history a cap must count an item but cannot.

    With it come the index of the first such item, and the field that it lacks.
    """
    reach = (cap.window or 1) - 1
    counts_by_field = {
        field: items.counts(items.having_any(field))
        for field in (*cap.fields, *(cap.where or ()))
        if reach and field != "id" and not (items.catalog and items.catalog.knows(field))
    }
    if not counts_by_field:
        return
    rows = items.rows
    histories = items.ids[rows.candidates :].tolist()
    for number, own in enumerate(rows.parts_of("history")):
        field = next((field for field, counts in counts_by_field.items() if counts[number]), None)
        shown = histories[own]
        if field is None or not shown:
            continue
        sent = items.batch.events[number].sent
        # An item that is a candidate too has that candidate's values.
        candidates = set(items.ids[rows.candidates_of(number)].tolist())
        for index in range(max(len(shown) - reach, 0), len(shown)):
            if shown[index] not in candidates and sent.is_bare_id(index):
                yield number, index, field
                break
