"""Keeps a catalog in step with a compacted topic, from a thread of its own."""

import threading
import time
from collections.abc import Callable
from typing import Any

from rerank_worker.catalog import Catalog
from rerank_worker.errors import ConfigError
from rerank_worker.kafka.client.errors import Interruption, StreamError
from rerank_worker.kafka.client.loop import run_clients
from rerank_worker.kafka.worker.catalog_replica import Diverged, Replica
from rerank_worker.progress import PROGRESS_INTERVAL_S, Progress
from rerank_worker.service.handler import Handler

# An error that is not known to pass is tried this often, a pause apart, before giving up.
MAX_ATTEMPTS, PAUSE_S = 6, 1.0
_STOP_TIMEOUT_S = 5


class Follower:
    """Its thread starts at once. It rides out outages, and ends on any fault that does not pass.

    If the catalog can no longer be brought up to date, it fills a new one, and gives that to the
    handler once it is whole.
    """

    def __init__(self, handler: Handler, catalog: Catalog, log: Any) -> None:
        self.handler = handler  # a reload puts the next one here
        self._settings, self._log = handler.settings, log
        self._serving = self._reading = Replica(handler.settings, catalog, log)
        self._on_failure: Callable[[], None] = lambda: None
        self._attempts = self._skipped_before = 0
        self._failure: BaseException | None = None
        self._loaded, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="rerank-catalog", daemon=True)
        self._thread.start()

    @property
    def skipped(self) -> int:
        return self._skipped_before + self._reading.skipped

    @property
    def age_s(self) -> float:
        """Every record that was committed this long ago, or longer, has been applied."""
        return time.monotonic() - self._serving.current_at

    def wait_until_loaded(self) -> None:
        progress = Progress(self._log, "loading the catalog")
        while not self._loaded.wait(PROGRESS_INTERVAL_S):
            progress.report(items=self._reading.catalog.size, records_left=self._reading.lag)
        self.check()

    def on_failure(self, action: Callable[[], None]) -> None:
        """`action` will be called on the follower's thread. A failure already past is raised."""
        self._on_failure = action
        self.check()

    def check(self) -> None:
        """Raises if the catalog has stopped keeping up, other than by `stop`."""
        if isinstance(self._failure, ConfigError):
            raise self._failure
        if self._failure:
            reason = (
                self._failure if isinstance(self._failure, StreamError) else repr(self._failure)
            )
            raise StreamError(f"cannot follow the catalog: {reason}") from self._failure
        if not (self._thread.is_alive() or self._stopping.is_set()):
            raise StreamError("cannot follow the catalog across a fork: load it in each process")

    def stop(self) -> None:
        self._stopping.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(_STOP_TIMEOUT_S)

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._try_following()
        except BaseException as error:
            self._failure = error
            self._loaded.set()
            self._on_failure()

    def _try_following(self) -> None:
        try:
            following = self._reading.follow(self._stopping.is_set, self._caught_up)
            run_clients(following, client_logs=None)
        except Diverged as error:
            self._log.warning("loading the catalog again", reason=str(error))
            self._skipped_before = self.skipped
            self._reading = Replica(self._settings, Catalog(self._settings), self._log)
        except StreamError as error:
            self._attempts += not isinstance(error, Interruption)
            if not self._serving.has_begun or self._attempts == MAX_ATTEMPTS:
                raise
            self._log.warning("catalog updates are held up", reason=str(error))
            self._stopping.wait(PAUSE_S)

    def _caught_up(self) -> None:
        self._serving, self.handler.catalog = self._reading, self._reading.catalog
        self._attempts = 0
        self._loaded.set()


def follow_catalog(handler: Handler, log: Any) -> Follower:
    """Returns once `handler.catalog` holds all of `catalog.topic`, and goes on following it."""
    assert handler.catalog is not None
    follower = Follower(handler, handler.catalog, log)
    try:
        follower.wait_until_loaded()
    except BaseException:
        follower.stop()
        raise
    return follower
