import gzip
import json
import subprocess
import sys

import pytest

from rerank_worker.formats.files import read_events


def event(name):
    candidates = [
        {"id": "a", "score": 0.9, "categories": ["x"]},
        {"id": "b", "score": 0.85, "categories": ["x"]},
        {"id": "c", "score": 0.8, "categories": ["y"], "attributes": {"source": "ads"}},
        {"id": "d", "score": 0.4, "categories": ["z"]},
    ]
    return {"request_id": name, "k": 2, "candidates": candidates}


EVENTS = [event("one"), event("två")]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in EVENTS)


def run(*arguments, given=""):
    command = [sys.executable, "-m", "rerank_worker", "file", *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.strip(),
        "\ufeff\n" + LINES.replace("\n", "\r\n \r\n"),
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=2),
        "".join(json.dumps(each, indent=2) + "\n" for each in EVENTS),
    ],
)
@pytest.mark.parametrize("name", ["events.json", "events.jsonl.GZ"])
def test_every_layout_gives_the_same_events(tmp_path, text, name):
    path = tmp_path / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith("GZ") else text.encode())
    assert [json.loads(raw) for _, raw in read_events(path)] == EVENTS


def test_a_rejection_names_its_line_and_the_rest_are_served(tmp_path):
    first, second = LINES.splitlines()
    broken = first.replace("0.85", '"high"')
    metrics = tmp_path / "metrics.jsonl"
    done = run("-", "--metrics", metrics, given=f"{first}\n\n{{oops\n{broken}\n{second}\n")
    lists = [json.loads(line) for line in done.stdout.splitlines()]
    assert [[item["id"] for item in each["items"]] for each in lists] == [["a", "c"]] * 2
    assert done.stderr.startswith("line 3: invalid_json: ")
    assert done.stderr.endswith("line 4: invalid_event: candidates[1].score: not a number\n")
    outcomes = [json.loads(line)["outcome"] for line in metrics.read_text().splitlines()]
    assert (outcomes, done.returncode) == (["ok", "rejected", "rejected", "ok"], 1)


def test_explain_gives_relevance_gain_and_the_deciding_rule(tmp_path):
    config = tmp_path / "rerank.toml"
    config.write_text(
        """[profiles.default]
        diversity = 0.05
        rules = [{type = "pin", position = 1, where = {source = "ads"}},
                 {type = "cap", field = "categories", max = 1}]"""
    )
    done = run("-", "--config", config, "--explain", given=json.dumps(event("one") | {"k": 3}))
    assert [(item["id"], item["explain"]) for item in json.loads(done.stdout)["items"]] == [
        ("c", {"relevance": 0.8, "gain": 1, "rules": ["rules[0] (pin)"]}),
        ("a", {"relevance": 1, "gain": 1, "rules": []}),
        ("d", {"relevance": 0, "gain": 1, "rules": ["rules[1] (cap)"]}),
    ]


def test_a_file_that_cannot_be_used_gives_one_message(tmp_path):
    events = tmp_path / "events.gz"
    events.write_text(LINES, encoding="utf-8")
    for arguments in ([tmp_path / "missing"], [events], [events, "--metrics", events]):
        done = run(*arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert events.read_text(encoding="utf-8") == LINES
