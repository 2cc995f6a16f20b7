"""Which events are served together, and what is done when one of them spoils its batch."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import batched
from math import isqrt
from typing import Any

from rerank_worker.formats.documents import Binary, TableEvent
from rerank_worker.formats.events import Event
from rerank_worker.pipeline.request_rules import shape_of_rules

# A larger batch gains nothing, as its objects and arrays no longer stay in the cache.
MAX_BATCH_ITEMS = 2**14
# An event has objects of its own, and so counts as this many more items.
_ITEMS_PER_EVENT = 16
_BYTES_OF_A_DOCUMENT = 2048
_BYTES_OF_A_ROW = 64


def cut[T](things: Iterable[T], size_of: Callable[[T], int], most: int) -> Iterator[list[T]]:
    """Yields the things in order, in runs of up to `most` in size. A larger one goes alone."""
    run: list[T] = []
    total = 0
    for thing in things:
        size = size_of(thing)
        if run and total + size > most:
            yield run
            run = []
            total = 0
        run.append(thing)
        total += size
    if run:
        yield run


def size_in_a_batch(event: Any) -> int:
    """Returns the bytes of an event that is yet to be decoded, or a guess for a document."""
    if isinstance(event, bytes | str):
        return len(event)
    if isinstance(event, TableEvent):
        return _BYTES_OF_A_DOCUMENT + _BYTES_OF_A_ROW * len(event["candidates"])
    if isinstance(event, Binary):
        return _BYTES_OF_A_DOCUMENT + max(event.size.bytes, event.size.values)
    return _BYTES_OF_A_DOCUMENT


def batch_key(event: Event) -> Hashable:
    """Returns what the events of a batch must have in common, besides their profile."""
    envelope = event.envelope
    rules = shape_of_rules(envelope.rules) if envelope.rules else None
    return event.form, rules, envelope.similarity is None, not envelope.query_embedding


def items_in(event: Event) -> int:
    return event.count + event.shown + _ITEMS_PER_EVENT


def isolating_faults[T, R](
    things: Sequence[T], serve: Callable[[Sequence[T]], Sequence[R]]
) -> Sequence[R | Exception]:
    """Returns what `serve` does for each thing, or the exception that it raises for that one alone.

    A batch that fails is tried again in a few smaller ones. So one bad event leaves most of the
    others in batches, and a batch of only bad ones is not tried many times.
    """
    try:
        return serve(things)
    except Exception as error:
        if len(things) == 1:
            return [error]
    parts = batched(things, isqrt(len(things)) if len(things) > 8 else 1, strict=False)
    return [result for part in parts for result in isolating_faults(part, serve)]


def detach(error: Exception) -> None:
    """Drops the traceback of an exception that is kept among a batch's results.

    Its frames hold those results, and so it. That cycle would keep the whole batch in memory.
    """
    error.__traceback__ = None
    error.__context__ = None
    error.__cause__ = None
