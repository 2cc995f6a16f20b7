"""The worker's handler, for use in your own process."""

import weakref
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from rerank_schemas import CandidateList, DiversifiedList
from rerank_worker.catalog.loading import load_file
from rerank_worker.config import Settings, load_settings
from rerank_worker.config.budget import ALONE
from rerank_worker.errors import InputError
from rerank_worker.formats.documents import Decoded
from rerank_worker.formats.framing import Incoming
from rerank_worker.pipeline import results
from rerank_worker.pipeline.prepare import Prepared
from rerank_worker.pipeline.rank import rank
from rerank_worker.pipeline.warnings import warnings_of
from rerank_worker.progress import PLAIN_LOG
from rerank_worker.service.batching import cut, detach, size_in_a_batch
from rerank_worker.service.engine import Job
from rerank_worker.service.handler import Handler

if TYPE_CHECKING:
    from rerank_worker.kafka.worker.catalog_follower import Follower

type AnyEvent = bytes | str | dict[str, Any] | BaseModel


def load_catalog(handler: Handler) -> Follower | None:
    """Fills the handler's catalog, if it has one, and returns when all the items are in.

    For a catalog on a topic, returns the follower that keeps it up to date until it is stopped.
    """
    if handler.catalog is None:
        return None
    if not handler.settings.catalog.topic:
        load_file(handler.catalog, handler.settings, PLAIN_LOG)
        return None
    # Only a catalog on a topic imports Kafka code.
    from rerank_worker.kafka.worker.catalog_follower import follow_catalog

    return follow_catalog(handler, PLAIN_LOG)


class Reranker:
    """Reranks events in your own process, and gives the lists that the worker would.

    It applies profiles, rules, history and the catalog. Threads can share one instance.

    Making one loads the catalog, if there is one. A catalog on a topic is then followed until
    `close` is called, or the `with` block ends.

    Args:
        settings: The worker's settings, or None for the defaults. To read them from a file, use
            `from_config`.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self._handler = Handler(settings or Settings())
        self._follower = load_catalog(self._handler)
        if self._follower:
            weakref.finalize(self, self._follower.stop)

    @classmethod
    def from_config(cls, path: str | Path | None = None) -> Self:
        """Returns a reranker with the settings of a TOML file and of the environment.

        Args:
            path: The TOML file, if there is one. `RERANK_` variables override its settings.

        Raises:
            ConfigError: The file cannot be read, or a setting is bad.
        """
        return cls(load_settings(Path(path) if path else None))

    def rerank(self, event: AnyEvent) -> DiversifiedList:
        """Returns the diversified list for one event.

        Args:
            event: The candidates and what is asked of them. Bytes are decoded as a record of the
                input topic would be, and a string is always JSON. A dict or a pydantic model, such
                as a `CandidateList`, needs no decoding.

        Raises:
            InputError: The worker would write a dead letter for this event. The exception's
                `code` is the error code.
        """
        (result,) = self.rerank_many([event])
        if isinstance(result, InputError):
            raise result
        return result

    def rerank_many(self, events: Iterable[AnyEvent]) -> list[DiversifiedList | InputError]:
        """Returns the diversified list for each event, in order, sooner than `rerank` would.

        Args:
            events: Events in any of the forms that `rerank` takes, for any profiles.

        Returns:
            A list for each event. An event for which `rerank` would raise an `InputError` has that
            error in its place, and does not affect the others.
        """
        if self._follower:
            self._follower.check()
        handler = self._handler
        lists: list[DiversifiedList | InputError] = []
        for batch in cut(events, size_in_a_batch, handler.format.batch_bytes):
            decoded = self._decoded(batch)
            for result in handler.serve(handler.events_of(decoded), _lists_of, ALONE):
                if isinstance(result, InputError):
                    detach(result)
                elif isinstance(result, Exception):
                    raise result
                lists.append(result)
        return lists

    def _decoded(self, events: list[AnyEvent]) -> list[Decoded | Exception]:
        handler = self._handler
        decoded = []
        for is_text, run in groupby(events, lambda event: isinstance(event, str)):
            records = [Incoming(_as_value(event)) for event in run]
            decoded += handler.decode_many(records, handler.json if is_text else handler.format)
        return decoded

    def close(self) -> None:
        """Stops following the catalog's topic. `rerank` goes on with the items as they are."""
        if self._follower:
            self._follower.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_value(event: Any) -> Any:
    """Returns an event as bytes to decode, or as a document."""
    if isinstance(event, str):
        return event.encode(errors="surrogatepass")
    if isinstance(event, bytearray | memoryview):
        return bytes(event)
    if isinstance(event, BaseModel) and not isinstance(event, CandidateList):
        return event.model_dump(by_alias=True)
    return event


def _lists_of(prepared: Prepared, jobs: Sequence[Job]) -> list[DiversifiedList]:
    ranking = rank(prepared)
    warnings = warnings_of(prepared, ranking.selections)
    headings = results.headings(prepared, [job.experiment for job in jobs])
    documents = results.diversified_lists(prepared, ranking, headings, warnings)
    return list(map(DiversifiedList.model_validate, documents))
