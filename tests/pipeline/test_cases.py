"""Small inputs with model-labelled answers. Many are faults that other rerankers have had."""

import json
from pathlib import Path

import pytest

from tests.pipeline.serving import as_columns, serve
from tests.reference.problem import Problem
from tests.reference.selection import rerank

LINES = Path(__file__).with_name("cases.jsonl").read_text(encoding="utf-8").splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}
IN_OBJECTS = [name for name in CASES if isinstance(CASES[name]["event"]["candidates"], list)]


def assert_as_expected(served, expect):
    if "error" in expect:
        assert served.error["code"] == expect["error"]
    else:
        assert served.ids == expect["ids"]
        assert served.warnings >= {expect.get("warning")} - {None}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = CASES[name]
    assert_as_expected(serve(case["event"], case["profile"]), case["expect"])


@pytest.mark.parametrize("name", IN_OBJECTS)
def test_case_in_columns(name):
    case = CASES[name]
    assert_as_expected(serve(as_columns(case["event"]), case["profile"]), case["expect"])


@pytest.mark.parametrize("name", [name for name in IN_OBJECTS if "ids" in CASES[name]["expect"]])
def test_the_reference_agrees_with_the_label(name):
    case = CASES[name]
    picks = rerank(Problem(case["event"], case["profile"]))
    assert [item.id for item in picks] == [str(item_id) for item_id in case["expect"]["ids"]]
