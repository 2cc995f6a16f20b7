"""Finds a rule that could miss an item of a catalog, or that cannot read one.

A file's catalog is checked when it is loaded, and again whenever the rules change. The checks only
ever refuse, so they have no part in what the catalog holds.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rerank_schemas.rules import Rule
from rerank_worker.catalog.origin import Origin
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.config import Settings
from rerank_worker.config.rules import named_values, readings_of
from rerank_worker.formats.tables.lists import ListCheck, Misread, Separators

# The items are checked this many at a time, which keeps temporary arrays small.
_ROWS_PER_CHUNK = 2**16


class RuleFault(Exception):
    """A value of the catalog on which a rule cannot be trusted."""

    def __init__(self, field: str, value: str, problem: str) -> None:
        super().__init__(problem)
        self.field = field
        self.value = value


class RuleChecks:
    """The checks of one catalog that no longer changes. Each raises `RuleFault`."""

    def __init__(self, sets: SetFields, origin: Origin) -> None:
        self._sets = sets
        separators = Separators(origin.separators)
        self._list_checks = {
            field: [
                ListCheck(splitting, separators, partial(_distinct_values, sets, field))
                for splitting in splittings
            ]
            for field, splittings in origin.splittings.items()
            if field in sets.fields
        }

    def check_profiles(self, settings: Settings) -> None:
        """Checks the profiles' rules, and works out the readings that they will need."""
        rules = settings.rules()
        self.check_lists(rules)
        for field, kind in readings_of(rules, settings.types):
            if field not in self._sets.fields or (field, kind) in self._sets.sound_readings:
                continue
            # Every value is checked, and reading them all at once is quickest.
            self._sets.reading(field, kind)
            row_count = len(self._sets.spans)
            for start in range(0, row_count, _ROWS_PER_CHUNK):
                rows = np.arange(start, min(start + _ROWS_PER_CHUNK, row_count))
                numbers, codes = self._sets.numbers(field, kind, rows)
                for code in codes[numbers.faults(kind)]:
                    problem = self._sets.describe_fault(field, kind, code)
                    raise RuleFault(field, self._sets.values.name(code), problem)
            self._sets.sound_readings.add((field, kind))

    def check_lists(self, rules: Sequence[Rule]) -> None:
        """Checks that no rule names a value that was cut apart, or a part of one that was not."""
        if not self._list_checks:
            return
        for field, values in named_values(rules).items():
            for list_check in self._list_checks.get(field, ()):
                try:
                    list_check.check(values)
                except Misread as error:
                    raise RuleFault(field, error.value, str(error)) from None


def _distinct_values(sets: SetFields, field: str) -> list[str]:
    """Returns a field's values.

    As a method, this would put `RuleChecks` in a cycle. A replaced catalog would then keep its
    memory and its working copy until the garbage collector ran, which can take hours.
    """
    return sets.values.names(sets.distinct_codes(field))
