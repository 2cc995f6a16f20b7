"""A rule's `where`, compiled to a function that says which of an event's items match."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import orjson

from rerank_schemas.conditions import Condition
from rerank_schemas.meaning import Kind
from rerank_worker.config import prices
from rerank_worker.config.matching import sought_by
from rerank_worker.pipeline.items import Items, Reads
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


def compile_where(where: dict[str, Any], reads: Reads) -> CompiledWhere:
    """Returns the compiled tests, and adds to `reads` what the items must be read for."""
    tests = {field: _compile(field, match, reads) for field, match in where.items()}
    open_fields = [
        field
        for field, match in where.items()
        if not (isinstance(match, Condition) and match.decides_missing)
    ]
    return CompiledWhere(tests, open_fields)


def _compile(field: str, match: Any, reads: Reads) -> Test:
    if not isinstance(match, Condition):
        return _compile_values(field, match, reads)
    tests: list[Test] = []
    kind, bounds = match.bounds()
    for key, bound in bounds.items():
        reads.numbers[field, kind] = None
        tests.append(partial(_comparing, field, kind, _OPERATORS[key], bound))
    if match.exists is not None:
        reads.add_set(field)
        tests.append(lambda items: items.having_any(field) == match.exists)
    if match.not_ is not None:
        negated = _compile(field, match.not_, reads)
        tests.append(lambda items: ~negated(items))
    return partial(_all_of, tests)


def _compile_values(field: str, match: Any, reads: Reads) -> Test:
    sought = sought_by(field, match, reads.types)
    if field == "id":
        # Ids have codes of their own, as they are never folded.
        reads.wanted_ids.append(sought.values)
        return partial(Items.having_id, wanted=len(reads.wanted_ids) - 1)
    tests: list[Test] = []
    if "flag" not in sought.numbers:
        reads.add_set(field)
        reads.wanted.append((field, orjson.Fragment(as_json(sought.values))))
        tests.append(partial(Items.having, name=field, wanted=len(reads.wanted) - 1))
    for kind, numbers in sought.numbers.items():
        reads.numbers[field, kind] = None
        tests.append(
            partial(_comparing, field, kind, _is_among, np.unique(np.array(numbers, float)))
        )
    return partial(_any_of, tests)


def _comparing(field: str, kind: Kind, compare: Any, other: Any, items: Items) -> Array:
    """Returns a mask of the rows that have any value which compares so."""
    numbers = items.numbers[field, kind]
    items.budget.pay(prices.TESTED_VALUE, len(numbers.values))
    return numbers.rows_with(compare(numbers.values, other), items.rows)


def _is_among(values: Array, ascending: Array) -> Array:
    """Returns what `np.isin` does, which takes ten times as long for a short list."""
    return np.asarray(ascending.take(ascending.searchsorted(values), mode="clip") == values)


def _all_of(tests: list[Test], items: Items) -> Array:
    return reduce(operator.and_, [test(items) for test in tests])


def _any_of(tests: list[Test], items: Items) -> Array:
    return reduce(operator.or_, [test(items) for test in tests])
