"""The recorded events: a bounded sample, decoded once, and split between two halves of users."""

import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.errors import InputError
from rerank_worker.formats import json
from rerank_worker.formats.events import Event
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.ranking.native.jit import Array
from rerank_worker.service.handler import Handler
from rerank_worker.tuning.errors import TuningError

# A record is where an event was found, such as "line 3", and the event as bytes or a document.
type Record = tuple[str, Any]

# This bounds a sample's size as JSON or as sent. Decoded, it takes up to ten times as much.
MAX_BYTES = 128 * 2**20
# Each half needs this many users, or there is no split.
MIN_USERS = 10


@dataclass(frozen=True)
class Query:
    """A recorded event that can be replayed.

    Attributes:
        event: The event, checked whole.
        source: The same event as it is ranked again, with no `diversity` of its own.
        user: Its user's number in the dataset. An event with no `user_id` goes by `request_id`.
        held_out: Whether that user falls in the held-out half.
        items: Each candidate's number among all the items of the dataset.
        k: The length of list that it asks for.
        slots: Where its list stands in a trial's `picks`, which has all the lists end to end.
    """

    event: CandidateList
    source: Event
    user: int
    held_out: bool
    items: Array
    k: int
    slots: slice

    def with_exclusions_only(self) -> Event:
        """Returns the event with no rules but its exclusions, which is how score order takes it."""
        exclusions = [rule for rule in self.event.rules or () if rule.type == "exclude"]
        return _changed(self.source, rules=exclusions or None)


def _changed(event: Event, **fields: Any) -> Event:
    return replace(event, envelope=event.envelope.model_copy(update=fields))


class Halves(NamedTuple):
    """The split of a dataset. Each half has a flag for each query."""

    choosing: Array
    held_out: Array


@dataclass
class Dataset:
    """The sample of events that a study replays.

    Attributes:
        broken: The place and the fault of each sampled event that could not be used.
        events_read: How many events the sample was drawn from.
        events_with_diversity: How many of the queries set their own `diversity` when recorded.
    """

    queries: list[Query] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    events_read: int = 0
    events_with_diversity: int = 0

    @property
    def slot_count(self) -> int:
        """Returns how many slots the lists of all the queries have together."""
        return int(self.queries[-1].slots.stop) if self.queries else 0

    @property
    def rule_types(self) -> set[str]:
        """Returns the types of the rules that the events bring with them."""
        return {rule.type for query in self.queries for rule in query.event.rules or ()}

    def users(self) -> Array:
        """Returns each query's user."""
        return np.array([query.user for query in self.queries])

    def halves(self) -> Halves:
        """Returns the split. If either half would have too few users, each gets every query."""
        held_out = np.array([query.held_out for query in self.queries])
        users = self.users()
        if min(len(set(users[held_out])), len(set(users[~held_out]))) < MIN_USERS:
            return Halves(choosing=np.ones_like(held_out), held_out=np.ones_like(held_out))
        return Halves(choosing=~held_out, held_out=held_out)

    def warnings(self, profile: str) -> Iterator[str]:
        """Yields what a reader should know about these events before trusting the figures."""
        sampled = len(self.queries) + len(self.broken)
        if sampled < self.events_read:
            yield f"This is a random sample of {sampled:,} of the {self.events_read:,} events."
        if self.broken:
            yield f"Broken and left out: {len(self.broken):,} of {sampled:,} events."
        if self.events_with_diversity:
            yield (
                f"Events that set their own diversity: {self.events_with_diversity:,}. It was "
                "ignored here, but in the worker it overrides the recommended value."
            )
        named = [query.event.profile for query in self.queries]
        profiles = ["default" if name is None else name for name in named]
        if count := len(profiles) - profiles.count(profile):
            yield (
                f"Events that go to a profile other than {profile!r}: {count:,}. They were "
                "replayed with the rest, but in the worker they may not get these settings."
            )
        if self.halves().choosing.all():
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
    """Returns a sample of at most `limit` records, decoded and checked against `profile`.

    Events lose their own `diversity`, which would override every setting that is tried. Each broken
    event is described to `on_broken`. Raises `TuningError` if no event is usable.
    """
    sample, events_read = _sample(records, limit)
    dataset = Dataset(events_read=events_read)
    user_numbers: dict[str, int] = {}
    item_numbers: dict[str, int] = {}
    for place, recorded in sample:
        try:
            document = handler.document(recorded)
            prepared = handler.prepare_one(document, profile)
        except InputError as error:
            fault = f"{place}: {error.code}: {error}"
            dataset.broken.append(fault)
            on_broken(fault)
            continue
        event = handler.mapping.check(document)
        if event.diversity is not None:
            dataset.events_with_diversity += 1
        user = str(event.request_id if event.user_id is None else event.user_id)
        ids = map(str, event.candidates["id"])
        items = [item_numbers.setdefault(item_id, len(item_numbers)) for item_id in ids]
        k = prepared.batch[0].k
        first_slot = dataset.slot_count
        query = Query(
            event=event,
            source=_changed(prepared.events[0], diversity=None),
            user=user_numbers.setdefault(user, len(user_numbers)),
            held_out=_is_held_out(user),
            items=np.array(items, np.int32),
            k=k,
            slots=slice(first_slot, first_slot + min(k, len(items))),
        )
        dataset.queries.append(query)
    if not sample:
        raise TuningError("no events found")
    if not dataset.queries:
        raise TuningError(f"no usable events: {len(sample):,} read, all broken")
    return dataset


def _is_held_out(user: str) -> bool:
    """Tells a user's half by a hash of the id, so that it is the same in every study."""
    return hashlib.sha256(f"tune:{user}".encode()).digest()[0] >= 128


class _Sampled(NamedTuple):
    """A record in the reservoir. These sort by their random `priority`."""

    priority: float
    position: int
    size: int
    record: Record


def _sample(records: Iterable[Record], limit: int) -> tuple[list[Record], int]:
    """Returns a seeded random sample in the order of `records`, and how many records there were.

    The sample has the records of highest priority that fit within `limit` and `MAX_BYTES`.
    """
    random = Random(0)
    reservoir: list[_Sampled] = []
    reservoir_bytes = 0
    # No record gets in with a lower priority than one that was pushed out.
    threshold = 0.0
    count = 0
    for count, record in enumerate(records, start=1):
        priority = random.random()
        if priority < threshold:
            continue
        _, event = record
        size = len(event if isinstance(event, bytes) else json.encode(event))
        heapq.heappush(reservoir, _Sampled(priority, count, size, record))
        reservoir_bytes += size
        while len(reservoir) > limit or (reservoir_bytes > MAX_BYTES and len(reservoir) > 1):
            dropped = heapq.heappop(reservoir)
            threshold = dropped.priority
            reservoir_bytes -= dropped.size
    reservoir.sort(key=lambda sampled: sampled.position)
    return [sampled.record for sampled in reservoir], count
