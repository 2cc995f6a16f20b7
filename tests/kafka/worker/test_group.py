"""Topics that change under running workers, static members, and partitions that must wait."""

import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from rerank_worker.testing.process import wait_for
from tests.kafka.support import event, frozen, patched, probe, request_ids, send_afresh

WATCHFUL = patched("""
from rerank_worker.kafka.worker import watchdog
watchdog.REFRESH_INTERVAL_S = 1
""")
IMPATIENT = patched("""
from rerank_worker.kafka.worker import delivery
delivery.DELIVERY_TIMEOUT_S = 4
""")


def test_an_input_that_is_made_again_unseen_is_served_from_its_start(pipeline, admin, guarantee):
    send_afresh(pipeline, [event(f"old-{number}") for number in range(100)], partition=0)
    worker = pipeline.start_worker(program=WATCHFUL)
    admin.wait_until_committed()
    new = [f"new-{number}" for number in range(150)]
    with frozen(worker):
        admin.make_again(pipeline.input, 3)
        send_afresh(pipeline, map(event, new), partition=0)
    admin.wait_until_committed()
    assert request_ids(pipeline.read(pipeline.output, 250, timeout_s=30))[100:] == new
    assert "made again" in worker.output


def test_an_offset_that_was_committed_for_an_earlier_topic_is_not_used(pipeline, admin):
    send_afresh(pipeline, [event("old")] * 2, partition=0)
    worker = pipeline.start_worker()
    admin.wait_until_committed()
    assert worker.stop() == 0
    with closing(Consumer(pipeline.client_options | {"group.id": pipeline.name})) as group:
        late = group.committed([TopicPartition(pipeline.input, 0)])
        admin.make_again(pipeline.input)
        group.commit(offsets=late, asynchronous=False)
    assert admin.committed() == {0: 2}
    send_afresh(pipeline, map(event, "abc"))
    pipeline.start_worker()
    assert request_ids(pipeline.read(pipeline.output, 5, timeout_s=30))[2:] == [*"abc"]


def begin_to_commit_the_first_record(pipeline):
    """Gives a producer whose open transaction holds an offset of the workers' group."""
    other = Producer(pipeline.client_options | {"transactional.id": f"{pipeline.name}-other"})
    other.init_transactions(30)
    other.begin_transaction()
    with closing(Consumer(pipeline.client_options | {"group.id": pipeline.name})) as group:
        offsets = [TopicPartition(pipeline.input, 0, 1)]
        other.send_offsets_to_transaction(offsets, group.consumer_group_metadata())
    return other


def test_offsets_that_a_transaction_is_about_to_commit_are_waited_for(pipeline):
    pipeline.settings["kafka.guarantee"] = "exactly_once"
    pipeline.send(event("served by another"), event("next"), partition=0)
    other = begin_to_commit_the_first_record(pipeline)
    pipeline.start_worker()
    time.sleep(1.5)
    other.commit_transaction()
    assert request_ids(pipeline.read(pipeline.output, 1)) == ["next"]


def test_a_hanging_transaction_is_named_and_its_records_are_served_after_an_abort(pipeline):
    pipeline.settings["kafka.guarantee"] = "exactly_once"
    pipeline.send(event("held up"), event("next"), partition=0)
    other = begin_to_commit_the_first_record(pipeline)
    worker = pipeline.start_worker(program=IMPATIENT)
    restart = "starting again from the committed offsets"
    wait_for(lambda: worker.logged(restart), "the worker to give up waiting")
    reason = worker.logged(restart)[0]["reason"]
    assert f"no committed offsets for the group {pipeline.name}" in reason
    assert "hanging transaction" in reason
    other.abort_transaction()
    assert request_ids(pipeline.read(pipeline.output, 2)) == ["held up", "next"]


def assignments(worker):
    return [line["partitions"] for line in worker.logged("partitions assigned")]


def test_a_static_member_restarts_with_no_rebalance_and_new_partitions_are_read(pipeline, admin):
    def start(name):
        pipeline.settings["kafka.group_instance_id"] = name
        return pipeline.start_worker(program=WATCHFUL)

    leader = start("a")
    other = start("b")
    wait_for(lambda: len(assignments(leader)[-1] + assignments(other)[-1]) == 3, "the shares")
    before = assignments(other)
    assert leader.stop() == 0
    restarted = start("a")
    for partition in range(3):
        pipeline.send(event(partition), partition=partition)
    assert len(pipeline.read(pipeline.output, 3)) == 3
    assert (assignments(restarted), assignments(other)) == (assignments(leader)[-1:], before)

    admin.grow(pipeline.input, 4)
    send_afresh(pipeline, [event("added")], partition=3)
    assert "added" in request_ids(pipeline.read(pipeline.output, 4, timeout_s=30))


def test_of_two_workers_with_one_static_id_the_first_stops_and_says_why(pipeline):
    pipeline.settings["kafka.group_instance_id"] = "same"
    first = pipeline.start_worker()
    _ = pipeline.start_worker()
    assert first.process.wait(30) == 1
    assert "kafka.group_instance_id" in first.output.splitlines()[-1]
    assert pipeline.request(event("served"))["request_id"] == "served"


RARE_HEARTBEATS = patched("""
from rerank_worker.kafka.worker import reader
make = reader.new_consumer
rare = {"heartbeat_interval_ms": 20000}
reader.new_consumer = lambda *given, **named: make(*given, **named | rare)
""")


def test_a_replaced_worker_that_commits_does_not_take_its_id_back(pipeline):
    pipeline.settings |= {"kafka.group_instance_id": "same", "kafka.session_timeout_ms": 30000}
    first = pipeline.start_worker(program=RARE_HEARTBEATS)
    second = pipeline.start_worker()
    pipeline.send(event("committed by both"))
    assert first.process.wait(10) == 1
    assert pipeline.request(event("served"))["request_id"] == "served"
    assert second.process.poll() is None


SLOW = patched("""
import time
from rerank_worker.service import handler
rank = handler.rank
def slowly(prepared):
    time.sleep(0.3 * prepared.batch.request_ids.count("heavy"))
    return rank(prepared)
handler.rank = slowly
""")


def test_heavy_events_on_one_partition_do_not_hold_up_another(pipeline, admin):
    admin.make_again(pipeline.output)  # one partition, which shows the order of serving
    pipeline.start_worker(program=SLOW)
    pipeline.send(*[event("heavy", context="x" * 140_000)] * 30, partition=0)
    pipeline.read(pipeline.output, 1)
    pipeline.send(*map(event, range(200)), partition=1)
    served = request_ids(pipeline.read(pipeline.output, 202))
    assert [each for each in served if each != "heavy"] == list(map(str, range(200)))
    assert served.count("heavy") < 15


def needing(service, blocks):
    """Events that mention a schema can be served only while the file `service` exists."""
    return patched(f"""
import os, time
from rerank_worker.errors import Unavailable
from rerank_worker.formats.json import Json
decode_many = Json.decode_many
def decode_if_up(self, records, patience):
    decoded = decode_many(self, records, patience)
    for place, record in enumerate(records):
        if b"schema" in record.value and not os.path.exists({str(service)!r}):
            time.sleep(100 * (b"hangs" in record.value))
            decoded[place] = Unavailable("the registry does not answer")
    return decoded
Json.decode_many = decode_if_up
Json.may_block = lambda self, value, *_: {blocks} and b"schema" in value
""")


@pytest.mark.parametrize("blocks", [False, True])
def test_a_record_waits_for_a_service_that_does_not_answer(pipeline, admin, tmp_path, blocks):
    pipeline.settings |= {"http.port": 0, "kafka.session_timeout_ms": 2000}
    pipeline.send(event("before"), event("schema"), event("after"), partition=0)
    worker = pipeline.start_worker(program=needing(tmp_path / "up", blocks))
    unready = 503, "not ready: the registry does not answer\n"
    wait_for(lambda: probe(worker, "/readyz") == unready, "readiness to fail")
    pipeline.send(event("elsewhere"), partition=1)
    time.sleep(2.5)
    wait_for(lambda: admin.committed() == {0: 1, 1: 1}, "the others to be committed")
    assert sorted(request_ids(pipeline.read(pipeline.output))) == ["before", "elsewhere"]
    assert (probe(worker, "/readyz"), probe(worker, "/healthz")[0]) == (unready, 200)
    assert 1 <= len(worker.logged("waiting to serve a record")) <= 20

    (tmp_path / "up").touch()
    served = request_ids(pipeline.read(pipeline.output, 4))
    assert [each for each in served if each != "elsewhere"] == ["before", "schema", "after"]
    assert (probe(worker, "/readyz")[0], len(assignments(worker))) == (200, 1)
    assert pipeline.read(pipeline.dead_letters) == []

    (tmp_path / "up").unlink()
    admin.wait_until_committed()
    pipeline.send(event("schema hangs" if blocks else "schema"), partition=2)
    time.sleep(0.5)
    assert worker.stop() == 0
    assert 2 not in admin.committed()
