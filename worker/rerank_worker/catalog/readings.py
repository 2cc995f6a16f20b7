"""What the catalog's values are as numbers, dates or flags.

The catalog keeps each value as it was written, whatever the rules. A reading is worked out from
those values when a rule first needs it, and so never changes what the catalog holds.
"""

from copy import copy
from typing import Self

import numpy as np

from rerank_schemas.meaning import Ambiguous, Kind, Notation
from rerank_worker.catalog.growth import grow
from rerank_worker.catalog.interner import Interner
from rerank_worker.formats.numbers import UNREADABLE, describe_fault, read_texts
from rerank_worker.ranking.native.jit import Array

# Values become Python's strings only this many at a time. That keeps memory flat, and no single
# call keeps the interpreter from other threads for long.
_VALUES_PER_CHUNK = 2**12


class Reading:
    """One field's values as numbers of one kind.

    Attributes:
        by_code: The number of each value that the field has, NaN if it is none, or UNREADABLE.
    """

    def __init__(self, kind: Kind) -> None:
        self.by_code = np.zeros(0)
        self._kind = kind
        self._notation = Notation()

    def add(self, values: Interner, codes: Array) -> None:
        """Reads the values that have these distinct codes."""
        grow(self.by_code, len(values))
        proofs = self._count_proofs()
        self._read(values, codes)
        if self._count_proofs() > proofs:
            # A later value, such as 31/01/2026, may have settled an earlier one.
            self._read(values, np.flatnonzero(self.by_code == UNREADABLE))

    def subset(self, codes: Array) -> Self:
        """Returns a reading of just these values, which it numbers in this order."""
        subset = copy(self)
        subset.by_code = self.by_code[codes]
        return subset

    def describe_fault(self, value: str) -> str:
        """Returns why a rule cannot use a value that `Numbers.faults` marked."""
        return describe_fault(value, self._kind, self._notation)

    def _read(self, values: Interner, codes: Array) -> None:
        chunks = np.array_split(codes, len(codes) // _VALUES_PER_CHUNK + 1)
        if len(chunks) > 1:
            # What one chunk means may depend on any other, so all are surveyed first.
            for chunk in chunks:
                texts = values.names(chunk)
                if self._notation.read_plain(texts, self._kind) is None:
                    self._notation.survey(texts)
        for chunk in chunks:
            self.by_code[chunk] = read_texts(values.names(chunk), self._kind, self._notation)

    def _count_proofs(self) -> int:
        return len(self._notation.decimal_marks) + len(self._notation.day_orders)


class PartialReading:
    """The numbers of only those values of a field that requests have asked for so far.

    Most values mean the same in any column. So a request's new comparison seldom has to wait for a
    `Reading` of the whole column.

    Args:
        kind: What the values are read as.
        value_count: How many distinct values the catalog has.
        is_standard: Whether the field has a type, so that its values are in one standard spelling.

    Attributes:
        by_code: As in a `Reading`, but only for the codes for which `try_to_add` returned true.
    """

    def __init__(self, kind: Kind, value_count: int, is_standard: bool) -> None:
        self.by_code = np.zeros(value_count)
        self._is_read = np.zeros(value_count, np.bool_)
        self._kind = kind
        self._notation = Notation() if is_standard else Notation.of_any_column()

    def try_to_add(self, values: Interner, codes: Array) -> bool:
        """Reads these values. Returns false if one, such as 1,234, depends on its column."""
        grow(self.by_code, len(values))
        grow(self._is_read, len(values))
        new_codes = codes[~self._is_read[codes]]
        if not len(new_codes):
            return True
        new_codes = np.unique(new_codes)
        for code, text in zip(new_codes.tolist(), values.names(new_codes), strict=True):
            try:
                self.by_code[code] = self._notation.read(text, self._kind)
            except Ambiguous:
                return False
            except ValueError:
                self.by_code[code] = UNREADABLE
        self._is_read[new_codes] = True
        return True

    def describe_fault(self, value: str) -> str:
        """Returns why a rule cannot use a value that `Numbers.faults` marked."""
        return describe_fault(value, self._kind, self._notation)
