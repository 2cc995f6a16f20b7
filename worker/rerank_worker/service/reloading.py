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
from rerank_worker.service.loading import Follow, Loaded, load, with_same_catalog
from rerank_worker.service.signals import on_hangup
from rerank_worker.service.watching import POLL_S, SETTLE_S, Watcher, stamp_of

Result = Literal["ok", "failed", "needs_restart", "waiting"]

RETRY_S = 30  # after a failure that is not the files' fault
_CATALOG_GRACE_S = 2 * POLL_S  # two files that change together may be seen a poll apart
_SWITCH_INTERVAL_S = 0.0001

log = structlog.get_logger()


class Reloader:
    """Take `handler` once for each event, which then sees all of the old or all of the new."""

    loaded: Loaded  # from `start` on

    def __init__(self, config: Path | None, read_settings: Callable[[], Settings]) -> None:
        """Call it on the main thread. `read_settings` reads `config`, if there is one."""
        config = config if config and config.is_file() else None  # a pipe is read only once
        self._hangups = SimpleQueue[None]()  # unlike an event, safe in a signal handler
        on_hangup(lambda: self._hangups.put(None))
        self._config_file = Watcher(config)
        self.first_settings = settings = read_settings()
        self._read = read_settings if config else lambda: settings
        self._was_empty = self._is_empty()
        self._catalog_file = Watcher(settings.catalog.path)
        self.before_switch: Callable[[Settings], None] = lambda _: None
        self.on_result: Callable[[Result], None] = lambda _: None
        self._retry_at, self._is_waiting = float("inf"), False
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
        asked = False
        while True:
            with suppress(Empty):
                self._hangups.get(timeout=POLL_S)
                asked = True
            asked = not self._reload_when_due(asked) and asked

    def _reload_when_due(self, asked: bool) -> bool:
        """Whether it has tried both files. A catalog that is unfinished or bad holds up no ban."""
        config, catalog = self._config_file, self._catalog_file
        config_changed, catalog_changed = config.has_changed(), catalog.has_changed()
        if not (asked or config_changed or catalog_changed or time.monotonic() > self._retry_at):
            return False
        rest_s = 0 if asked else SETTLE_S
        if config.has_rested(rest_s) and catalog.has_rested(rest_s):
            was_refused = (
                not catalog_changed and stamp_of(catalog.path) != self.loaded.catalog_stamp
            )
            if config_changed and was_refused:
                self._attempt(with_catalog=False)
            self._retry_at, self._is_waiting = float("inf"), False
            self._attempt(with_catalog=True)
            return True
        if config_changed and config.has_rested(rest_s + _CATALOG_GRACE_S):
            self._attempt(with_catalog=False)
        elif not self._is_waiting and (config.is_being_written() or catalog.is_being_written()):
            self._is_waiting = True
            log.warning("reload is waiting for a file that is open for writing")
            self.on_result("waiting")
        return False

    def _attempt(self, with_catalog: bool) -> None:
        self._config_file.take()
        if with_catalog:
            self._catalog_file.take()
        try:
            with self._busy, _yielding_the_interpreter():
                self._reload(with_catalog)
        except Exception as error:
            if not isinstance(error, ConfigError):
                self._retry_at = time.monotonic() + RETRY_S
            reason = str(error) if isinstance(error, RerankError) else repr(error)
            log.error("reload failed", reason=reason)
            self.on_result("failed")

    def _reload(self, with_catalog: bool) -> None:
        if self._is_empty() and not self._was_empty:
            raise ConfigError(f"{self._config_file.path} is empty")
        settings = self._read()
        if self._config_file.has_changed():
            return  # it is being written again
        if fixed := needing_restart(self.first_settings, settings):
            goes_on = all(name.partition(".")[0] in CONNECTIONS for name in fixed)
            log.warning("restart needed", settings=fixed, reloads_the_rest=goes_on)
            if not goes_on:
                self.on_result("needs_restart")
                return
        kept = {name: getattr(self.first_settings, name) for name in CONNECTIONS}
        settings = settings.model_copy(update=kept)
        if not with_catalog:
            if new := with_same_catalog(settings, self.loaded):
                self._switch_to(new)
            return
        self._catalog_file.path = settings.catalog.path
        if self._catalog_file.has_changed():
            return  # another file, which has yet to rest
        self._switch_to(load(settings, self._follow, self.loaded))
        self.on_result("needs_restart" if fixed else "ok")

    def _switch_to(self, new: Loaded) -> None:
        self.before_switch(new.handler.settings)
        replaced, self.loaded = self.loaded.follower, new
        self._was_empty = self._was_empty and self._is_empty()
        versions = {name: profile.version for name, profile in new.handler.profiles.items()}
        log.info("reloaded", profiles=versions)
        if replaced and new.follower and replaced is not new.follower:
            replaced.stop()
            new.follower.on_failure(self._on_failure)

    def _is_empty(self) -> bool:
        """As a file is while it is being saved. It would be valid, and would have no rules."""
        path = self._config_file.path
        return path is not None and path.is_file() and not path.stat().st_size


@contextmanager
def _yielding_the_interpreter() -> Iterator[None]:
    """Each kernel and each system call gives up the GIL, and would wait 5 ms to get it back."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
