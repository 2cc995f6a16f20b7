"""What the compiled code takes on trust."""

import base64
import gc
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rerank_worker import diversify
from rerank_worker.config import Settings
from rerank_worker.ranking.bitsets import bitsets_of
from rerank_worker.ranking.greedy import select
from rerank_worker.ranking.metrics import measure
from rerank_worker.ranking.native import scanner as cells
from rerank_worker.ranking.native.interner import identify
from rerank_worker.ranking.native.sorting import descending
from rerank_worker.ranking.strategies.registry import STRATEGIES
from rerank_worker.service.handler import Handler

RULES = [
    {"type": "cap", "field": "brand", "max": 1},
    {"type": "pin", "position": 2, "where": {"id": 3}},
    {"type": "boost", "factor": 2, "where": {"brand": "b"}},
]
FEATURES = [
    {},
    {"categories": [["x"], "y", None, ["x", 1]], "attributes": {"brand": ["a", "a", "b", None]}},
    {"embedding": [[1, 0], [0, 1], None, [1e30, 1]], "text": ["one", "two", None, "three"]},
    {"embedding": base64.b64encode(np.arange(8, dtype="<f4").data).decode()},
]
EXTRAS = [{}, {"history": [1, {"id": 9}], "diversity": 1}, {"similarity": np.eye(4).tolist()}]


def profiles(strategy):
    plain = {"strategy": strategy} | ({"budget": 0.1} if strategy == "budget" else {})
    rules = RULES[2:] if strategy == "dpp_sample" else RULES
    return {
        "default": plain,
        "ruled": plain | {"rules": rules, "normalize": "rank", "min_relevance": 1},
        "blended": plain | {"similarity": {"text": 1, "brand": 2}, "objectives": {"dwell": 1}},
    }


def serve_variety(handler):
    for profile in handler.profiles:
        for features in FEATURES:
            for extra in EXTRAS:
                candidates = {"id": [1, 2, 3, 4], "score": [1, 3, 2.5, 0]} | features
                event = {"request_id": 1, "k": 2, "profile": profile, "candidates": candidates}
                assert handler.handle(orjson.dumps(event | extra)).result


def compilations():
    kernels = [each for each in gc.get_objects() if type(each) is type(identify)]
    return sum(len(kernel.signatures) for kernel in kernels)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_hot_kernels_are_given_only_the_types_that_they_were_compiled_for(strategy):
    given_types = set()

    def watch(frame, event, _):
        if event == "call" and frame.f_code is select.__code__:
            given_types.add(tuple(map(numba.typeof, frame.f_locals["args"])))

    sys.setprofile(watch)
    try:
        serve_variety(Handler(Settings.model_validate({"profiles": profiles(strategy)})))
        options = profiles(strategy)["default"]
        strided = np.arange(32.0).reshape(4, 8)[:, ::2]
        diversify(strided[:, 0], np.int32(2), embeddings=strided.T, diversity=1, **options)
        diversify([1, 2], 2, similarity=np.eye(2, dtype=np.float32), diversity=0, **options)
    finally:
        sys.setprofile(None)
    assert given_types == {kernel.signature for kernel in (select, measure, bitsets_of)}


def warm_up_then_serve(strategy, catalog):
    settings = {"profiles": profiles(strategy), "catalog": {"topic": "items"} if catalog else {}}
    handler = Handler(Settings.model_validate(settings))
    handler.warm_up()
    before = compilations()
    if catalog:
        handler.catalog.put({"id": [1, 2], "categories": ["x", "y"], "embedding": [[1, 0], [0, 1]]})
    serve_variety(handler)
    assert compilations() == before, strategy


@pytest.mark.parametrize("catalog", [False, True])
def test_nothing_is_compiled_after_warming_up(catalog):
    """In a process of its own, where no other test has loaded a kernel."""
    code = (
        "from tests.ranking.test_kernels import *\n"
        f"for strategy in STRATEGIES: warm_up_then_serve(strategy, {catalog})"
    )
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "a-file").touch()
    code = "import numpy as n, rerank_worker.ranking.native.sorting as s; print(s.descending(n.arange(3.)))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "a-file")}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"[2 1 0]", b"")


NEIGHBOURS = st.integers(0, 3).map(lambda steps: 1 + steps * sys.float_info.epsilon)


@given(st.lists(st.floats(allow_nan=False) | NEIGHBOURS | st.sampled_from([0.0, -0.0])))
def test_sorting_agrees_with_python(values):
    expected = sorted(range(len(values)), key=lambda at: -values[at])
    assert descending(np.array(values, float)).tolist() == expected


AWKWARD = st.text('ab"\\,[]n\0é😀', max_size=20) | st.integers(-2, 2) | st.sampled_from(["1", "-2"])


@given(st.lists(AWKWARD, max_size=60))
def test_values_share_a_code_only_if_they_are_spelt_alike(values):
    codes = {}
    expected = [codes.setdefault(str(value), len(codes)) for value in values]
    assert identify(cells.write([values])).tolist() == expected
