"""The rules that decide slots, as the arrays that the greedy loop reads."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rerank_schemas.rules import Cap, Dedupe, Pin, Quota, Total
from rerank_worker.config import prices
from rerank_worker.pipeline.conditions import CompiledWhere
from rerank_worker.pipeline.items import Items
from rerank_worker.ranking.bitsets import Bitsets, spans_of_field
from rerank_worker.ranking.constraints import (
    CAP,
    DEDUPE,
    NO_RULES,
    ONLY_AT,
    PIN,
    QUOTA,
    TOTAL,
    Rules,
)
from rerank_worker.ranking.groups import combinations, count_combinations
from rerank_worker.ranking.layout import owners
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.similarity import (
    BY_EMBEDDING,
    BY_EMBEDDING_OR_CATEGORIES,
    BY_SIMILARITY,
    BY_TEXT,
)

_KINDS: dict[type, int] = {Cap: CAP, Pin: PIN, Quota: QUOTA, Dedupe: DEDUPE, Total: TOTAL}


class Constraint(NamedTuple):
    label: str
    kind: int
    hard: bool
    rule: Any
    where: CompiledWhere | None
    pins: Sequence[Pin] = ()  # those whose positions it is about


class DedupeSources(NamedTuple):
    """What decides the source of similarity for each of an event's dedupes."""

    # The fields that were read as sets of values, in the order of their numbers.
    set_fields: Sequence[str]
    # Whether the profile or the event says what similarity is.
    similarity_is_set: bool

    def source_of(self, dedupe: Dedupe) -> int:
        """Returns the rule's source, as `similarity_by` takes it."""
        match dedupe.by:
            case None:
                # The default mean of two sources would hide a copy that is filed elsewhere.
                return BY_SIMILARITY if self.similarity_is_set else BY_EMBEDDING_OR_CATEGORIES
            case "embedding":
                return BY_EMBEDDING
            case "text":
                return BY_TEXT
            case field:
                return self.set_fields.index(field)


def constraints_of(rules: Sequence[tuple[str, Any, CompiledWhere | None]]) -> list[Constraint]:
    """In order of rank: the hard ones, and then the soft ones as listed."""
    found = []
    for label, rule, where in rules:
        if (kind := _KINDS.get(type(rule))) is None:
            continue
        found.append(Constraint(label, kind, rule.hard, rule, where, [rule] * (kind == PIN)))
        if kind == PIN and rule.exclusive:
            # Two pins for the same items, such as ads in positions 3 and 7, allow each other.
            alike = [r for _, r, _ in rules if isinstance(r, Pin) and r.where == rule.where]
            found.append(Constraint(label, ONLY_AT, True, rule, where, alike))
    return sorted(found, key=lambda constraint: not constraint.hard)


def as_arrays(
    constraints: Sequence[Constraint], items: Items, sets: Bitsets, sources: DedupeSources
) -> Rules:
    """Returns the rules of a batch, whose `sets` have the fields of `sources`."""
    rows = items.rows
    count = len(constraints)
    amounts = np.zeros((rows.count, count))
    groups = _Groups(count, items, sets, sources.set_fields)
    hard = 0
    for number, (_, kind, is_hard, rule, where, _) in enumerate(constraints):
        hard = hard << 1 | is_hard
        matches = rows.in_event_order(where.matches(items)) if where else None
        if kind == CAP:
            groups.add(number, rule.fields, matches)
        elif kind == TOTAL:
            amounts[:, number] = rows.in_event_order(items.amounts(rule.field))
        elif matches is not None:
            amounts[:, number] = matches
    items.budget.pay(prices.RULE_ON_A_GROUP, count * groups.count)

    ks = rows.layout["k"].tolist()
    table_by_k = {k: _table(constraints, k, sources) for k in set(ks)}
    positions = np.zeros((len(ks), count, max(ks)), np.bool_)
    for number, constraint in enumerate(constraints):
        for pin in constraint.pins:
            _mark_positions(positions[:, number], pin, rows.layout["shown"])
    return Rules(
        table=np.array([table_by_k[k] for k in ks], np.float64),
        amounts=amounts,
        positions=positions,
        groups=groups.spans,
        codes=groups.codes,
        earlier=NO_RULES.earlier,
        cheapest_first=_cheapest_first([each.kind for each in constraints], amounts, rows.layout),
        group_count=groups.count,
        hard=hard,
    )


def _table(
    constraints: Sequence[Constraint], k: int, sources: DedupeSources
) -> list[tuple[int, float, int, int]]:
    """Returns the rows of `Rules.table` for a list of k items."""
    table = []
    for _, kind, _, rule, _, _ in constraints:
        window = rule.window or 0 if kind == CAP else 0
        source = sources.source_of(rule) if kind == DEDUPE else 0
        table.append((kind, _limit(rule, k), window, source))
    return table


def _cheapest_first(kinds: Sequence[int], amounts: Array, layout: Array) -> Array:
    """Returns each event's rows in order of each total's amount, if a quota needs room in it."""
    if TOTAL not in kinds or QUOTA not in kinds:
        return NO_RULES.cheapest_first
    order = np.zeros(amounts.shape, np.int64)
    event_of = owners(layout["rows"])
    for rule, kind in enumerate(kinds):
        if kind == TOTAL:
            order[:, rule] = (
                np.lexsort((amounts[:, rule], event_of)) - layout["first_row"][event_of]
            )
    return order


def _limit(rule: Cap | Pin | Quota | Dedupe | Total, k: int) -> float:
    match rule:
        case Cap(share=float(share)):  # the hair keeps 0.29 × 100 from rounding down to 28
            return max(math.floor(share * (rule.window or k) + 1e-9), 1)
        case Cap() | Total():
            return rule.max or 0
        case Quota():
            return rule.min
        case Dedupe():
            return rule.similarity
    return 0


def _mark_positions(positions: Array, pin: Pin, shown: Array) -> None:
    """Marks a pin's positions in each event's row of `positions`."""
    first = pin.position - 1
    if not pin.every:
        positions[:, first : first + 1] = True
        return
    # A pin that repeats counts from the start of the history.
    since_first = np.arange(positions.shape[1]) + shown[:, None] - first
    positions |= (since_first >= 0) & (since_first % pin.every == 0)


class _Groups:
    """The groups that each cap counts each row in."""

    def __init__(self, rules: int, items: Items, sets: Bitsets, set_fields: Sequence[str]) -> None:
        self._items = items
        self._sets = sets
        self._set_fields = set_fields
        self.spans = np.zeros((items.rows.count, rules, 2), np.int32)
        self.codes = sets.codes
        self.count = sets.width

    def add(self, rule: int, fields: Sequence[str], matches: Array | None) -> None:
        rows = self._items.rows
        numbers = map(self._set_fields.index, fields)
        all_spans = self._sets.spans
        spans = [spans_of_field(rows.layout, all_spans, len(self._set_fields), n) for n in numbers]
        if len(spans) == 1:  # its groups are its values
            self.spans[:, rule] = spans[0]
        else:
            entries = count_combinations(spans)
            # The entries are made again for each field.
            self._items.budget.pay(prices.COMBINATION._replace(memory=0), entries * len(spans))
            self._items.budget.pay(prices.COMBINATION, entries)
            sizes, codes = combinations(self._sets, spans, rows.count)
            self.spans[:, rule] = np.column_stack((len(self.codes) + sizes.cumsum() - sizes, sizes))
            self.codes = np.concatenate((self.codes, codes))
            self.count = max(self.count, int(codes.max(initial=0)) + 1)
        if matches is not None:
            self.spans[:, rule, 1] *= matches
