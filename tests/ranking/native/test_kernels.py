"""What compiled code relies on: its types, its warm-up, its sorting and its codes."""

import base64
import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rerank_worker.config import Settings
from rerank_worker.ranking.candidates import min_max, tidy
from rerank_worker.ranking.layout import lay_out
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.interner import identify
from rerank_worker.ranking.native.jit import kernel
from rerank_worker.ranking.native.sorting import descending
from rerank_worker.ranking.strategies import STRATEGIES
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
    """Returns profiles that between them reach every kernel that a strategy can use."""
    plain = {"strategy": strategy} | STRATEGIES[strategy].options.required_examples()
    rules = RULES if STRATEGIES[strategy].keeps_constraints else RULES[2:]
    return {
        "default": plain,
        "ruled": plain | {"rules": rules, "normalize": "rank", "min_relevance": 1},
        "blended": plain | {"similarity": {"text": 1, "brand": 2}, "objectives": {"dwell": 1}},
    }


def serve_variety(handler):
    """Serves an event for every mix of profile, features and extra fields."""
    for profile in handler.profiles:
        for features in FEATURES:
            for extra in EXTRAS:
                candidates = {"id": [1, 2, 3, 4], "score": [1, 3, 2.5, 0]} | features
                event = {"request_id": 1, "k": 2, "profile": profile, "candidates": candidates}
                assert handler.handle(orjson.dumps(event | extra)).result


def compilations():
    """Returns how many signatures this process has compiled or loaded, over all kernels."""
    kernels = [value for value in gc.get_objects() if type(value) is type(identify)]
    return sum(len(kernel.signatures) for kernel in kernels)


def test_an_array_of_another_type_is_not_misread():
    layout = lay_out([(2, 0, 1)], -1e9)
    order = tidy(layout, np.array([2.0, 1.0])).order
    assert min_max(layout, order, np.array([4.0, 2.0])).tolist() == [1, 0]
    assert min_max(layout, order, np.array([-4, 2], np.int64)).tolist() == [0, 1]


def warm_up_then_serve(strategy, catalog):
    settings = {"profiles": profiles(strategy), "catalog": {"topic": "items"} if catalog else {}}
    handler = Handler(Settings.model_validate(settings))
    handler.warm_up()
    before = compilations()
    if catalog:
        handler.catalog.put({"id": [1, 2], "categories": ["x", "y"], "embedding": [[1, 0], [0, 1]]})
    serve_variety(handler)
    assert compilations() == before, strategy


@pytest.mark.slow
@pytest.mark.parametrize("catalog", [False, True])
def test_nothing_is_compiled_after_warming_up(catalog):
    """Runs in a process of its own, where no other test has loaded a kernel."""
    code = (
        "from tests.ranking.native.test_kernels import *\n"
        f"for strategy in STRATEGIES: warm_up_then_serve(strategy, {catalog})"
    )
    root = Path(__file__).parents[3]
    done = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "a-file").touch()
    code = "from rerank_worker.ranking.native.sorting import *\n"
    code += "print(descending(np.arange(3.), np.array([3])))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "a-file")}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"[2 1 0]", b"")


NEIGHBOURS = st.integers(0, 3).map(lambda steps: 1 + steps * sys.float_info.epsilon)


VALUES = st.lists(st.floats(allow_nan=False) | NEIGHBOURS | st.sampled_from([0.0, -0.0]))


@given(st.lists(VALUES, min_size=1, max_size=5))
def test_sorting_agrees_with_python(runs):
    keys = [(number, -value) for number, run in enumerate(runs) for value in run]
    values = np.array([value for run in runs for value in run], float)
    expected = sorted(range(len(keys)), key=keys.__getitem__)
    assert descending(values, np.array(list(map(len, runs)))).tolist() == expected


AWKWARD = st.text('ab"\\,[]n\0é😀', max_size=20) | st.integers(-2, 2) | st.sampled_from(["1", "-2"])


@given(st.lists(AWKWARD, max_size=60))
def test_values_share_a_code_only_if_they_are_spelt_alike(values):
    codes = {}
    expected = [codes.setdefault(str(value), len(codes)) for value in values]
    assert identify(scanner.write([values]))[1].tolist() == expected


@kernel
def _parts(values):
    return values[1:], values.copy()


def test_a_result_outlives_the_argument_that_it_was_cut_from():
    values = np.arange(4.0)
    references = sys.getrefcount(values)
    tail, whole = _parts(values)
    assert sys.getrefcount(values) == references
    assert not np.shares_memory(tail, values)
    assert (type(whole), tail.tolist(), whole.tolist()) == (np.ndarray, [1, 2, 3], [0, 1, 2, 3])
