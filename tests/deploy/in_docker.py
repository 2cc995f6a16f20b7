"""Builds the image and runs it as deployed. It takes minutes, so pytest runs it only by name.

RERANK_TEST_BASE_IMAGE replaces the base image.
"""

import json
import os
import platform
import subprocess
import uuid
from itertools import islice
from pathlib import Path

import pytest

from rerank_worker.demo.samples import sample_events
from rerank_worker.ranking.strategies import STRATEGIES
from rerank_worker.testing import Pipeline
from rerank_worker.testing.broker import free_ports
from rerank_worker.testing.process import wait_for
from tests.catalog.support import built, written
from tests.kafka.support import event, http_get, item_ids

ROOT = Path(__file__).parents[2]
IMAGE = "rerank-worker:test"
CONFINED = ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
CATALOG = '[catalog]\npath = "items.jsonl"'
# The choice that the worker makes on such a CPU, which tests/ranking/native/test_cache.py emulates.
WITHOUT_AVX2 = ["--env=NUMBA_CPU_NAME=x86-64-v2"] if platform.machine() == "x86_64" else []

# The command, but it prints the name of each function that numba compiles.
WATCHING_THE_COMPILER = """
import sys
from numba.core.event import install_recorder
from rerank_worker.cli import main
with install_recorder("numba:compile") as recorder:
    try:
        main()
    finally:
        print("compiled:", sorted({e.data["dispatcher"].__name__ for _, e in recorder.buffer}),
              file=sys.stderr)
"""

PROFILES = "".join(
    f'[profiles.{name}]\nstrategy = "{name}"\n' + "budget = 0.5\n" * (name == "budget")
    for name in STRATEGIES
)
PROFILES += """
[profiles.worded]
similarity = { text = 1, brand = 1 }
distinct_n = 2
normalize = "rank"
[profiles.ruled]
min_relevance = 0.95
objectives = { dwell = 0.5 }
stages = [{ strategy = "heap", keep = 12 }, { strategy = "dpp", kernel = "additive" }]
rules = [
    { type = "cap", field = "brand", max = 1, window = 3 },
    { type = "exclude", where = { categories = "c1" }, if_missing = "keep" },
    { type = "boost", factor = 2, where = { categories = "c2" } },
]
"""


def docker(*arguments, **options):
    done = subprocess.run(["docker", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


@pytest.fixture(scope="module", autouse=True)
def image():
    base = os.environ.get("RERANK_TEST_BASE_IMAGE")
    options = [f"--build-arg=BASE_IMAGE={base}"] if base else []
    docker("build", "--file=deploy/Dockerfile", f"--tag={IMAGE}", *options, ".", cwd=ROOT)


def varied_events():
    """Every profile meets every kind of feature, and each form that a list can come in."""
    rows = [
        {
            "id": n,
            "score": n * 7 % 15,
            "categories": [f"c{n % 4}"],
            "attributes": {"brand": f"b{n % 3}"},
            "embedding": [n % 5, 1],
            "text": f"item number {n}",
            "objectives": {"dwell": n},
        }
        for n in range(15)
    ]
    shapes = [
        {"candidates": rows},
        {"candidates": rows, "history": [3, rows[4] | {"id": "seen"}], "target": {"c1": 1}},
        {"candidates": rows[:2], "similarity": [[1, 0.5], [0.5, 1]]},
        {"candidates": [row | {"score": None} for row in rows], "query_embedding": [1, 0]},
        {"candidates": {"id": [1, 2], "score": [2, 1], "embedding": "AACAPwAAAAAAAAAAAACAPw=="}},
        {"candidates": {"id": [1, 2, 2, "unknown"], "score": [2, 1, 3, None]}},
        next(sample_events(0)),
    ]
    for profile in *STRATEGIES, "worded", "ruled":
        for shape in shapes:
            yield shape | {"request_id": profile, "profile": profile, "k": 4}


@pytest.mark.parametrize(
    ("catalog", "cpu"),
    [("", []), (CATALOG, []), (CATALOG, WITHOUT_AVX2)],
    ids=["bare", "catalog", "without avx2"],
)
def test_nothing_is_compiled_whatever_the_settings_and_the_user(tmp_path, catalog, cpu):
    (tmp_path / "rerank.toml").write_text(PROFILES + catalog)
    (tmp_path / "items.jsonl").write_text('{"id": 1, "categories": ["c1"], "embedding": [1, 0]}')
    tmp_path.chmod(0o755)
    events = [json.dumps(each) for each in varied_events()]
    done = docker(
        *("run", "--rm", "-i", *CONFINED, *cpu, "--network=none", "--user=54321"),
        *(f"--volume={tmp_path}:/config:ro", "--entrypoint=python", IMAGE),
        *("-c", WATCHING_THE_COMPILER, "file", "-", "--config=/config/rerank.toml"),
        input="\n".join(events),
    )
    assert len(done.stdout.splitlines()) == len(events)
    assert done.stderr.splitlines()[-1] == "compiled: []"


def test_the_kernels_are_not_tied_to_the_machine_that_built_them():
    code = "from numba.core.registry import cpu_target as t"
    code += "; print(t.target_context.codegen().magic_tuple()[1:])"  # the key of a cache entry
    target = docker("run", "--rm", "--network=none", "--entrypoint=python", IMAGE, "-c", code)
    assert target.stdout.strip() in ("('x86-64-v3', '')", "('generic', '')")


def test_the_image_serves_a_kafka_container_and_stops_cleanly(kafka_broker, tmp_path):
    assert kafka_broker.route == "container"
    snapshot = built(written(tmp_path / "items.csv", "id,payload\nA,stored\n"))
    tmp_path.chmod(0o755)
    # As in the deployment files, only a volume at /tmp can be written to.
    with_snapshot = [
        f"--volume={tmp_path}:/catalog:ro",
        "--volume=/tmp",
        f"--env=RERANK_CATALOG__PATH=/catalog/{snapshot.name}",
    ]
    name, (port,) = f"rerank-{uuid.uuid4().hex}", free_ports(1)
    with Pipeline(kafka_broker, settings={"http.host": "127.0.0.1", "http.port": port}) as pipeline:
        variables = [
            f"--env=RERANK_{setting.upper().replace('.', '__')}={value}"
            for setting, value in pipeline.settings.items()
        ]
        options = ["--network=host", *CONFINED, *with_snapshot, *variables]
        docker("run", "-d", f"--name={name}", *options, IMAGE)
        try:
            assert item_ids(pipeline.request(event("r-1"), timeout_s=120)) == ["A", "D"]
            maps = docker("exec", name, "cat", "/proc/1/maps").stdout
            assert "/tmp/rerank-worker-snapshots-10001/" in maps
            snapshot.write_bytes(b"")
            assert pipeline.request(event("r-2"))["items"][0]["payload"] == "stored"
            pipeline.send(*islice(sample_events(0), 30))
            assert len(pipeline.read(pipeline.output, at_least=30)) == 30
            wait_for(lambda: http_get(port, "/readyz")[0] == 200, "the readiness probe")
            assert docker("exec", name, "id", "-u").stdout == "10001\n"
            docker("stop", "--time=30", name)
            assert docker("wait", name).stdout == "0\n"
        finally:
            print(docker("logs", name).stderr)
            docker("rm", "--force", "--volumes", name)
