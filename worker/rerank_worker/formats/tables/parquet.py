"""A catalog as a Parquet file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pybase64

from rerank_worker.errors import path_of
from rerank_worker.formats.tables.batch import ROWS, BadFile, Batch
from rerank_worker.formats.tables.layout import Layout, Role


def read_parquet(path: Path, layout: Layout, every_column: bool) -> Iterator[Batch]:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise BadFile("Parquet needs an extra: pip install 'rerank-worker[parquet]'") from None

    try:
        with path.open("rb") as file:
            parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            names = [h for h in parquet.schema_arrow.names if every_column or layout.role_of(h)]
            first = 1
            for rows in parquet.iter_batches(ROWS, columns=names or None, use_threads=False):
                table = {
                    heading: (layout.role_of(heading) == Role("embedding") and _matrix(column))
                    or _cells(heading, column)
                    for heading, column in zip(rows.schema.names, rows.columns, strict=True)
                }
                yield Batch(table, range(first, first + len(rows)), "row")
                first += len(rows)
            parquet = rows = None
    except pa.ArrowException as error:
        raise BadFile(f"not readable as Parquet: {error}") from None
    pa.default_memory_pool().release_unused()


def _matrix(column: Any) -> str | None:
    """Base64 of the whole column, if every row is a list of as many floats."""
    import pyarrow as pa

    kind = getattr(column.type, "value_type", None)
    if kind is None or not pa.types.is_floating(kind) or column.null_count:
        return None
    if len(column.value_lengths().unique()) != 1:
        return None
    with np.errstate(over="ignore"):  # the catalog refuses what is not finite, nulls included
        numbers = column.flatten().to_numpy(zero_copy_only=False).astype("<f4", copy=False)
    return pybase64.b64encode_as_string(numbers.data)


def _cells(heading: str, column: Any) -> Any:
    """As JSON would hold them: NaN is null, and dates and decimals are text."""
    try:
        cells = column.to_pylist(maps_as_pydicts="strict")
        return orjson.loads(orjson.dumps(cells, _as_text, orjson.OPT_NON_STR_KEYS))
    except (orjson.JSONEncodeError, KeyError, ValueError, OverflowError):
        raise BadFile(f"column {path_of([heading])}: holds what JSON cannot") from None


def _as_text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
