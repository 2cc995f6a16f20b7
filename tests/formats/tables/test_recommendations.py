"""Tables of recommendations, in and out."""

import csv
import json
import random
import re
import tracemalloc

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rerank_worker.config import Settings
from rerank_worker.errors import ConfigError
from rerank_worker.formats.inputs import read_input
from rerank_worker.formats.outputs import open_lists
from rerank_worker.formats.tables.batch import ROWS
from rerank_worker.service.handler import Handler
from tests.catalog.support import written
from tests.cli.support import run
from tests.docs.test_pages import ROOT, blocks

PROFILES = {"default": {"k": 5, "rules": [{"type": "cap", "field": "brand", "max": 2}]}}


def lists(path, **settings):
    """Returns the result of each list in a file, or else the message of its error."""
    handler = Handler(Settings(**settings))
    outcomes = [
        handler.handle_events([event])[0] for _, event in read_input(path, handler.settings)
    ]
    return [
        json.loads(outcome.result) if outcome.result else outcome.metric["error"]["message"]
        for outcome in outcomes
    ]


def picks(results):
    return [(result["request_id"], [item["id"] for item in result["items"]]) for result in results]


@pytest.mark.parametrize("name", ["recs.parquet", "recs.csv", "recs.tsv.gz"])
def test_scattered_rows_give_the_lists_that_events_do(tmp_path, name):
    draw = random.Random(0)
    rows = [
        {
            "user": f"u{user}",
            "item": f"i{item}",
            "p": draw.random(),
            "categories": draw.sample("abcdef", 2),
            "brand": draw.choice("xyz"),
            "embedding": [draw.randint(-8, 8) / 4 for _ in range(3)],
        }
        for user in range(ROWS // 30)
        for item in range(40)
    ]
    draw.shuffle(rows)
    frame = pd.DataFrame(rows)
    path = tmp_path / name
    if "parquet" in name:
        frame.to_parquet(path)
    else:
        frame.to_csv(path, sep="\t" if "tsv" in name else ",")
    events = {}
    for row in rows:
        event = events.setdefault(row["user"], {"request_id": row["user"], "user_id": row["user"]})
        own = {"id": row["item"], "score": row["p"], "attributes": {"brand": row["brand"]}}
        event.setdefault("candidates", []).append(row | own)
    as_json = written(tmp_path / "events.json", json.dumps(list(events.values())))
    fields = {"user_id": "user", "id": "item", "score": "p"}
    assert lists(path, input={"fields": fields}, profiles=PROFILES) == lists(
        as_json, profiles=PROFILES
    )


def test_a_lists_own_fields_and_its_labels(tmp_path):
    text = "Request ID,user_id,k,id,score,label\n1.0,u,1,7.0,0.5,\n2,u,,7,1,TRUE\n1,,1,8,0.9,2\n"
    events = list(read_input(written(tmp_path / "recs.csv", text), Settings()))
    assert events == [
        (
            "line 2",
            {"request_id": "1", "user_id": "u", "k": 1, "labels": {"8": 2}}
            | {"candidates": [{"id": "7", "score": 0.5}, {"id": "8", "score": 0.9}]},
        ),
        (
            "line 3",
            {"request_id": "2", "user_id": "u", "labels": {"7": 1}}
            | {"candidates": [{"id": "7", "score": 1}]},
        ),
    ]


@pytest.mark.parametrize("name", ["recs.csv", "recs.parquet"])
def test_masked_and_missing_scores(tmp_path, name):
    scores = [0.5, float("-inf"), float("nan"), 0.9]
    frame = pd.DataFrame({"user_id": 1.0, "id": list("abcd"), "score": scores})
    (frame.to_csv if "csv" in name else frame.to_parquet)(tmp_path / name)
    (result,) = lists(tmp_path / name)
    assert str(result["user_id"]) == "1"
    assert [item["id"] for item in result["items"]] == ["d", "a"]
    codes = {warning["code"] for warning in result["warnings"]}
    assert {"masked_scores", "missing_scores"} <= codes


def test_a_table_with_no_scores_says_so(tmp_path, caplog):
    path = written(tmp_path / "recs.csv", "user_id,id,prediction\n1,a,0.1\n1,b,0.9\n")
    assert picks(lists(path)) == [("1", ["a", "b"])]
    assert re.search(r"no scores.*\[input.fields\], add score", caplog.text)


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        ("user_id,item\n1,a\n", {}, 'columns are user_id, item; under [input.fields], add id = "'),
        ("user,id\n1,a\n", {}, "under [input.fields], add user_id = "),
        ("user_id,id,p\n1,a,1\n", {"score": "q"}, "input.fields.score names q"),
        ("user_id,id\n1,a\n,b\n", {}, "line 3, column user_id: required"),
        ("user_id,id,score\n1,a,1\n2,b,high\n", {}, "line 3, column score: 'high' is not a number"),
        ("request_id,user_id,id\n1,u,a\n1,v,b\n", {}, "line 3, column user_id: differs"),
        ("user_id,id\n" + "1,a\n" * 4, {}, "line 5, column user_id: its list has more rows than"),
    ],
)
def test_a_fault_stops_it_before_the_first_list(tmp_path, text, fields, message):
    settings = Settings(limits={"max_candidates": 3}, input={"fields": fields})
    with pytest.raises(ConfigError, match=re.escape(message)):
        next(read_input(written(tmp_path / "recs.csv", text), settings))


def test_memory_does_not_grow_with_scattered_rows(tmp_path):
    def peak(count):
        rows = range(count)
        table = pa.table({"user_id": [n % 200 for n in rows], "id": rows, "score": rows})
        path = written(tmp_path / "recs.parquet", table)
        tracemalloc.start()
        try:
            events = read_input(path, Settings())
            assert sum(len(event["candidates"]) for _, event in events) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2 * ROWS) * 1.5 > peak(12 * ROWS)


def test_from_a_table_and_a_catalog_to_a_table(tmp_path):
    written(tmp_path / "items.csv", 'id,categories,payload\n1,x,"{""a"": 1}"\n2,x\n3,y\n4,x\n')
    config = written(
        tmp_path / "rerank.toml", '[catalog]\npath = "items.csv"\n[profiles.default]\nk = 2'
    )
    recs = pa.table({"user_id": [7] * 4, "id": [1, 2, 3, 4], "score": [0.9, 0.89, 0.88, 0]})
    path = written(tmp_path / "recs.parquet", recs)
    out = tmp_path / "picks.parquet"
    assert run(path, "--config", config, "--out", out).stderr == ""
    table = pq.read_table(out).select(
        ["user_id", "id", "score", "rank", "original_rank", "payload"]
    )
    assert [tuple(row.values()) for row in table.to_pylist()] == [
        (7, 1, 0.9, 1, 1, '{"a":1}'),
        (7, 3, 0.88, 2, 3, None),
    ]
    refused = run(path, "--config", config, "--out", tmp_path / "items.csv")
    assert refused.stderr.startswith("error: --out would overwrite the catalog")


def write_picks(path, *names):
    with open_lists(path) as out:
        for name in names:
            item = {"id": name, "score": -1, "rank": 1, "original_rank": 1}
            out.write(json.dumps({"request_id": 1, "items": [item], "warnings": []}).encode())
    return path


def test_users_text_stays_text_in_csv(tmp_path):
    names = ["=1+1", "+x", "-x", "@x", " =x", "\tx", "-5", 'a,"b"\r\nc', "é"]
    with write_picks(tmp_path / "picks.csv", *names).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [f"'{name}" for name in names[:6]] + names[6:]
    assert rows[0]["score"] == "-1"


@pytest.mark.parametrize(
    ("names", "expected"),
    [([1, 2], [1, 2]), ([1, "a"], ["1", "a"]), ([1, 2**63], ["1", str(2**63)]), ([], [])],
)
def test_a_parquet_column_has_a_type_that_fits_all_its_rows(tmp_path, names, expected):
    table = pq.read_table(write_picks(tmp_path / "picks.parquet", *names))
    assert table["id"].to_pylist() == expected


def test_the_table_in_the_manual(tmp_path):
    page = ROOT / "docs/reference/files.md"
    (table,), (config,) = blocks("csv", page), blocks("toml", page)
    path = written(tmp_path / "recs.csv", table)
    out = tmp_path / "picks.csv"
    assert run(path, "-c", written(tmp_path / "rerank.toml", config), "--out", out).stderr == ""
    shown = re.findall(r"^\| (u\d .*) \|$", page.read_text("utf-8"), re.MULTILINE)
    assert [" | ".join(line.split(",")[:6]) for line in out.read_text().splitlines()[1:]] == shown
