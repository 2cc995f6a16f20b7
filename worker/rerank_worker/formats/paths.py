"""Paths into documents, such as `payload.recs`. Events, tables and catalogs all use these.

A key that is spelt with the dot wins: `{"a.b": 1, "a": {"b": 2}}` has 1 at `a.b`.
"""

from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Any

Keys = tuple[str, ...]


def read(document: Any, path: str) -> Any:
    """The value at `path`, or None."""
    if isinstance(document, dict):
        for key, rest in _splits(path):
            if key in document:
                return document[key] if rest is None else read(document[key], rest)
    return None


def keys_to(document: dict[str, Any], path: str) -> Keys:
    """The keys that `read` follows to a value that is there."""
    key, rest = next(split for split in _splits(path) if split[0] in document)
    return (key,) if rest is None else (key, *keys_to(document[key], rest))


def column(rows: list[Any], path: str) -> list[Any]:
    """What `read` gives for each row."""
    return columns(rows, (path,)).get(path) or [None] * len(rows)


def columns(rows: list[Any] | dict[str, Any], paths: Iterable[str]) -> dict[str, Any]:
    """The column at each of `paths` that some row has. `rows` may be columns already."""
    if isinstance(rows, dict):
        keys, column_at = rows.keys() | (), rows.__getitem__
    else:
        keys, column_at = _keys(rows), lambda key: _values(rows, key)
    found: dict[str, Any] = {}
    deeper: dict[str, dict[str, str]] = {}  # under each key, the rest of each path through it
    for path in paths:
        splits = [split for split in _splits(path) if split[0] in keys]
        if len(splits) > 1 and isinstance(rows, list):
            found[path] = [read(row, path) for row in rows]
        elif splits:
            key, rest = splits[0]
            if rest is None:
                found[path] = column_at(key)
            else:
                deeper.setdefault(key, {})[rest] = path
    for key, rests in deeper.items():
        if isinstance(inner := column_at(key), list | dict):
            found |= {rests[rest]: cells for rest, cells in columns(inner, rests).items()}
    return found


@lru_cache(maxsize=1024)
def _splits(path: str) -> tuple[tuple[str, str | None], ...]:
    """Each way to begin with a key, longest first, and what then remains of the path."""
    dots = [at for at, letter in enumerate(path) if letter == "."]
    return ((path, None), *((path[:at], path[at + 1 :]) for at in reversed(dots)))


def _keys(rows: list[Any]) -> set[Any]:
    try:
        return set().union(*rows)
    except TypeError:
        return set().union(*(row for row in rows if isinstance(row, dict)))


def _values(rows: list[Any], key: str) -> list[Any]:
    try:
        return list(map(itemgetter(key), rows))
    except (KeyError, TypeError):
        return [row.get(key) if isinstance(row, dict) else None for row in rows]
