"""The catalog on a topic of Apache Kafka. The other side is librdkafka's client."""

import threading
import time

import orjson
import pytest
from confluent_kafka import Producer

from rerank_worker import Reranker
from rerank_worker.config import Settings
from rerank_worker.errors import RerankError, Unavailable
from rerank_worker.kafka.client.errors import Interruption
from rerank_worker.kafka.worker import catalog_follower, catalog_replica
from rerank_worker.testing import Pipeline
from rerank_worker.testing.broker import BrokerUnavailable
from rerank_worker.testing.local import LocalCluster
from rerank_worker.testing.process import wait_for
from tests.catalog.support import ids, payloads, scored, warnings
from tests.kafka.support import Admin, frozen, http_get, patched, probe, send_afresh


class Topic:
    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.admin = Admin(pipeline)
        self.name = f"{pipeline.name}-items"
        pipeline.settings["catalog.topic"] = self.name

    def create(self, partitions=1, **config):
        self.admin.create(self.name, partitions, cleanup_policy="compact", **config)

    def send(self, *records, producer=None, **options):
        # A producer that lasted would bring the topic back after its deletion.
        if producer is None:
            with Producer(self.pipeline.client_options) as producer:
                return self.send(*records, producer=producer, **options)
        for key, value in records:
            written = orjson.dumps(value) if isinstance(value, dict) else value
            producer.produce(self.name, written, key, **options)
        assert not producer.flush(30)
        return None

    def transact(self, name, *records, end=Producer.commit_transaction):
        producer = Producer(self.pipeline.client_options | {"transactional.id": self.name + name})
        producer.init_transactions(30)
        producer.begin_transaction()
        self.send(*records, producer=producer)
        end(producer)

    def reranker(self):
        kafka = {"bootstrap_servers": self.pipeline.broker.bootstrap_servers}
        return Reranker(Settings(kafka=kafka, catalog={"topic": self.name}))


def held(reranker, *names):
    """Returns the payload that the reranker's catalog holds for each id."""
    event = {"request_id": 1, "diversity": 0, "candidates": scored(*names)}
    return [item.payload for item in reranker.rerank(event).items]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(catalog_replica, "REVIEW_INTERVAL_S", 0.2)
    monkeypatch.setattr(catalog_follower, "PAUSE_S", 0.1)


@pytest.fixture(scope="module")
def cluster():
    """A private cluster, which compacts at once, makes any topic asked for, and may be killed."""
    try:
        local = LocalCluster(
            properties={"log.cleaner.backoff.ms": 50, "auto.create.topics.enable": "true"}
        )
    except BrokerUnavailable as reason:
        pytest.skip(str(reason))
    with local:
        yield local


@pytest.fixture
def topic(cluster):
    with Pipeline(cluster.broker, partitions=1) as pipeline:
        yield Topic(pipeline)


def test_from_a_file_to_live_updates(topic, tmp_path):
    pipeline = topic.pipeline
    file = tmp_path / "items.csv"
    assert f"created  {topic.name}" in pipeline.command("topics", "create").stdout
    assert topic.admin.config(topic.name, "cleanup.policy") == "compact"
    assert len(topic.admin.partitions(topic.name)) == 1

    good = "id,categories\n" + "".join(f"{n},filler\n" for n in range(10, 9000))
    file.write_text(good + ",no id\n")
    refused = pipeline.command("catalog", "publish", str(file))
    assert (refused.returncode, pipeline.read(topic.name)) == (2, [])
    assert "line 8992, column id" in refused.stderr
    file.write_text("id,categories\n")
    assert "items.csv is empty" in pipeline.command("catalog", "publish", str(file)).stderr
    file.write_text(good + "007,phones\n7,phones\nC,clothes\nZ,phones\n")
    assert "published 8994 items" in pipeline.command("catalog", "publish", str(file)).stdout

    event = {"request_id": 1, "k": 2, "candidates": scored("007", 7, "C", "Z")}
    # The event is waiting as the worker starts.
    pipeline.send(event)
    pipeline.settings["http.port"] = 0
    worker = pipeline.start_worker()
    (first,) = pipeline.read(pipeline.output, at_least=1)
    assert (ids(first.json), warnings(first.json)) == (["007", "C"], [])

    topic.send(("10", b"not JSON"), ("7", {"categories": "books", "payload": "new"}))
    wait_for(lambda: payloads(pipeline.request(event)) == [None, "new"], "the update")
    topic.send(("Z", None))
    wait_for(lambda: warnings(pipeline.request(event)) == ["unknown_items"], "the tombstone")

    (skipped,) = worker.logged("catalog record skipped")
    assert skipped["reason"].startswith("not JSON")
    port = worker.logged("starting")[0]["http_port"]
    counted = {
        "rerank_catalog_items 8992.0",
        "rerank_catalog_bad_items 1.0",
        "rerank_catalog_skipped_total 1.0",
        "rerank_unknown_items_total 1.0",
    }
    wait_for(lambda: counted <= set(http_get(port, "/metrics")[1].splitlines()), "the counts")
    assert "ok  catalog of 8992 items" in pipeline.command("check").stdout
    assert worker.stop() == 0


def test_a_worker_stops_rather_than_go_stale(topic):
    topic.create()
    fault = "from rerank_worker.kafka.worker import catalog_replica as c; c.apply_changes = None"
    worker = topic.pipeline.start_worker(program=patched(fault))
    topic.send(("A", {}))
    assert worker.process.wait(30) == 1
    assert "cannot follow the catalog" in worker.output


def test_loading_passes_markers_aborted_records_and_gaps(topic):
    topic.create(segment_ms=50, delete_retention_ms=0, min_cleanable_dirty_ratio=0)
    topic.transact("replaced", ("A", {"payload": "old"}), ("B", {"payload": "old"}))
    # The marker that fences a producer outlives its records, as an empty batch.
    topic.transact("fenced", ("B", {"payload": "fenced"}), end=lambda _: topic.transact("fenced"))
    topic.send(("A", {"payload": "new"}), ("B", None))

    def is_compacted():
        # A segment is closed only by a later record.
        topic.send(("tick", {}))
        return {record.key for record in topic.pipeline.read(topic.name)} == {b"A", b"tick"}

    # The cleaner takes several passes to empty a marker.
    for _ in range(25):
        wait_for(is_compacted, "compaction")
    topic.transact("kept", ("C", {"payload": "committed"}))
    topic.transact(
        "undone", ("A", None), ("D", {"payload": "aborted"}), end=Producer.abort_transaction
    )
    with topic.reranker() as reranker:
        assert held(reranker, "A", "B", "C", "D") == ["new", None, "committed", None]


def test_every_partition_is_followed_new_ones_too(topic):
    topic.create(partitions=2)
    topic.send(("B", {"payload": 0}), partition=0)
    topic.send(("C", {"payload": 1}), partition=1)
    with topic.reranker() as reranker:
        assert held(reranker, "B", "C") == [0, 1]
        topic.admin.grow(topic.name, 3)
        topic.send(("A", {"payload": 2}), partition=2)
        wait_for(lambda: held(reranker, "A") == [2], "the item")


def test_a_reranker_refuses_once_its_topic_is_lost_and_does_not_bring_it_back(topic):
    with pytest.raises(RerankError, match="no such topic"):
        topic.reranker()
    topic.create()
    topic.send(("A", {"payload": 1}))
    with topic.reranker() as reranker:
        topic.admin.delete(topic.name)
        with pytest.raises(RerankError, match="cannot follow the catalog: no such topic"):
            wait_for(lambda: held(reranker, "A") != [1], "a refusal", 30)
    assert topic.name not in topic.admin.topics()


def test_a_worker_does_not_bring_back_a_deleted_topic(topic):
    pipeline = topic.pipeline
    topic.create()
    worker = pipeline.start_worker()
    send_afresh(pipeline, [{"request_id": 1, "candidates": scored("A")}])
    topic.admin.wait_until_committed()
    topic.admin.delete(pipeline.input)
    assert worker.process.wait(60) == 1
    assert pipeline.input not in topic.admin.topics()


def make_again(topic):
    """Makes the topic again with more records than before, so that no offset gives that away."""
    topic.admin.make_again(topic.name, cleanup_policy="compact")
    topic.send(*[(name, {"payload": "new"}) for name in "BCD"])


def test_a_reranker_reloads_a_topic_that_was_made_again(topic, monkeypatch):
    monkeypatch.setattr(catalog_follower, "MAX_ATTEMPTS", 100)
    topic.create()
    topic.send(("A", {"payload": "old"}))
    with topic.reranker() as reranker:
        make_again(topic)
        wait_for(lambda: held(reranker, *"ABCD") == [None, "new", "new", "new"], "the reload", 30)


def test_a_worker_reloads_a_topic_that_was_made_again_unseen(topic):
    topic.create()
    topic.send(("A", {"payload": "old"}))
    topic.pipeline.settings["http.port"] = 0
    worker = topic.pipeline.start_worker()
    with frozen(worker):
        make_again(topic)
    event = {"request_id": 1, "diversity": 0, "candidates": scored(*"AB")}
    wait_for(lambda: payloads(topic.pipeline.request(event)) == [None, "new"], "the reload", 30)
    assert "rerank_catalog_items 3.0" in probe(worker, "/metrics")[1]


def test_a_tombstone_that_expired_while_the_follower_was_cut_off_still_deletes(topic, monkeypatch):
    topic.create(segment_ms=50, delete_retention_ms=0, min_cleanable_dirty_ratio=0)
    topic.send(("A", {"payload": "deleted"}), ("B", {"payload": "kept"}))
    cut_off = threading.Event()
    connect = catalog_replica.connect

    def refuse(kafka):
        cut_off.set()
        raise Interruption("cut off")

    def is_compacted():
        # A segment is closed only by a later record.
        topic.send(("tick", {}), partition=0)
        return b"A" not in {record.key for record in topic.pipeline.read(topic.name)}

    with topic.reranker() as reranker:
        monkeypatch.setattr(catalog_replica, "connect", refuse)
        # A new partition makes the follower connect again.
        topic.admin.grow(topic.name, 2)
        assert cut_off.wait(30)
        topic.send(("A", None), partition=0)
        wait_for(is_compacted, "the tombstone to expire")
        time.sleep(3 * catalog_replica.REVIEW_INTERVAL_S)
        monkeypatch.setattr(catalog_replica, "connect", connect)
        wait_for(lambda: held(reranker, "A", "B") == [None, "kept"], "the reload", 30)


def test_loading_does_not_wait_for_records_that_the_topic_lost_unread(topic, monkeypatch):
    topic.create()
    topic.send(("A", {"payload": 1}))
    end_offsets = catalog_replica.Consumer.end_offsets
    # The log is five records longer at the first look. Loading fails if it takes twenty more.
    surplus = [5] + [0] * 20

    async def shrinking_ends(consumer, partitions):
        ends = await end_offsets(consumer, partitions)
        return {partition: end + surplus.pop(0) for partition, end in ends.items()}

    monkeypatch.setattr(catalog_replica.Consumer, "end_offsets", shrinking_ends)
    with topic.reranker() as reranker:
        assert held(reranker, "A") == [1]


def test_records_wait_for_a_service_that_does_not_answer(topic, monkeypatch):
    topic.create()
    topic.send(("A", {"payload": 1}))
    decode_record = catalog_replica.decode_record
    outage = [Unavailable("no answer")] * 3

    def decode_after_the_outage(*arguments):
        if outage:
            raise outage.pop()
        return decode_record(*arguments)

    monkeypatch.setattr(catalog_replica, "decode_record", decode_after_the_outage)
    with topic.reranker() as reranker:
        assert (held(reranker, "A"), outage) == ([1], [])


def test_an_item_too_large_to_read_is_skipped(topic, caplog):
    topic.create()
    options = {"compression.type": "zstd", "message.max.bytes": 10**8, "linger.ms": 0}
    with Producer(topic.pipeline.client_options | options) as producer:
        topic.send(("A", {"payload": "x" * 2**24}), ("B", {"payload": 2}), producer=producer)
    with topic.reranker() as reranker:
        assert held(reranker, "A", "B") == [None, 2]
    assert "limits.max_event_bytes" in caplog.text


def test_following_outlasts_an_outage(topic, cluster, caplog):
    topic.create()
    topic.send(("A", {"payload": "before"}))
    with topic.reranker() as reranker:
        cluster.kill()
        wait_for(lambda: "held up" in caplog.text, "the outage to be noticed")
        assert held(reranker, "A") == ["before"]
        cluster.start()
        cluster.wait_until_ready()
        topic.send(("A", {"payload": "after"}))
        wait_for(lambda: held(reranker, "A") == ["after"], "the update")
