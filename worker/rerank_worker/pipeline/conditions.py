"""A rule's `where`, compiled to a function that says which of an event's items match."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import orjson

from rerank_schemas.conditions import Condition
from rerank_worker.pipeline.items import Items, Reads
from rerank_worker.ranking.native.jit import Array

Test = Callable[[Items], Array]

_LOWEST, _HIGHEST = range(2)
# An item with several values matches if any of them compares so.
_COMPARE = {
    "lt": (operator.lt, _LOWEST),
    "lte": (operator.le, _LOWEST),
    "gt": (operator.gt, _HIGHEST),
    "gte": (operator.ge, _HIGHEST),
}
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0")


@dataclass(slots=True)
class CompiledWhere:
    tests: dict[str, Test]  # by field

    def matches(self, items: Items) -> Array:
        return reduce(operator.and_, [test(items) for test in self.tests.values()])

    def may_match(self, items: Items) -> Array:
        """Also an item that the catalog lacks, on each field that the event does not give it."""
        if items.unknown is None:
            return self.matches(items)
        unknown = items.unknown
        each = [test(items) | unknown & items.lacking(field) for field, test in self.tests.items()]
        return reduce(operator.and_, each)


def compile_where(where: dict[str, Any], reads: Reads) -> CompiledWhere:
    """Adds to `reads` what the items must then be read for."""
    return CompiledWhere({field: _compile(field, match, reads) for field, match in where.items()})


def _compile(field: str, match: Any, reads: Reads) -> Test:
    if not isinstance(match, Condition):
        return _having(field, match if isinstance(match, list) else [match], reads)
    kind, bounds = match.bounds()
    if bounds:
        reads.numbers[field, kind] = None
    if (exists := match.exists) is not None:
        reads.add_set(field)
    negated = None if match.not_ is None else _compile(field, match.not_, reads)

    def test(items: Items) -> Array:
        parts = [] if negated is None else [~negated(items)]
        for name, bound in bounds.items():
            compare, side = _COMPARE[name]
            parts.append(compare(items.numbers[field, kind][side], bound))
        if exists is not None:
            parts.append(items.having_any(field) == exists)
        return np.asarray(reduce(operator.and_, parts))

    return test


def _having(field: str, values: list[Any], reads: Reads) -> Test:
    text = orjson.dumps(values)
    if b".0" in text:
        # A CSV cell 7.0 is the number 7 and a JSON string "7.0" is not, but the rule means either.
        spelt = [each for each in map(str, values) if _WHOLE_FLOAT.fullmatch(each)]
        values = values + spelt + [each[:-2] for each in spelt]
        text = orjson.dumps(values)
    if field == "id":  # ids have codes of their own, as they are never normalised
        reads.wanted_ids.append(values)
        return partial(Items.having_id, wanted=len(reads.wanted_ids) - 1)
    reads.add_set(field)
    reads.wanted.append(orjson.Fragment(text))
    number = len(reads.wanted) - 1
    return lambda items: items.having(field, number)
