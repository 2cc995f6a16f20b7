"""A framed record of another message is refused, and a local file need not be the producer's."""

import base64
import json

import pytest

from rerank_worker.errors import Unavailable
from rerank_worker.formats.protobuf import type_check
from rerank_worker.formats.protobuf.indexes import names_in_registered
from rerank_worker.formats.protobuf.schema import load_message
from tests.catalog.support import Shop, written
from tests.formats.support import (
    HERE,
    INPUTS,
    as_protobuf,
    avro_long,
    descriptor_set,
    expected_ids,
    handler_for,
    recs,
)
from tests.formats.test_registry import server, url_of  # noqa: F401

TABLE = INPUTS["protobuf"]
# This file has Item, Recs, Rec, Context and Columns, in that order.
SOURCE = (HERE / "recs.proto").read_text()
RECS = as_protobuf(recs(0))
ITEM = as_protobuf({"sku": "A", "by": "me"}, "shop.Item")
EMPTY_RECS = as_protobuf({"trace": "r", "page": {}})
REORDERED = "syntax = 'proto3'; package shop; message Recs {} message Item {}"


def framed(data, *indexes, schema_id=7):
    """Avro's long is the same zigzag varint as Confluent's index."""
    numbers = [0] if indexes == (0,) else [len(indexes), *indexes]
    return b"\0" + schema_id.to_bytes(4) + b"".join(map(avro_long, numbers)) + data


def served(handler, *record):
    outcome = handler.handle(*record)
    assert outcome.result, outcome.metric
    return [item["id"] for item in json.loads(outcome.result)["items"]]


def refusal(handler, *record):
    error = handler.handle(*record).metric["error"]
    assert error["code"] == "invalid_record"
    return error["message"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A descriptor set loads far quicker than a .proto file compiles."""
    path = tmp_path_factory.mktemp("schema") / "recs.desc"
    return TABLE | {"schema": written(path, descriptor_set())}


@pytest.fixture
def asking(server, table):  # noqa: F811
    """Makes a handler whose registry has this text as schema 7."""

    def make(text, schema_type="PROTOBUF"):
        server.answers["/schemas/ids/7"] = 200, {"schemaType": schema_type, "schema": text}
        return handler_for(table, registry={"url": url_of(server)})

    make.server = server
    return make


@pytest.mark.parametrize(
    "record",
    [
        (framed(ITEM, 0),),
        (framed(ITEM + b"\x20\x05", 0),),
        (ITEM, [("__value_schema_id", b"\1" + bytes(16) + b"\0")]),
        (ITEM, [("__value_schema_id", framed(b"", 0))]),
    ],
    ids=["frame", "with a newer field", "guid in a header", "id in a header"],
)
def test_another_message_of_the_local_file_is_refused(table, record):
    handler = handler_for(table)
    assert served(handler, framed(RECS, 1)) == expected_ids(recs(0))
    for _ in range(2):
        assert "is a shop.Item, not a shop.Recs" in refusal(handler, *record)


def test_a_nested_message_is_named(table):
    page = as_protobuf({"sku": "a title"}, "shop.Item")
    assert "is a shop.Recs.Page, not" in refusal(handler_for(table), framed(page, 1, 0))


@pytest.mark.parametrize("indexes", [(0,), (2,), (3,), (4,), (9,), (1, 0), (70, 1)], ids=str)
def test_a_producer_may_have_the_message_anywhere_in_its_own_file(table, indexes):
    handler = handler_for(table)
    assert served(handler, framed(RECS, *indexes)) == expected_ids(recs(0))
    # That settled this frame, even for a record that shows nothing, and it settled no other.
    assert served(handler, framed(EMPTY_RECS, *indexes)) == []
    assert "shop.Item" in refusal(handler, framed(ITEM, 0, schema_id=8))


def test_a_message_that_has_all_the_same_fields_is_harmless(tmp_path):
    text = "syntax = 'proto3'; message A {string x = 1; int32 y = 2;} message B {string x = 1;}"
    handler = handler_for(TABLE | {"schema": written(tmp_path / "a.proto", text), "message": "B"})
    assert handler.format.decode(framed(b"\x0a\1z", 0)) == {"x": "z"}


@pytest.mark.parametrize("order", [1, -1], ids=["key first", "value first"])
def test_a_catalog_may_keep_its_key_and_its_value_in_one_file(tmp_path, order):
    parts = ["message Key {string id = 1;}", "message Row {string id = 1; string payload = 2;}"]
    schema = written(tmp_path / "a.proto", "syntax = 'proto3';" + "".join(parts[::order]))
    shop = Shop({"format": "protobuf", "schema": schema, "message": "Row", "key_message": "Key"})
    # The producer has a file for each, so both are the first message.
    key = framed(b"\x0a\1A", 0, schema_id=1)
    assert shop.apply((key, framed(b"\x0a\1A\x12\5found", 0, schema_id=2))) == {}
    assert shop.payloads("A") == ["found"]


def test_a_registry_says_what_the_indexes_mean_and_is_asked_once_for_each(asking):
    handler = asking(REORDERED)
    ours = framed(EMPTY_RECS, 0)
    other = framed(ITEM, 1)
    assert handler.format.may_block(ours) and handler.format.may_block(other)
    for _ in range(3):
        assert served(handler, ours) == []
        assert refusal(handler, other) == "schema 7 says that it is a shop.Item, not a shop.Recs"
    assert not handler.format.may_block(ours) and not handler.format.may_block(other)
    assert not handler.format.may_block(RECS)
    assert len(asking.server.asked) == 2


def test_the_same_frame_may_mean_another_message_on_another_topic(asking):
    handler = asking(REORDERED)
    in_a_context = 200, {"schemaType": "PROTOBUF", "schema": SOURCE}
    asking.server.answers["/schemas/ids/7?subject=eu-value"] = in_a_context
    assert served(handler, framed(RECS, 0), (), "us") == expected_ids(recs(0))
    assert "shop.Item" in refusal(handler, framed(ITEM, 0), (), "eu")


def test_a_schema_of_another_format_is_refused(asking):
    assert "is 'AVRO', not a shop.Recs" in refusal(asking('"string"', "AVRO"), framed(RECS, 1))


def test_the_local_file_decides_until_the_registry_has_the_id(asking, monkeypatch):
    handler = asking(REORDERED)
    answers = asking.server.answers
    asking.server.answers = {}
    assert served(handler, framed(RECS, 1)) == expected_ids(recs(0))
    for _ in range(3):
        assert "shop.Item" in refusal(handler, framed(EMPTY_RECS, 0))
    assert len(asking.server.asked) == 2
    asking.server.answers = answers
    monkeypatch.setattr(type_check, "monotonic", lambda: 1e18)
    assert served(handler, framed(EMPTY_RECS, 0)) == []


def test_a_record_waits_while_the_registry_is_down(asking):
    handler = asking(SOURCE)
    asking.server.answers["/schemas/ids/7"] = 503, b""
    with pytest.raises(Unavailable):
        handler.handle(framed(RECS, 1))


def test_send_writes_the_indexes_of_the_registered_file(asking):
    handler = asking(REORDERED)
    latest = {"id": 7, "schemaType": "PROTOBUF", "schema": REORDERED}
    asking.server.answers["/subjects/in-value/versions/latest"] = 200, latest
    assert handler.format.encode({"trace": "r", "page": {}}, "in") == framed(EMPTY_RECS, 0)


AWKWARD = """
syntax = "proto3";
package a.b; // message Commented {
option java_package = "message Quoted { \\" //";
/* message Hidden { } */
enum Kind { NONE = 0; }
message First {
  string package = 1;
  map<string, string> tags = 2;
  oneof message { string map = 3; }
  message Inner { message Deep {} }
}
service Calls { rpc Call(First) returns (First) {} }
message message {}
"""


def test_a_registered_text_has_the_messages_that_protoc_finds(tmp_path):
    file = load_message(written(tmp_path / "a.proto", AWKWARD), "a.b.First").file
    (compiled,) = names_in_registered(base64.b64encode(file.serialized_pb).decode())
    without_maps, with_maps = names_in_registered(AWKWARD)
    assert with_maps == compiled
    assert without_maps == {
        (0,): "a.b.First",
        (0, 0): "a.b.First.Inner",
        (0, 0, 0): "a.b.First.Inner.Deep",
        (1,): "a.b.message",
    }
