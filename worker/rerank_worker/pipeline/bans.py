"""Which items an `exclude` leaves out, and the events that are refused so that none slips by."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from rerank_schemas.meaning import folded_key
from rerank_schemas.rules import IfMissing
from rerank_worker.config import prices
from rerank_worker.errors import InputError, path_of
from rerank_worker.formats.columns import other_spelling
from rerank_worker.formats.sent import SentEvent
from rerank_worker.formats.typed.columns import take
from rerank_worker.pipeline.conditions import CompiledWhere
from rerank_worker.pipeline.items import Items
from rerank_worker.ranking.native.jit import Array

_KEYS_SUGGESTED = 3
# The search for a near key takes time with the square of its length.
_MAX_KEY_LENGTH = 64


class Ban(NamedTuple):
    """An `exclude` rule, with its own `if_missing` or else its profile's."""

    label: str
    where: CompiledWhere
    if_missing: IfMissing | None

    def rows(self, items: Items) -> Array:
        """Returns a mask of the rows to leave out."""
        banned = self.where.may_match(items)
        if self.if_missing == "exclude":
            for field in self.where.open_fields:
                banned |= ~items.having_any(field)
        rows = items.rows
        if np.count_nonzero(rows.layout["repeated"]):
            # Only one of an id's rows is ranked, and it may not be the one that shows the ban.
            count = rows.candidates
            ids_by_event = rows.event_of[:count] * len(items.ids) + items.ids[:count]
            banned[:count] = np.isin(ids_by_event, ids_by_event[banned[:count]])
        return banned


class _Fault(NamedTuple):
    """A field that a ban cannot find, and the key under which a candidate has it, if one does."""

    field: str
    other_spelling: str | None
    event: int = 0


def refuse_unknown_fields(bans: Sequence[Ban], items: Items) -> None:
    """Raises `InputError` if a ban reads a field that may be there under another name."""
    faults: dict[str, _Fault] = {}
    for ban in bans:
        if ban.if_missing is None and (fault := _first_fault(ban, items)):
            faults.setdefault(ban.label, fault)
    for label, fault in faults.items():
        raise InputError(
            f"{label}: {_describe(fault, items)}. Correct the name, or set if_missing on the rule "
            'or its profile: "keep" to serve an item with no value, or "exclude" to leave it out',
            bans=list(faults),
        )


def _first_fault(ban: Ban, items: Items) -> _Fault | None:
    count = items.rows.candidates
    for field in ban.where.open_fields:
        if field == "id" or not items.cells.has_gaps(field):
            continue
        alike = items.keys_by_spelling.get(folded_key(field), [])
        items.budget.pay(prices.CELL, count * len(alike))
        if found := other_spelling(items.batch.candidates, field, items.cells.of(field), alike):
            _, key, _ = found
            return _Fault(field, key)
        if (event := _first_event_without(field, items)) is not None:
            return _Fault(field, None, event)
    return None


def _describe(fault: _Fault, items: Items) -> str:
    field = path_of([fault.field])
    if fault.other_spelling is not None:
        return f"it reads {field}, which a candidate spells {path_of([fault.other_spelling])}"
    holders = "no candidate and no item of the catalog" if items.catalog else "no candidate"
    sent = items.batch.events[fault.event].sent
    return f"{holders} has {field}; {_nearest_keys(fault.field, sent, items)}"


def _first_event_without(field: str, items: Items) -> int | None:
    """Returns the number of the first event in which nothing shows that this field exists."""
    if items.catalog and items.catalog.knows(field):
        return None
    events = items.batch.events
    with_field = items.counts(items.having_any(field))
    unknown = [0] * len(events) if items.unknown is None else items.counts(items.unknown)
    for number, event in enumerate(events):
        # Items that the catalog lacks are left out in any case.
        if with_field[number] or unknown[number] == event.count:
            continue
        cells = take(items.cells.of(field), items.rows.of_event(number))
        if None in cells and not event.sent.has_field(field):
            return number
    return None


def _nearest_keys(field: str, sent: SentEvent, items: Items) -> str:
    """Returns a phrase that names the keys which are most like a field's name."""
    keys = sent.keys().union(items.catalog.origin.headings if items.catalog else ())
    key_by_folded = {folded_key(key): key for key in sorted(keys) if len(key) <= _MAX_KEY_LENGTH}
    items.budget.pay(prices.PARSED_VALUE, len(key_by_folded))
    name = folded_key((sent.mapped_path(field) or field)[:_MAX_KEY_LENGTH])
    nearest = get_close_matches(name, key_by_folded, _KEYS_SUGGESTED, cutoff=0)
    return "the nearest keys are " + ", ".join(path_of([key_by_folded[key]]) for key in nearest)
