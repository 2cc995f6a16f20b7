"""Events in, and for each its list, its metric event or its fault out. It does no I/O."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from rerank_worker.catalog import Catalog
from rerank_worker.config import Settings
from rerank_worker.config.budget import ALONE, Budget, Patience, TooSlow, total_size
from rerank_worker.errors import FieldError, InputError
from rerank_worker.formats.events import Event
from rerank_worker.formats.mapping import FieldMapping
from rerank_worker.formats.typed.placeholder import Irregular, Placeholder
from rerank_worker.pipeline.prepare import Prepared, prepare
from rerank_worker.pipeline.profile import CompiledProfile, Profiles
from rerank_worker.pipeline.shadows import check_shadows
from rerank_worker.service.batching import (
    MAX_BATCH_ITEMS,
    batch_key,
    cut,
    isolating_faults,
    items_in,
)


class Job(NamedTuple):
    """An event, with its place among those that it came with and the experiment that it is in."""

    event: Event
    place: int
    experiment: str | None


# This makes a result for each job of a batch that has been prepared.
type Finish[T] = Callable[[Prepared, Sequence[Job]], Sequence[T]]


class Engine:
    """Sorts events into batches, and prepares each. Any thread may use it.

    Attributes:
        catalog: The catalog, if there is one. It is empty until it is filled from its source.
    """

    def __init__(self, settings: Settings, explains: bool = False) -> None:
        self.settings = settings
        self.mapping = FieldMapping(settings.input.fields, settings.limits)
        self.profiles = Profiles(settings)
        check_shadows(self.profiles)
        self.catalog = Catalog(settings) if settings.catalog.is_set else None
        self._explains = explains
        # By profile: how many items a batch may have, where fewer than usual have proved too slow.
        self._most_items: dict[str, int] = {}

    def serve[T](
        self,
        events: Sequence[Event | Exception],
        finish: Finish[T],
        patience: Patience,
        profile: CompiledProfile | None = None,
    ) -> list[T | Exception]:
        """Returns what `finish` makes of each event, or the exception that stops it.

        An exception in place of an event stays as it is. `profile` is used in place of the one that
        each event names.
        """
        results: list[Any] = list(events)
        groups: dict[tuple[CompiledProfile, Hashable], list[Job]] = {}
        for place, event in enumerate(events):
            if isinstance(event, Exception):
                continue
            try:
                chosen, experiment = (
                    (profile, None) if profile else self.profiles.choose(event.envelope)
                )
            except FieldError as error:
                results[place] = self.mapping.located(error, event.document)
                continue
            groups.setdefault((chosen, batch_key(event)), []).append(Job(event, place, experiment))

        for (chosen, _), group in groups.items():
            serve = partial(self._serve_batch, chosen, finish, patience)
            for jobs in cut(
                group, _items_in_job, self._most_items.get(chosen.name, MAX_BATCH_ITEMS)
            ):
                for job, result in zip(jobs, isolating_faults(jobs, serve), strict=True):
                    results[job.place] = result
        return results

    def prepare_one(self, document: Any, profile: CompiledProfile | None = None) -> Prepared:
        """Checks and prepares one document, or raises `InputError`."""
        (prepared,) = self.serve(
            [self.mapping.event(document)], lambda one, _: [one], ALONE, profile
        )
        if isinstance(prepared, Exception):
            raise prepared
        return prepared

    def prepare(self, events: list[Event], profile: CompiledProfile, budget: Budget) -> Prepared:
        """Checks and prepares one batch. For one event, any fault of its own is an `InputError`."""
        try:
            return self._prepare(events, profile, budget)
        except InputError, Irregular:
            if len(events) > 1 or not isinstance(events[0].envelope.candidates, Placeholder):
                raise
        # Typed columns only show that something is amiss. As objects, they say what and where.
        (event,) = events
        budget.start_again()
        unpacked = self.mapping.event(self.mapping.unpacked(event.document), event.size)
        return self._prepare([unpacked], profile, budget)

    def _prepare(self, events: list[Event], profile: CompiledProfile, budget: Budget) -> Prepared:
        try:
            batch = self.mapping.batch(events)
            return prepare(batch, profile, self.catalog, self.settings, budget, self._explains)
        except FieldError as error:
            if len(events) > 1 or isinstance(events[0].envelope.candidates, Placeholder):
                raise
            raise self.mapping.located(error, events[0].document) from None

    def _serve_batch[T](
        self, profile: CompiledProfile, finish: Finish[T], patience: Patience, jobs: Sequence[Job]
    ) -> Sequence[T]:
        events = [job.event for job in jobs]
        budget = Budget(self.settings.limits, patience, total_size([each.size for each in events]))
        try:
            prepared = self.prepare(events, profile, budget)
        except TooSlow:
            if len(jobs) > 1:
                self._most_items[profile.name] = sum(map(items_in, events)) // 2
            raise
        # The limit creeps back up, in case the events that set it were unusual.
        if most := self._most_items.get(profile.name):
            self._most_items[profile.name] = min(most + most // 64 + 1, MAX_BATCH_ITEMS)
        return finish(prepared, jobs)


def _items_in_job(job: Job) -> int:
    return items_in(job.event)
