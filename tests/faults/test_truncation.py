"""Logs that lose their last records, and then get others at the same offsets.

One broker loses the ends of its files, as in a power cut, and all the tests share that. To a client
it is the same as an unclean leader election, which takes three brokers and is in the long run.
"""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from rerank_worker.config.kafka import Kafka
from rerank_worker.config.topics import Topics
from rerank_worker.kafka.client.loop import run_clients
from rerank_worker.kafka.tools.redrive import Redrive
from rerank_worker.testing import Pipeline
from rerank_worker.testing.process import wait_for
from tests.faults.followed_catalog import FollowedCatalog
from tests.faults.trial import TRUNCATED
from tests.kafka.support import (
    GUARANTEES,
    Admin,
    cluster_or_skip,
    event,
    frozen,
    probe,
    request_ids,
    send_afresh,
)

KEPT = 3
LOST = 4
# By partition. The first log grows past the old position, and the second stays short of it.
NEW = {0: 6, 1: 2}
CASES = [(guarantee, state) for guarantee in GUARANTEES for state in ("running", "stopped")]

each_case = pytest.mark.parametrize("case", CASES, ids=" ".join)


def names(kind, partition, count):
    return [f"{kind}-{partition}-{number}" for number in range(count)]


def send(pipeline, kind, counts):
    for partition, count in counts.items():
        send_afresh(pipeline, map(event, names(kind, partition, count)), partition=partition)


def send_letters(pipeline, offsets):
    """Dead letters that say that they come from these offsets of the input."""
    with Producer(pipeline.client_options) as producer:
        for offset in offsets:
            source = {"topic": pipeline.input, "partition": "0", "offset": str(offset)}
            headers = {f"rerank.source.{name}": value for name, value in source.items()}
            producer.produce(pipeline.dead_letters, str(offset), headers=headers)
        assert not producer.flush(30)


def redrive(pipeline):
    kafka = Kafka(bootstrap_servers=pipeline.broker.bootstrap_servers, group_id=pipeline.name)
    names = {name: getattr(pipeline, name) for name in ("output", "metrics", "dead_letters")}
    run_clients(Redrive(kafka, Topics(input=pipeline.input, **names), pytest.fail).run())


@pytest.fixture(scope="module")
def truncation(tmp_path_factory):
    """Gives each case's pipeline, a catalog that the first one follows, and one for `redrive`."""
    data = tmp_path_factory.mktemp("kafka")
    properties = {
        "log.dirs": data,
        # A broker that has crashed is let back in only once its old session has expired.
        "broker.session.timeout.ms": 2000,
        "broker.heartbeat.interval.ms": 200,
    }
    with ExitStack() as stack:
        cluster = stack.enter_context(cluster_or_skip(properties=properties))
        pipelines = {}
        for guarantee, state in CASES:
            # The running workers keep their seats in the group, so they never read its offsets.
            settings = {"kafka.guarantee": guarantee, "kafka.session_timeout_ms": 60_000}
            pipeline = Pipeline(cluster.broker, settings=settings | {"http.port": 0}, partitions=2)
            pipelines[guarantee, state] = stack.enter_context(pipeline)
            send(pipeline, "kept", dict.fromkeys(NEW, KEPT))
        catalog = FollowedCatalog(pipelines[CASES[0]])
        catalog.write_what_is_kept()
        redriven = stack.enter_context(Pipeline(cluster.broker, partitions=1))
        send_letters(redriven, [0])

        topics = [catalog.topic, redriven.dead_letters]
        topics += [pipeline.input for pipeline in pipelines.values()]
        files = [file for topic in topics for file in data.glob(f"{topic}-*/*.log")]
        kept_sizes = {file: file.stat().st_size for file in files}
        catalog.write_what_is_lost()
        for pipeline in pipelines.values():
            send(pipeline, "lost", dict.fromkeys(NEW, LOST))
            pipeline.start_worker(wait=False)
        send_letters(redriven, [1, 2, 3])
        redrive(redriven)

        with ExitStack() as unseen:
            for (_, state), pipeline in pipelines.items():
                (worker,) = pipeline.workers
                worker.wait_until_ready()
                Admin(pipeline).wait_until_committed()
                if state == "stopped":
                    assert worker.stop() == 0
            for (_, state), pipeline in pipelines.items():
                if state == "running":
                    unseen.enter_context(frozen(pipeline.workers[0]))
            cluster.kill()
            for file, size in kept_sizes.items():
                file.write_bytes(file.read_bytes()[:size])
            cluster.start()
            cluster.wait_until_ready()
            catalog.write_what_is_new()
            for (_, state), pipeline in pipelines.items():
                send(pipeline, "new", NEW)
                if state == "stopped":
                    pipeline.start_worker(wait=False)
        for pipeline in pipelines.values():
            Admin(pipeline).wait_until_committed()
        yield SimpleNamespace(pipelines=pipelines, catalog=catalog, redriven=redriven)


@pytest.fixture
def pipeline(truncation, case):
    return truncation.pipelines[case]


@each_case
def test_every_record_is_served_once(pipeline):
    expected = [
        name
        for partition, new in NEW.items()
        for kind, count in [("kept", KEPT), ("lost", LOST), ("new", new)]
        for name in names(kind, partition, count)
    ]
    assert sorted(request_ids(pipeline.read(pipeline.output))) == sorted(expected)


@each_case
def test_the_worker_says_what_was_lost(pipeline):
    worker = pipeline.workers[-1]
    said = [
        (line["topic"], line["partition"], line["was_at"], line["resumes_at"])
        for line in worker.logged(TRUNCATED)
    ]
    assert sorted(said) == [(pipeline.input, partition, KEPT + LOST, KEPT) for partition in NEW]
    assert "rerank_truncations_total 2.0" in probe(worker, "/metrics")[1]


@each_case
def test_an_offset_is_committed_with_the_epoch_of_the_record_before_it(pipeline):
    options = {"group.id": pipeline.name, "enable.auto.commit": False}
    with closing(Consumer(pipeline.client_options | options)) as consumer:
        (committed,) = consumer.committed([TopicPartition(pipeline.input, 0)], timeout=10)
        consumer.assign([TopicPartition(pipeline.input, 0, committed.offset - 1)])
        last = consumer.poll(10)
        assert committed.leader_epoch == last.leader_epoch() > 0


def test_a_catalog_ends_as_a_fresh_start_would_load_it(truncation):
    catalog = truncation.catalog
    wait_for(lambda: catalog.as_served() == catalog.as_on_the_topic(), "the catalog", 10)
    (reload,) = catalog.pipeline.workers[0].logged("loading the catalog again")
    assert "lost its records from offset 3" in reload["reason"]


def test_redrive_sends_each_letter_back_once(truncation):
    pipeline = truncation.redriven
    send_letters(pipeline, [4])
    redrive(pipeline)
    assert [record.json for record in pipeline.read(pipeline.input)] == [0, 1, 2, 3, 4]
