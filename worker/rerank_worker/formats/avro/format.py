"""Avro records, with a schema from a file, or framed with the writer's id in a registry."""

from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import orjson

from rerank_worker.config.budget import Patience
from rerank_worker.config.formats import Encoding
from rerank_worker.config.limits import Limits
from rerank_worker.errors import ConfigError, InputError, Unavailable
from rerank_worker.formats import walkers
from rerank_worker.formats.avro.rewrite import Rewrite
from rerank_worker.formats.avro.schema import TOO_LONG, BadSchema, Schema, fingerprint_of
from rerank_worker.formats.documents import Cut, Decoded
from rerank_worker.formats.framing import (
    Header,
    Part,
    Record,
    SchemaId,
    frame,
    refuse_glue_frame,
    unframe,
)
from rerank_worker.formats.paths import Keys
from rerank_worker.formats.registry import Registered, RegistryClient, subject_of
from rerank_worker.formats.typed import kernels

# An id that cannot be used is asked about again after this long, as it may have been added since.
_RETRY_S, _MAX_UNUSABLE = 5.0, 1000
# In Avro's single-object encoding, these bytes and the schema's fingerprint come before the record.
_SINGLE_OBJECT = b"\xc3\x01"
# No real schema refers to so many, and a longer chain would exhaust Python's stack.
_MAX_REFERENCES = 500

# An id is unique only within a context, and topics may be in different ones.
type _Key = tuple[str | None, SchemaId]


class Avro:
    batch_bytes = 2**20

    def __init__(
        self,
        encoding: Encoding,
        registry: RegistryClient | None,
        limits: Limits,
        part: Part,
        columns_at: Keys,
    ) -> None:
        self._limits, self._part, self._columns_at = limits, part, columns_at
        self._source: Schema | RegistryClient
        self._single_object_frame = b""
        if encoding.schema_file:
            self._source, fingerprint = _from_file(encoding.schema_file, limits)
            self._single_object_frame = _SINGLE_OBJECT + fingerprint
        elif registry:
            self._source = registry
        else:
            raise ConfigError('format = "avro" needs a schema, or a [registry] url')
        self._schemas: dict[_Key, Schema] = {}
        self._unusable: dict[_Key, tuple[float, str]] = {}
        self._latest: dict[str, tuple[bytes, Schema]] = {}
        walkers.warm_up_avro()
        kernels.warm_up()

    def decode(self, value: bytes, headers: Sequence[Header] = (), topic: str | None = None) -> Any:
        schema, start = self._schema_of(value, headers, topic)
        try:
            document, end = schema.read(value, start)
            if end < len(value):
                raise InputError(TOO_LONG, "invalid_record")
        except InputError as error:
            raise self._explained(error, value, headers, start) from None
        return document

    def decode_many(
        self, records: Sequence[Record], patience: Patience
    ) -> list[Decoded | Exception]:
        decoded: list[Any] = [None] * len(records)
        starts = [0] * len(records)
        places_by_schema: dict[Schema, list[int]] = {}
        for place, record in enumerate(records):
            try:
                schema, starts[place] = self._schema_of(record.value, record.headers, record.topic)
            except (InputError, Unavailable) as error:
                decoded[place] = error
            else:
                places_by_schema.setdefault(schema, []).append(place)
        for schema, places in places_by_schema.items():
            values = [records[place].value[starts[place] :] for place in places]
            for place, each in zip(
                places, schema.read_many(values, patience, self._columns_at), strict=True
            ):
                if isinstance(each, InputError):
                    record = records[place]
                    each = self._explained(each, record.value, record.headers, starts[place])
                decoded[place] = each
        return decoded

    def may_block(
        self, value: bytes, headers: Sequence[Header] = (), topic: str | None = None
    ) -> bool:
        if isinstance(self._source, Schema):
            return False
        schema_id, _ = unframe(value, headers, self._part)
        return schema_id is not None and (topic, schema_id) not in self._schemas

    def encode(self, document: Any, topic: str) -> bytes:
        if isinstance(self._source, Schema):
            return self._source.write(document)
        subject = f"{topic}-{self._part}"
        if subject not in self._latest:
            if not (found := self._source.by_subject(subject)) or not found.id:
                raise ConfigError(f"the registry has no schema under the subject {subject}")
            self._latest[subject] = frame(found.id), self._built(found, self._source)
        prefix, schema = self._latest[subject]
        return prefix + schema.write(document)

    def rewrite(
        self,
        value: bytes,
        headers: Sequence[Header],
        document: Any,
        cut: Cut,
        topic: str | None = None,
    ) -> bytes:
        schema, start = self._schema_of(value, headers, topic)
        rewrite = Rewrite(schema, value, start, cut)
        return value[:start] + rewrite.value(schema.types.root, cut.places)

    def _schema_of(
        self, value: bytes, headers: Sequence[Header], topic: str | None
    ) -> tuple[Schema, int]:
        if isinstance(self._source, Schema):
            single_object = self._single_object_frame
            return self._source, len(single_object) if value.startswith(single_object) else 0
        schema_id, start = unframe(value, headers, self._part)
        if schema_id is None:
            refuse_glue_frame(value)
            if value.startswith(_SINGLE_OBJECT):
                problem = "it has Avro's single-object frame: set schema in place of [registry] url"
                raise InputError(problem, "invalid_record")
            seems = "is JSON, and " if value[:1] == b"{" else ""
            raise InputError(f"not Avro: it {seems}has no schema id", "invalid_record")
        key = topic, schema_id
        return self._schemas.get(key) or self._fetch(key, self._source), start

    def _explained(
        self, error: InputError, value: bytes, headers: Sequence[Header], start: int
    ) -> InputError:
        """Returns a fuller error if a frame explains why the file's schema cannot read a record."""
        if start or not isinstance(self._source, Schema):
            return error
        try:
            refuse_glue_frame(value)
        except InputError as refusal:
            return refusal
        if value.startswith(_SINGLE_OBJECT):
            advice = "Its single-object frame names another schema: set schema to the writer's"
        elif unframe(value, headers, self._part)[0] is not None:
            advice = "It seems to have a schema id: set [registry] url in place of schema"
        else:
            return error
        return InputError(f"{error}. {advice}", error.code)

    def _fetch(self, key: _Key, registry: RegistryClient) -> Schema:
        topic, schema_id = key
        until, problem = self._unusable.get(key, (0.0, ""))
        if monotonic() >= until:
            try:
                if found := registry.by_id(schema_id, subject_of(topic, self._part)):
                    return self._schemas.setdefault(key, self._built(found, registry))
                problem = "the registry does not have it"
            except InputError as error:
                problem = str(error)
            if len(self._unusable) >= _MAX_UNUSABLE:
                self._unusable.clear()
            self._unusable[key] = monotonic() + _RETRY_S, problem
        raise InputError(f"schema {schema_id}: {problem}", "unknown_schema")

    def _built(self, found: Registered, registry: RegistryClient) -> Schema:
        if found.type != "AVRO":
            raise InputError(f"the schema is {found.type[:20]!a}, not Avro")
        references: dict[tuple[str, int], Any] = {}
        try:
            _gather(found, registry, references)
            definition, named = orjson.loads(found.text), list(references.values())
            return Schema(definition, self._limits, named)
        except (BadSchema, orjson.JSONDecodeError) as error:
            raise InputError(f"the schema is not valid Avro: {error}") from None


def _gather(found: Registered, registry: RegistryClient, into: dict[tuple[str, int], Any]) -> None:
    """Adds each schema that `found` refers to, after those that it refers to in turn."""
    for reference in found.references:
        if reference not in into:
            if len(into) >= _MAX_REFERENCES:
                raise InputError(f"the schema refers to more than {_MAX_REFERENCES} others")
            into[reference] = None  # ends a cycle
            if not (inner := registry.by_subject(*reference)):
                raise InputError(f"the registry lacks {reference[0]!a}, which the schema needs")
            _gather(inner, registry, into)
            del into[reference]
            into[reference] = orjson.loads(inner.text)


def _from_file(path: Path, limits: Limits) -> tuple[Schema, bytes]:
    """Returns the schema in a file, and its fingerprint."""
    try:
        definition = orjson.loads(path.read_text(encoding="utf-8-sig"))
        return Schema(definition, limits), fingerprint_of(definition)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (BadSchema, ValueError) as error:
        raise ConfigError(f"{path} is not an Avro schema: {error}") from None
