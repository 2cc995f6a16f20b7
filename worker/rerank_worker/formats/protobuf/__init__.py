"""Protobuf, read by Google's library. Start with `format`."""

from rerank_worker.formats.protobuf.format import Protobuf

__all__ = ["Protobuf"]
