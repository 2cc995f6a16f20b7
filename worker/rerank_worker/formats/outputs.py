"""Where `file` writes. A full disk or a closed pipe is one message, and never a traceback."""

import gzip
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from rerank_worker.errors import ConfigError
from rerank_worker.formats.tables import format_by_name
from rerank_worker.formats.tables.parquet import require_pyarrow
from rerank_worker.formats.tables.picks import PickTable


class JsonLines:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name

    def write(self, document: bytes, at_once: bool = False) -> None:
        try:
            self._put(document, at_once)
        except OSError as error:
            raise _cannot_write(self._name, error) from None

    def _put(self, document: bytes, at_once: bool) -> None:
        self._file.write(document + b"\n")
        if at_once:
            self._file.flush()


class _Rows(JsonLines):
    def __init__(self, table: PickTable, name: str) -> None:
        self._table, self._name = table, f"a temporary file for {name}"

    def _put(self, document: bytes, at_once: bool) -> None:
        self._table.add(document)


@contextmanager
def open_lines(path: Path | None) -> Iterator[JsonLines]:
    """None is standard output."""
    with _opened(path) as file:
        yield JsonLines(file, str(path or "standard output"))


@contextmanager
def open_lists(path: Path | None) -> Iterator[JsonLines]:
    """Takes lists as JSON. The name says whether they are written so, or as a row for each pick."""
    suffixes = [suffix for suffix in path.suffixes if suffix.lower() != ".gz"] if path else []
    kind = format_by_name(path) if path and suffixes else "json"
    if kind == "json":
        with open_lines(path) as lines:
            yield lines
        return
    if kind == "parquet":
        require_pyarrow()
    elif kind != "csv":
        raise ConfigError(f"cannot write {path}: its name must end in .parquet, .csv or .jsonl")
    with _opened(path) as file, closing(PickTable()) as table:
        yield _Rows(table, str(path))
        if kind == "parquet":
            table.write_parquet(file)
        else:
            table.write_csv(file, "\t" if suffixes[-1].lower() == ".tsv" else ",")


@contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO]:
    try:
        # Not sys.stdout itself, which Python would try to flush again as it exits.
        with path.open("wb") if path else os.fdopen(os.dup(1), "wb") as file:
            if path and path.suffix.lower() == ".gz":
                with gzip.GzipFile(fileobj=file, mode="wb", mtime=0) as packed:
                    yield cast(BinaryIO, packed)
            else:
                yield file
    except OSError as error:
        raise _cannot_write(str(path or "standard output"), error) from None


def _cannot_write(name: str, error: OSError) -> ConfigError:
    return ConfigError(f"cannot write {name}: {error.strerror or error}")
