"""What comes out of a running worker, for each kind of record that can go in."""

import signal
import time

import orjson
import pytest
from confluent_kafka import Producer

from rerank_worker.testing import Pipeline, embedded_broker
from rerank_worker.testing.process import wait_for
from tests.kafka.support import event, header, item_ids, patched, request_ids

HEADERS = [("traceparent", b"00-ab-cd-01"), ("null", None), ("raw", b"\xff\0"), ("raw", b"")]


def test_the_public_fixture_answers_requests(rerank_pipeline):
    assert item_ids(rerank_pipeline.request(event("r-1"))) == ["A", "D"]
    assert rerank_pipeline.request(b"{")["error"]["code"] == "invalid_json"


def test_the_worker_runs_on_the_embedded_broker():
    with embedded_broker() as broker, Pipeline(broker) as pipeline:
        worker = pipeline.start_worker()
        assert item_ids(pipeline.request(event("r-1"))) == ["A", "D"]
        assert worker.stop() == 0


def test_every_kind_of_record_is_accounted_for(pipeline, admin, guarantee):
    broken = [b"{not json", b"", b"\xff\xfe", b'{"request_id": "bad", "candidates": 3}']
    before = int(time.time() * 1000)
    pipeline.send(event("first"), key=b"secret-key", headers=HEADERS, partition=1)
    pipeline.send(*broken, key=b"\0", headers=HEADERS, partition=1)
    pipeline.send(None, key=b"gone", partition=1)
    pipeline.send(None, event("keyless"), partition=1)
    worker = pipeline.start_worker()
    admin.wait_until_committed()
    assert worker.stop() == 0

    lists = {record.json["request_id"]: record for record in pipeline.read(pipeline.output, 2)}
    assert lists.keys() == {"first", "keyless"}
    assert item_ids(lists["first"].json) == ["A", "D"]
    assert (lists["first"].key, lists["first"].headers) == (b"secret-key", HEADERS)
    assert (lists["keyless"].key, lists["keyless"].headers) == (None, [])

    letters = pipeline.read(pipeline.dead_letters, 4)
    assert [letter.value for letter in letters] == broken
    assert [header(each, "rerank.source.offset") for each in letters] == ["1", "2", "3", "4"]
    assert (letters[3].key, letters[3].headers[:4]) == (b"\0", HEADERS)
    assert header(letters[0], "rerank.error.code") == "invalid_json"
    assert header(letters[3], "rerank.error.code") == "invalid_event"
    assert "candidates" in header(letters[3], "rerank.error.message")
    assert header(letters[3], "rerank.source.topic") == pipeline.input
    assert header(letters[3], "rerank.source.partition") == "1"

    metrics = pipeline.read(pipeline.metrics, 8)
    outcomes = ["ok", *["rejected"] * 4, "skipped", "skipped", "ok"]
    assert [metric.json["outcome"] for metric in metrics] == outcomes
    assert metrics[7].json["source"] == {"topic": pipeline.input, "partition": 1, "offset": 7}
    assert 0 <= metrics[0].json["age_ms"] <= time.time() * 1000 - before + 1
    assert {metric.key for metric in metrics} == {None}
    assert "secret-key" not in worker.output


def test_lists_keep_their_order_and_partition_by_key(pipeline):
    keys = [f"user-{number}".encode() * (number % 4) for number in range(40)]
    for number in range(2000):
        pipeline.producer.produce(pipeline.input, orjson.dumps(event(number)), keys[number % 40])
    pipeline.producer.flush()
    pipeline.start_worker()
    lists = pipeline.read(pipeline.output, 2000)
    inputs = pipeline.read(pipeline.input)
    # librdkafka chose the input's partitions, with its copy of Java's partitioner.
    for partition in range(3):
        served, sent = ([r for r in each if r.partition == partition] for each in (lists, inputs))
        assert request_ids(served) == request_ids(sent) != []


def test_input_comes_in_every_codec_and_from_several_topics(pipeline, admin):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    second = f"{pipeline.name}-second"
    admin.create(second)
    pipeline.settings |= {
        "topics.input": f"{pipeline.input},{second}",
        "topics.metrics": "",
        "kafka.compression": "zstd",
    }
    for codec, topic in zip(codecs, [pipeline.input, second] * 2, strict=True):
        with Producer(pipeline.client_options | {"compression.type": codec}) as producer:
            producer.produce(topic, orjson.dumps(event(codec, context="x" * 5000)))
    pipeline.start_worker()
    assert sorted(request_ids(pipeline.read(pipeline.output, 4))) == sorted(codecs)
    assert pipeline.read(pipeline.metrics) == []


def test_aborted_input_is_not_served_and_gaps_are_committed_past(pipeline, admin, guarantee):
    upstream = Producer(pipeline.client_options | {"transactional.id": f"{pipeline.name}-up"})
    upstream.init_transactions(60)
    for name in "kept-1", "aborted-1", "kept-2", "aborted-2":
        upstream.begin_transaction()
        upstream.produce(pipeline.input, orjson.dumps(event(name)), partition=0)
        upstream.flush()
        (upstream.commit_transaction if "kept" in name else upstream.abort_transaction)()
    pipeline.start_worker()
    wait_for(lambda: admin.committed() == {0: 8}, "a commit past the last marker")
    assert request_ids(pipeline.read(pipeline.output, 2)) == ["kept-1", "kept-2"]


def test_stale_records_are_skipped(pipeline):
    pipeline.settings["input.max_age_ms"] = 600_000
    stale = {"timestamp": int(time.time() - 3600) * 1000, "partition": 0}
    pipeline.send(event("stale"), headers=[("kafka_replyTopic", pipeline.replies)], **stale)
    pipeline.send(event("fresh"), partition=0)
    pipeline.start_worker()
    assert [m.json["outcome"] for m in pipeline.read(pipeline.metrics, 2)] == ["skipped", "ok"]
    assert request_ids(pipeline.read(pipeline.output, 1)) == ["fresh"]
    assert pipeline.read(pipeline.replies, 1)[0].json["outcome"] == "skipped"
    assert pipeline.read(pipeline.dead_letters) == []


def test_records_too_large_for_their_topics_hold_up_nobody(pipeline, admin, guarantee):
    for topic in pipeline.output, pipeline.metrics, pipeline.dead_letters:
        admin.configure(topic, "max.message.bytes", 5000)
    fits = event("fits", context="x" * 4000)
    large = event("large", context="x" * 9000)
    pipeline.send(fits, large, event("y" * 9000), fits, event("last"), partition=0)
    worker = pipeline.start_worker()
    assert request_ids(pipeline.read(pipeline.output, 3)) == ["fits", "fits", "last"]
    letter, _ = pipeline.read(pipeline.dead_letters, 2)
    assert header(letter, "rerank.error.code") == "too_large"
    assert header(letter, "rerank.error.truncated") == "true"
    assert len(letter.value) > 4000 and orjson.dumps(large).startswith(letter.value)
    assert request_ids(pipeline.read(pipeline.metrics, 5)) == [
        "fits",
        "large",
        None,
        "fits",
        "last",
    ]
    assert worker.logged("dead-letter topic is too small")


UNDESCRIBED = """
from rerank_worker.kafka.client.cluster import Cluster
async def nothing(self, names): return {}
Cluster._topic_configs = nothing
"""


def test_a_size_limit_that_the_cluster_hides_is_learnt(pipeline, admin, guarantee):
    admin.configure(pipeline.output, "max.message.bytes", 5000)
    small = [event(number, context="x" * 2000) for number in range(6)]
    pipeline.send(*small[:3], event("large", context="x" * 9000), *small[3:], partition=0)
    pipeline.start_worker(program=patched(UNDESCRIBED))
    admin.wait_until_committed()
    served = request_ids(pipeline.read(pipeline.output, 6))
    assert list(dict.fromkeys(served) if guarantee == "at_least_once" else served) == [*"012345"]
    assert request_ids(pipeline.read(pipeline.dead_letters, 1))[0] == "large"


def test_a_compacted_output_needs_keys(pipeline, admin):
    admin.configure(pipeline.output, "cleanup.policy", "compact")
    pipeline.send(event("keyless"), partition=0)
    pipeline.send(event("keyed"), key=b"k", partition=0)
    pipeline.start_worker()
    assert request_ids(pipeline.read(pipeline.output, 1)) == ["keyed"]
    assert "compacted" in header(pipeline.read(pipeline.dead_letters, 1)[0], "rerank.error.message")


SLOW_AND_BUGGY = """
import time
from rerank_worker.formats.json import Json
from rerank_worker.service import handler
rank = handler.rank
def slow_and_buggy(prepared):
    (request_id,) = prepared.batch.request_ids
    if "buggy" in request_id:
        raise KeyError("private" + " text")
    until = time.monotonic() + 4 * ("slow" in request_id)
    while time.monotonic() < until: pass
    return rank(prepared)
handler.rank, Json.may_block = slow_and_buggy, lambda *_: True
"""


def test_slow_and_buggy_events_cost_neither_heartbeats_nor_neighbours(pipeline):
    pipeline.settings["kafka.session_timeout_ms"] = 2000
    worker = pipeline.start_worker(program=patched(SLOW_AND_BUGGY))
    pipeline.send(event("slow"), event("buggy"), event("next"), partition=0)
    assert request_ids(pipeline.read(pipeline.output, 2)) == ["slow", "next"]
    assert (
        header(pipeline.read(pipeline.dead_letters, 1)[0], "rerank.error.code") == "internal_error"
    )
    assert worker.stop() == 0
    assert len(worker.logged("partitions assigned")) == 1
    assert worker.logged("record hit a bug")[0]["error"] == "KeyError"
    assert "private text" not in worker.output


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_an_idle_worker_quietly(pipeline, stop):
    worker = pipeline.start_worker()
    worker.process.send_signal(stop)
    assert worker.process.wait(30) == 0
    events = [orjson.loads(line)["event"] for line in worker.output.splitlines()]
    assert [name for name in events if name != "kafka client"] == [
        "starting",
        "partitions assigned",
        "stopped",
    ]


def test_a_topic_that_stays_deleted_ends_the_worker_with_nothing_committed(pipeline, admin):
    worker = pipeline.start_worker()
    admin.delete(pipeline.output)
    pipeline.send(event("unserved"))
    assert worker.process.wait(90) == 1
    assert worker.output.splitlines()[-1].startswith("error: no such topic")
    assert admin.committed() == {}


# A broker takes no damaged batch, so this damages one on its way to the worker.
FLIPS_A_BIT = """
from rerank_worker.kafka.client import batches
from rerank_worker.kafka.worker import supervisor
read = batches._read_batches
def read_damaged(source, data, *more):
    return read(source, memoryview(bytes(data).replace(b"damaged", b"damagee")), *more)
batches._read_batches = read_damaged
supervisor.MAX_ATTEMPTS = 1
"""


def test_the_advice_for_a_damaged_batch_skips_only_that_batch(pipeline, admin, guarantee):
    pipeline.send(*map(event, range(100)), partition=0)
    pipeline.send(event("damaged"), partition=0)
    pipeline.send(event("after"), partition=0)
    worker = pipeline.start_worker(program=patched(FLIPS_A_BIT), wait=False)
    assert worker.process.wait(60) == 1
    worker.stop()
    assert "at offset 100" in worker.output
    assert "offset for that partition to 101" in worker.output
    assert request_ids(pipeline.read(pipeline.output, 100)) == list(map(str, range(100)))
