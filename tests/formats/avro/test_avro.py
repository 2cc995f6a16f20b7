import base64
import json
import math
import struct
from compression import zstd
from datetime import UTC, date, datetime
from decimal import Decimal

import avro.datafile
import avro.io
import avro.schema
import pytest

from rerank_worker.config.limits import Limits
from rerank_worker.errors import ConfigError
from rerank_worker.formats.wire import read_avro_file
from tests.formats.support import (
    AVSC,
    INPUTS,
    as_avro,
    as_json,
    avro_long,
    from_avro,
    handler_for,
    recs,
)


def record(name, **fields):
    listed = [{"name": key, "type": each} for key, each in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def array(items):
    return {"type": "array", "items": items}


def event_with(context, candidates=None):
    rows = array(record("Row", id="long"))
    return json.dumps(
        record("Event", request_id="string", candidates=candidates or rows, context=context)
    )


@pytest.fixture
def reading(tmp_path):
    def handler(schema, profile=None, **tables):
        (tmp_path / "event.avsc").write_text(schema)
        table = {"format": "avro", "schema": tmp_path / "event.avsc"}
        return handler_for(table, profile or {"strategy": "relevance", "k": 2}, **tables)

    return handler


NO_CANDIDATES = b"\x02r\x00"
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}


@pytest.mark.parametrize(
    ("avro_type", "value", "shown"),
    [
        (MILLIS, datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC), "2026-01-02T03:04:05Z"),
        ({"type": "int", "logicalType": "date"}, date(1969, 7, 20), "1969-07-20"),
        (DECIMAL, Decimal("-19.99"), -19.99),
        (["null", "bytes"], b"\xff\x00", "/wA="),
        ({"type": "fixed", "name": "Two", "size": 2}, b"\xff\x00", "/wA="),
        ({"type": "enum", "name": "Surface", "symbols": ["HOME", "CART"]}, "CART", "CART"),
        ({"type": "map", "values": array("float")}, {"a": [0.5]}, {"a": [0.5]}),
        (record("Tree", kids=array("Tree")), {"kids": [{"kids": []}]}, {"kids": [{"kids": []}]}),
    ],
)
def test_each_type_reads_as_json_would_have_it_and_is_written_back(
    reading, avro_type, value, shown
):
    schema = event_with(avro_type)
    event = {"request_id": "r", "candidates": [], "context": value}
    handler = reading(schema)
    assert json.loads(handler.handle(as_avro(event, schema)).result)["context"] == shown
    assert from_avro(handler.format.encode(event | {"context": shown}, "any"), schema) == event


def test_a_schema_as_java_allows_it(reading):
    """A union at the top, names that are used again, and a default of the wrong type."""
    surface = {"type": "enum", "name": "Surface", "symbols": ["HOME"]}
    pair = {"type": "fixed", "name": "Pair", "size": 2}
    event = json.loads(event_with(record("C", a=surface, b="Surface", c=pair, d="Pair")))
    event["fields"][0] |= {"type": {"type": "string", "avro.java.string": "String"}, "default": 0}
    schema = json.dumps(["null", event | {"namespace": "shop"}])
    value = b"\2" + NO_CANDIDATES + b"\0\0abcd"
    context = json.loads(reading(schema).handle(value).result)["context"]
    assert context == {"a": "HOME", "b": "HOME", "c": "YWI=", "d": "Y2Q="}
    assert reading(schema, output={"shape": "input"}).handle(value).result == value


def test_one_record_type_serves_for_every_kind_of_rule(reading):
    where = {"type": "map", "values": array("long")}
    rule = record("Rule", type="string", where=where, field=["null", "string"], max=["null", "int"])
    schema = event_with(array(rule)).replace('"context"', '"rules"')
    rules = [
        {"type": "exclude", "where": {"id": [1]}, "field": None, "max": None},
        {"type": "cap", "where": {}, "field": "categories", "max": 1},
    ]
    event = {"request_id": "r", "candidates": [{"id": n} for n in (1, 2, 3)], "rules": rules}
    result = json.loads(reading(schema).handle(as_avro(event, schema)).result)
    assert [item["id"] for item in result["items"]] == [2, 3]


def test_a_time_that_means_never_does_not_spoil_the_event(reading):
    outcome = reading(event_with(MILLIS)).handle(NO_CANDIDATES + avro_long(2**63 - 1))
    assert json.loads(outcome.result)["context"] == 2**63 - 1


@pytest.mark.parametrize(
    ("avro_type", "data", "code"),
    [
        (array("null"), avro_long(2**60) + b"\0", "too_large"),
        (array("null"), avro_long(-(2**60)) + b"\0\0", "too_large"),
        (array("null"), avro_long(-(2**63)) + b"\0\0", "invalid_record"),
        (array(record("Empty")), avro_long(2**60) + b"\0", "too_large"),
        (array(array("null")), b"\xd0\x0f" + (avro_long(1000) + b"\0") * 1000 + b"\0", "too_large"),
        (array("long"), avro_long(2**60) + b"\0", "invalid_record"),
        ("bytes", avro_long(2**62 - 1), "invalid_record"),
        ("string", avro_long(-1), "invalid_record"),
        ("string", b"\x02\xff", "invalid_record"),
        ("long", b"\xff" * 100_000 + b"\0", "invalid_record"),
        (["null", "long"], avro_long(-1) + b"\0", "invalid_record"),
        (record("Link", next=["null", "Link"]), b"\x02" * 100_000 + b"\0", "invalid_event"),
        (record("Endless", next="Endless"), b"", "invalid_event"),
        ("null", b"more", "invalid_record"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_a_record_claims_is_not_believed(reading, avro_type, data, code):
    assert (
        reading(event_with(avro_type)).handle(NO_CANDIDATES + data).metric["error"]["code"] == code
    )


def test_every_truncation_is_refused():
    handler = handler_for(INPUTS["avro"])
    value = as_avro(recs(0, 3))
    codes = {handler.handle(value[:end]).metric["error"]["code"] for end in range(len(value))}
    assert codes == {"invalid_record"}


def test_the_input_shape_moves_bytes_that_a_writer_would_spell_otherwise(reading):
    """Blocks with sizes, as Java may write them, and a union branch that no value can tell."""
    row = record("Row", id=["int", "long"], score="float")
    rows = [b"\x02" + avro_long(n) + struct.pack("<f", n) for n in (1, 3, 2)]
    blocks = b"".join(avro_long(-1) + avro_long(len(each)) + each for each in rows) + b"\0"
    tail = struct.pack("<Q", 0x7FF8000000000123)  # a NaN with a payload
    handler = reading(event_with("double", ["null", array(row)]), output={"shape": "input"})
    result = handler.handle(b"\x02r\x02" + blocks + tail).result
    assert result == b"\x02r\x02\x04" + rows[1] + rows[2] + b"\0" + tail


@pytest.mark.parametrize("kind", ["bytes", "string"])
def test_columns_are_cut_together(reading, kind):
    def event(ids):
        packed = struct.pack(f"<{len(ids)}f", *ids)
        table = {
            "id": ids,
            "score": [math.nan if each == 9 else each / 8 for each in ids],
            "text": [],
            "attributes": {"by": [f"by-{each}" for each in ids], "unused": []},
            "embedding": packed if kind == "bytes" else base64.b64encode(packed).decode(),
        }
        return {"request_id": "r", "candidates": table, "context": [1, 2, 3, 4]}

    table = record(
        "Table",
        id=array("long"),
        score=array("double"),
        text=array("string"),
        attributes={"type": "map", "values": array("string")},
        embedding=kind,
    )
    schema = event_with(array("int"), table)
    outcome = reading(schema, output={"shape": "input"}).handle(
        as_avro(event([1, 9, 3, 2]), schema)
    )
    assert from_avro(outcome.result, schema) == event([3, 2])


def test_a_framed_record_where_bare_ones_are_expected_names_the_cause():
    error = handler_for(INPUTS["avro"]).handle(b"\0\0\0\0\x07" + as_avro(recs(0))).metric["error"]
    assert "set [registry] url" in error["message"]


@pytest.mark.parametrize(("bom", "newline"), [("\ufeff", "\n"), ("", "\r\n")])
def test_a_schema_file_as_editors_save_it(reading, bom, newline):
    assert (
        reading(bom + AVSC.replace("\n", newline)).format.decode(as_avro(recs(0)))["trace"] == "r-0"
    )


@pytest.mark.parametrize(
    "text", ["", "{", "[1]", '{"type": "record"}', '"Unknown"', "protocol P {}"]
)
def test_a_file_that_is_no_schema_stops_the_start(reading, text):
    with pytest.raises(ConfigError, match=r"event\.avsc is not an Avro schema: "):
        reading(text)


def container(path, events, codec):
    schema = avro.schema.parse(AVSC)
    with avro.datafile.DataFileWriter(
        path.open("wb"), avro.io.DatumWriter(), schema, codec
    ) as file:
        for event in events:
            file.append(event)


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2"])
def test_container_files(tmp_path, codec):
    events = [recs(seed) for seed in range(150)]
    path = tmp_path / "recs.avro"
    container(path, events, codec)
    assert list(read_avro_file(path, Limits())) == json.loads(as_json(events))
    for damaged in path.read_bytes()[:-40], b"", b"{}":
        path.write_bytes(damaged)
        with pytest.raises(
            ConfigError, match=r"cannot read .*recs\.avro as Avro after \d+ records"
        ):
            list(read_avro_file(path, Limits()))


def test_a_container_file_in_zstd(tmp_path):
    """The file is written by hand, as Avro's specification lays it out."""

    def sized(data):
        return avro_long(len(data)) + data

    sync = bytes(range(16))
    metadata = map(sized, [b"avro.schema", AVSC.encode(), b"avro.codec", b"zstandard"])
    # Java writes a stream, whose frame does not state its size.
    stream = zstd.ZstdCompressor()
    block = stream.compress(as_avro(recs(0))) + stream.flush()
    header = b"Obj\1" + avro_long(2) + b"".join(metadata) + avro_long(0) + sync
    (tmp_path / "recs.avro").write_bytes(header + avro_long(1) + sized(block) + sync)
    assert list(read_avro_file(tmp_path / "recs.avro", Limits())) == json.loads(as_json([recs(0)]))


UUID = {"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}
BIG_DECIMAL = {"type": "bytes", "logicalType": "big-decimal"}


@pytest.mark.parametrize(
    ("avro_type", "written", "shown"),
    [
        (UUID, bytes(range(16)), "00010203-0405-0607-0809-0a0b0c0d0e0f"),
        # These have four bytes: the two of −1999 after their count, and then a scale of 2.
        (BIG_DECIMAL, b"\x08\x04\xf8\x31\x04", -19.99),
        (BIG_DECIMAL, b"\x06\x02\x07\x00", 7),
    ],
)
def test_newer_logical_types_in_an_event_and_in_its_candidates(reading, avro_type, written, shown):
    rows = array(record("Row", id="long", payload=avro_type))
    same_type = "Id" if avro_type is UUID else avro_type
    handler = reading(event_with(same_type, rows))
    value = b"\x02r" + b"\x02\x02" + written + b"\0" + written
    result = json.loads(handler.handle(value).result)
    assert (result["context"], result["items"][0]["payload"]) == (shown, shown)
    event = {"request_id": "r", "candidates": [{"id": 1, "payload": shown}], "context": shown}
    assert handler.format.encode(event, "any") == value


@pytest.mark.parametrize("inner", [b"", b"\x7f", b"\x02\x07", avro_long(2**50), b"\xff" * 20])
def test_a_malformed_big_decimal_is_no_value(reading, inner):
    handler = reading(event_with(record("Context", price=BIG_DECIMAL)))
    served = handler.handle(NO_CANDIDATES + avro_long(len(inner)) + inner)
    assert json.loads(served.result)["context"] == {"price": None}


def test_a_single_object_frame_is_read_if_it_names_the_schema():
    value = as_avro(recs(0))
    frame = b"\xc3\x01" + avro.schema.parse(AVSC).fingerprint()
    handler = handler_for(INPUTS["avro"])
    assert handler.handle(frame + value).result == handler.handle(value).result is not None
    same_shape = handler_for(INPUTS["avro"], output={"shape": "input"})
    assert same_shape.handle(frame + value).result == frame + same_shape.handle(value).result
    error = handler.handle(b"\xc3\x01" + bytes(8) + value).metric["error"]
    assert "names another schema" in error["message"]
