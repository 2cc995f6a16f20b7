"""Files of items or of recommendations. Start at `read_table`, which gives batches of columns.

`headings` says what each column stands for, and `layout` and `items` make checked items. There is
a reader for each format: `delimited` (with `csv_rows`, `cells` and `values`), `parquet` (with
`arrow`) and `documents`. `recommendations` groups rows into events, and `picks` writes lists back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rerank_worker.errors import ConfigError
from rerank_worker.formats.files import reading
from rerank_worker.formats.tables.batch import BadFile, Batch
from rerank_worker.formats.tables.delimited import read_csv
from rerank_worker.formats.tables.documents import read_avro, read_json
from rerank_worker.formats.tables.items import ItemError
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.formats.tables.parquet import read_parquet

_READERS = {"json": read_json, "csv": read_csv, "parquet": read_parquet, "avro": read_avro}
_FORMATS = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".avro": "avro",
}


def format_by_name(path: Path) -> str | None:
    if path.is_dir():
        return "parquet"
    return next(filter(None, map(_FORMATS.get, map(str.lower, reversed(path.suffixes)))), None)


def read_table(path: Path, layout: Layout, every_column: bool = False) -> Iterator[Batch]:
    """Unless `every_column` is set, a reader may leave out the columns that nothing reads."""
    source = layout.source
    name = source.format or format_by_name(path)
    if not name and (source.delimiter or source.columns or ".txt" in path.name.lower()):
        name = "csv"
    if name not in _READERS:
        raise ConfigError(
            f"{path}: a catalog's name must end in .jsonl, .csv or .parquet; "
            'or state its format under [catalog], as in format = "csv"'
        )
    with reading(path):
        try:
            yield from _READERS[name](path, layout, every_column)
        except BadFile as error:
            raise ConfigError(f"{path}: {error}") from None


@contextmanager
def naming_rows(path: Path, batch: Batch) -> Iterator[None]:
    """Says where in the file an item's fault is."""
    try:
        yield
    except ItemError as error:
        raise ConfigError(f"{path}: {batch.place(error.row)}, column {error}") from None
