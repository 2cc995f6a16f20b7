"""The recorded events: a bounded sample, decoded once, and split between two halves of users."""

import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.errors import InputError
from rerank_worker.formats import json
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.ranking.native.jit import Array
from rerank_worker.service.handler import Handler
from rerank_worker.tuning.errors import TuningError

Record = tuple[str, Any]  # where an event was found, and the event: bytes, or a document

MOST_BYTES = 128 * 2**20  # decoded, a sample takes up to ten times as much
FEWEST_USERS = 10  # in each half


@dataclass(frozen=True)
class Query:
    """One usable event."""

    event: CandidateList
    user: int
    held_out: bool
    items: Array  # each candidate's number among all the items of the dataset
    k: int
    slots: slice  # where its picks go among those of all the queries

    def with_exclusions_only(self) -> CandidateList:
        """The event as score order serves it."""
        kept = [rule for rule in self.event.rules or () if rule.type == "exclude"]
        return self.event.model_copy(update={"rules": kept or None})


@dataclass
class Dataset:
    queries: list[Query] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)  # each one's place and fault
    found: int = 0  # the events that the sample was drawn from
    own_diversity: int = 0  # the events that set it

    @property
    def slots(self) -> int:
        return int(self.queries[-1].slots.stop) if self.queries else 0

    @property
    def rule_types(self) -> set[str]:
        """Of the rules that the events bring with them."""
        return {rule.type for query in self.queries for rule in query.event.rules or ()}

    def users(self) -> Array:
        return np.array([query.user for query in self.queries])

    def halves(self) -> tuple[Array, Array]:
        """Which queries choose the setting, and which are held out. Too few users do both."""
        held_out, users = np.array([query.held_out for query in self.queries]), self.users()
        if min(len(set(users[held_out])), len(set(users[~held_out]))) < FEWEST_USERS:
            return np.ones_like(held_out), np.ones_like(held_out)
        return ~held_out, held_out

    def notes(self, profile: str) -> Iterator[str]:
        """What a reader should know about these events before trusting the figures."""
        sampled = len(self.queries) + len(self.broken)
        if sampled < self.found:
            yield f"This is a random sample of {sampled:,} of the {self.found:,} events."
        if self.broken:
            yield f"Broken and left out: {len(self.broken):,} of {sampled:,} events."
        if self.own_diversity:
            yield (
                f"Events that set their own diversity: {self.own_diversity:,}. It was ignored "
                "here, but in the worker it overrides the recommended value."
            )
        named = [query.event.profile for query in self.queries]
        if count := sum(("default" if name is None else name) != profile for name in named):
            yield (
                f"Events that go to a profile other than {profile!r}: {count:,}. They were "
                "replayed with the rest, but in the worker they may not get these settings."
            )
        if self.halves()[0].all():
            yield (
                "There are too few users to hold any out, so the same events chose the settings "
                "and measured them. Expect less from new traffic."
            )


def load_dataset(
    records: Iterable[Record],
    limit: int,
    handler: Handler,
    profile: CompiledProfile,
    on_broken: Callable[[str], None],
) -> Dataset:
    """Events lose their own `diversity`, which would override every setting that is tried."""
    sample, found = _sample(records, limit)
    dataset = Dataset(found=found)
    users: dict[str, int] = {}
    items: dict[str, int] = {}
    for place, found_event in sample:
        try:
            request = handler.request(handler.document(found_event), profile)
        except InputError as error:
            dataset.broken.append(f"{place}: {error.code}: {error}")
            on_broken(dataset.broken[-1])
            continue
        event, k = request.event, request.ranking_input.k
        dataset.own_diversity += event.diversity is not None
        user = str(event.request_id if event.user_id is None else event.user_id)
        numbers = [items.setdefault(str(each), len(items)) for each in event.candidates["id"]]
        query = Query(
            event=event.model_copy(update={"diversity": None}),
            user=users.setdefault(user, len(users)),
            held_out=hashlib.sha256(f"tune:{user}".encode()).digest()[0] >= 128,
            items=np.array(numbers, np.int32),
            k=k,
            slots=slice(dataset.slots, dataset.slots + min(k, len(numbers))),
        )
        dataset.queries.append(query)
    if not dataset.queries:
        raise TuningError(
            f"no usable events: {len(sample):,} read, all broken" if sample else "no events found"
        )
    return dataset


def _sample(records: Iterable[Record], limit: int) -> tuple[list[Record], int]:
    """A seeded reservoir sample in its first order, and how many records there were."""
    kept: list[tuple[float, int, int, Record]] = []
    random, total, seen, threshold = Random(0), 0, 0, 0.0
    for seen, record in enumerate(records, start=1):
        if (draw := random.random()) < threshold:
            continue
        event = record[1]
        size = len(event if isinstance(event, bytes) else json.encode(event))
        heapq.heappush(kept, (draw, seen, size, record))
        total += size
        while len(kept) > limit or (total > MOST_BYTES and len(kept) > 1):
            threshold, _, size, _ = heapq.heappop(kept)
            total -= size
    return [record for *_, record in sorted(kept, key=lambda entry: entry[1])], seen
