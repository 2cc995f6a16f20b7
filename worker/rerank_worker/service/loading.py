"""Making a handler ready to serve, with all that can be kept of the one before it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import structlog

from rerank_worker.catalog.loading import load_file
from rerank_worker.config import Settings
from rerank_worker.errors import ConfigError
from rerank_worker.service.changes import catalog_serves
from rerank_worker.service.handler import Handler
from rerank_worker.service.watching import Stamp, stamp_of

log = structlog.get_logger()


class Follower(Protocol):
    """Keeps the catalog of its `handler` in step with a topic, and may give it a new one."""

    handler: Handler

    @property
    def skipped(self) -> int: ...

    @property
    def age_s(self) -> float: ...

    def on_failure(self, action: Callable[[], None]) -> None: ...

    def check(self) -> None: ...

    def stop(self) -> None: ...


Follow = Callable[[Handler, Any], Follower]


class Loaded(NamedTuple):
    """A handler, and where its catalog came from."""

    handler: Handler
    catalog_settings: Settings  # those that the catalog was read for
    catalog_stamp: Stamp
    follower: Follower | None = None


def load(settings: Settings, follow: Follow, old: Loaded | None = None) -> Loaded:
    """A warm handler with a whole catalog. `old` may serve meanwhile, and after a failure."""
    path = settings.catalog.path
    stamp = stamp_of(path)
    if old and stamp == old.catalog_stamp and (kept := with_same_catalog(settings, old)):
        return kept
    handler = _warm_handler(settings, old)
    if handler.catalog is None:
        return Loaded(handler, settings, stamp)
    load_file(handler.catalog, settings, log)
    if old and stamp != stamp_of(path):
        raise ConfigError(f"{path} changed while it was being read")
    had_items = old and old.handler.catalog and old.handler.catalog.size
    if path and had_items and not handler.catalog.size:
        raise ConfigError(f"{path} has no items")
    follower = follow(handler, log) if settings.catalog.topic else None
    log.info("catalog loaded", items=handler.catalog.size)
    return Loaded(handler, settings, stamp, follower)


def with_same_catalog(settings: Settings, old: Loaded) -> Loaded | None:
    """None if the items that `old` holds will not do for these settings."""
    held = old.handler.catalog
    if not (held and catalog_serves(held, old.catalog_settings, settings)):
        return None
    handler = _warm_handler(settings, old)
    handler.catalog = old.handler.catalog
    if old.follower:
        old.follower.handler = handler
    return old._replace(handler=handler)


def _warm_handler(settings: Settings, old: Loaded | None) -> Handler:
    handler = Handler(settings)
    if old:  # with the schemas that they have fetched and registered
        was = old.handler
        handler.registry, handler.format, handler.output = was.registry, was.format, was.output
    handler.warm_up()
    return handler
