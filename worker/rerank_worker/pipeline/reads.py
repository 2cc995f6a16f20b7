"""What a profile and its rules need of every item."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rerank_schemas.meaning import FieldType, Kind


class Wanted(NamedTuple):
    """Where the values that one test looks for are, among `Reads.wanted` or `Reads.wanted_ids`."""

    first: int
    # Whether all the events look for that one list. If not, each has the next in turn.
    is_shared: bool


@dataclass(slots=True)
class Reads:
    """The fields to read, and the values to look for in them."""

    sets: list[str]  # the fields to read as sets of values, `categories` first
    vectors: bool
    lookback: int  # how much of the history has rows
    types: Mapping[str, FieldType]
    numbers: dict[tuple[str, Kind], None] = field(default_factory=dict)  # as an ordered set
    has_rules: bool = False
    texts: bool = False  # whether a dedupe compares them
    # These are the lists of values that rules look for, each after its field.
    wanted: list[tuple[str, Any]] = field(default_factory=list)
    wanted_ids: list[Any] = field(default_factory=list)

    def add_set(self, name: str) -> None:
        if name not in self.sets:
            self.sets.append(name)

    def want(self, name: str, lists: list[Any]) -> Wanted:
        """Adds the values to look for in a field: one list for all the events, or one for each."""
        if name == "id":
            # Ids have codes of their own, as they are never folded.
            first = len(self.wanted_ids)
            self.wanted_ids += lists
        else:
            self.add_set(name)
            first = len(self.wanted)
            self.wanted += [(name, values) for values in lists]
        return Wanted(first, len(lists) == 1)

    def copy(self) -> Reads:
        return replace(
            self,
            sets=self.sets.copy(),
            numbers=self.numbers.copy(),
            wanted=self.wanted.copy(),
            wanted_ids=self.wanted_ids.copy(),
        )
