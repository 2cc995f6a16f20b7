"""Handlers with a catalog, and a way to see what one holds from outside."""

import base64
import gzip
import struct

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from rerank_worker.api.reranker import load_catalog
from rerank_worker.catalog.changes import decode_record
from rerank_worker.catalog.loading import build_snapshot
from rerank_worker.catalog.records import apply_changes, records_of
from rerank_worker.config import Settings
from rerank_worker.formats.tables import read_table
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.pipeline.rank import rank
from rerank_worker.pipeline.results import diversified_lists, headings
from rerank_worker.pipeline.warnings import warnings_of
from rerank_worker.progress import PLAIN_LOG
from rerank_worker.service.handler import Handler


class Shop:
    """A handler whose catalog the test fills by hand."""

    def __init__(self, catalog=None, fields=None, registry=None, types=None, **profile):
        settings = Settings(
            catalog={"topic": "unused", **(catalog or {})},
            profiles={"default": profile},
            input={"fields": fields or {}},
            registry=registry or {},
            types=types or {},
        )
        self.handler = Handler(settings)
        self.catalog = self.handler.catalog
        self.layout = Layout(settings)

    def put(self, *items):
        self.layout.put(self.layout.table_of(list(items)), self.catalog.put)

    def apply(self, *records):
        """Applies records as from a topic, with each dict as JSON. Returns their faults."""
        written = [
            tuple(orjson.dumps(part) if isinstance(part, dict) else part for part in record)
            for record in records
        ]
        changes = [decode_record(self.layout, *record) for record in written]
        return apply_changes(changes, self.layout, self.catalog)

    def answer(self, candidates, **fields):
        return answer(self.handler, candidates, **fields)

    def payloads(self, *ids):
        """Returns the payload that is served for each id."""
        return payloads(self.answer(scored(*ids), k=len(ids), diversity=0))


def answer(handler, candidates, **fields):
    """Returns the result of an event with these candidates."""
    prepared = handler.prepare_one({"request_id": 1, "candidates": candidates, **fields})
    ranking = rank(prepared)
    warnings = warnings_of(prepared, ranking.selections)
    return diversified_lists(prepared, ranking, headings(prepared, [None]), warnings)[0]


def loaded(path, catalog=None, **settings):
    """Returns a handler that has loaded this file as its catalog."""
    handler = Handler(Settings(catalog={"path": path, **(catalog or {})}, **settings))
    load_catalog(handler)
    return handler


def built(source, **settings):
    """Builds a snapshot beside its source, and returns its path."""
    build_snapshot(source, source.with_suffix(".catalog"), Settings(**settings), PLAIN_LOG)
    return source.with_suffix(".catalog")


def with_rules(*rules):
    """Returns profiles that rank by score alone, under these rules."""
    return {"default": {"strategy": "relevance", "rules": rules}}


def excluding(**where):
    return with_rules({"type": "exclude", "where": where})


def written(path, content):
    """Writes text, bytes or an Arrow table, and returns the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pa.Table):
        pq.write_table(content, path)
    else:
        data = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def published(path, shop):
    """Returns the records that `catalog publish` would send."""
    records = []
    for batch in read_table(path, shop.layout, every_column=True):
        records += records_of(batch.table, shop.layout, shop.catalog)
    return records


def items_in(path, catalog=None, **profile):
    """Returns the items as published, but under the standard names and with plain embeddings."""
    shop = Shop(catalog, **profile)
    items = []
    names = {path: name for name, path in shop.handler.settings.catalog.fields.items()}
    for _, value in published(path, shop):
        item = {names.get(key, key): cell for key, cell in orjson.loads(value).items()}
        if packed := base64.b64decode(item.get("embedding", "")):
            item["embedding"] = list(struct.unpack(f"<{len(packed) // 4}f", packed))
        items.append(item)
    return items


def scored(*ids):
    """Returns candidates, best first. All but the last score closely, so diversity matters."""
    scores = [1 - rank / 100 for rank in range(len(ids) - 1)] + [0]
    return [{"id": id, "score": score} for id, score in zip(ids, scores, strict=True)]


def ids(result):
    return [item["id"] for item in result["items"]]


def payloads(result):
    return [item.get("payload") for item in result["items"]]


def warnings(result):
    return [warning["code"] for warning in result["warnings"]]
