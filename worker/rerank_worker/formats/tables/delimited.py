"""A catalog as CSV, the way spreadsheets and data tools save it."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from rerank_worker.errors import path_of
from rerank_worker.formats.files import open_text
from rerank_worker.formats.tables import cells as spelling
from rerank_worker.formats.tables.batch import BadFile, Batch, grouped
from rerank_worker.formats.tables.layout import Layout, Role

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100


class _Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]


def read_csv(path: Path, layout: Layout, every_column: bool) -> Iterator[Batch]:
    header = _find_header(path, layout)
    roles = {
        at: role or Role("attributes", heading)
        for at, heading in enumerate(header.headings)
        if (role := layout.role_of(heading)) or (heading and every_column)
    }
    _check_distinct(header, roles)
    marks = _list_marks(path, header, roles)
    readers = {
        at: spelling.reader(role, marks.get(at), header.delimiter, layout.sought[role])
        for at, role in roles.items()
    }
    for lines, rows in grouped(_rows(path, header), lambda row: sum(map(len, row))):
        table = {
            header.headings[at]: _column(read, header.headings[at], lines, [r[at] for r in rows])
            for at, read in readers.items()
        }
        yield Batch(table, lines)


def _column(read: spelling.Reader, heading: str, lines: list[int], cells: list[str]) -> list[Any]:
    column: list[Any] = []
    try:
        for cell in cells:
            column.append(read(cell) if cell else None)
    except ValueError as error:
        raise BadFile(f"line {lines[len(column)]}, column {path_of([heading])}: {error}") from None
    return column


def _find_header(path: Path, layout: Layout) -> _Header:
    """The first line that names the id's column, and the delimiter that cuts it finest."""
    with open_text(path) as file:
        for number, line in enumerate(islice(_lines(file), _MOST_TITLE_LINES), start=1):
            splits = [_Header(number, each, _split(line, each)) for each in _DELIMITERS]
            found = [each for each in splits if Role("id") in map(layout.role_of, each.headings)]
            if found:
                return max(found, key=lambda header: len(header.headings))
    raise BadFile(
        f"no header row has a column named {layout.names['id']}; "
        "columns are separated by commas, semicolons, tabs or |"
    )


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(
        csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), []
    )
    return [cell.strip() for cell in cells]


def _check_distinct(header: _Header, roles: dict[int, Role]) -> None:
    seen = set()
    for at in roles:
        if (heading := header.headings[at].casefold()) in seen:
            raise BadFile(f"line {header.line}: two columns are named {path_of([heading])}")
        seen.add(heading)


def _list_marks(path: Path, header: _Header, roles: dict[int, Role]) -> dict[int, str]:
    """What separates the values in each column of lists. One mark holds for a whole column."""
    better = {at: marks for at, role in roles.items() if (marks := spelling.list_marks(role))}
    best = {}
    for _, row in _rows(path, header):
        for at, marks in better.items():
            for rank, mark in enumerate(marks):
                if mark in row[at] and not spelling.is_bracketed(row[at]):
                    best[at], better[at] = mark, marks[:rank]
                    break
        if not any(better.values()):
            break
    return best


def _rows(path: Path, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, trimmed, as wide as the header, each with its first line."""
    width, line = len(header.headings), header.line + 1
    while not header.headings[width - 1]:
        width -= 1
    with open_text(path) as file:
        lines = islice(_lines(file), header.line, None)
        reader = csv.reader(lines, delimiter=header.delimiter, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                row = [cell.strip() for cell in cells]
                if any(row[width:]):
                    raise BadFile(
                        f"line {line}, column {width + 1}: more cells than headings; "
                        f"put quotes around a cell that holds {header.delimiter!r}"
                    )
                if any(row) and row != header.headings:
                    yield line, row + [""] * (width - len(row))
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise BadFile(f"line {line}: check its quotes: {error}") from None


def _lines(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(file, start=1):
        try:
            line.encode()
        except UnicodeEncodeError:
            raise BadFile(f'line {number}: not UTF-8; save the file as "CSV UTF-8"') from None
        yield line
