"""JSON objects from a file: one on each line, an array of them, or spread over lines."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rerank_worker.errors import ConfigError
from rerank_worker.formats.json_stream import CHUNK, JsonStream

# Whichever comes first tells the layout: a line that is an object, or one that opens something.
_WHOLE_OBJECT = re.compile(r'\s*\{\s*".*\}\s*$')
_OPENS_DOCUMENT = re.compile(r"\s*(\[|\{(.*[{\[,])?\s*$)")


def open_text(path: Path) -> TextIO:
    """`-` is standard input. Bytes that are not UTF-8 survive, to be refused where they are."""
    if str(path) == "-":
        return open(
            sys.stdin.fileno(), encoding="utf-8-sig", errors="surrogateescape", closefd=False
        )
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", errors="surrogateescape")
    return path.open(encoding="utf-8-sig", errors="surrogateescape")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the faults of a disk or of compression into one message."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConfigError(f"cannot read {path}: {reason}") from None


def read_events(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each event as it was written, broken or not, with the number of its first line."""
    with reading(path), open_text(path) as file:
        for number, text in _events(file):
            yield number, text.encode(errors="surrogateescape")


def _events(file: TextIO) -> Iterator[tuple[int, str]]:
    number = 0
    while line := file.readline(CHUNK):  # an array may be one endless line
        number += 1
        if not line.lstrip().startswith("[") and not line.endswith("\n"):
            line += file.readline()
        if _OPENS_DOCUMENT.match(line):
            yield from JsonStream(file, line, number)
            return
        if not line.isspace():
            yield number, line.removesuffix("\n")
        if _WHOLE_OBJECT.match(line):
            break
    for later, line in enumerate(file, start=number + 1):
        if not line.isspace():
            yield later, line.removesuffix("\n")
