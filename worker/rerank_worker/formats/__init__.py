"""Bytes and files to documents, and back. A document is plain dicts, lists and values.

Start with `wire`, the interface of `json`, `avro` and `protobuf`. `mapping` checks a document
against the event's schema, and finds its fields by their `paths`. `files` splits a file into
events, and `tables` reads CSV, JSON Lines and Parquet as columns.
"""
