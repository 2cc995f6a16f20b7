"""The records of a catalog's topic: which item each is about, and whether it deletes it."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from rerank_worker.config import Settings
from rerank_worker.errors import InputError
from rerank_worker.formats import paths, registry
from rerank_worker.formats.framing import Header, unframe
from rerank_worker.formats.wire import wire_format

Document = dict[str, Any]

# A string or an object. Other keys, such as a GUID in braces, are the id as they are.
_JSON_KEY = re.compile(rb'".*"|\{\s*".*\}', re.DOTALL)


class ChangeFormat:
    """Each method that reads raises `InputError`, or `Unavailable` while the registry is down."""

    def __init__(self, settings: Settings) -> None:
        source, client = settings.catalog, registry.connect(settings.registry)
        self._values = wire_format(source.value_encoding, client, settings.limits)
        self._has_key_schema = bool(source.key_schema or source.key_message)
        self._keys = None  # with neither a schema nor a registry, keys can only be text
        if self._has_key_schema or client or source.key_encoding.format == "json":
            self._keys = wire_format(source.key_encoding, client, settings.limits, "key")
        self._deleted = {
            path: set(map(spelt, wanted if isinstance(wanted, list) else [wanted]))
            for path, wanted in source.deleted.items()
        }

    def id_of(self, key: bytes | None, headers: Sequence[Header]) -> str:
        if key is None:
            raise InputError("the record has no key")
        is_framed = (headers or key[:1] == b"\0") and unframe(key, headers, "key")[0] is not None
        try:
            if self._keys and (self._has_key_schema or is_framed):
                return _id_in(self._keys.decode(key, headers))
            return _id_in(orjson.loads(key)) if _JSON_KEY.fullmatch(key) else key.decode()
        except InputError as error:
            raise InputError(f"the key: {error}") from None
        except ValueError:
            raise InputError("the key is not an id in UTF-8") from None

    def document_of(
        self, value: bytes | None, headers: Sequence[Header], item_path: str
    ) -> Document | None:
        """None for a record that deletes. `item_path` leads to the item, if that is nested."""
        if value is None:
            return None
        document = self._values.decode(value, headers)
        if (inner := _without_schema(document)) is None:
            return None
        if not isinstance(document, dict):
            raise InputError("not a JSON object")
        places = [document] if inner is document else [document, inner]
        if item_path:
            if _is_null(document, item_path):
                return None
            places.append(paths.read(document, item_path))
        return None if self._matches_deleted(places) else document

    def _matches_deleted(self, places: list[Any]) -> bool:
        for path, wanted in self._deleted.items():
            for place in places:
                if (found := paths.read(place, path)) is not None and spelt(found) in wanted:
                    break
            else:
                return False
        return bool(self._deleted)


def key_for(name: str | int) -> bytes:
    """The id as it is, unless that would be read as JSON."""
    key = str(name).encode()
    return orjson.dumps(name) if key[:1] == b"\0" or _JSON_KEY.fullmatch(key) else key


def _id_in(key: Any) -> str:
    key = _without_schema(key)
    if isinstance(key, dict):
        if len(key) != 1:
            raise InputError(f"has {len(key)} fields, where an id needs one")
        (key,) = key.values()
    if type(key) not in (str, int, float):
        raise InputError("not a string or a number")
    return spelt(key)


def _without_schema(document: Any) -> Any:
    """What is in Kafka Connect's envelope, if there is one."""
    is_envelope = isinstance(document, dict) and "schema" in document and len(document) == 2
    return document.get("payload", document) if is_envelope else document


def _is_null(document: Document, path: str) -> bool:
    above, _, key = path.rpartition(".")
    holder = paths.read(document, above) if above else document
    return isinstance(holder, dict) and holder.get(key, True) is None


def spelt(value: Any) -> str:
    """So that 7, 7.0 and "7" are one value, and so are true and "true"."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else orjson.dumps(value).decode()
