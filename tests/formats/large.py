"""JSON events that fill `max_event_bytes` in the ways that cost the most memory, and a cap."""

import itertools
import json
import os
import string
import subprocess
import sys
import tempfile
from contextlib import suppress

ROOM = 16 * 2**20 - 1000
CONTAINERS = 2**20 - 10  # just within the limit on arrays and objects


COMMAND = "from rerank_worker.cli import main; main()"
_CAP = """
import atexit, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({cap}, {cap}))
peak = lambda: next(line for line in open("/proc/self/status") if "VmHWM" in line)
atexit.register(lambda: sys.stderr.write(peak()))
"""


def run_capped(code, *arguments, lines=(), cap=10**9):
    """Feeds `lines` to Python in a process that cannot reserve more than `cap` bytes.

    Checks that it ends by itself, and that it never held 1 GB.
    """
    command = [sys.executable, "-c", _CAP.format(cap=cap) + code, *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # it reserves room for each core
    with tempfile.TemporaryFile() as log:
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": log}
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(command, env=environment, **streams) as child,
        ):
            for line in lines:
                child.stdin.write(line + b"\n")
        log.seek(0)
        said = log.read()[-3000:].decode(errors="replace")
    assert child.returncode in (0, 1), said
    assert "Traceback" not in said, said
    assert int(said.split()[-2]) * 1024 < 10**9


def served_by_file(events, folder, config="[profiles]", cap=10**9):
    """The metric event of each event, from `rerank-worker file` under a cap."""
    (folder / "rerank.toml").write_text(config)
    options = "--config", folder / "rerank.toml", "--metrics", folder / "metrics.jsonl"
    run_capped(COMMAND, "file", "-", *options, lines=events, cap=cap)
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_bytes().splitlines()]


def many(item, room=ROOM):
    return b"[" + (item + b",") * (room // (len(item) + 1) - 1) + item + b"]"


def keyed(value, room=ROOM):
    keys = map(bytes, itertools.product(string.ascii_letters.encode(), repeat=4))
    count = room // (len(value) + 8)
    return (
        b'{"' + (b'":' + value + b',"').join(itertools.islice(keys, count)) + b'":' + value + b"}"
    )


def event(field, value):
    return b'{"request_id":"r","candidates":[{"id":"a"}],"%s":%s}' % (field, value)


def candidate(field, value):
    return event(b"candidates", b'[{"id":"a","%s":%s}]' % (field, value))


def fullest():
    """As many of the largest container as are allowed, and then of the largest value."""
    objects = many(b'{"a":"bc"}', CONTAINERS * 11)
    return b"[%s,%s]" % (objects, many(b'"bc"', ROOM - len(objects)))


def with_vectors(field, value):
    """25,000 candidates, every hundredth of which has an embedding of 4,096 dimensions."""
    cells = b",".join([VECTOR, *[b"null"] * 99] * 250)
    columns = b'{"id":%s,"embedding":[%s]}' % (str(list(range(25_000))).encode(), cells)
    return event(b'candidates":%s,"%s' % (columns, field), value)


VECTOR = many(b"1", 2 * 4096)
SEEN = b'[{"id":"seen","embedding":%s}]' % VECTOR
DEEP = b"[" * 200 + b"]" * 200
DENSEST = b"[%s]" % b",".join([b'{"":' * 200 + b"1" + b"}" * 200] * (CONTAINERS // 200))
CAP = b'"rules":[{"type":"cap","field":"a","max":1}],'
# Each shape's maker, and its error code if it is refused.
SHAPES = {
    "empty arrays": (lambda: event(b"x", many(b"[]")), "too_large"),
    "empty objects": (lambda: event(b"x", many(b"{}")), "too_large"),
    "nested arrays": (lambda: event(b"x", many(DEEP)), "too_large"),
    "ignored": (lambda: event(b"x", fullest()), None),
    "ignored and rejected": (lambda: event(b'k":-1,"x', fullest()), "invalid_event"),
    "cut short": (lambda: event(b"x", fullest())[:-1], "invalid_json"),
    "densest": (
        lambda: event(b'x":%s,"query_embedding' % DENSEST, many(b"1", ROOM - len(DENSEST))),
        None,
    ),
    "echoed": (lambda: event(b"context", fullest()), None),
    "keys": (lambda: b'{"request_id":"r","candidates":[],' + keyed(b"0.5")[1:], None),
    "history": (lambda: event(b"history", many(b"1")), "too_large"),
    "history columns": (lambda: event(b"history", b'{"id":%s}' % many(b"1")), "too_large"),
    "candidates": (lambda: event(b"candidates", many(b"1")), "too_large"),
    "ragged": (
        lambda: event(b"candidates", b'{"id":[1],"categories":%s}' % many(b"1")),
        "too_large",
    ),
    "embedding": (lambda: candidate(b"embedding", many(b"1")), "too_large"),
    "embedding as text": (lambda: candidate(b"embedding", b'"%s"' % many(b"1")), "too_large"),
    "query": (lambda: event(b"query_embedding", many(b"1")), None),
    "similarity": (lambda: event(b"similarity", b"[%s]" % many(b"1")), "invalid_event"),
    "attribute": (lambda: candidate(b"attributes", b'{"a":%s}' % many(b"1")), None),
    "attributes": (lambda: candidate(b"attributes", keyed(b"1")), None),
    "bad target": (lambda: event(b"target", keyed(b'""')), "invalid_event"),
    "bad labels": (lambda: event(b"labels", keyed(b'""')), "invalid_event"),
    "bad objectives": (lambda: candidate(b"objectives", keyed(b'"x"')), "invalid_event"),
    "bad attributes": (lambda: candidate(b"attributes", keyed(b"{}", 9 * CONTAINERS)), None),
    "bad rules": (lambda: event(b"rules", many(b"1")), "too_large"),
    "excluded ids": (
        lambda: event(b"rules", b'[{"type":"exclude","where":{"id":%s}}]' % many(b"1")),
        "too_large",
    ),
    "bad where": (
        lambda: event(b"rules", b'[{"type":"exclude","where":%s}]' % keyed(b"null")),
        "invalid_event",
    ),
    "wide where": (
        lambda: event(b"rules", b'[{"type":"exclude","where":%s}]' % keyed(b"1")),
        "too_large",
    ),
    "rule keys": (
        lambda: event(b"rules", b'[{"type":"exclude",%s]' % keyed(b"1")[1:]),
        "invalid_event",
    ),
    "many rules": (
        lambda: event(b"rules", many(b'{"type":"exclude","where":{"id":1}}')),
        "too_large",
    ),
    "vectors and history": (lambda: with_vectors(b"history", SEEN), "too_large"),
    "vectors and context": (
        lambda: with_vectors(b"context", many(b'{"a":1}', 8 * 10**6)),
        "too_large",
    ),
    "own keys": (lambda: event(b"candidates", b'[{"id":1,%s]' % keyed(b"1")[1:]), None),
}
# orjson and the kernels reserve room for these that they never touch. A container's limit would
# not count it, but a process's does, so only what they hold is checked.
SPARSE_SHAPES = {
    "echoed numbers": (lambda: event(b"context", many(b"1")), None),
    "categories": (lambda: candidate(b"categories", many(b"1")), "too_large"),
    "capped attribute": (lambda: b"{" + CAP + candidate(b"a", many(b"1"))[1:], "too_large"),
    "target": (lambda: event(b"target", keyed(b"1")), "too_large"),
    "fewer categories": (lambda: candidate(b"categories", many(b"1", ROOM // 2)), None),
}
