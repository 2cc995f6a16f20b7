"""The rules that decide slots, as the arrays that the greedy loop reads."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rerank_schemas.rules import Cap, Dedupe, Pin, Quota, Total
from rerank_worker.config import prices
from rerank_worker.pipeline.conditions import CompiledWhere
from rerank_worker.pipeline.items import Items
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
    constraints: Sequence[Constraint],
    items: Items,
    k: int,
    earlier: Array,
    sources: DedupeSources,
) -> Rules:
    """`earlier` has the rows of the history that only caps look back on."""
    count = len(constraints)
    table = []
    kinds = []
    hard = 0
    amounts, positions = np.zeros((count, items.rows)), np.zeros((count, k), np.bool_)
    groups = _Groups(count, items)
    for at, (_, kind, is_hard, rule, where, pins) in enumerate(constraints):
        hard = hard << 1 | is_hard
        window = rule.window or 0 if kind == CAP else 0
        source = sources.source_of(rule) if kind == DEDUPE else 0
        table.append((kind, _limit(rule, k), window, source))
        kinds.append(kind)
        matches = where.matches(items) if where else None
        if kind == CAP:
            groups.add(at, rule.fields, matches)
        elif kind == TOTAL:
            amounts[at] = items.amounts(rule.field)
        elif matches is not None:
            amounts[at] = matches
            _mark_positions(positions[at], pins, items.shown)
    items.budget.pay(prices.RULE_ON_A_GROUP, count * groups.count)
    return Rules(
        table=np.array(table, np.float64),
        amounts=amounts,
        positions=positions,
        groups=groups.spans,
        codes=groups.codes,
        earlier=earlier,
        cheapest_first=_cheapest_first(kinds, amounts),
        group_count=groups.count,
        hard=hard,
    )


def _cheapest_first(kinds: Sequence[int], amounts: Array) -> Array:
    """Returns each total's rows in order of amount, if a quota needs room in it."""
    if TOTAL not in kinds or QUOTA not in kinds:
        return NO_RULES.cheapest_first
    order = np.zeros(amounts.shape, np.int64)
    for rule, kind in enumerate(kinds):
        if kind == TOTAL:
            order[rule] = amounts[rule].argsort(kind="stable")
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


def _mark_positions(positions: Array, pins: Iterable[Pin], shown: int) -> None:
    for pin in pins:
        first = pin.position - 1
        if pin.every:  # it counts from the start of the history
            first = first - shown if first >= shown else (first - shown) % pin.every
        positions[first :: pin.every or len(positions) + 1] = True


class _Groups:
    """The groups that each cap counts each row in."""

    def __init__(self, rules: int, items: Items) -> None:
        self._items = items
        self.spans = np.zeros((rules, items.rows, 2), np.int32)
        self.codes, self.count = items.sets.codes, items.sets.width

    def add(self, rule: int, fields: Sequence[str], matches: Array | None) -> None:
        spans = [self._items.spans(field) for field in fields]
        if len(spans) == 1:  # its groups are its values
            self.spans[rule] = spans[0][:, :2]
        else:
            entries = count_combinations(spans)
            # The entries are made again for each field.
            self._items.budget.pay(prices.COMBINATION._replace(memory=0), entries * len(spans))
            self._items.budget.pay(prices.COMBINATION, entries)
            sizes, codes = combinations(self._items.sets, spans, self._items.rows)
            self.spans[rule] = np.column_stack((len(self.codes) + sizes.cumsum() - sizes, sizes))
            self.codes = np.concatenate((self.codes, codes))
            self.count = max(self.count, int(codes.max(initial=0)) + 1)
        if matches is not None:
            self.spans[rule, :, 1] *= matches
