"""The candidates or the history of an event, as columns under the standard names."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import pybase64

from rerank_schemas.candidates import CANDIDATE_FIELDS, OWN_KEYS
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.config.limits import Limits
from rerank_worker.errors import FieldError, Location
from rerank_worker.formats import paths

LIMIT_OF = {"candidates": "max_candidates", "history": "max_history"}
INFINITE_SCORE = sys.float_info.max  # what an infinity becomes, as the schema takes none

_STANDARD = frozenset(CANDIDATE_FIELDS)
_INFINITIES = {math.inf: INFINITE_SCORE, -math.inf: -INFINITE_SCORE}


class ItemMapping:
    """`fields` has the path of each field of an item, and `keyed` of each `attributes.KEY`."""

    def __init__(self, fields: Mapping[str, str], keyed: Mapping[str, str], limits: Limits) -> None:
        self._names = {path: name for name, path in fields.items()}
        self._id, self._keyed, self._limits = fields.get("id", ""), keyed, limits
        self._paths = {*fields.values(), *keyed.values()}

    def columns(self, owner: str, items: list[Any] | dict[str, Any]) -> dict[str, Any]:
        """Counts the items before it builds anything. The schema is yet to check the values."""
        if isinstance(items, list):
            self._limits.check(LIMIT_OF[owner], len(items), "items", (owner,))
            if owner == "history":
                items = [item if isinstance(item, dict) else {self._id: item} for item in items]
            keys = paths.keys_in(items)
            found = paths.columns(items, self._paths, keys)
            columns = {"id": found.get(self._id) or [None] * len(items)}
            if not keys <= _STANDARD:
                columns[OWN_KEYS] = items
        else:
            found = paths.columns(items, self._paths)
            longest = max([0, *(len(each) for each in found.values() if type(each) is list)])
            self._limits.check(LIMIT_OF[owner], longest, "items", (owner,))
            columns = {key: items[key] for key in items if key not in _STANDARD}
        for path, column in found.items():
            if name := self._names.get(path):
                columns[name] = as_base64(column) if name == "embedding" else column
        for name, path in self._keyed.items():
            if found.get(path) is not None:
                field, _, key = name.partition(".")
                columns[field] = _with_key(columns.get(field), key, found[path], (owner, field))
        return columns


def as_base64(embedding: Any) -> Any:
    """Bytes, or a column's cells of bytes, as the schema takes them."""
    if type(embedding) is bytes:
        return pybase64.b64encode_as_string(embedding)
    if isinstance(embedding, list) and bytes in set(map(type, embedding)):
        return [as_base64(cell) if type(cell) is bytes else cell for cell in embedding]
    return embedding


def tidy_binary(columns: dict[str, Any]) -> None:
    """Drops the columns that are empty for being unused, and makes the scores finite."""
    for name in [name for name in columns if name != "id" and columns[name] in ([], "")]:
        del columns[name]
    for name in KEYED_FIELDS:
        if isinstance(keyed := columns.get(name), dict):
            columns[name] = {key: column for key, column in keyed.items() if column != []}
    scores = columns.get("score")
    if isinstance(scores, list) and (math.inf in scores or -math.inf in scores):
        columns["score"] = [_INFINITIES.get(s, s) if type(s) is float else s for s in scores]


def _with_key(field: Any, key: str, column: Any, location: Location) -> Any:
    """The attributes or objectives, by item or as columns, with one more."""
    if not field or isinstance(field, dict):
        own = (field or {}).get(key)
        if isinstance(own, list) and isinstance(column, list) and len(own) == len(column):
            column = [old if new is None else new for old, new in zip(own, column, strict=True)]
        return (field or {}) | {key: column}
    if not isinstance(field, list) or not isinstance(column, list) or len(field) != len(column):
        raise FieldError(location, "does not have one value for each id")
    if not any(field):
        return {key: column}
    return [
        (row or {}) | {key: cell} if cell is not None and isinstance(row, dict | None) else row
        for row, cell in zip(field, column, strict=True)
    ]
