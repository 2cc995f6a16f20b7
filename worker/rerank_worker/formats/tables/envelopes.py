"""Notices a catalog whose fields are all inside objects that nothing reads."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rerank_worker.errors import path_of
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.tables.headings import ID, Headings

_KEYS_SHOWN, _DEPTH_SHOWN = 12, 3  # of each object, and of objects in objects
_ABOUT_THE_CHANGE = {"before", "source", "transaction"}  # in Debezium's envelope


def is_connect_envelope(document: dict[str, Any]) -> bool:
    """As Kafka Connect's JSON converter writes a record, unless `schemas.enable` is off."""
    schema = document.get("schema")
    return "payload" in document and isinstance(schema, dict) and schema.get("type") == "struct"


class EnvelopeWatch:
    def __init__(self, headings: Headings) -> None:
        self._headings = headings
        self._has_features = False
        self._example: dict[str, Any] | None = None

    def see(self, documents: list[dict[str, Any]]) -> None:
        if not self._has_features and self._example is None:
            self._example = next(filter(self._has_unread_object, documents), None)

    def see_items(self, items: Columns) -> None:
        for field, cells in items.items():
            if field != "id" and not self._has_features:
                columns = cells.values() if isinstance(cells, dict) else [cells]
                self._has_features = any(cell is not None for each in columns for cell in each)

    def fault(self) -> str | None:
        if self._has_features or self._example is None:
            return None
        return f"no item has a field that the worker reads; {self.advice()}"

    def advice(self) -> str | None:
        """The keys of a record, and the line that maps them."""
        if self._example is None:
            return None
        example = self._example
        if is_connect_envelope(example):
            example = {"payload": example["payload"]}
        leaves = list(_leaves(example, ()))
        keys = ", ".join(map(path_of, leaves[: 3 * _KEYS_SHOWN]))
        inner = [keys for keys in leaves if keys[1:] and _ABOUT_THE_CHANGE.isdisjoint(keys[:-1])]
        return (
            f"the records hold nested objects, with the keys {keys}. "
            f"Map them under [catalog], as in fields = {{{self._mapping(inner or leaves)}}}"
        )

    def _mapping(self, leaves: list[tuple[str, ...]]) -> str:
        known = {
            ".".join(map(str, filter(None, role))): ".".join(keys)
            for keys in leaves
            for role in ([ID] if keys[-1] == "id" else self._headings.roles_of(keys[-1]))
            if not isinstance(role.key, int)
        }
        if known.keys() <= {"id"}:
            keys = next((keys for keys in leaves if keys[-1] != "id"), leaves[0])
            known[f"attributes.{keys[-1]}"] = ".".join(keys)
        pairs = ((json.dumps(n) if "." in n else n, json.dumps(path)) for n, path in known.items())
        return ", ".join(map(" = ".join, pairs))

    def _has_unread_object(self, document: dict[str, Any]) -> bool:
        objects = (key for key, value in document.items() if value and isinstance(value, dict))
        return not all(map(self._headings.roles_of, objects))


def _leaves(document: dict[str, Any], above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    # An envelope's own keys may come after many plain ones, so objects go first.
    entries = sorted(document.items(), key=lambda entry: not isinstance(entry[1], dict))
    for key, value in islice(entries, _KEYS_SHOWN):
        if value and isinstance(value, dict) and len(above) < _DEPTH_SHOWN - 1:
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key)
