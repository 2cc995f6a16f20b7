import json
import struct

import pytest

from rerank_worker.config.budget import ON_THE_LOOP, TooSlow
from rerank_worker.errors import ConfigError
from tests.formats.support import (
    HERE,
    INPUTS,
    as_message,
    as_protobuf,
    descriptor_set,
    expected_ids,
    handler_for,
    recs,
    varint,
)

TABLE = INPUTS["protobuf"]
COLUMNS = TABLE | {"message": "shop.Columns", "fields": {}}
GUID = b"\1" + bytes(range(16))


@pytest.fixture(scope="module")
def handler():
    return handler_for(TABLE)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


@pytest.mark.parametrize(
    ("frame", "headers"),
    [
        (b"\0\0\0\0\x07\0", []),
        (b"\0\0\0\0\x07\x02\x02", []),
        (b"\0\0\0\0\x07\x04\x80\x01\x02", []),
        (b"", [("__value_schema_id", GUID + b"\x02\x02")]),
    ],
)
def test_a_frame_is_skipped_and_handed_back(handler, frame, headers):
    value = as_protobuf(recs(0))
    same_shape = handler_for(TABLE, output={"shape": "input"})
    assert handler.handle(frame + value, headers).result == handler.handle(value).result
    assert (
        same_shape.handle(frame + value, headers).result == frame + same_shape.handle(value).result
    )


def test_fields_that_the_schema_lacks_survive():
    event, extra = recs(0), field(99, b"new") + b"\xa3\x06\x08\x01\xa4\x06"  # and a group

    def newer(ids):
        message = as_message(event | {"page": {}})
        rows = {row.item.sku: row for row in as_message(event).page.recs}
        message.page.recs.extend(rows[each] for each in ids)
        for part in (message, message.page, *message.page.recs):
            part.MergeFromString(extra)
        for row in message.page.recs:
            row.item.MergeFromString(field(50, row.item.sku.encode()))
        return message.SerializeToString(deterministic=True)

    sent = newer([f"sku-{number}" for number in range(12)])
    result = handler_for(TABLE, output={"shape": "input"}).handle(sent).result
    assert result == newer(expected_ids(event))
    assert result.count(extra) == 7


def test_a_number_left_out_is_zero_and_text_left_out_is_absent(handler):
    event = {"trace": "r", "page": {"recs": [{"item": {"sku": "A"}}, {"item": {"sku": "B"}}]}}
    event["page"]["recs"][0]["score"] = -1
    result = json.loads(handler.handle(as_protobuf(event)).result)
    assert [(item["id"], item["score"]) for item in result["items"]] == [("B", 0), ("A", -1)]
    assert result["profile"] == "default"
    event["page"]["recs"].append({"score": 1})
    error = handler.handle(as_protobuf(event)).metric["error"]
    assert error["message"] == "page.recs[2].item.sku: required"
    assert handler.handle(b"").metric["error"]["message"].startswith("trace: required")


def test_well_known_types_read_as_json_would_have_them(handler):
    context = {
        "surface": "HOME",
        "at": "2026-01-02T03:04:05Z",
        "visits": 2**60,
        "extra": {"a": [1.5, None, "", False, {}], "b": {"c": []}},
        "token": "/wA=",
        "weights": {"2": 0.5},
        "earlier": [{"surface": 7, "token": None, "weights": {}, "earlier": []}],
    }
    outcome = handler.handle(as_protobuf({"trace": "r", "page": {}, "context": context}))
    assert json.loads(outcome.result)["context"] == context


def test_columns_are_cut_together():
    def event(ids):
        table = {
            "id": ids,
            "score": ["NaN" if each == 9 else each for each in ids],
            "embedding": struct.pack(f"<{len(ids)}f", *ids),
            "url": [f"/{each}" for each in ids],
        }
        return as_protobuf({"request_id": "r", "k": 2, "candidates": table}, "shop.Columns")

    handler = handler_for(COLUMNS, {"strategy": "relevance"}, output={"shape": "input"})
    assert handler.handle(event([1, 9, 3, 2])).result == event([3, 2])


def nested(depth):
    content = b""
    for _ in range(depth):
        content = field(7, content)
    return content


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (b"\x1a" + varint(2**60), "invalid_record"),
        (b"\x1a" + varint(2**63 + 5), "invalid_record"),
        (b"\x0a\x01\xff", "invalid_record"),
        (b"\0\0\0\0\x07\x7f", "invalid_record"),
        (b"\xa3\x06" * 100_000, "invalid_event"),
        (field(6, nested(5000)), "invalid_event"),
        (field(3, b"\x12\0" * 8_000_000), "too_large"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_what_a_record_claims_is_not_believed(handler, value, code):
    assert handler.handle(value).metric["error"]["code"] == code


def test_a_descriptor_set_serves_as_the_schema(handler, tmp_path):
    (tmp_path / "recs.desc").write_bytes(descriptor_set())
    value = as_protobuf(recs(0))
    from_set = handler_for(TABLE | {"schema": tmp_path / "recs.desc"})
    assert from_set.handle(value).result == handler.handle(value).result


def test_a_proto_file_as_windows_saves_it_finds_imports_from_its_root(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/recs.proto").write_bytes((HERE / "recs.proto").read_bytes())
    text = 'syntax = "proto3";\r\nimport "shop/recs.proto";\r\nmessage M { shop.Item item = 1; }'
    (tmp_path / "shop/my file.proto").write_bytes(text.encode("utf-8-sig"))
    handler = handler_for(TABLE | {"schema": tmp_path / "shop/my file.proto", "message": "M"})
    assert handler.format.decode(field(1, field(1, b"A"))) == {"item": {"sku": "A", "by": None}}


@pytest.mark.parametrize(
    ("name", "content", "message", "problem"),
    [
        ("a.proto", b"message {", "M", r"does not compile: .*a\.proto:1:9"),
        ("a.desc", b"message M {}", "M", "is not a descriptor set"),
        ("a.desc", descriptor_set(), "Recs", "has no message Recs; it has shop.Recs"),
    ],
    ids=["syntax", "kind", "name"],
)
def test_a_schema_that_cannot_be_used_stops_the_start(tmp_path, name, content, message, problem):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfigError, match=problem):
        handler_for(TABLE | {"schema": tmp_path / name, "message": message})


def test_only_a_record_of_many_values_is_left_for_a_thread(handler):
    handler.handle(field(99, bytes(200_000)), patience=ON_THE_LOOP)
    with pytest.raises(TooSlow):
        handler.handle(field(99, b"") * 200_000, patience=ON_THE_LOOP)
