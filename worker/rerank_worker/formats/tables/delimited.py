"""A table as CSV. The file is read twice, since a cell's meaning depends on its whole column."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rerank_worker.errors import path_of
from rerank_worker.formats.tables import cells
from rerank_worker.formats.tables.batch import BadFile, Batch
from rerank_worker.formats.tables.csv_rows import Block, Header, find_header, read_blocks
from rerank_worker.formats.tables.headings import ID, Column, Role
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.formats.tables.numbers import GAPS
from rerank_worker.formats.tables.repeats import RepeatedIds
from rerank_worker.formats.tables.values import Values

_INFINITIES = {
    f"{sign}{word}": math.inf * (-1 if sign else 1)
    for sign in ("", "-")
    for word in ("inf", "infinity")
}


def read_csv(path: Path, layout: Layout, every_column: bool) -> Iterator[Batch]:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise BadFile("CSV is read twice, so it cannot come through a pipe")
    header = find_header(path, layout)
    layout.check_headings(header.headings)
    columns = layout.headings.columns_of(header.headings, every_column)
    _check_distinct(header, columns)
    places = {column: header.headings.index(column.heading) for column in columns}
    readers = {column: _reader(column, layout, header.delimiter) for column in columns}
    if not (id_column := next((column for column in columns if column.role == ID), None)):
        raise BadFile(f"catalog.columns has no {layout.headings.name_of(ID)}")

    repeated = RepeatedIds(id_column)
    for block in read_blocks(path, header, places[id_column]):
        for column, reader in readers.items():
            if reader.wants_survey:
                reader.survey(block.column(places[column]))
        if layout.has_unique_ids:
            with suppress(cells.CellError):  # it is raised in its turn, below
                repeated.survey(readers[id_column].read(block.column(places[id_column])))

    for block in read_blocks(path, header, places[id_column]):
        table = {c: _read(readers[c], c.heading, block, places[c]) for c in columns}
        yield repeated.merged(Batch(table, block.lines))


def _reader(column: Column, layout: Layout, delimiter: str) -> cells.Cells:
    decimal_commas = delimiter == ";"  # spreadsheets choose it where the comma is taken
    role = column.role or Role("attributes", column.heading)
    match role, layout.headings.kinds.get(role):
        case Role("id" | "request_id" | "user_id"), _:
            return cells.Ids()
        case Role("score"), _:
            return cells.Numbers(decimal_commas, _INFINITIES)
        case Role("label"), _:
            return cells.Numbers(decimal_commas, {"true": 1, "false": 0})
        case Role("attributes" | "objectives", None), _:
            return cells.Cells(cells.json_object, GAPS)
        case Role("embedding" | "query_embedding", None), _:
            return cells.Cells(cells.embedding, GAPS)
        case Role("embedding"), _:
            return cells.Numbers(True)
        case Role("objectives" | "k" | "diversity"), _:
            return cells.Numbers(decimal_commas)
        case Role("attributes"), "number" | "date" as kind:
            each = cells.Dates() if kind == "date" else cells.Numbers(decimal_commas)
            return cells.Several(each, layout.separators.stated(column.heading))
        case Role("categories" | "attributes"), _:
            return Values(column, layout.separators, layout.headings.sought[role], decimal_commas)
        case Role("payload" | "context"), _:
            return cells.Cells(cells.payload)
    return cells.Cells()


def _read(reader: cells.Cells, heading: str, block: Block, at: int) -> list[Any]:
    texts = block.column(at)
    try:
        return reader.read(texts)
    except cells.CellError as error:
        line = block.lines[texts.index(error.cell)]
        raise BadFile(f"line {line}, column {path_of([heading])}: {error}") from None


def _check_distinct(header: Header, columns: list[Column]) -> None:
    seen = set()
    for heading, role in columns:
        if (key := (heading.casefold(), role)) in seen:
            raise BadFile(f"line {header.line}: two columns are named {path_of(key[:1])}")
        seen.add(key)
