"""Catalog files. Each format's reader gives batches of rows, as columns under their headings."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rerank_worker.errors import ConfigError
from rerank_worker.formats.tables.batch import BadFile, Batch
from rerank_worker.formats.tables.delimited import read_csv
from rerank_worker.formats.tables.json_lines import read_json
from rerank_worker.formats.tables.layout import ItemError, Layout
from rerank_worker.formats.tables.parquet import read_parquet

_READERS = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_csv),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
}


def read_table(path: Path, layout: Layout, every_column: bool = False) -> Iterator[Batch]:
    """Unless `every_column` is set, a reader may leave out the columns that nothing reads."""
    readers = [_READERS[suffix] for suffix in map(str.lower, path.suffixes) if suffix in _READERS]
    if not readers:
        raise ConfigError(f"{path}: a catalog's name must end in .jsonl, .csv or .parquet")
    try:
        yield from readers[-1](path, layout, every_column)
    except BadFile as error:
        raise ConfigError(f"{path}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConfigError(f"cannot read {path}: {reason}") from None


@contextmanager
def naming_rows(path: Path, batch: Batch) -> Iterator[None]:
    """Says where in the file an item's fault is."""
    try:
        yield
    except ItemError as error:
        raise ConfigError(f"{path}: {batch.place(error.row)}, column {error}") from None
