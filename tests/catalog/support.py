"""Handlers with a catalog, and a way to see what one holds from outside."""

import orjson

from rerank_worker.api.reranker import load_catalog
from rerank_worker.catalog.records import apply_records
from rerank_worker.config import Settings
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.pipeline.results import diversified_list
from rerank_worker.service.handler import Handler


class Shop:
    """A handler whose catalog the test fills by hand."""

    def __init__(self, catalog=None, fields=None, **profile):
        settings = Settings(
            catalog={"topic": "unused", **(catalog or {})},
            profiles={"default": profile},
            input={"fields": fields or {}},
        )
        self.handler = Handler(settings)
        self.catalog = self.handler.catalog
        self.layout = Layout(settings)

    def put(self, *items):
        self.layout.put(self.layout.table_of(list(items)), self.catalog.put)

    def apply(self, *records):
        written = [(k, orjson.dumps(v) if isinstance(v, dict) else v) for k, v in records]
        return apply_records(written, self.layout, self.catalog)

    def answer(self, candidates, **fields):
        return answer(self.handler, candidates, **fields)

    def payloads(self, *ids):
        return payloads(self.answer(scored(*ids), k=len(ids), diversity=0))


def answer(handler, candidates, **fields):
    request = handler.request({"request_id": 1, "candidates": candidates, **fields})
    return diversified_list(request, request.run())


def loaded(path, **settings):
    handler = Handler(Settings(catalog={"path": path}, **settings))
    load_catalog(handler)
    return handler


def scored(*ids):
    """Best first, and close enough for diversity to matter, save the last."""
    scores = [1 - at / 100 for at in range(len(ids) - 1)] + [0]
    return [{"id": id, "score": score} for id, score in zip(ids, scores, strict=True)]


def ids(result):
    return [item["id"] for item in result["items"]]


def payloads(result):
    return [item.get("payload") for item in result["items"]]


def warnings(result):
    return [warning["code"] for warning in result["warnings"]]
