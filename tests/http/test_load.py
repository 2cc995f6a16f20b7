"""Slow callers, slow events, too many of either, and stopping in the midst of them."""

import json
import select
import signal
from collections import Counter
from contextlib import ExitStack

import pytest

from rerank_worker.testing.process import wait_for
from tests.http.support import Server, answer_on, head
from tests.kafka.support import event, frozen, http_get, item_ids, patched

pytestmark = pytest.mark.slow

BODY = json.dumps(event("r")).encode()
REQUEST = head(len(BODY)) + BODY

# An event takes as many seconds as its context says, or goes to the thread until a file appears.
# A list of ones as the context is answered with the id of the process that served it.
DELAYED = """
import os, time
from rerank_worker.service import handler
rank = handler.rank
def delayed(prepared):
    for event in prepared.events:
        context = event.envelope.context
        if isinstance(context, str):
            prepared.items.budget.leave_the_loop()
        while isinstance(context, str) and not os.path.exists(context):
            time.sleep(0.01)
        if isinstance(context, list) and context[-1] == 1:
            if context[0] == "dies":
                os._exit(1)
            assert context[0] != "bug"
            event.envelope.context = os.getpid()
        time.sleep(context if isinstance(context, float) else 0)
    return rank(prepared)
handler.rank = delayed
# No estimate knows of these delays, so events are served one by one.
handler.json.Json.batch_bytes = 1
"""
IMPATIENT = """
from rerank_worker.http import admission, server
admission.TRANSFER_TIMEOUT_S = server.IDLE_TIMEOUT_S = 1
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = "[limits]\nmax_event_bytes = 1000000"
    with Server(tmp_path_factory.mktemp("load"), config, patched(DELAYED)) as server:
        yield server


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack.enter_context


def request(**fields):
    body = json.dumps(event("r", **fields)).encode()
    return head(len(body)) + body


def answered(connections, count):
    def enough():
        ready = select.select(connections, [], [], 0)[0]
        return len(ready) >= count and ready

    return wait_for(enough, f"{count} answers")


def test_300_slow_callers_are_all_answered_and_hold_up_no_other(server, held):
    slow = [held(server.connect()) for _ in range(300)]
    for at in range(0, len(REQUEST), 20):
        assert server.picks() == ["A", "D"]
        for connection in slow:
            connection.sendall(REQUEST[at : at + 20])
    assert Counter(answer_on(connection).status for connection in slow) == {200: 300}


def test_a_huge_event_is_served_by_a_child_process_whose_faults_are_its_own(server):
    def post(word, values):
        return server.post(event("r", context=[word, *[1] * values]))

    assert post("small", 1).json["context"] == server.process.pid
    huge = post("huge", 300_000).json
    assert item_ids(huge) == ["A", "D"]
    assert huge["context"] != server.process.pid
    assert post("dies", 300_000).refusal == (500, "internal_error")
    assert post("bug", 300_000).refusal == (500, "internal_error")
    assert "in delayed" in server.wait_for_line("record hit a bug")["frames"]
    assert server.picks() == ["A", "D"]


def test_slow_events_queue_up_to_a_bound_while_quick_ones_pass(server, held, tmp_path):
    slow = [held(server.connect(request(context=str(tmp_path / "go")))) for _ in range(20)]
    answered(slow, 4)
    assert server.picks() == ["A", "D"]
    (tmp_path / "go").touch()
    answers = list(map(answer_on, slow))
    found = Counter((each.status, each.headers["Retry-After"]) for each in answers)
    assert found == {(200, None): 16, (503, "1"): 4}


def test_large_bodies_share_a_bound_that_shuts_out_no_small_one(server, held):
    padded = BODY.ljust(900_000)
    large = [held(server.connect(head(len(padded)) + padded[:-1])) for _ in range(6)]
    refused = answered(large, 2)
    assert server.picks() == ["A", "D"]
    assert {answer_on(each).refusal for each in refused} == {(503, "unavailable")}
    for connection in large:
        connection.close()
    wait_for(lambda: server.post(padded).status == 200, "the room to be given back")
    assert {server.post(padded).status for _ in range(6)} == {200}


def test_quick_events_are_shed_when_a_second_of_them_is_waiting(server, held):
    callers = [held(server.connect(REQUEST)) for _ in range(100)]
    assert {answer_on(each).status for each in callers} == {200}
    with frozen(server):
        for connection in callers:
            connection.sendall(request(context=0.04))
    found = Counter(answer_on(connection).status for connection in callers)
    assert found.keys() == {200, 503}
    wait_for(lambda: server.post(BODY).status == 200, "the server to recover")


def test_callers_that_stall_are_dropped(tmp_path, held):
    with Server(tmp_path, program=patched(IMPATIENT)) as server:
        silent = held(server.connect())
        in_headers = held(server.connect(REQUEST[:30]))
        in_body = held(server.connect(REQUEST[:-1]))
        held(server.connect(request(context="x" * 15_000_000)))  # and never reads its answer
        assert silent.recv(1) == in_headers.recv(1) == b""
        assert answer_on(in_body).refusal == (408, "timeout")
        assert server.stop() == 0


def test_small_bodies_that_stall_make_way_for_newer_ones(server, held):
    # Together these would hold 75 MB, where 64 MiB is allowed.
    stalled = [held(server.connect(head(250_001) + bytes(250_000))) for _ in range(300)]
    dropped = answered(stalled, 300 - 2**26 // 250_000)
    assert {answer_on(each).refusal for each in dropped} == {(408, "timeout")}
    assert stalled[0] in dropped and stalled[-1] not in dropped
    newest = held(server.connect(REQUEST[:-1]))
    newest.sendall(REQUEST[-1:])
    assert answer_on(newest).status == 200


def test_sigterm_finishes_the_requests_in_progress(tmp_path, held):
    with Server(tmp_path, program=patched(DELAYED)) as server:
        arriving = held(server.connect(REQUEST[:-5]))
        large = held(server.connect(request(context=["x" * 10_000_000])))
        answered([large], 1)
        slow = held(server.connect(request(context=str(tmp_path / "go"))))
        held(server.connect())  # idle, and no reason to wait
        assert server.picks() == ["A", "D"]
        server.process.send_signal(signal.SIGTERM)

        def is_closed():
            try:
                http_get(server.port, "/readyz")
            except OSError:
                return True

        wait_for(is_closed, "the port to close")
        arriving.sendall(REQUEST[-5:])
        (tmp_path / "go").touch()
        for answer in map(answer_on, (arriving, slow)):
            assert (answer.status, answer.headers["Connection"]) == (200, "close")
        assert len(answer_on(large).json["context"][0]) == 10_000_000
        assert server.process.wait(60) == 0
