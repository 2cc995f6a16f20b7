"""One budget of time and memory for an event. Each step pays before it does its work.

The `prices` are fixed estimates, so an event gets the same answer on every machine.
"""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from rerank_worker.config import prices
from rerank_worker.config.limits import Limits
from rerank_worker.config.prices import Price
from rerank_worker.errors import InputError, Location

_FLOAT32_BYTES = 4


class TooSlow(Exception):
    """The event would keep others waiting. Nothing is wrong with it: start again elsewhere."""


class RecordSize(NamedTuple):
    """How much there is in a record. Containers are its arrays and objects."""

    bytes: int
    values: int = 0
    containers: int = 0


NO_RECORD = RecordSize(0)


def total_size(sizes: Sequence[RecordSize]) -> RecordSize:
    return sizes[0] if len(sizes) == 1 else RecordSize(*map(sum, zip(*sizes, strict=True)))


class Patience(NamedTuple):
    """The most that an event may ask for in a place where others wait for it."""

    bytes: float
    values: float
    work: float
    memory: float
    # This is the work with that of ranking, which holds neither the GIL nor the catalog's lock.
    all_work: float

    def allows(self, size: RecordSize) -> bool:
        """Returns whether a record of this size may be decoded here."""
        return size.bytes <= self.bytes and size.values <= self.values


# These come to about 50 ms.
ON_THE_LOOP = Patience(bytes=2**20, values=2**16, work=50e6, memory=40e6, all_work=50e6)
# A thread holds the GIL throughout each call into orjson or pydantic, and the catalog's lock
# throughout a look-up.
ON_A_THREAD = Patience(bytes=2**22, values=2**18, work=150e6, memory=80e6, all_work=math.inf)
ALONE = Patience(math.inf, math.inf, math.inf, math.inf, math.inf)


class Budget:
    """What one event has cost so far. Past a limit, paying raises a `too_large` error.

    A batch has one budget too. If that runs out, its events are tried apart.

    Attributes:
        work: Its time, in about nanoseconds, apart from the decoding of its record.
        memory: The bytes that it holds.
        record: The size of its record, if it came as one.
    """

    __slots__ = ("_at_the_start", "_patience", "limits", "memory", "record", "work")

    def __init__(
        self, limits: Limits, patience: Patience = ALONE, record: RecordSize = NO_RECORD
    ) -> None:
        self.limits = limits
        self.record = record
        self.work = 0.0
        self.memory = (
            record.bytes * prices.RECORD_BYTE.memory
            + record.values * prices.RECORD_VALUE.memory
            + record.containers * prices.RECORD_CONTAINER.memory
        )
        self._patience = patience
        self._at_the_start = Price(self.work, self.memory)

    def for_what_is_left(self) -> Budget:
        """Returns a budget that starts with all that this one has spent, as a shadow's does."""
        left = copy(self)
        left._at_the_start = Price(self.work, self.memory)
        return left

    def start_again(self) -> None:
        """Forgets what was paid for an attempt that has been given up."""
        self.work, self.memory = self._at_the_start

    def pay(self, price: Price, count: float) -> None:
        """Pays for a step that is about to run. Raises `TooSlow` if it should run elsewhere."""
        self.pay_for_ranking(price.work * count, price.memory * count)
        if self.work > self._patience.work or self.memory > self._patience.memory:
            raise TooSlow

    def pay_for_ranking(self, work: float, memory: float) -> None:
        """Pays for the last step. Raises `TooSlow` if it should run elsewhere."""
        self.work += work
        self.memory += memory
        if self.work > self.limits.max_work:
            problem = f"{self.work:,.0f} units of work, and limits.max_work is "
            raise InputError(f"the event could take {problem}{self.limits.max_work:,}", "too_large")
        if self.memory > self.limits.max_memory:
            problem = f"{self.memory / 1e6:,.0f} MB, and limits.max_work allows "
            allowed = f"{self.limits.max_memory / 1e6:,.0f} MB"
            raise InputError(f"the event could take {problem}{allowed}", "too_large")
        if self.work > self._patience.all_work:
            raise TooSlow

    def leave_the_loop(self) -> None:
        """Raises `TooSlow` on an event loop, before long work that the event is not charged for."""
        if self._patience is ON_THE_LOOP:
            raise TooSlow

    def pay_for_vectors(self, count: int, dimensions: int, location: Location = ()) -> None:
        """Pays for one matrix of embeddings, unless they are too long."""
        self.limits.check("max_dimensions", dimensions, "dimensions", location)
        self.pay(prices.VECTOR_BYTE, count * dimensions * _FLOAT32_BYTES)
