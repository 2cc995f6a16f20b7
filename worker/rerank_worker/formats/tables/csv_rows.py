"""The header and the rows of a CSV file, the way spreadsheets and data tools save it."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, compress, count, islice, repeat
from operator import attrgetter, itemgetter, methodcaller
from pathlib import Path
from typing import NamedTuple, TextIO

from rerank_worker.formats.files import open_text
from rerank_worker.formats.tables.batch import BYTES, ROWS, BadFile
from rerank_worker.formats.tables.headings import ID
from rerank_worker.formats.tables.layout import Layout, listed

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES, _MOST_HEADER_LINES = 100, 100


class Header(NamedTuple):
    line: int  # its last; 0 if the headings come from the settings
    delimiter: str
    headings: list[str]


class Block(NamedTuple):
    lines: list[int]  # where each row begins
    rows: list[list[str]]  # as wide as the header

    def column(self, at: int) -> list[str]:
        return list(map(str.strip, map(itemgetter(at), self.rows)))


def find_header(path: Path, layout: Layout) -> Header:
    """The first row that names the id's column, and the delimiter that cuts it finest."""
    delimiters = [layout.source.delimiter] if layout.source.delimiter else list(_DELIMITERS)
    with open_text(path) as file:
        lines = list(islice(_lines(file), _MOST_TITLE_LINES + _MOST_HEADER_LINES))
    if columns := layout.source.columns:
        return _stated_header(list(columns), lines, delimiters)
    widest = Header(0, ",", [])
    for start in range(min(len(lines), _MOST_TITLE_LINES)):
        rows = [_first_row(lines, start, delimiter) for delimiter in delimiters]
        if found := [row for row in rows if _has_id(row, layout)]:
            return max(found, key=_width)
        if _width(widest) < 2:
            widest = max(widest, *rows, key=_width)
    if not _width(widest):
        raise BadFile("the file is empty")
    raise BadFile(
        f"no header row has a column named {layout.headings.name_of(ID)}, and "
        f"{listed(list(filter(None, widest.headings)))}; {layout.how_to_map('id')}"
        + ", or state delimiter and columns"
        * layout.has_unique_ids
    )


def _has_id(header: Header, layout: Layout) -> bool:
    return any(ID in layout.headings.roles_of(heading) for heading in header.headings)


def _width(header: Header) -> int:
    return sum(map(bool, header.headings))


def _stated_header(columns: list[str], lines: list[str], delimiters: list[str]) -> Header:
    start = next((at for at, line in enumerate(lines) if line.strip()), None)
    fitting = [
        delimiter
        for delimiter in delimiters
        if start is None or len(_first_row(lines, start, delimiter).headings) >= len(columns)
    ]
    if start is not None and (not fitting or (len(fitting) > 1 and len(columns) > 1)):
        raise BadFile(
            f"line {start + 1}: cannot tell what parts its {len(columns)} columns; "
            "check catalog.delimiter and catalog.columns"
        )
    return Header(0, fitting[0], columns)


def _first_row(lines: list[str], start: int, delimiter: str) -> Header:
    try:
        cells, end = next(_rows(lines[start:], delimiter, strict=False))
    except csv.Error:  # a title's stray quote, which runs on and on
        end, cells = 1, []
    return Header(start + end, delimiter, [cell.strip() for cell in cells])


def _rows(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[tuple[list[str], int]]:
    """Each row, and the number of its last line."""
    if len(delimiter) > 1:  # such as MovieLens's "::", which is there to make quotes needless
        return zip(map(methodcaller("split", delimiter), lines), count(1))
    reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True)
    return zip(reader, map(attrgetter("line_num"), repeat(reader)), strict=False)


def read_blocks(path: Path, header: Header, id_at: int) -> Iterator[Block]:
    """The rows that hold something, a batch's worth at a time. `id_at` is the id's column."""
    width = max(at + 1 for at, heading in enumerate(header.headings) if heading)
    lines, rows, size = [header.line + 1], list[list[str]](), 0
    with open_text(path) as file:
        body = islice(_lines(file), header.line, None)
        try:
            for row, end in _rows(body, header.delimiter, strict=True):
                rows.append(row if len(row) == width else _fitted(row, width, lines[-1], header))
                lines.append(header.line + end + 1)  # where the next row begins
                size += len("".join(row)) + 8 * width
                if size > BYTES or len(rows) == ROWS:
                    yield from _tidied(Block(lines[:-1], rows), header, id_at)
                    lines, rows, size = lines[-1:], [], 0
        except csv.Error as error:
            raise BadFile(f"line {lines[-1]}: check its quotes: {error}") from None
    yield from _tidied(Block(lines[:-1], rows), header, id_at)


def _tidied(block: Block, header: Header, id_at: int) -> Iterator[Block]:
    """The block, if anything is left of it without empty rows and repeats of the header."""
    heading = header.headings[id_at]
    if not {"", heading, f"\ufeff{heading}"}.isdisjoint(block.column(id_at)):
        kept = ["".join(row).strip() and not _repeats(row, header) for row in block.rows]
        block = Block(list(compress(block.lines, kept)), list(compress(block.rows, kept)))
    if block.rows:
        yield block


def _repeats(row: list[str], header: Header) -> bool:
    """As where files have been joined, each with its own header and byte order mark."""
    return [cell.strip().removeprefix("\ufeff") for cell in row] == header.headings[: len(row)]


def _fitted(row: list[str], width: int, line: int, header: Header) -> list[str]:
    if "".join(row[width:]).strip():
        raise BadFile(
            f"line {line}, column {width + 1}: more cells than headings; "
            f"put quotes around a cell that holds {header.delimiter!r}"
        )
    return row[:width] + [""] * (width - len(row))


def _lines(file: TextIO) -> Iterator[str]:
    return chain.from_iterable(_checked_lines(file))


def _checked_lines(file: TextIO) -> Iterator[list[str]]:
    before = 0
    while lines := file.readlines(2**16):
        text = "".join(lines)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            line = before + text.count("\n", 0, error.start) + 1
            raise BadFile(f'line {line}: not UTF-8; save the file as "CSV UTF-8"') from None
        before += len(lines)
        yield lines
