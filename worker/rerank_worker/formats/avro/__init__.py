"""Avro, read by fastavro. Start with `format`; a `schema` reads and writes one type's values."""

from rerank_worker.formats.avro.container import read_container
from rerank_worker.formats.avro.format import Avro

__all__ = ["Avro", "read_container"]
