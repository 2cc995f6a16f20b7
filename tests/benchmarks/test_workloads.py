import gzip
from dataclasses import replace
from itertools import islice

import orjson
import pytest

from benchmarks.checks import Checker
from benchmarks.workloads import TARGETED, UNTUNED, movielens
from rerank_schemas import CandidateList
from rerank_worker import Reranker

WORKLOADS = TARGETED | UNTUNED


def first(workload, count=2):
    return list(islice(workload.source(), count))


@pytest.mark.parametrize("name", WORKLOADS)
def test_events_are_valid_seeded_and_varied(name):
    events = first(WORKLOADS[name])
    CandidateList.model_validate(events[0] | {"request_id": "r"})
    assert events == first(WORKLOADS[name])
    assert events[0]["candidates"] != events[1]["candidates"]


@pytest.mark.parametrize(
    ("name", "size", "k", "most"),
    [("feed", 200, 20, 3), ("small", 30, 10, 3), ("wide", 2000, 100, 8)],
)
def test_category_workloads_have_their_stated_shape(name, size, k, most):
    (event,) = first(TARGETED[name], 1)
    assert event["k"] == k
    assert len({row["id"] for row in event["candidates"]}) == size
    assert {len(row["categories"]) for row in event["candidates"]} == set(range(1, most + 1))


@pytest.mark.parametrize("name", ["columns", "avro", "protobuf", "vectors-protobuf", "rules"])
def test_the_worker_reads_each_format_and_gives_the_references_list(name, tmp_path):
    workload = replace(TARGETED[name], source=lambda: first(TARGETED[name], 3))
    config = tmp_path / "rerank.toml"
    config.write_text(workload.config())
    reranker = Reranker.from_config(config)
    checker = Checker(workload, uses_pyversity=False)
    for number in 0, 1, 1_000_001:
        result = reranker.rerank(workload.event(number))
        assert result.warnings == []
        checker.check(number, result.model_dump_json().encode())


def test_a_file_of_events_repeats_under_new_request_ids(tmp_path):
    path = tmp_path / "events.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"request_id":"a","k":1}\n{"request_id":"b","k":2}\n'))
    assert [orjson.loads(event) for event in movielens(path).events(3)] == [
        {"request_id": "0", "k": 1},
        {"request_id": "1", "k": 2},
        {"request_id": "2", "k": 1},
    ]
