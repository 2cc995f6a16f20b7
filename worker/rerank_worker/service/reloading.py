"""The handler that is serving, and its replacement when the settings or the catalog change."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Literal

import structlog

from rerank_worker.config import Settings
from rerank_worker.errors import ConfigError, RerankError
from rerank_worker.ranking.native.cache import CACHE_FOLDER, first_use
from rerank_worker.service.changes import CONNECTIONS, needing_restart
from rerank_worker.service.handler import Handler
from rerank_worker.service.loading import Follow, Loaded, load
from rerank_worker.service.signals import on_hangup
from rerank_worker.service.watching import POLL_S, Watcher

Result = Literal["ok", "failed", "needs_restart", "waiting"]

RETRY_S = 30  # after a failure that is not the files' fault
_SWITCH_INTERVAL_S = 0.0001

log = structlog.get_logger()


class Reloader:
    """Take `handler` once for each event, which then sees all of the old or all of the new."""

    loaded: Loaded  # from `start` on

    def __init__(self, config: Path | None, read_settings: Callable[[], Settings]) -> None:
        """Call it on the main thread. `read_settings` reads `config`, if there is one."""
        self._config = config if config and config.is_file() else None  # a pipe is read only once
        self._hangups = SimpleQueue[None]()  # unlike an event, safe in a signal handler
        on_hangup(lambda: self._hangups.put(None))
        self._files = Watcher(self._config)
        self.first_settings = settings = read_settings()
        self._read = read_settings if self._config else lambda: settings
        self._catalog_file = Watcher(settings.catalog.path)
        self.before_switch: Callable[[Settings], None] = lambda _: None
        self.on_result: Callable[[Result], None] = lambda _: None
        self._retry_at = float("inf")
        self._busy = threading.Lock()

    @property
    def handler(self) -> Handler:
        return self.loaded.handler

    def start(self, follow: Follow, on_failure: Callable[[], None]) -> None:
        """Returns once `handler` can serve. `on_failure` is for a topic that is lost for good."""
        if first_use():
            log.info("compiling kernels", cache=str(CACHE_FOLDER), moved_by="NUMBA_CACHE_DIR")
        self._follow, self._on_failure = follow, on_failure
        self.loaded = load(self.first_settings, follow)
        if follower := self.loaded.follower:
            follower.on_failure(on_failure)

    def watch(self) -> None:
        """Reloads from now on, also for what changed during the start."""
        threading.Thread(target=self._watch, name="rerank-reload", daemon=True).start()

    def stop(self) -> bool:
        """False if a reload is under way. Raises if the catalog's topic was lost."""
        is_idle = self._busy.acquire(timeout=0.1)
        if follower := self.loaded.follower:
            follower.stop()
            follower.check()
        return is_idle

    def _watch(self) -> None:
        asked = was_waiting = False
        while True:
            with suppress(Empty):
                self._hangups.get(timeout=POLL_S)
                asked = True
            watchers = self._files, self._catalog_file
            settled = [each.has_settled_change() for each in watchers]
            is_due = any(settled) and settled == [each.has_changed for each in watchers]
            if not (asked or is_due or time.monotonic() > self._retry_at):
                continue
            if any(each.is_being_written for each in watchers):
                if not was_waiting:
                    log.warning("reload is waiting for a file that is open for writing")
                    self.on_result("waiting")
                was_waiting = True
                continue
            with self._busy, _yielding_the_interpreter():
                self._try_reloading()
            asked = was_waiting = False

    def _try_reloading(self) -> None:
        self._retry_at = float("inf")
        self._files.take()
        self._catalog_file.take()
        try:
            self._reload()
        except Exception as error:
            if not isinstance(error, ConfigError):
                self._retry_at = time.monotonic() + RETRY_S
            self._report("failed", str(error) if isinstance(error, RerankError) else repr(error))

    def _reload(self) -> None:
        began, old = time.monotonic(), self.loaded
        if self._config and self._config.is_file() and not self._config.stat().st_size:
            raise ConfigError(f"{self._config} is empty")
        settings = self._read()
        if self._files.has_changed:
            return  # it is being written again, and will be read once it has settled
        fixed = needing_restart(self.first_settings, settings)
        if any(name.partition(".")[0] not in CONNECTIONS for name in fixed):
            self._report("needs_restart", "nothing was reloaded", fixed)
            return
        if self._catalog_file.paths != (settings.catalog.path,):
            self._catalog_file.paths = (settings.catalog.path,)
            if self._catalog_file.has_changed:
                return  # it has yet to settle
        kept = {name: getattr(self.first_settings, name) for name in CONNECTIONS}
        new = load(settings.model_copy(update=kept), self._follow, old)
        self.before_switch(new.handler.settings)
        self.loaded = new
        if new.follower and old.follower and new.follower is not old.follower:
            new.follower.on_failure(self._on_failure)
            old.follower.stop()
        versions = {name: profile.version for name, profile in new.handler.profiles.items()}
        log.info("reloaded", profiles=versions, seconds=round(time.monotonic() - began, 3))
        if fixed:
            self._report("needs_restart", "the rest was reloaded", fixed)
        else:
            self.on_result("ok")

    def _report(self, result: Result, reason: str, settings: list[str] | None = None) -> None:
        if result == "failed":
            log.error("reload failed", reason=reason)
        else:
            log.warning("restart needed", settings=settings, note=reason)
        self.on_result(result)


@contextmanager
def _yielding_the_interpreter() -> Iterator[None]:
    """Each kernel and each system call gives up the GIL, and would wait 5 ms to get it back."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
