"""However one event of a file is broken, the others are read, and the fault is heard of."""

import json
import tracemalloc

import pytest

from rerank_worker.config import Settings
from rerank_worker.formats import json_stream
from rerank_worker.formats.files import read_events
from rerank_worker.formats.inputs import read_input


def event(number, name="request_id"):
    candidates = [{"id": "a}", "categories": ["[x"]}, {"id": '{"b', "score": 0.5}]
    return {name: number, "candidates": candidates, "k": 2}


LAYOUTS = {
    "one line": ("[", ", ", "]", None),
    "a line each": ("[\n", ",\n", "\n]\n", None),
    "indented": ("[", ", ", "]", 2),
    "no array": ("", "\n", "\n", 2),
    "json lines": ("", "\n", "\n", None),
}


def parsed(path):
    for _, text in read_events(path):
        try:
            yield json.loads(text)
        except ValueError:
            yield None


def damaged(text):
    """Each letter lost, each mark of JSON put in anywhere, and each early end."""
    for at in range(1, len(text)):
        if not text[at - 1 : at + 1].isspace():
            yield text[:at]
            yield from (text[:at] + mark + text[at:] for mark in '{}[]",:\\')
        yield text[: at - 1] + text[at:]


def is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("broken", "name"), [(0, "request_id"), (1, "ref"), (3, "request_id")])
def test_the_neighbours_of_a_broken_event_survive(tmp_path, layout, broken, name):
    opening, between, closing, indent = LAYOUTS[layout]
    events, path = [event(number, name) for number in range(4)], tmp_path / "events.json"
    texts = [json.dumps(each, indent=indent) for each in events]
    for damage in damaged(texts[broken]):
        path.write_text(
            opening + between.join([*texts[:broken], damage, *texts[broken + 1 :]]) + closing
        )
        found = list(parsed(path))
        assert all(each in found for each in events if each[name] != broken), damage
        if not is_json(damage):
            # What is left of it is either harmless, as a stray comma is, or will be rejected.
            usable = [each for each in found if isinstance(each, dict) and "candidates" in each]
            assert usable == events or len(found) > len(usable), damage
            assert all("k" in each for each in usable), damage


@pytest.mark.parametrize("chunk", [1, 7, 300])
def test_where_reads_end_makes_no_difference(tmp_path, monkeypatch, chunk):
    texts = [json.dumps(event(n) | {"context": "é" * 97 * n}, indent=1) for n in range(20)]
    texts[5], texts[6] = texts[5][:-40], texts[6].replace("0.5", "oops")
    (path := tmp_path / "events.json").write_text("[\n" + ",\n".join(texts) + "\n]")
    monkeypatch.setattr(json_stream, "CHUNK", chunk)
    monkeypatch.setattr("rerank_worker.formats.files.CHUNK", chunk)
    starts = [2 + sum(text.count("\n") + 1 for text in texts[:n]) for n in range(20)]
    assert list(read_events(path)) == list(zip(starts, map(str.encode, texts), strict=True))


def test_an_array_cut_short_between_events_is_heard_of(tmp_path):
    (path := tmp_path / "events.json").write_text(json.dumps([event(0), event(1)])[:-1])
    assert list(parsed(path)) == [event(0), event(1), None]
    places = [place for place, _ in read_input(path, Settings())]
    assert places == ["line 1", "line 1, event 2", "line 1, event 3"]


def test_a_long_array_is_not_held_whole(tmp_path):
    (path := tmp_path / "events.json").write_text(
        json.dumps([event(0) | {"context": "x" * 2000}] * 5000)
    )
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_events(path)) == 5000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()
