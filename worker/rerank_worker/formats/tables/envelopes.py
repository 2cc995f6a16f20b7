"""Notices a catalog whose fields are all inside objects that nothing reads."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rerank_worker.errors import path_of
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.paths import Keys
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
        leaves = dict(_leaves(example, ()))
        keys = ", ".join(map(path_of, islice(leaves, 3 * _KEYS_SHOWN)))
        inner = {keys: value for keys, value in leaves.items() if _is_inner(keys)} or leaves
        return (
            f"the records hold nested objects, with the keys {keys}. "
            f"Map them under [catalog], as in fields = {{{self._mapping(inner, self._example)}}}"
        )

    def _mapping(self, leaves: dict[Keys, Any], example: dict[str, Any]) -> str:
        name = example.get(self._headings.name_of(ID))  # on a topic, it is from the record's key
        ids = [keys for keys, value in leaves.items() if str(value) == name or keys[-1] == "id"]
        ids.sort(key=lambda keys: str(leaves[keys]) != name)
        others = [keys for keys in leaves if keys not in ids[:1]]
        known = {
            ".".join(map(str, filter(None, role))): ".".join(keys)
            for keys in others
            for role in self._headings.roles_of(keys[-1])
            if role != ID and not isinstance(role.key, int)
        } or {f"attributes.{keys[-1]}": ".".join(keys) for keys in others[:1]}
        if ids:
            known = {"id": ".".join(ids[0])} | known
        pairs = ((json.dumps(n) if "." in n else n, json.dumps(path)) for n, path in known.items())
        return ", ".join(map(" = ".join, pairs))

    def _has_unread_object(self, document: dict[str, Any]) -> bool:
        objects = (key for key, value in document.items() if value and isinstance(value, dict))
        return not all(map(self._headings.roles_of, objects))


def _is_inner(keys: Keys) -> bool:
    return len(keys) > 1 and keys[-1] not in _ABOUT_THE_CHANGE


def _leaves(document: dict[str, Any], above: Keys) -> Iterator[tuple[Keys, Any]]:
    # An envelope's own keys may come after many plain ones, so objects go first.
    entries = sorted(document.items(), key=lambda entry: not isinstance(entry[1], dict))
    for key, value in islice(entries, _KEYS_SHOWN):
        is_shown = len(above) < _DEPTH_SHOWN - 1 and key not in _ABOUT_THE_CHANGE
        if value and isinstance(value, dict) and is_shown:
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value
