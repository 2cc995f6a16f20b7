"""The usual reasons why an event does not have the expected shape, as a sentence to add."""

import re
from itertools import islice
from typing import Any

from rerank_worker.errors import path_of
from rerank_worker.formats import paths

_OPENS_JSON = re.compile(r"\s*[\[{]")
_KEYS_SEARCHED = 50  # in each object, so that a huge event is still cheap to refuse
# Kafka Connect's, CloudEvents' and Debezium's: a key that marks each, and the key of its content.
_ENVELOPES = {"schema": "payload", "specversion": "data", "op": "after"}


def of_text(value: Any) -> str:
    """For a value that should be an object or a list."""
    if isinstance(value, str) and _OPENS_JSON.match(value):
        return ". It is JSON inside a JSON string: have the producer serialize it only once"
    return ""


def of_missing(event: dict[str, Any], candidates_path: str) -> str:
    """For an event that has nothing at `candidates_path`."""
    if keys := _find(event, candidates_path, depth=3):
        path = path_of((*keys, candidates_path))
        return f'. The event is in an envelope: give paths, as in candidates = "{path}"{_WHERE}'
    for key, value in islice(event.items(), _KEYS_SEARCHED):
        if isinstance(value, str) and value.startswith("{") and key in _ENVELOPES.values():
            return f". {key} is JSON inside a JSON string: have the producer send an object"
    for mark, key in _ENVELOPES.items():
        is_mapped = candidates_path.startswith(f"{key}.")
        if mark in event and isinstance(event.get(key), dict) and not is_mapped:
            return f'. The event is in an envelope: give paths that begin "{key}."{_WHERE}'
    return ""


_WHERE = ", under [input.fields]"


def _find(document: dict[str, Any], path: str, depth: int) -> paths.Keys:
    for key, inner in islice(document.items(), _KEYS_SEARCHED if depth else 0):
        if isinstance(inner, dict) and isinstance(key, str):
            if paths.read(inner, path) is not None:
                return (key,)
            if deeper := _find(inner, path, depth - 1):
                return (key, *deeper)
    return ()
