"""The candidates or the history of an event, as columns under the standard names."""

import math
from collections.abc import Mapping
from typing import Any

import pybase64

from rerank_schemas.candidates import CANDIDATE_FIELDS, OWN_KEYS
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.errors import FieldError, Location
from rerank_worker.formats import paths
from rerank_worker.formats.typed.checks import CHECK_OF_FIELD, INFINITE_SCORE
from rerank_worker.formats.typed.columns import Column, as_list

# These are the fields of an event that hold items, each with the limit on their number.
LIMIT_OF = {"candidates": "max_candidates", "history": "max_history"}

_STANDARD_FIELDS = frozenset(CANDIDATE_FIELDS)
_UNUSED: tuple[Any, ...] = ([], "")
_FINITE_SCORE_OF = {math.inf: INFINITE_SCORE, -math.inf: -INFINITE_SCORE}


class ItemMapping:
    """A mapping from items as the sender writes them to columns under the standard names.

    Args:
        fields: The path of each standard field within an item.
        keyed: The path of each single attribute or objective, by a name such as `attributes.KEY`.
    """

    def __init__(self, fields: Mapping[str, str], keyed: Mapping[str, str]) -> None:
        self._field_by_path = {path: name for name, path in fields.items()}
        self._id_path = fields.get("id", "")
        self._keyed = keyed
        self._paths = {*fields.values(), *keyed.values()}

    def longest(self, items: list[Any] | dict[str, Any]) -> int:
        """Returns how many items there are, or the length of the longest column that is read."""
        if isinstance(items, list):
            return len(items)
        columns = (paths.read(items, path) for path in self._paths)
        return max((len(column) for column in columns if type(column) is list), default=0)

    def columns(self, owner: str, items: list[Any] | dict[str, Any]) -> dict[str, Any]:
        """Returns the items as columns, whose values the schema has yet to check.

        `owner` is "candidates" or "history". `items` is a list of objects, or an object of columns.
        """
        if isinstance(items, list):
            if owner == "history":
                # An entry of the history may be a bare id.
                items = [
                    item if isinstance(item, dict) else {self._id_path: item} for item in items
                ]
            keys = paths.keys_in(items)
            by_path = paths.columns(items, self._paths, keys)
            columns = {"id": by_path.get(self._id_path) or [None] * len(items)}
            if not keys <= _STANDARD_FIELDS:
                columns[OWN_KEYS] = items
        else:
            by_path = paths.columns(items, self._paths)
            columns = {key: items[key] for key in items if key not in _STANDARD_FIELDS}

        for path, column in by_path.items():
            if name := self._field_by_path.get(path):
                columns[name] = as_base64(column) if name == "embedding" else column
        for name, path in self._keyed.items():
            if by_path.get(path) is not None:
                field, _, key = name.partition(".")
                columns[field] = _with_key(columns.get(field), key, by_path[path], (owner, field))
        return columns


def set_aside(columns: dict[str, Any]) -> dict[str, Any]:
    """Takes out and returns the typed columns that pass the schema as they are.

    The standard fields that are left become lists, for pydantic to check.
    """
    typed = {}
    for name in columns.keys() & _STANDARD_FIELDS:
        column = columns[name]
        checked = None
        if isinstance(column, Column) and name in CHECK_OF_FIELD:
            checked = CHECK_OF_FIELD[name](column)
        elif name == "attributes" and isinstance(column, dict):
            checked = column if all(isinstance(each, Column) for each in column.values()) else None
        if checked is None:
            columns[name] = _as_lists(column)
        else:
            typed[name] = checked
            del columns[name]
    if "id" in typed:
        # The schema needs ids, against which it checks the length of each column.
        columns["id"] = [""] * len(typed["id"]) if columns.keys() & _STANDARD_FIELDS else []
    return typed


def _as_lists(column: Any) -> Any:
    if isinstance(column, dict):
        return {key: _as_lists(inner) for key, inner in column.items()}
    return as_list(column)


def as_base64(embedding: Any) -> Any:
    """Returns an embedding, or a column of them, with any bytes as the base64 of the schema."""
    if type(embedding) is bytes:
        return pybase64.b64encode_as_string(embedding)
    if isinstance(embedding, list) and bytes in set(map(type, embedding)):
        return [as_base64(cell) if type(cell) is bytes else cell for cell in embedding]
    return embedding


def tidy_binary(columns: dict[str, Any]) -> None:
    """Makes columns from Avro or Protobuf fit the schema, in place.

    Those formats send an unused column as an empty one, which is dropped. They can also carry
    infinite scores, which are made finite.
    """
    unused = [name for name in columns if name != "id" and columns[name] in _UNUSED]
    for name in unused:
        del columns[name]
    for name in KEYED_FIELDS:
        by_key = columns.get(name)
        if isinstance(by_key, dict):
            columns[name] = {key: column for key, column in by_key.items() if column != []}
    scores = columns.get("score")
    if isinstance(scores, list) and (math.inf in scores or -math.inf in scores):
        columns["score"] = [
            _FINITE_SCORE_OF.get(score, score) if type(score) is float else score
            for score in scores
        ]


def _with_key(field: Any, key: str, column: Any, location: Location) -> Any:
    """Returns the attributes or objectives in `field`, with `column` added under `key`.

    `field` is an object of columns, a list with an object for each item, or empty. If it has the
    key already, `column` wins wherever it is not null.
    """
    field = paths.by_key(field)
    if not field:
        return {key: column}
    if not isinstance(field, dict) or key in field:
        column = as_list(column)
    if isinstance(field, dict):
        own = as_list(field.get(key))
        if isinstance(own, list) and isinstance(column, list) and len(own) == len(column):
            column = [old if new is None else new for old, new in zip(own, column, strict=True)]
        return field | {key: column}
    if not isinstance(field, list) or not isinstance(column, list) or len(field) != len(column):
        raise FieldError(location, "does not have one value for each id")
    if not any(field):
        return {key: column}
    # A row that is neither an object nor null is left for the schema to refuse.
    return [
        (row or {}) | {key: cell} if cell is not None and isinstance(row, dict | None) else row
        for row, cell in zip(field, column, strict=True)
    ]
