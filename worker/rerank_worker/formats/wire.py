"""Wire formats: a record's key or value to a document, and back.

A document holds only what JSON can. Bytes become base64, times become ISO 8601 text, decimals
become numbers, and NaN becomes None. Infinities stay.
"""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from rerank_worker.config.budget import Patience
from rerank_worker.config.formats import Encoding
from rerank_worker.config.limits import Limits
from rerank_worker.errors import ConfigError
from rerank_worker.formats.documents import Cut, Decoded
from rerank_worker.formats.framing import Header, Part, Record
from rerank_worker.formats.json import Json
from rerank_worker.formats.registry import RegistryClient


class WireFormat(Protocol):
    """Any thread may use one. Whatever needs the registry raises `Unavailable` while it is down.

    `topic` is the one that a record came from, if any. It decides the context of a schema's id.
    """

    # How many bytes of records are best decoded and served at once.
    batch_bytes: int

    def decode(self, value: bytes, headers: Sequence[Header] = (), topic: str | None = None) -> Any:
        """Returns one record's document, in bounded time and memory. Raises `InputError`."""

    def decode_many(
        self, records: Sequence[Record], patience: Patience
    ) -> list[Decoded | Exception]:
        """Returns each record's document, or the exception that stops it.

        A document may have a `Placeholder` for its candidates.
        """

    def may_block(
        self, value: bytes, headers: Sequence[Header] = (), topic: str | None = None
    ) -> bool:
        """Returns whether `decode` would ask the registry."""

    def encode(self, document: Any, topic: str) -> bytes:
        """The document as a producer to `topic` would write it. Raises `InputError`."""

    def rewrite(
        self,
        value: bytes,
        headers: Sequence[Header],
        document: Any,
        cut: Cut,
        topic: str | None = None,
    ) -> bytes:
        """`value`, which decoded to `document`, with `cut` made and nothing else changed."""


def wire_format(
    encoding: Encoding,
    registry: RegistryClient | None,
    limits: Limits,
    part: Part = "value",
    columns_at: str | None = None,
    shares_file: bool = False,
) -> WireFormat:
    """Raises `ConfigError` for a missing extra, or a schema that cannot be used.

    `encoding` has the format, schema and message. `part` says whether keys or values will be read.
    `columns_at` is the path of the candidates, which `decode_many` may leave in typed columns.
    `shares_file` says that one .proto file has the messages of both keys and values.
    """
    made: WireFormat
    keys = tuple(columns_at.split(".")) if columns_at else ()
    if encoding.format == "avro":
        made = _extra("avro").Avro(encoding, registry, limits, part, keys)
    elif encoding.format == "protobuf":
        made = _extra("protobuf").Protobuf(encoding, registry, limits, part, keys, shares_file)
    else:
        made = Json(limits, part)
    return made


def read_avro_file(path: Path, limits: Limits) -> Iterator[Any]:
    """Each record of an Avro container file as a document. Raises `ConfigError`."""
    records: Iterator[Any] = _extra("avro").read_container(path, limits)
    return records


def _extra(name: str) -> ModuleType:
    try:
        return import_module(f"rerank_worker.formats.{name}")
    except ModuleNotFoundError:
        raise ConfigError(f"{name} needs an extra: pip install 'rerank-worker[{name}]'") from None
