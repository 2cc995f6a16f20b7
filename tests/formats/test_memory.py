"""No record within the limits takes a worker past 1 GB, and none stops the next being served.

FUZZ_EVENTS=100000 makes a long run of the mutated records, and FUZZ_SEED another sequence.
"""

from resource import RLIM_INFINITY

import pytest

from tests.formats.large import SHAPES, SPARSE_SHAPES, run_capped, served_by_file
from tests.formats.support import HERE
from tests.pipeline.serving import event_of, serve

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("shapes", "cap"), [(SHAPES, 10**9), (SPARSE_SHAPES, RLIM_INFINITY)])
def test_the_costliest_json_events(tmp_path, shapes, cap):
    metrics = served_by_file((make() for make, _ in shapes.values()), tmp_path, cap=cap)
    codes = [metric.get("error", {}).get("code") for metric in metrics]
    assert dict(zip(shapes, codes, strict=True)) == {name: shapes[name][1] for name in shapes}


def test_the_limit_on_arrays_and_objects_grows_with_max_event_bytes():
    event = event_of([], ignored=[[]] * 2**20)
    assert serve(event).error["message"] == "the record has over 1,048,576 arrays and objects"
    assert serve(event, limits={"max_event_bytes": 2**25}).ids == []


@pytest.mark.parametrize("part", ["largest", "mutated"])
@pytest.mark.parametrize("name", ["avro", "protobuf"])
def test_binary_records(name, part, tmp_path):
    code = f"sys.path.append({str(HERE.parents[1])!r}); from tests.formats import hostile"
    run_capped(f"{code}; hostile.{part}(*sys.argv[1:])", name, tmp_path)
