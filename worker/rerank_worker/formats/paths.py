"""Paths into documents, such as `payload.recs`. Events, tables and catalogs all use these.

A key that is spelt with the dot wins: `{"a.b": 1, "a": {"b": 2}}` has 1 at `a.b`. Within an
item, a path may lead through a list of objects, as `tags.name` does, and then gives every value.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Any

from rerank_worker.formats.typed.columns import Column, fields_of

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


def columns(
    rows: list[Any] | dict[str, Any], paths: Collection[str], keys: Collection[str] | None = None
) -> dict[str, Any]:
    """The column at each of `paths` that some row has. `rows` may be columns already.

    `keys` is `keys_in(rows)`, for a caller that has it.
    """
    if keys is None:
        keys = rows if isinstance(rows, dict) else _keys_among(rows, paths)
    # Looking up the rows' own string for a key, and not an equal one, spares a comparison a row.
    found = {key: values(rows, key) for key in keys if key in paths}
    deeper: dict[str, dict[str, str]] = {}  # under each key, the rest of each path through it
    for path in paths:
        if "." in path and (splits := [split for split in _splits(path) if split[0] in keys]):
            key, rest = splits[0]
            if len(splits) > 1 and isinstance(rows, list):  # rows may spell it in different ways
                found[path] = [_read_all(row, path) for row in rows]
            elif rest is not None:
                deeper.setdefault(key, {})[rest] = path
    for key in filter(deeper.__contains__, keys) if deeper else ():
        inner = by_key(values(rows, key))
        rests = deeper[key]
        if isinstance(inner, list) and list in set(map(type, inner)):
            for rest, path in rests.items():
                cells = [_read_all(cell, rest) for cell in inner]
                if cells.count(None) < len(cells):
                    found[path] = cells
        elif isinstance(inner, list | dict):
            found |= {rests[rest]: cells for rest, cells in columns(inner, rests).items()}
    return found


def by_key(held: Any) -> Any:
    """Returns a typed column as an object of columns if it has records, and else as a list."""
    return (fields_of(held) or held.values()) if isinstance(held, Column) else held


def _read_all(cell: Any, path: str) -> Any:
    """Returns what `read` does, or a list of all the values if the path leads through a list."""
    if isinstance(cell, dict):
        for key, rest in _splits(path):
            if key in cell:
                return cell[key] if rest is None else _read_all(cell[key], rest)
    if not isinstance(cell, list):
        return None
    found = [_read_all(element, path) for element in cell]
    all_values = [value for value in flattened(found) if value is not None]
    is_null = found and found.count(None) == len(found)
    return None if is_null else all_values


def flattened(cells: Iterable[Any]) -> Iterator[Any]:
    """Yields the cells, with each list replaced by what is in it, at any depth."""
    for cell in cells:
        if isinstance(cell, list):
            yield from flattened(cell)
        else:
            yield cell


def has_key(holder: Any, path: str) -> bool:
    """Returns whether an object, or any in a list, has the last key of `path`, even as a null.

    A path that only nulls and empty lists cut short counts too, since nothing shows it to be wrong.
    """
    objects = [inner for inner in flattened([holder]) if isinstance(inner, dict)]
    for key, rest in _splits(path):
        cells = [inner[key] for inner in objects if key in inner]
        if not cells:
            continue
        if rest is None or has_key(cells, rest):
            return True
        if all(cell is None for cell in flattened(cells)):
            return True
    return False


@lru_cache(maxsize=1024)
def _splits(path: str) -> tuple[tuple[str, str | None], ...]:
    """Each way to begin with a key, longest first, and what then remains of the path."""
    dots = [at for at, letter in enumerate(path) if letter == "."]
    return ((path, None), *((path[:at], path[at + 1 :]) for at in reversed(dots)))


def _keys_among(rows: list[Any], paths: Collection[str]) -> Collection[Any]:
    """The other rows' keys do not matter if the first has each of `paths` as a key."""
    first = rows[0] if rows and isinstance(rows[0], dict) else {}
    return first if all(path in first and "." not in path for path in paths) else keys_in(rows)


def keys_in(rows: list[Any]) -> set[Any]:
    try:
        return set().union(*rows)
    except TypeError:
        return set().union(*(row for row in rows if isinstance(row, dict)))


def values(rows: list[Any] | dict[str, Any], key: str) -> Any:
    """The column of one key, which is not read as a path."""
    if isinstance(rows, dict):
        return rows[key]
    try:
        return list(map(itemgetter(key), rows))
    except KeyError, TypeError:
        return [row.get(key) if isinstance(row, dict) else None for row in rows]
