"""The records of a catalog's topic: which item each is about, and what it does to it."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import orjson

from rerank_schemas.meaning import as_text, folded
from rerank_worker.config import Settings
from rerank_worker.errors import InputError
from rerank_worker.formats import paths, registry
from rerank_worker.formats.framing import Header, unframe
from rerank_worker.formats.wire import wire_format

type Document = dict[str, Any]

# This matches a JSON string or object. Other keys, such as a GUID in braces, are the id as it is.
_JSON_KEY = re.compile(rb'".*"|\{\s*".*\}', re.DOTALL)
# A schema registry's framing begins with this byte, unless it is in the record's headers.
_FRAME_START = b"\0"


class Operation(Enum):
    """What a record does to the catalog."""

    PUT = auto()
    DELETE = auto()
    # Debezium says this when the whole table has been emptied.
    TRUNCATE = auto()


class ChangeFormat:
    """A decoder of the keys and values of a catalog's topic.

    Its methods raise `InputError` for a bad record, or `Unavailable` while the registry is down.
    """

    def __init__(self, settings: Settings) -> None:
        source = settings.catalog
        self._topic = source.topic
        client = registry.connect(settings.registry)
        shares_file = source.key_encoding.schema_file == source.schema_file
        self._value_format = wire_format(
            source.value_encoding, client, settings.limits, shares_file=shares_file
        )
        self._has_key_schema = bool(source.key_schema or source.key_message)
        # With neither a schema nor a registry, keys can only be text.
        self._key_format = None
        if self._has_key_schema or client or source.key_encoding.format == "json":
            self._key_format = wire_format(source.key_encoding, client, settings.limits, "key")
        # By path, these are the values that mark an item as deleted.
        self._deletion_markers: dict[str, set[str]] = {}
        for path, marker in source.deleted.items():
            markers = marker if isinstance(marker, list) else [marker]
            self._deletion_markers[path] = {folded(as_text(marker)) for marker in markers}

    def id_of(self, key: bytes | None, headers: Sequence[Header]) -> str:
        """Returns the item's id from a record's key, which may be encoded, JSON or plain text."""
        if key is None:
            raise InputError("the record has no key")
        is_framed = False
        if headers or key[:1] == _FRAME_START:
            schema_id, _ = unframe(key, headers, "key")
            is_framed = schema_id is not None
        try:
            if self._key_format and (self._has_key_schema or is_framed):
                return _id_in(self._key_format.decode(key, headers, self._topic))
            if _JSON_KEY.fullmatch(key):
                return _id_in(orjson.loads(key))
            return key.decode()
        except InputError as error:
            raise InputError(f"the key: {error}") from None
        except ValueError:
            raise InputError("the key is not an id in UTF-8") from None

    def read_value(
        self, value: bytes | None, headers: Sequence[Header], item_path: str
    ) -> tuple[Operation, Document]:
        """Returns what a record does, and its decoded value, which is empty for a tombstone.

        `item_path` leads to the item within the value, or is empty if the item is not nested.
        """
        if value is None:
            return Operation.DELETE, {}
        document = self._value_format.decode(value, headers, self._topic)
        payload = _without_connect_envelope(document)
        if payload is None:
            return Operation.DELETE, {}
        if not isinstance(document, dict):
            raise InputError("not a JSON object")
        # A path in `catalog.deleted` may start from any of these objects.
        roots = [document] if payload is document else [document, payload]
        if item_path:
            item = paths.read(document, item_path)
            if item is None and (operation := _operation_without_item(document, item_path)):
                return operation, document
            roots.append(item)
        operation = Operation.DELETE if self._is_marked_deleted(roots) else Operation.PUT
        return operation, document

    def _is_marked_deleted(self, roots: list[Any]) -> bool:
        """Returns whether `catalog.deleted` is set, and each of its paths leads to a marker."""
        if not self._deletion_markers:
            return False
        return all(
            _has_marker(roots, path, markers) for path, markers in self._deletion_markers.items()
        )


def key_for(item_id: str | int) -> bytes:
    """Returns the record key for an id: its text, or JSON if the text would be misread."""
    key = str(item_id).encode()
    if key[:1] == _FRAME_START or _JSON_KEY.fullmatch(key):
        return orjson.dumps(item_id)
    return key


def captured_at_ns(document: Document) -> int | None:
    """Returns when Debezium captured a change, in nanoseconds since 1970, if the record says."""
    time = paths.read(_without_connect_envelope(document), "ts_ns")
    # Protobuf gives 0 for a number that is not set.
    return time if type(time) is int and time > 0 else None


def _id_in(key: Any) -> str:
    """Returns the id in a decoded key, which is a plain value or an object with one field."""
    key = _without_connect_envelope(key)
    if isinstance(key, dict):
        if len(key) != 1:
            raise InputError(f"has {len(key)} fields, where an id needs one")
        (key,) = key.values()
    if type(key) not in (str, int, float):
        raise InputError("not a string or a number")
    return as_text(key)


def _without_connect_envelope(document: Any) -> Any:
    """Returns the payload of Kafka Connect's envelope, or any other document as it is."""
    is_envelope = isinstance(document, dict) and "schema" in document and len(document) == 2
    return document.get("payload", document) if is_envelope else document


def _has_marker(roots: list[Any], path: str, markers: set[str]) -> bool:
    for root in roots:
        value = paths.read(root, path)
        if value is not None and folded(as_text(value)) in markers:
            return True
    return False


def _operation_without_item(document: Document, item_path: str) -> Operation | None:
    """Returns what a record with nothing at `item_path` does, or None if it does not say."""
    envelope_path, _, item_key = item_path.rpartition(".")
    envelope = paths.read(document, envelope_path) if envelope_path else document
    if not isinstance(envelope, dict):
        return None
    if envelope.get("op") == "t":
        return Operation.TRUNCATE
    # JSON and Avro give a deleted row as null. Protobuf leaves it out, so only `op` tells.
    if item_key in envelope or envelope.get("op") == "d":
        return Operation.DELETE
    return None
