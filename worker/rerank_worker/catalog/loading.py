"""Fills a catalog from its file."""

from typing import Any

from rerank_worker.catalog.store import Catalog
from rerank_worker.config import Settings
from rerank_worker.formats.tables import naming_rows, read_table
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.progress import Progress


def load_file(catalog: Catalog, settings: Settings, log: Any) -> None:
    """Reads `catalog.path`, if it is set. Raises `ConfigError` at the first bad row."""
    if not (path := settings.catalog.path):
        return
    layout, progress, rows = Layout(settings), Progress(log, "loading the catalog"), 0
    for batch in read_table(path, layout):
        with naming_rows(path, batch):
            layout.put(batch.table, catalog.put)
        rows += len(batch.numbers) + batch.merged
        progress.report(items=catalog.size)
    layout.check_envelope()
    if not rows:
        log.warning("the catalog has no items", path=str(path))
    elif repeats := rows - catalog.size:
        log.warning("ids repeat in the catalog, and later rows win", repeats=repeats)
