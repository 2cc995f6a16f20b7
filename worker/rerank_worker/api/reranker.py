"""The worker's handler, for use in your own process."""

import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from rerank_schemas import CandidateList, DiversifiedList
from rerank_worker.catalog.loading import load_file
from rerank_worker.config import Settings, load_settings
from rerank_worker.config.budget import Budget
from rerank_worker.pipeline.results import diversified_list
from rerank_worker.pipeline.warnings import warnings_of
from rerank_worker.progress import PLAIN_LOG
from rerank_worker.service.handler import Handler

if TYPE_CHECKING:
    from rerank_worker.kafka.worker.catalog_follower import Follower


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

    def rerank(self, event: bytes | str | dict[str, Any] | BaseModel) -> DiversifiedList:
        """Returns the diversified list for one event.

        Args:
            event: The candidates and what is asked of them. Bytes are decoded as a record of the
                input topic would be, and a string is always JSON. A dict or a pydantic model, such
                as a `CandidateList`, needs no decoding.

        Raises:
            InputError: The worker would write a dead letter for this event. The exception's
                `code` is the error code.
        """
        if self._follower:
            self._follower.check()
        budget = Budget(self._handler.settings.limits)
        document: Any = event
        if isinstance(event, bytes | bytearray | memoryview | str):
            document = self._handler.decode(event, budget=budget)
        elif isinstance(event, BaseModel) and not isinstance(event, CandidateList):
            document = event.model_dump(by_alias=True)
        request = self._handler.request(document, budget=budget)
        ranking = request.run()
        warnings = warnings_of(request, ranking.selection)
        return DiversifiedList.model_validate(diversified_list(request, ranking, warnings))

    def close(self) -> None:
        """Stops following the catalog's topic. `rerank` goes on with the items as they are."""
        if self._follower:
            self._follower.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
