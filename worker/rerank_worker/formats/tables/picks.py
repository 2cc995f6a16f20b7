"""Lists as a table with a row for each pick."""

import csv
import io
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import orjson

from rerank_worker.formats.tables.batch import ROWS

_OF_THE_LIST = ("request_id", "user_id", "profile", "config_version", "experiment")
_FIRST = ("request_id", "user_id", "id", "score", "rank", "original_rank")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


class PickTable:
    """Rows wait in a temporary file, since the last of them may change a column or its type."""

    def __init__(self) -> None:
        self._waiting = tempfile.TemporaryFile()  # noqa: SIM115
        self._types = defaultdict[str, set[type]](set)

    def add(self, result: bytes) -> None:
        found = orjson.loads(result)
        shared = {name: found[name] for name in _OF_THE_LIST if name in found}
        shared["warnings"] = "|".join(warning["code"] for warning in found["warnings"]) or None
        if "context" in found:
            shared["context"] = _as_text(found["context"])
        for item in found["items"]:
            row = {k: _as_text(v) if k not in _FIRST else v for k, v in item.items()} | shared
            for name, value in row.items():
                self._types[name].add(str if type(value) is int and value >= 2**63 else type(value))
            self._waiting.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))

    def close(self) -> None:
        self._waiting.close()

    def write_csv(self, file: BinaryIO, delimiter: str) -> None:
        headings = self._headings()
        _write_rows(file, [headings], delimiter)
        for rows in self._batches():
            cells = [[_kept_as_text(row.get(name)) for name in headings] for row in rows]
            _write_rows(file, cells, delimiter)

    def write_parquet(self, file: BinaryIO) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        kinds = {name: self._kind(name) for name in self._headings()}
        in_arrow = {int: pa.int64(), float: pa.float64(), str: pa.string()}
        schema = pa.schema({name: in_arrow[kind] for name, kind in kinds.items()})
        with pq.ParquetWriter(file, schema) as writer:
            for rows in self._batches():
                columns = {
                    name: [None if (cell := row.get(name)) is None else kind(cell) for row in rows]
                    for name, kind in kinds.items()
                }
                writer.write_table(pa.table(columns, schema))

    def _headings(self) -> list[str]:
        first = [name for name in _FIRST if name != "user_id" or name in self._types]
        return [*first, *(name for name in self._types if name not in _FIRST)]

    def _kind(self, name: str) -> type:
        if name == "score":
            return float
        return int if self._types.get(name) == {int} or name.endswith("rank") else str

    def _batches(self) -> Iterator[list[dict[str, Any]]]:
        self._waiting.seek(0)
        while rows := list(map(orjson.loads, islice(self._waiting, 4 * ROWS))):
            yield rows


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _kept_as_text(cell: Any) -> Any:
    """A spreadsheet would run some text as a formula, unless it has a quote before it."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _write_rows(file: BinaryIO, rows: list[list[Any]], delimiter: str) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    file.write(text.getvalue().encode())
