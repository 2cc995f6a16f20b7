"""A rule's `where`, compiled to a function that says which of a batch's rows match.

A profile's rule has one `where` for all the events. Events that bring rules of the same `shape_of`
share a batch too, and then each has a `where` of its own.
"""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import orjson

from rerank_schemas.conditions import Condition
from rerank_schemas.meaning import Kind
from rerank_worker.config import prices
from rerank_worker.config.matching import sought_by
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.reads import Reads
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.native.scanner import as_json

# A test returns a mask of the rows that pass it.
type Test = Callable[[Items], Array]

_OPERATORS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


@dataclass(slots=True)
class CompiledWhere:
    """A test for each field, all of which an item must pass.

    `open_fields` are those whose tests do not say what becomes of an item with no value.
    """

    tests: dict[str, Test]
    open_fields: list[str]

    def matches(self, items: Items) -> Array:
        """Returns a mask of the rows that match."""
        return _all_of(list(self.tests.values()), items)

    def may_match(self, items: Items) -> Array:
        """Returns a mask of the rows that match, or that might if all their values were known."""
        as_meant = None
        if not items.cells.overridden_zeros.isdisjoint(self.tests):
            as_meant = items.with_zeros_as_meant
        masks = []
        for field, test in self.tests.items():
            mask = test(items)
            if as_meant:
                mask |= test(as_meant)
            if items.unknown is not None:
                mask |= items.unknown & items.lacking(field)
            if field in items.doubtful:
                mask[items.doubtful[field]] = True
            masks.append(mask)
        return reduce(operator.and_, masks)


def shape_of(match: Any) -> Hashable:
    """Returns all that decides how a match is compiled, apart from its values and bounds."""
    if isinstance(match, Condition):
        kind, bounds = match.bounds()
        negated = None if match.not_ is None else shape_of(match.not_)
        return kind, tuple(bounds), match.exists, negated
    # Flags alone are read as flags, and any other values as a set.
    return set(map(type, match if isinstance(match, list) else [match])) == {bool}


def compile_where(wheres: list[dict[str, Any]], reads: Reads) -> CompiledWhere:
    """Returns the compiled tests, and adds to `reads` what the items must be read for.

    `wheres` has one for all the events, or one for each.
    """
    first = wheres[0]
    tests = {field: _compile(field, [where[field] for where in wheres], reads) for field in first}
    open_fields = [
        field
        for field, match in first.items()
        if not (isinstance(match, Condition) and match.decides_missing)
    ]
    return CompiledWhere(tests, open_fields)


def _compile(field: str, matches: list[Any], reads: Reads) -> Test:
    first = matches[0]
    if not isinstance(first, Condition):
        return _compile_values(field, matches, reads)
    tests: list[Test] = []
    kind, keys = first.bounds()
    all_bounds = [match.bounds()[1] for match in matches] if keys else []
    for key in keys:
        reads.numbers[field, kind] = None
        bounds = np.array([each[key] for each in all_bounds], np.float64)
        tests.append(partial(_comparing, field, kind, _OPERATORS[key], bounds))
    if first.exists is not None:
        reads.add_set(field)
        tests.append(lambda items: items.having_any(field) == first.exists)
    if first.not_ is not None:
        negated = _compile(field, [match.not_ for match in matches], reads)
        tests.append(lambda items: ~negated(items))
    return partial(_all_of, tests)


def _compile_values(field: str, matches: list[Any], reads: Reads) -> Test:
    all_sought = [sought_by(field, match, reads.types) for match in matches]
    tests: list[Test] = []
    if "flag" not in all_sought[0].numbers:
        wanted = reads.want(field, [orjson.Fragment(as_json(each.values)) for each in all_sought])
        tests.append(partial(Items.having, name=field, wanted=wanted))
    for kind in dict.fromkeys(kind for sought in all_sought for kind in sought.numbers):
        reads.numbers[field, kind] = None
        # NaN equals nothing, so it stands in where an event seeks no number of this kind.
        lists = [np.array(sorted(each.numbers.get(kind, [np.nan])), float) for each in all_sought]
        tests.append(partial(_having_numbers, field, kind, lists))
    return partial(_any_of, tests)


def _comparing(field: str, kind: Kind, compare: Any, bounds: Array, items: Items) -> Array:
    """Returns a mask of the rows that have any value which compares so with their event's bound."""
    numbers = items.numbers[field, kind]
    items.budget.pay(prices.TESTED_VALUE, len(numbers.values))
    if len(bounds) > 1:
        bounds = bounds[items.rows.event_of[numbers.rows]]
    return numbers.rows_with(compare(numbers.values, bounds), items.rows.count)


def _having_numbers(field: str, kind: Kind, lists: list[Array], items: Items) -> Array:
    """Returns a mask of the rows that have any of the numbers in their event's list."""
    numbers = items.numbers[field, kind]
    items.budget.pay(prices.TESTED_VALUE, len(numbers.values) * len(lists))
    is_match = _is_among(numbers.values, lists[0])
    if len(lists) > 1 and len(is_match):
        events = items.rows.event_of[numbers.rows]
        for event, ascending in enumerate(lists[1:], start=1):
            is_own = events == event
            is_match[is_own] = _is_among(numbers.values[is_own], ascending)
    return numbers.rows_with(is_match, items.rows.count)


def _is_among(values: Array, ascending: Array) -> Array:
    """Returns what `np.isin` does, which takes ten times as long for a short list."""
    return np.asarray(ascending.take(ascending.searchsorted(values), mode="clip") == values)


def _all_of(tests: list[Test], items: Items) -> Array:
    return reduce(operator.and_, [test(items) for test in tests])


def _any_of(tests: list[Test], items: Items) -> Array:
    return reduce(operator.or_, [test(items) for test in tests])
