"""What a strategy is given, what it gives back, and how it describes itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from rerank_worker.ranking.candidates import Candidates
from rerank_worker.ranking.constraints import NO_RULES, Rules
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.similarity import Features
from rerank_worker.ranking.slate import Tradeoff


class RankingInput(NamedTuple):
    """Everything that a strategy is told about one event."""

    features: Features
    candidates: Candidates
    # The most items to pick.
    k: int
    rules: Rules = NO_RULES
    # By value code: the share of the list that `calibrated` aims for.
    target: Array | None = None
    # Random draws are seeded with this id, so that a replay gives the same list.
    request_id: str | int = ""
    # The number of the set field that the option `field` names.
    field: int = 0

    @property
    def items(self) -> int:
        """The length of an array by item: the candidates, then the remembered history."""
        return len(self.candidates.order) + len(self.candidates.history)

    @property
    def slots(self) -> int:
        """The length of an array by slot: the remembered history, then the longest list."""
        return len(self.candidates.history) + min(self.k, len(self.candidates.order))


class Sizes(Protocol):
    """What a strategy may know of an event, or of a batch, to make room for its state."""

    @property
    def features(self) -> Features: ...

    @property
    def items(self) -> int: ...

    @property
    def slots(self) -> int: ...


class Plan(NamedTuple):
    """What a strategy hands to the greedy loop. One plan serves all the events of a batch."""

    tradeoff: Tradeoff
    # The strategy's named tuple, whose methods give the gains.
    state: Any


class Selection(NamedTuple):
    """The list that a strategy picked. Each set of rules is a bit mask: see `constraints`."""

    # By pick: its row.
    rows: Array
    # By pick: its gain when it was picked.
    gains: Array
    # By pick: the rules that pinned it or kept a better candidate out.
    deciding_rules: Array
    # The rules that the list does not keep.
    broken_rules: int
    # How many candidates were neither shown before nor excluded.
    eligible: int
    # Whether the strategy had nothing to tell the candidates apart by.
    no_features: bool
    # The hard rules that cut the list short.
    ending_rules: int
    # By row: the rules that kept it out of the list. The array is empty if there are no rules.
    blocked_by: Array
    # Whether `budget` found no list within its limit.
    over_budget: bool = False

    def in_order_of(self, order: Array) -> Selection:
        """Returns the same picks, sorted as their rows stand in `order`."""
        position_of_row = np.empty(order.max(initial=0) + 1, np.int64)
        position_of_row[order] = np.arange(len(order))
        permutation = position_of_row[self.rows].argsort()
        return Selection(
            self.rows[permutation],
            self.gains[permutation],
            self.deciding_rules[permutation],
            self.broken_rules,
            self.eligible,
            self.no_features,
            self.ending_rules,
            self.blocked_by,
            self.over_budget,
        )


class Size(NamedTuple):
    """The measures of an event that a strategy's running time depends on."""

    # Both of these counts include the remembered history.
    candidates: int
    picks: int
    # The time that it takes to work out one similarity.
    comparison_ns: float
    # How many distinct categories and attribute values there are.
    values: int


def comparisons_ns(size: Size, options: Any) -> float:
    """Returns the greedy loop's worst time, in which it compares each candidate with each pick.

    Once a window moves, all the picks in it are compared again at every slot.
    """
    window = getattr(options, "window", None)
    passes = window if window and window <= size.picks else 1
    return size.candidates * size.picks * size.comparison_ns * passes


@dataclass(frozen=True)
class Strategy[OwnOptions: Options]:
    """A strategy as the rest of the worker sees it. Each file in `strategies` defines one."""

    # The model that checks its options.
    options: type[OwnOptions]
    # What it tells items apart by: their similarity, or their values in one set field.
    reads: Literal["similarity", "field", "nothing"]
    # A strategy has one of these two. The first lets the greedy loop pick a whole batch's lists at
    # once. The second picks one event's list, in any way that it likes.
    plan: Callable[[Sizes, OwnOptions], Plan] | None = None
    select: Callable[[RankingInput, OwnOptions], Selection] | None = None
    # The function that estimates its worst time in nanoseconds, for `limits.max_work`.
    work_ns: Callable[[Size, OwnOptions], float] = comparisons_ns
    # Whether it keeps a number for each pair of a candidate and a pick.
    keeps_pairs: bool = False
    # Whether it compares every candidate with every other.
    all_pairs: bool = False
    # Whether it multiplies by relevance, which must then be 0 or more.
    multiplies_relevance: bool = False
    # Whether it can keep caps, pins, quotas, dedupes and totals.
    keeps_constraints: bool = True
    # Whether it picks a whole set and lists it by relevance, instead of filling slots in turn.
    picks_a_set: bool = False
    # How many lists it has the greedy loop make.
    greedy_runs: int = 1
    # An option for `tune` to sweep in place of `diversity`. A lower value must diversify more.
    swept_option: str | None = None
    # The few strengths for `tune` to try, if the strategy is too slow for a full sweep.
    trial_strengths: tuple[float, ...] = ()
