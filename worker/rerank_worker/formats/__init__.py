"""Bytes and files to documents, and back. A document is plain dicts, lists and values.

`json` is the wire format, and `mapping` checks a document against the event's schema. `files`
splits a file into events, and `tables` reads CSV, JSON Lines and Parquet as columns.
"""
