"""Every way in which the same items can reach the worker. Each returns the ids that are served.

Records and files are written by libraries that the worker does not read them with, where there is
one. A way raises `ConfigError` or `InputError` if the worker refuses.
"""

import csv
import functools
import io
import json
import tempfile
from pathlib import Path

import avro.datafile
import avro.io
import avro.schema
import pyarrow as pa
from google.protobuf import descriptor_pb2, json_format, message_factory
from grpc_tools import protoc

from rerank_worker.api.reranker import load_catalog
from rerank_worker.catalog.changes import decode_record
from rerank_worker.catalog.records import apply_changes
from rerank_worker.config import Settings
from rerank_worker.errors import InputError
from rerank_worker.formats.inputs import read_input
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.service.handler import Handler
from tests.catalog.support import built, written
from tests.formats.support import as_avro
from tests.pipeline.serving import as_columns, encode

PROTO = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
enum Age { AGE_UNSPECIFIED = 0; ALL = 1; MATURE = 2; }
message Tag { string name = 1; }
message Item {
  string id = 1;
  double score = 2;
  repeated string categories = 3;
  repeated Tag tags = 4;
  string adult = 5;
  string price = 6;
  string released = 7;
  optional float rating = 8;
  bool recalled = 9;
  Age age = 10;
  google.protobuf.Timestamp expires = 11;
  google.protobuf.FloatValue weight = 12;
  float dwell = 13;
  map<string, string> attributes = 14;
}
message Event {
  string request_id = 1;
  repeated Item candidates = 2;
  // No test sets these, and each would do harm if it were read as 0.
  int32 k = 3;
  int32 schema_version = 4;
}
"""
TAG = {"type": "record", "name": "Tag", "fields": [{"name": "name", "type": "string"}]}
ITEM_FIELDS = [
    {"name": "id", "type": "string"},
    {"name": "score", "type": ["null", "double"]},
    {"name": "categories", "type": {"type": "array", "items": "string"}, "default": []},
    {"name": "tags", "type": {"type": "array", "items": TAG}},
    {"name": "adult", "type": ["null", "boolean", "long", "string"]},
    {"name": "price", "type": ["null", "string", "double"]},
    {"name": "released", "type": ["null", "string"]},
    {"name": "rating", "type": ["null", "float"]},
]
ITEM = {"type": "record", "name": "Item", "fields": ITEM_FIELDS}


def avro_event_schema(item=ITEM):
    fields = [
        {"name": "request_id", "type": "string"},
        {"name": "candidates", "type": {"type": "array", "items": item}},
    ]
    return json.dumps({"type": "record", "name": "Event", "fields": fields})


@functools.cache
def descriptor_set():
    well_known = Path(protoc.__file__).with_name("_proto")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "items.proto").write_text(PROTO)
        options = [f"-I{folder}", f"-I{well_known}", "--include_imports", f"-o{folder}/set"]
        assert protoc.main(["protoc", *options, "items.proto"]) == 0
        return Path(folder, "set").read_bytes()


@functools.cache
def messages():
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptor_set()).file
    return message_factory.GetMessages(files)


def as_protobuf(document, name="Event"):
    return json_format.ParseDict(document, messages()[name]()).SerializeToString()


def event_of(items):
    """Returns an event whose candidates are these items, best first."""
    candidates = [item | {"score": -rank} for rank, item in enumerate(items)]
    return {"request_id": "r", "candidates": candidates}


def only_ids(items):
    return [{"id": item["id"]} for item in items]


class Worker:
    """A folder, and settings with these rules, for which each method is one way to send items."""

    def __init__(self, folder, rules, **tables):
        self.folder = folder
        profile = {"strategy": "relevance", "k": 100, "rules": rules}
        self.tables = {"profiles": {"default": profile}} | tables

    def handler(self, **tables):
        handler = Handler(Settings(**self.tables | tables))
        if handler.settings.catalog.path:
            load_catalog(handler)
        return handler

    def json_objects(self, items):
        return served(self.handler().handle(encode(event_of(items))))

    def json_columns(self, items):
        return served(self.handler().handle(encode(as_columns(event_of(items)))))

    def json_attributes(self, items):
        nested = [
            {"id": item["id"], "categories": item["categories"], "attributes": item}
            for item in items
        ]
        return self.json_objects(nested)

    def avro(self, items, schema=None, **tables):
        schema = schema or avro_event_schema()
        source = {"format": "avro", "schema": written(self.folder / "event.avsc", schema)}
        return served(self.handler(input=source, **tables).handle(as_avro(event_of(items), schema)))

    def protobuf(self, items, **tables):
        source = self._protobuf_settings("Event")
        event = event_of(list(map(with_text, items)))
        return served(self.handler(input=source, **tables).handle(as_protobuf(event)))

    def csv_table(self, items, name="table.csv", delimiter=","):
        rows = [item | {"user_id": "u"} for item in event_of(items)["candidates"]]
        return self._table(written(self.folder / name, as_csv(rows, delimiter)))

    def tsv_table(self, items):
        return self.csv_table(items, "table.tsv", "\t")

    def parquet_table(self, items):
        rows = [item | {"user_id": "u"} for item in event_of(items)["candidates"]]
        return self._table(written(self.folder / "table.parquet", as_arrow(rows)))

    def json_catalog(self, items):
        return self._catalog(self.json_lines(items), items)

    def csv_catalog(self, items):
        return self._catalog(written(self.folder / "items.csv", as_csv(items, ",")), items)

    def semicolon_catalog(self, items):
        return self._catalog(written(self.folder / "items.csv", as_csv(items, ";")), items)

    def parquet_catalog(self, items):
        return self._catalog(written(self.folder / "items.parquet", as_arrow(items)), items)

    def avro_catalog(self, items):
        path = self.folder / "items.avro"
        schema = avro.schema.parse(json.dumps(ITEM))
        with avro.datafile.DataFileWriter(path.open("wb"), avro.io.DatumWriter(), schema) as writer:
            for item in items:
                writer.append(item)
        return self._catalog(path, items)

    def snapshot(self, items):
        """The build has no rule, and only names the fields."""
        source = written(self.folder / "items.csv", as_csv(items, ","))
        fields = ("tags.name", "adult", "price", "released", "rating")
        building = self.tables | {"profiles": {"p": {"similarity": dict.fromkeys(fields, 1)}}}
        return self._catalog(built(source, **building), items)

    def json_topic(self, items):
        return self._topic(items, {}, encode)

    def protobuf_topic(self, items):
        source = self._protobuf_settings("Item")
        return self._topic(items, source, lambda item: as_protobuf(with_text(item), "Item"))

    def catalog_under_protobuf(self, items):
        """The event leaves every field unset but the id."""
        return self.protobuf(only_ids(items), catalog={"path": self.json_lines(items)})

    def json_lines(self, items):
        text = "".join(json.dumps(item) + "\n" for item in items)
        return written(self.folder / "items.jsonl", text)

    def _protobuf_settings(self, message):
        schema = written(self.folder / "items.desc", descriptor_set())
        return {"format": "protobuf", "schema": schema, "message": message}

    def _table(self, path):
        handler = self.handler()
        ((_, event),) = read_input(path, handler.settings)
        return served(handler.handle_events([event])[0])

    def _catalog(self, path, items):
        handler = self.handler(catalog={"path": path})
        return served(handler.handle(encode(event_of(only_ids(items)))))

    def _topic(self, items, source, write):
        handler = self.handler(catalog={"topic": "items"} | source)
        layout = Layout(handler.settings)
        changes = [decode_record(layout, item["id"].encode(), write(item)) for item in items]
        if faults := apply_changes(changes, layout, handler.catalog):
            raise InputError(str(faults))
        return served(handler.handle(encode(event_of(only_ids(items)))))


WAYS = [
    *("json_objects", "json_columns", "json_attributes", "avro", "protobuf"),
    *("csv_table", "tsv_table", "parquet_table"),
    *("json_catalog", "csv_catalog", "semicolon_catalog", "parquet_catalog", "avro_catalog"),
    *("snapshot", "json_topic", "protobuf_topic", "catalog_under_protobuf"),
]


def served(outcome):
    if outcome.result is None:
        assert outcome.metric["error"]["code"] == "invalid_event", outcome.cause
        raise InputError(outcome.metric["error"]["message"])
    return [item["id"] for item in json.loads(outcome.result)["items"]]


def with_text(item):
    """Returns an item whose flag and price are text, for formats that give a field one type."""
    return item | {key: str(item[key]) for key in ("adult", "price") if item.get(key) is not None}


def as_csv(items, delimiter):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(key.replace("tags", "tags.name") for key in items[0])
    for item in items:
        tags = "|".join(tag["name"] for tag in item["tags"])
        writer.writerow(
            (item | {"categories": "|".join(item["categories"]), "tags": tags}).values()
        )
    return text.getvalue()


def as_arrow(items):
    types = {
        "categories": pa.list_(pa.string()),
        "tags": pa.list_(pa.struct({"name": pa.string()})),
        "score": pa.float64(),
        "rating": pa.float32(),
    }
    schema = pa.schema({key: types.get(key, pa.string()) for key in items[0]})
    return pa.Table.from_pylist(list(map(with_text, items)), schema)
