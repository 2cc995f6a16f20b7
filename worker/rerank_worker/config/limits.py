"""How much one event may ask of the worker. Each limit is checked before the work it bounds."""

from pydantic import PositiveInt

from rerank_worker.config.section import Section
from rerank_worker.errors import FieldError, InputError, Location

_WORK_PER_BYTE = 12  # the default max_work then allows about 400 MB of vectors


class Limits(Section):
    max_event_bytes: PositiveInt = 16 * 2**20
    max_candidates: PositiveInt = 50_000
    max_candidates_all_pairs: PositiveInt = 2_000
    max_k: PositiveInt = 1_000
    max_dimensions: PositiveInt = 4_096
    max_history: PositiveInt = 10_000
    max_work: PositiveInt = 5_000_000_000  # about a nanosecond each, in the worst case

    def check(self, limit: str, amount: int, unit: str, location: Location = ()) -> None:
        """Refuses an event whose field at `location`, or whole, has more than `limit` allows."""
        if amount > (most := getattr(self, limit)):
            problem = f"{amount:,} {unit}, and limits.{limit} is {most:,}"
            if location:
                raise FieldError(location, problem, "too_large")
            raise InputError(f"the event has {problem}", "too_large")

    def check_vectors(self, count: int, dimensions: int, location: Location = ()) -> None:
        self.check("max_dimensions", dimensions, "dimensions", location)
        self.check_work(count * dimensions * 4 * _WORK_PER_BYTE)

    def check_all_pairs(self, count: int) -> None:
        unit = "items to compare in all pairs"
        self.check("max_candidates_all_pairs", count, unit, ("candidates",))

    def check_work(self, work: float) -> None:
        if work > self.max_work:
            problem = f"{work:,.0f} units of work, and limits.max_work is {self.max_work:,}"
            raise InputError(f"the event could take {problem}", "too_large")
