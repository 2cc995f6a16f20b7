"""A snapshot gives the lists that its source would, or is refused."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

import pyarrow as pa
import pytest

from rerank_worker.catalog import kernels
from rerank_worker.catalog.summary import summarize
from rerank_worker.errors import ConfigError
from tests.catalog.support import answer, built, excluding, ids, loaded, scored, with_rules

VERSION_1 = Path(__file__).parent / "samples" / "version-1.catalog"
VERSION_2 = VERSION_1.with_name("version-2.catalog")
BUILDING = {
    "default": {
        "similarity": {"categories": 1, "embedding": 1, "brand": 1},
        "objectives": {"score": 1, "dwell": 0.2},
        "rules": [
            {"type": "exclude", "where": {"price": {"gt": 90}}},
            {"type": "cap", "field": "added", "max": 3},
            {"type": "boost", "factor": 1.2, "where": {"sizes": 40}},
        ],
    },
    "texts": {"similarity": {"text": 1}},
    "calibrated": {"strategy": "calibrated"},
}
LATER = {
    "default": {"rules": [{"type": "exclude", "where": {"added": {"lt": "2026-01-05"}}}]},
    "texts": {
        "similarity": {"text": 1, "sizes": 1, "in_events_only": 1},
        "rules": [
            {"type": "total", "field": "price", "max": 200},
            {"type": "exclude", "where": {"sizes": {"gt": 42}}},
            {"type": "exclude", "where": {"sizes": {"lt": 37}}},
            {"type": "exclude", "where": {"stock": {"lt": 1}}},
        ],
    },
    "calibrated": {"rules": [{"type": "exclude", "where": {"brand": "café"}}]},
}


def random_item(random, name):
    tags = random.sample("abcdef", random.randint(1, 3))
    item = {
        "categories": random.choice([tags, {tag: random.random() for tag in tags}]),
        "embedding": [random.gauss(0, 1) for _ in range(5)],
        "brand": random.choice(["acme", "café", 'a "long" name, of over sixteen letters']),
        "price": random.randint(1, 100),
        "sizes": random.sample(range(36, 45), 2),
        "added": f"2026-01-{random.randint(1, 20):02}",
        "dwell": random.random(),
        "text": " ".join(tags),
        "payload": {"url": f"/{name}"},
    }
    return {"id": name} | {key: value for key, value in item.items() if random.random() < 0.8}


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


@pytest.mark.slow
@pytest.mark.parametrize("profiles", [BUILDING, LATER])
def test_a_snapshot_gives_the_lists_of_its_source(write, profiles):
    random = Random(1)
    source = write("items.jsonl", lines(random_item(random, n % 150) for n in range(200)))
    snapshot = built(source, profiles=BUILDING)
    from_file, mapped = (loaded(path, profiles=profiles) for path in (source, snapshot))
    for number in range(150):
        names = random.sample(range(160), 30)
        candidates = [{"id": name, "score": random.random()} for name in names]
        candidates[0] |= {"categories": ["a", "new"], "stock": 0, "in_events_only": "x"}
        event = {
            "request_id": number,
            "profile": random.choice(list(profiles)),
            "candidates": candidates,
            "history": [{"id": random.randrange(160)}],
            "rules": [{"type": "exclude", "where": {"price": {"lt": 5}}}],
            "explain": True,
        }
        expected = from_file.handle_events([event])[0].result
        assert expected is not None
        assert mapped.handle_events([event])[0].result == expected
    if profiles is BUILDING:
        assert summarize(mapped.catalog) == summarize(from_file.catalog)


def test_a_source_with_next_to_nothing(write):
    snapshot = built(write("items.csv", "id\na\n"))
    with pytest.raises(ConfigError, match=r"items\.csv is empty"):
        built(write("items.csv", "id\n"))
    handler = loaded(snapshot)
    assert handler.catalog.size == 1
    assert ids(answer(handler, scored("a", "b"))) == ["a", "b"]


@pytest.mark.parametrize("sample", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_every_version_opens_whole(sample):
    """The file was built by another process, from the items and configuration beside it."""
    items = [json.loads(line) for line in VERSION_1.with_suffix(".jsonl").read_text().splitlines()]
    profiles = json.loads(VERSION_1.with_suffix(".json").read_text())
    candidates = scored(*(item["id"] for item in items))
    whole = [item | candidate for item, candidate in zip(items, candidates, strict=True)]
    mapped = loaded(sample, profiles=profiles)
    plain = loaded(None, profiles=profiles)
    for name in profiles:
        result = answer(mapped, candidates, profile=name, explain=True)
        assert result == answer(plain, whole, profile=name, explain=True)
        assert 1 < len(result["items"]) < len(items)


# The CSV beside this was built with `tags` mapped, and with these rules.
VERSION_1_CSV = VERSION_1.with_name("version-1-csv.catalog")
AT_THE_BUILD = [
    {"categories": "Gore", "seller": "ACME", "adult": True},
    {"price": {"gt": 50}, "code": {"lt": 8}},
]


def left_by_version_1(*wheres):
    profiles = with_rules(*({"type": "exclude", "where": where} for where in wheres))
    return ids(answer(loaded(VERSION_1_CSV, profiles=profiles), scored(1, 2, 3, 4)))


@pytest.mark.parametrize(
    ("wheres", "left"),
    [
        (AT_THE_BUILD, [3, 4]),
        ([{"categories": "DRAMA"}], [3, 4]),
        ([{"seller": ["birch", "café"]}], [1]),
        ([{"adult": True}], [2, 4]),
        ([{"price": "4,5"}], None),
        ([{"price": 4.5}], [2, 3, 4]),
        ([{"code": "007"}], None),
        ([{"tags": "sale"}], None),
        ([{"categories": "Gore|Drama"}], None),
    ],
)
def test_version_1_of_a_csv_bans_by_todays_meanings_or_is_refused(wheres, left):
    if left is None:
        with pytest.raises(ConfigError, match="Build it again"):
            left_by_version_1(*wheres)
    else:
        assert left_by_version_1(*wheres) == left


BOOKS = 'id,Author,tags,dwell,size\n1,Ann,"new, adult",3,big\n2,Bo,Food|Drink,4,1.10\n'
BAN = {"type": "exclude", "where": {"author": "Ann"}}
WITH_TAGS = {"catalog": {"fields": {"attributes.tags": "tags", "attributes.size": "size"}}}
BY_PRICE = {"profiles": excluding(price={"gt": 1})}
BY_SIZE = {"profiles": excluding(size="none")}


@pytest.mark.parametrize(
    ("name", "content", "building", "serving", "message"),
    [
        ("a.csv", BOOKS, {}, {"profiles": with_rules(BAN)}, "without attributes.author, .* Author"),
        ("a.csv", BOOKS, {}, {"profiles": excluding(dwell={"gt": 3})}, "without attributes.dwell"),
        ("a.csv", BOOKS, {}, {"profiles": {"p": {"objectives": {"dwell": 1}}}}, "objectives.dwell"),
        ("a.csv", BOOKS, {}, {"input": {"fields": {"categories": "tags"}}}, "without categories"),
        ("a.csv", BOOKS, {}, WITH_TAGS, "another catalog.fields for attributes.size"),
        ("a.csv", BOOKS, {}, {"catalog": {"separators": {"tags": ","}}}, "catalog.separators"),
        ("a.csv", BOOKS, {}, {"catalog": {"delimiter": ";"}}, "another catalog.delimiter"),
        ("a.csv", BOOKS, WITH_TAGS, {"profiles": excluding(tags="adult")}, "'new, adult' is"),
        ("a.csv", BOOKS, WITH_TAGS, {"profiles": excluding(tags="Food|Drink")}, "would cut it"),
        ("a.csv", BOOKS, WITH_TAGS, {"profiles": excluding(size={"gt": 3})}, "'big' is not a"),
        ("a.csv", "id,embedding\n1,1 2\n", {}, {"limits": {"max_dimensions": 1}}, "max_dimensions"),
        ("a.json", '{"id": 1, "author": "Ann"}', {}, {"profiles": with_rules(BAN)}, "author"),
        ("a.json", '{"id": 1, "attributes": {"price": 2}}', {}, BY_PRICE, "price"),
        ("a.json", '{"id": 1, "objectives": {"price": 2}}', {}, BY_PRICE, "price"),
        ("a.json", '{"id": 1, "text": "x"}', {}, {"profiles": excluding(text="x")}, "text"),
        (
            "a.json",
            '{"id": 1, "categories": "a", "more": {"cost": 2}}',
            {},
            BY_PRICE | {"input": {"fields": {"attributes.price": "more.cost"}}},
            "more.cost",
        ),
        ("a.parquet", pa.table({"id": [1], "price": [2]}), {}, BY_PRICE, "price"),
        (
            "a.parquet",
            pa.table({"id": [1], "size": ["S\nM"]}),
            BY_SIZE,
            {"profiles": excluding(size="M")},
            "a part of it",
        ),
    ],
)
def test_a_rule_never_silently_matches_nothing(write, name, content, building, serving, message):
    snapshot = built(write(name, content), **building)
    with pytest.raises(
        ConfigError, match=rf"a\.catalog: the snapshot .*{message}.* Build it again"
    ):
        loaded(snapshot, **serving)


@pytest.mark.parametrize(
    ("where", "left"),
    [
        ({"tags": "new, adult"}, ["2"]),
        ({"tags": "Drink"}, ["1"]),
        ({"tags": "not, there"}, ["1", "2"]),
        ({"size": "1.10"}, ["1"]),
        ({"size": "adult"}, ["1", "2"]),
    ],
)
def test_a_later_ban_needs_no_rebuild(write, where, left):
    handler = loaded(built(write("a.csv", BOOKS), **WITH_TAGS), profiles=excluding(**where))
    assert ids(answer(handler, scored("1", "2"))) == left


@pytest.mark.parametrize(
    ("content", "building", "match"),
    [
        ("id,price\n1,1.10\n2,1.1\n", BY_PRICE, "1.10"),
        ("id,price\n1,007\n2,7\n", BY_PRICE, "007"),
        ("id;price\n1;1,5\n2;2\n", {"profiles": excluding(price="none")}, "1,5"),
        ('id,price\n1,"1,5"\n2,2\n', {"profiles": excluding(price="none")}, 1.5),
    ],
)
def test_the_rules_at_the_build_leave_no_trace(write, content, building, match):
    handler = loaded(built(write("a.csv", content), **building), profiles=excluding(price=match))
    assert ids(answer(handler, scored("1", "2"))) == ["2"]


CELLS = (
    ["a", "b", "a|b", "a;b", "a, b", "a\nb", "b|c, d", "N/A"],
    ["7", "7.0", "7.00", "007", "1,5", "1.5", "1.50", "1.234", "1,234", "7|9", "N/A"],
    ["2026-01-31", "31.01.2026", "31 Jan 2026", "2026-02-01T10:00", "N/A"],
)
COMPARISONS = ({"exists": True}, {"gt": 2}, {"gt": "2026-01-31"})


def test_whatever_built_it_a_snapshot_bans_what_its_source_would(write):
    random = Random(1)
    outcomes = Counter()

    def kept(path, profiles):
        """Returns the ids that are served, or None if the catalog is refused."""
        with suppress(ConfigError):
            return ids(answer(loaded(path, profiles=profiles), scored("0", "1", "2")))

    def bans(matches):
        return with_rules(*({"type": "exclude", "where": {"x": match}} for match in matches))

    for _ in range(600):
        kind = random.randrange(3)
        delimiter = random.choice(",;")
        cells = random.choices(CELLS[kind], k=3)
        rows = "".join(f'{row}{delimiter}"{cell}"\n' for row, cell in enumerate(cells))
        source = write("a.csv", f"id{delimiter}x\n{rows}")
        matches = [*cells, *random.sample(CELLS[kind], 2), COMPARISONS[kind], COMPARISONS[kind]]
        building = bans(random.choices(matches, k=random.randint(1, 2)))
        serving = bans(random.choices(matches, k=random.randint(1, 2)))
        with suppress(ConfigError):
            snapshot = built(source, profiles=building)
            assert kept(snapshot, building) == kept(source, building) is not None
            served = kept(snapshot, serving)
            assert served == kept(source, serving), (rows, building, serving)
            outcomes["refused" if served is None else "served"] += 1
    assert outcomes["served"] > outcomes["refused"] > 0


def test_a_request_cannot_ban_by_what_was_left_out(write):
    handler = loaded(built(write("a.csv", BOOKS)))
    outcome = handler.handle_events([{"request_id": 1, "candidates": scored("1"), "rules": [BAN]}])[
        0
    ]
    assert "the catalog has not loaded it" in outcome.metric["error"]["message"]


def test_warm_up_leaves_nothing_to_compile():
    script = f"import {__name__} as test; test.serve_after_warm_up()"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])


def serve_after_warm_up():
    from rerank_worker.config import Settings
    from rerank_worker.service.handler import Handler

    def compiled():
        functions = [value for value in vars(kernels).values() if hasattr(value, "py_func")]
        return [len(function.signatures) for function in functions]

    Handler(Settings(catalog={"path": "never-read.catalog"})).warm_up()
    before = compiled()
    for sample in VERSION_1, VERSION_2:
        assert len(ids(answer(loaded(sample), scored("007", 8, "new"), explain=True))) == 3
    assert left_by_version_1(*AT_THE_BUILD) == [3, 4]
    assert compiled() == before


def test_the_command_builds_what_one_configuration_serves(write, tmp_path):
    write("books.txt", "1::Ann::5\n2::Bo::6\n")
    write("events.jsonl", lines([{"request_id": 1, "candidates": scored(1, 2)}]))
    write(
        "rerank.toml",
        """
        [catalog]
        path = "books.catalog"
        delimiter = "::"
        columns = ["id", "author", "price"]
        [profiles.default]
        rules = [{type = "exclude", where = {author = "Ann"}}]
        """,
    )

    def run(words):
        command = [sys.executable, "-m", "rerank_worker", *words.split(), "--config", "rerank.toml"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    said = run("catalog build books.txt --out books.catalog").stdout
    assert said.startswith("wrote 2 items to books.catalog\nleft out")
    assert said.endswith(": price\n")
    assert ids(json.loads(run("file events.jsonl").stdout)) == [2]
    refused = run("catalog build books.txt --out books.txt")
    assert (refused.returncode, refused.stderr) == (2, "error: --out must end in .catalog\n")
    assert "there is no folder" in run("catalog build books.txt --out a/b.catalog").stderr
