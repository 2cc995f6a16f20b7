"""Candidates of any Avro type, written by Apache's own library, come back as they were."""

import base64
import json
import math
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank_worker.config.budget import ALONE, ON_THE_LOOP, TooSlow
from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError
from rerank_worker.formats.avro.schema import Schema
from tests.formats.avro.test_avro import array, record
from tests.formats.support import as_avro, avro_long, handler_for


def as_is(values):
    return values.map(lambda value: (value, value))


def base64_of(values):
    return values.map(lambda raw: (raw, base64.b64encode(raw).decode()))


def floats(width):
    return st.floats(width=width).map(lambda each: (each, None if math.isnan(each) else each))


def unzipped(pairs):
    if isinstance(pairs, dict):
        return tuple({key: pair[side] for key, pair in pairs.items()} for side in (0, 1))
    return tuple([pair[side] for pair in pairs] for side in (0, 1))


def draw_type(draw, name, depth):
    """An Avro type, and its values as they are written and as they should be read."""
    plain = [
        ("string", as_is(st.text("a\0é商", max_size=4))),
        ("long", as_is(st.integers(-(2**63), 2**63 - 1))),
        ("boolean", as_is(st.booleans())),
        ("float", floats(32)),
        ("double", floats(64)),
        ("bytes", base64_of(st.binary(max_size=3))),
        ({"type": "fixed", "name": name, "size": 2}, base64_of(st.binary(min_size=2, max_size=2))),
        ({"type": "enum", "name": name, "symbols": ["A", "B"]}, as_is(st.sampled_from("AB"))),
        ({"type": "int", "logicalType": "date"}, st.just((date(1969, 7, 20), "1969-07-20"))),
    ]
    kind = draw(st.sampled_from(["plain", "array", "map", "record"][: 4 if depth else 1]))
    if kind == "plain":
        avro_type, values = draw(st.sampled_from(plain))
    elif kind == "record":
        avro_type, values = draw_record(draw, name, depth - 1, least=0)
    elif kind == "array":
        items, values = draw_type(draw, name, depth - 1)
        avro_type = array(items)
        values = st.lists(values, max_size=3).map(unzipped)
    else:
        items, values = draw_type(draw, name, depth - 1)
        avro_type = {"type": "map", "values": items}
        values = st.dictionaries(st.text("ab", max_size=2), values, max_size=3).map(unzipped)
    if draw(st.booleans()):
        return ["null", avro_type], as_is(st.none()) | values
    return avro_type, values


def draw_record(draw, name, depth, least):
    keys = "abcd"[: draw(st.integers(least, 4))]
    fields = {key: draw_type(draw, name + key, depth) for key in keys}
    values = st.fixed_dictionaries({key: field[1] for key, field in fields.items()})
    return record(name, **{key: field[0] for key, field in fields.items()}), values.map(unzipped)


@settings(max_examples=150)
@given(st.data())
def test_a_list_of_records_is_read_as_its_columns(data):
    row, values = draw_record(data.draw, "Row", depth=2, least=1)
    page = record("Page", seen=array(row), recs=["null", array("Row")], footer="string")
    schema = record("Event", page=page, best="Row")
    written, expected = unzipped(data.draw(st.lists(values, min_size=1, max_size=4)))
    event = {"page": {"seen": written[:2], "recs": written, "footer": "end"}, "best": written[0]}
    value = as_avro(event, json.dumps(schema))

    ours = Schema(schema, Limits())
    whole = {"page": {"seen": expected[:2], "recs": expected, "footer": "end"}, "best": expected[0]}
    assert ours.read(b"frame" + value, 5) == (whole, 5 + len(value))
    _, refused, (document, _) = ours.read_many(
        [value, value[:-1] + b"\xff" * 11, value], ALONE, ("page", "recs")
    )
    assert isinstance(refused, InputError)
    document["page"]["recs"] = document["page"]["recs"].value()
    assert document == whole


def read(row, data):
    (decoded,) = Schema(record("Event", recs=array(row)), Limits()).read_many([data], ALONE, ())
    if isinstance(decoded, InputError):
        raise decoded
    return decoded.document["recs"]


def test_a_list_may_come_in_blocks_that_give_their_size():
    blocks = avro_long(-2) + avro_long(4) + b"\2a\2b" + avro_long(1) + b"\2c" + b"\0"
    assert read(record("Row", id="string"), blocks) == [{"id": "a"}, {"id": "b"}, {"id": "c"}]


def test_two_broken_strings_do_not_make_a_whole_letter():
    with pytest.raises(InputError, match="not UTF-8"):
        read(record("Row", id="string"), avro_long(2) + b"\2\xc3\2\xa9\0")


def test_records_that_hold_their_own_type_stay_rows():
    row = record("Row", id="string", next=["null", "Row"])
    nested = [{"id": "a", "next": {"id": "b", "next": None}}]
    assert read(row, avro_long(1) + b"\2a\2\2b\0\0") == nested


def test_a_schema_that_doubles_at_each_level_is_not_spelt_out():
    row = record("R0", id="long")
    for level in range(1, 60):
        row = record(f"R{level}", left=["null", row], right=["null", f"R{level - 1}"])
    assert read(row, avro_long(1) + b"\0\0\0") == [{"left": None, "right": None}]


def test_only_a_record_of_many_values_is_left_for_a_thread(tmp_path):
    schema = json.dumps(record("Event", blob="bytes", numbers=array("long")))
    (tmp_path / "event.avsc").write_text(schema)
    handler = handler_for({"format": "avro", "schema": tmp_path / "event.avsc"})
    handler.handle(as_avro({"blob": bytes(200_000), "numbers": []}, schema), patience=ON_THE_LOOP)
    with pytest.raises(TooSlow):
        handler.handle(b"\0" + avro_long(200_000) + bytes(200_001), patience=ON_THE_LOOP)
