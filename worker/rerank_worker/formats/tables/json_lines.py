"""A catalog as JSON objects: one on each line, or an array of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from rerank_worker.formats.files import read_events
from rerank_worker.formats.tables.batch import BadFile, Batch, grouped
from rerank_worker.formats.tables.layout import Layout


def read_json(path: Path, layout: Layout, every_column: bool) -> Iterator[Batch]:
    for lines, texts in grouped(read_events(path), len):
        yield Batch(layout.table_of(list(map(_item, lines, texts)), every_column), lines)


def _item(line: int, text: bytes) -> dict[str, Any]:
    try:
        item = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise BadFile(f"{place}: not JSON: {error.msg}") from None
    if not isinstance(item, dict):
        raise BadFile(f"line {line}: not a JSON object")
    return item
