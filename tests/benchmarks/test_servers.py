from dataclasses import replace
from itertools import islice

import pytest

from benchmarks.reference import WrongOutput
from benchmarks.serve.servers import WORKER, serving
from benchmarks.workloads import TARGETED

SMALL = TARGETED["small"]


def test_the_workers_answers_pass_the_checks_and_a_refusal_fails_the_turn():
    events = [*islice(SMALL.source(), 20), {"candidates": "none"}]
    with serving(WORKER, replace(SMALL, source=lambda: events)) as server:
        assert server.turn(20).cpu_seconds > 0
        with pytest.raises(WrongOutput, match="400"):
            server.turn(1)
    assert server.process.has_exited()
