"""Protobuf, read into typed `columns`. Start with `format`."""

from rerank_worker.formats.protobuf.format import Protobuf

__all__ = ["Protobuf"]
