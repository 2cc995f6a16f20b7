"""The recorded events: a bounded sample, decoded once, and split between two halves of users."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import Random

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.config.settings import Experiment
from rerank_worker.errors import InputError
from rerank_worker.pipeline.experiments import variant_for
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.ranking.native.jit import Array
from rerank_worker.service.handler import Handler
from rerank_worker.tuning.errors import TuningError

Record = tuple[str, bytes]  # where it was found, and its value

MOST_BYTES = 128 * 2**20  # decoded, a sample takes up to ten times as much
FEWEST_USERS = 10  # in each half
_HALVES = Experiment(variants={"choosing": 1, "held out": 1})


@dataclass(frozen=True)
class Case:
    event: CandidateList
    user: int
    held_out: bool
    items: Array  # each candidate's number among all the items of the traffic
    k: int
    slots: slice  # where its picks go among those of all the cases


@dataclass
class Traffic:
    cases: list[Case] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def slots(self) -> int:
        return int(self.cases[-1].slots.stop) if self.cases else 0

    def users(self) -> Array:
        return np.array([case.user for case in self.cases])

    def halves(self) -> tuple[Array, Array]:
        """Which cases choose, and which are reported on. Too few users do both."""
        held_out, users = np.array([case.held_out for case in self.cases]), self.users()
        if min(len(set(users[held_out])), len(set(users[~held_out]))) < FEWEST_USERS:
            return np.ones_like(held_out), np.ones_like(held_out)
        return ~held_out, held_out


def gather(
    records: Iterable[Record],
    limit: int,
    handler: Handler,
    compiled: CompiledProfile,
    on_broken: Callable[[str], None],
) -> Traffic:
    """Events lose their own `diversity`, which would override every setting that is tried."""
    sample, seen = _sample(records, limit)
    traffic, overrides = Traffic(), Counter[str]()
    users: dict[str, int] = {}
    items: dict[str, int] = {}
    for place, value in sample:
        try:
            request = handler.request(handler.decode(value), compiled)
        except InputError as error:
            traffic.broken.append(f"{place}: {error.code}: {error}")
            on_broken(traffic.broken[-1])
            continue
        event, k = request.event, request.ranking_input.k
        overrides["diversity"] += event.diversity is not None
        overrides["profile"] += (
            "default" if event.profile is None else event.profile
        ) != compiled.name
        user = str(event.request_id if event.user_id is None else event.user_id)
        numbers = [items.setdefault(str(each), len(items)) for each in event.candidates["id"]]
        case = Case(
            event.model_copy(update={"diversity": None}),
            users.setdefault(user, len(users)),
            variant_for("tune", _HALVES, user) == "held out",
            np.array(numbers, np.int32),
            k,
            slice(traffic.slots, traffic.slots + min(k, len(numbers))),
        )
        traffic.cases.append(case)
    if not traffic.cases:
        raise TuningError(
            f"no usable events: {len(sample):,} read, all broken" if sample else "no events found"
        )
    traffic.notes += _notes(traffic, len(sample), seen, overrides, compiled.name)
    return traffic


def _sample(records: Iterable[Record], limit: int) -> tuple[list[Record], int]:
    """A seeded, even sample in its first order, and how many records there were."""
    kept: list[tuple[float, int, Record]] = []
    random, size, seen, bar = Random(0), 0, 0, 0.0
    for seen, record in enumerate(records, start=1):
        if (draw := random.random()) < bar:
            continue
        heapq.heappush(kept, (draw, seen, record))
        size += len(record[1])
        while len(kept) > limit or (size > MOST_BYTES and len(kept) > 1):
            bar, _, (_, dropped) = heapq.heappop(kept)
            size -= len(dropped)
    return [record for _, _, record in sorted(kept, key=lambda entry: entry[1])], seen


def _notes(
    traffic: Traffic, sampled: int, seen: int, overrides: Counter[str], profile: str
) -> Iterable[str]:
    if sampled < seen:
        yield f"This is a random sample of {sampled:,} of the {seen:,} events."
    if traffic.broken:
        yield f"Broken and left out: {len(traffic.broken):,} of {sampled:,} events."
    if count := overrides["diversity"]:
        yield (
            f"Events that set their own diversity: {count:,}. It was ignored here, "
            "but in the worker it overrides the recommended value."
        )
    if count := overrides["profile"]:
        yield (
            f"Events that go to a profile other than {profile!r}: {count:,}. They were replayed "
            "with the rest, but in the worker they do not get the recommended settings."
        )
    if traffic.halves()[0].all():
        yield (
            "There are too few users to hold any out, so the same events chose the settings "
            "and measured them. Expect less from new traffic."
        )
