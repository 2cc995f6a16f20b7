"""How much one event may ask of the worker. Each limit is checked before the work it bounds."""

from functools import cached_property

from pydantic import PositiveInt

from rerank_worker.config.section import Section
from rerank_worker.errors import FieldError, InputError, Location

_DEFAULT_EVENT_BYTES = 16 * 2**20
_DEFAULT_WORK = 5_000_000_000
# A worker needs under 400 MB for itself, so with this it stays under 1 GB.
_DEFAULT_MEMORY = 550_000_000


class Limits(Section):
    """Bounds on one event. An event past any of them is rejected as `too_large`, unranked."""

    max_event_bytes: PositiveInt = _DEFAULT_EVENT_BYTES
    """The size of a record's value, after decompression and before parsing; the default is
    16 MiB. If you raise it, do so for `redrive` as well as for the workers."""
    max_candidates: PositiveInt = 50_000
    """The most candidates in an event."""
    max_candidates_all_pairs: PositiveInt = 2_000
    """The most candidates where every pair is compared: those that `cover` or `dpp_sample` is
    handed, or that text similarity compares."""
    max_k: PositiveInt = 1_000
    """The longest list that an event or a profile may ask for."""
    max_dimensions: PositiveInt = 4_096
    """The most numbers in an embedding."""
    max_history: PositiveInt = 10_000
    """The most items in an event's `history`."""
    max_work: PositiveInt = _DEFAULT_WORK
    """An event's budget, which its rules, ranking, explanation and shadow share. Each is charged
    its estimated worst case before it runs; most events take a small part of that. A unit is about
    a nanosecond, so the default keeps an event to a few seconds. It also allows 550 MB of memory,
    which grows in proportion if you raise this or `max_event_bytes`."""

    @cached_property
    def max_memory(self) -> float:
        """The bytes that one event may hold."""
        work = self.max_work / _DEFAULT_WORK
        size = self.max_event_bytes / _DEFAULT_EVENT_BYTES
        return _DEFAULT_MEMORY * max(1, work, size)

    def check(self, limit: str, amount: int, unit: str, location: Location = ()) -> None:
        """Raises a `too_large` error if `amount` is more than the setting named `limit` allows.

        `unit` says what was counted. `location` is the field at fault, if not the whole event.
        """
        if amount > getattr(self, limit):
            raise self.error(limit, amount, unit, location)

    def error(self, limit: str, amount: int, unit: str, location: Location = ()) -> InputError:
        """Returns the error that `check` raises."""
        problem = f"{amount:,} {unit}, and limits.{limit} is {getattr(self, limit):,}"
        if location:
            return FieldError(location, problem, "too_large")
        return InputError(f"the event has {problem}", "too_large")

    def check_all_pairs(self, count: int) -> None:
        """Raises a `too_large` error if the candidates are too many to compare in all pairs."""
        unit = "items to compare in all pairs"
        self.check("max_candidates_all_pairs", count, unit, ("candidates",))
