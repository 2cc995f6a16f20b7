"""JSON objects from a file: one on each line, an array of them, or spread over lines."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from rerank_worker.errors import ConfigError

# A first line that opens an array of objects, or an object that goes on.
_OPENS_DOCUMENT = re.compile(r"\s*(\[\s*($|\{|\])|\{(.*[{\[,])?\s*$)")
_BETWEEN = re.compile(r"[\s,\[\]]*")
_NEXT_OBJECT = re.compile(r"\n(?=\{)|\Z")


def open_text(path: Path) -> TextIO:
    """`-` is standard input. Bytes that are not UTF-8 survive, to be refused where they are."""
    if str(path) == "-":
        return open(
            sys.stdin.fileno(), encoding="utf-8-sig", errors="surrogateescape", closefd=False
        )
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", errors="surrogateescape")
    return path.open(encoding="utf-8-sig", errors="surrogateescape")


def read_events(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each event as it was written, broken or not, with the number of its first line."""
    try:
        with open_text(path) as file:
            for number, text in _events(file):
                yield number, text.encode(errors="surrogateescape")
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConfigError(f"cannot read {path}: {reason}") from None


def _events(file: TextIO) -> Iterator[tuple[int, str]]:
    first = True
    for number, line in enumerate(file, start=1):
        if line.isspace():
            continue
        if first and _OPENS_DOCUMENT.match(line):
            yield from _split_document(line + file.read(), number)
            return
        first = False
        yield number, line.removesuffix("\n")


def _split_document(text: str, number: int) -> Iterator[tuple[int, str]]:
    decoder, begin, end = json.JSONDecoder(), 0, 0
    while (gap := _BETWEEN.match(text, end)) and gap.end() < len(text):
        number += text.count("\n", begin, gap.end())
        begin = gap.end()
        try:
            end = decoder.raw_decode(text, begin)[1]
        except (ValueError, RecursionError):
            end = next(_NEXT_OBJECT.finditer(text, begin)).start()
        yield number, text[begin:end]
