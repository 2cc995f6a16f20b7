"""The headers of answers, and JSON events that are handed back in their own shape."""

import json

import pytest

from tests.formats.support import handler_for
from tests.pipeline.serving import as_columns, encode, packed, tagged

EVENT = tagged("x x y", k=2, diversity=0.9)
OF_THE_BODY = [
    (name, b"x")
    for name in (
        *("__TypeId__", "__ContentTypeId__", "__KeyTypeId__", "json__TypeId__", "Content-Type"),
        *("__value_schema_id", "content-type", "contentType", "content-encoding"),
    )
]
OTHERS = [("trace", b"1"), ("trace", None), ("__Key_TypeId__", b"k"), ("__key_schema_id", b"k")]
CLOUD_EVENT = {
    "ce_specversion": b"1.0",
    "ce_id": b"1",
    "ce_source": b"/ranker",
    "ce_type": b"shop.recs",
    "ce_dataschema": b"urn:recs",
    "ce_tenant": b"t",
}


def answer(event, headers=(), shape="list", **tables):
    handler = handler_for(tables.pop("input", {}), {}, output={"shape": shape}, **tables)
    value = event if isinstance(event, bytes) else encode(event)
    return handler.output.answer(handler.handle(value), headers)


@pytest.mark.parametrize("event", [EVENT, {}])
def test_lists_and_refusals_lose_the_headers_that_describe_the_request(event):
    assert answer(event, OF_THE_BODY + OTHERS)[1] == OTHERS


@pytest.mark.parametrize(
    ("event", "shape", "kind"),
    [
        (EVENT, "list", b"rerank.list"),
        ({}, "list", b"rerank.refusal"),
        (EVENT, "input", b"shop.recs"),
    ],
)
def test_the_answer_to_a_cloud_event_is_a_new_one(event, shape, kind):
    first, again, other = (
        dict(answer(event, list((CLOUD_EVENT | {"ce_id": each}).items()), shape)[1])
        for each in (b"1", b"1", b"2")
    )
    assert len({b"1", first["ce_id"], other["ce_id"]}) == 3
    assert first == again
    assert (first["ce_type"], first["ce_source"]) == (kind, b"/rerank-worker")
    assert (first["ce_specversion"], first["ce_tenant"]) == (b"1.0", b"t")
    assert ("ce_dataschema" in first) == (shape == "input")


def test_the_input_shape_tells_the_rest_in_headers():
    event = EVENT | {"profile": "test", "candidates": EVENT["candidates"] * 2}
    tables = {"experiments": {"test": {"variants": {"default": 1}}}}
    listed = json.loads(answer(event, **tables)[0])
    headers = answer(event, [*OF_THE_BODY, ("rerank.profile", b"earlier")], "input", **tables)[1]
    assert headers == [
        *OF_THE_BODY,
        ("rerank.profile", b"default"),
        ("rerank.experiment", b"test"),
        ("rerank.variant", b"default"),
        ("rerank.config_version", listed["config_version"].encode()),
        ("rerank.warnings", b"duplicate_ids"),
    ]


def test_a_refusal_in_the_input_shape_hands_back_no_candidates():
    value, headers = answer(EVENT | {"k": "many"}, OF_THE_BODY + OTHERS, "input")
    assert value is None
    assert headers == [
        *OTHERS,
        ("rerank.outcome", b"rejected"),
        ("rerank.error.code", b"invalid_event"),
        ("rerank.error.message", b"k: not a whole number"),
    ]


@pytest.mark.parametrize("frame", [b"", b"\0\0\0\0\x07"])
@pytest.mark.parametrize("key", ["candidates", "page.recs"])
def test_the_input_shape_keeps_the_frame_and_the_order_of_keys(frame, key):
    a, _, c = EVENT["candidates"]

    def event(*rows):
        return {"z": [1, 2, 3], key: rows, "request_id": 1, "k": 2, "diversity": 0.9, "a": None}

    sent = frame + encode(event(*EVENT["candidates"]))
    value, _ = answer(sent, shape="input", input={"fields": {"candidates": key}})
    assert value == frame + json.dumps(event(a, c), separators=(",", ":")).encode()


def test_columns_are_cut_together_whether_or_not_the_worker_reads_them():
    def event(*rows):
        candidates = [
            {"id": row, "score": row, "url": f"/{row}", "attributes": {"by": row}} for row in rows
        ]
        event = as_columns({"request_id": "r", "k": 2, "diversity": 0, "candidates": candidates})
        event["candidates"] |= {"embedding": packed(rows), "model": "v2"}
        return event

    assert json.loads(answer(event(1, 3, 2), shape="input")[0]) == event(3, 2)
