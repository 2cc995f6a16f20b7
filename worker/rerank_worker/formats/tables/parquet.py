"""A table as a Parquet file, or as a folder of parts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rerank_worker.errors import ConfigError, path_of
from rerank_worker.formats.tables.batch import ROWS, BadFile, Batch
from rerank_worker.formats.tables.headings import ID, Column, Role, Table
from rerank_worker.formats.tables.layout import Layout, listed

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = "__index_level_0__"
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata": "Iceberg"}


def require_pyarrow() -> None:
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        raise ConfigError('Parquet needs an extra: pip install ".[parquet]"') from None


def read_parquet(path: Path, layout: Layout, every_column: bool) -> Iterator[Batch]:
    require_pyarrow()
    import pyarrow as pa

    seen: dict[str, None] = {}
    for part in _parts(path) if path.is_dir() else [path]:
        name = "" if part == path else f"{part.relative_to(path)}, "
        try:
            for batch in _read_part(part, part.relative_to(path), layout, every_column, seen):
                yield batch._replace(unit=f"{name}row")
        except (pa.ArrowException, ValueError, KeyError) as error:  # or damaged metadata
            raise BadFile(f"{name}not readable as Parquet: {error}") from None
        except BadFile as error:
            raise BadFile(f"{name}{error}") from None
    if seen:
        layout.check_headings(seen)
    pa.default_memory_pool().release_unused()


def _parts(folder: Path) -> list[Path]:
    """In the order of their numbers. Names that begin with `_` or `.` are Spark's own notes."""
    for log, maker in _TABLE_LOGS.items():
        if (folder / log).is_dir():
            raise BadFile(f"this {maker} table keeps old rows in its files; export it as Parquet")
    parts = [
        part
        for part in folder.rglob("*")
        if part.is_file()
        and all(n[0] not in "._" or "=" in n for n in part.relative_to(folder).parts)
    ]
    if not parts:
        raise BadFile("the folder has no Parquet files")
    return sorted(parts, key=lambda part: re.sub("[0-9]+", lambda n: n[0].zfill(20), str(part)))


def _read_part(
    part: Path, within: Path, layout: Layout, every_column: bool, seen: dict[str, None]
) -> Iterator[Batch]:
    import pyarrow.parquet as pq

    from rerank_worker.formats.tables import arrow

    with part.open("rb") as file:
        parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        schema = parquet.schema_arrow
        implied = _partition_values(within) | arrow.range_index(schema, parquet.metadata.num_rows)
        headings = list(dict.fromkeys([*schema.names, *implied]))
        columns = layout.headings.columns_of(headings, every_column)
        if ID not in (role for _, role in columns) and arrow.is_text(schema, _UNNAMED_INDEX):
            columns = [Column(_UNNAMED_INDEX, ID), *(c for c in columns if c[0] != _UNNAMED_INDEX)]
        opened = _structs_to_open(arrow.structs(schema), columns, layout)
        if not opened and ID not in (role for _, role in columns):
            name = layout.headings.name_of(ID)
            raise BadFile(
                f"no column is named {name}; {listed(headings)}; {layout.how_to_map('id')}"
            )
        seen |= dict.fromkeys(headings)
        wanted = list(dict.fromkeys([*(heading for heading, _ in columns), *opened]))
        first = 0
        stored = [heading for heading in wanted if heading in schema.names] or schema.names[:1]
        for rows in parquet.iter_batches(ROWS, columns=stored, use_threads=False):
            numbers = range(first + 1, first + len(rows) + 1)
            reader = arrow.ColumnReader(rows, implied, first, layout.settings.limits)
            if opened:
                documents = reader.documents({h: layout.headings.roles_of(h) for h in wanted})
                seen |= dict.fromkeys(layout.keys_in(documents))
                table = layout.table_of(documents, every_column)
            else:
                table = layout.split({column: reader.column(column) for column in columns})
            _refuse_lists_as_text(table, layout, numbers)
            yield Batch(table, numbers)
            first += len(rows)


def _partition_values(within: Path) -> dict[str, Any]:
    """A folder named `brand=acme` holds that column's value for all its rows."""
    pairs = (name.partition("=") for name in within.parts[:-1])
    return {
        unquote(heading): None if value == _NO_PARTITION else unquote(value)
        for heading, equals, value in pairs
        if equals
    }


def _structs_to_open(structs: list[str], columns: list[Column], layout: Layout) -> list[str]:
    """Those that a path leads into; or all, if the fields may be in one that nobody mapped."""
    roles = {role for _, role in columns}
    if ID not in roles or roles <= {ID, None}:
        return structs
    return [name for name in structs if any(path.startswith(f"{name}.") for path in layout.paths)]


def _refuse_lists_as_text(table: Table, layout: Layout, numbers: range) -> None:
    """A table made from a CSV file still has `a|b` as text, which would be read as one value."""
    separators = layout.separators
    for (heading, role), cells in table.items():
        if not role or not role.may_be_list or separators.stated(heading) is not None:
            continue
        texts = dict.fromkeys(cell for cell in cells if type(cell) is str)
        sought = layout.headings.sought[role]
        try:
            for text in texts if sought or role == Role("categories") else ():
                if "|" in text and role == Role("categories"):
                    raise separators.ambiguity(heading, text, "it is text, not a list", ["|", ""])
                separators.check_parts(heading, text, sought, "")
        except ValueError as error:
            row = numbers[cells.index(text)]
            raise BadFile(f"row {row}, column {path_of([heading])}: {error}") from None
