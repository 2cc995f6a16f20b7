"""Checks of positions on Apache Kafka, some of whose answers are changed on their way.

tests/faults/test_truncation.py has logs that really lose records.
"""

import asyncio
from contextlib import closing

import confluent_kafka
import pytest
from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.conn import AIOKafkaConnection

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.cluster import connect
from rerank_worker.kafka.client.consumer import new_consumer
from rerank_worker.kafka.client.epochs import EpochHistory
from rerank_worker.kafka.client.patches import Bookmark
from rerank_worker.testing import Pipeline

FETCH = 1
METADATA = 3
OFFSET_FOR_LEADER_EPOCH = 23
FENCED_LEADER_EPOCH = 74


@pytest.fixture(scope="module")
def three_records(apache_kafka):
    with Pipeline(apache_kafka, partitions=1) as pipeline:
        pipeline.send(b"a", b"b", b"c")
        yield pipeline


@pytest.fixture
def read(three_records):
    """Gives the first value read from a bookmark, or from a group's offset, and the truncations."""
    kafka = Kafka(bootstrap_servers=three_records.broker.bootstrap_servers)
    source = TopicPartition(three_records.input, 0)

    async def first_value(bookmark=None, timeout_s=10, **options):
        truncations = []
        async with connect(kafka) as cluster:
            topics = list((await cluster.describe([source.topic])).values())
        consumer = new_consumer(kafka, topics, on_truncation=truncations.append, **options)
        async with consumer, asyncio.timeout(timeout_s):
            consumer.assign([source])
            if bookmark:
                consumer.seek_bookmark(source, bookmark)
            record = await consumer.getone()
        return record.value, [(each.was_at, each.resumes_at) for each in truncations]

    return lambda *given, **named: asyncio.run(first_value(*given, **named))


@pytest.fixture
def change_partition(monkeypatch):
    """Has `change` rewrite the one partition's fields in each response to a kind of request."""
    send = AIOKafkaClient.send

    def install(api_key, change):
        async def changing(client, node_id, request, **options):
            response = await send(client, node_id, request, **options)
            if api_key == response.API_KEY:
                for topic in response.topics:
                    partitions = next(each for each in topic if isinstance(each, list))
                    partitions[0] = change(*partitions[0])
            return response

        monkeypatch.setattr(AIOKafkaClient, "send", changing)

    return install


@pytest.fixture
def offer(monkeypatch):
    """Makes the broker seem to offer a request up to some version only, and lists what is sent."""
    send = AIOKafkaConnection.send

    def install(api_key, newest):
        sent = []

        def limited(connection, request, *given, **named):
            if api_key in connection._versions:
                connection._versions[api_key] = (0, newest)
                sent.append(request.prepare(connection._versions))
            return send(connection, request, *given, **named)

        monkeypatch.setattr(AIOKafkaConnection, "send", limited)
        return sent

    return install


def test_a_position_that_the_log_has_stays(read):
    assert read(Bookmark(2, EpochHistory(0))) == (b"c", [])


def test_a_check_that_fails_is_tried_again_before_anything_is_read(read, change_partition):
    answers = [(FENCED_LEADER_EPOCH, 0, -1, -1), (0, 0, 0, 1)]
    change_partition(OFFSET_FOR_LEADER_EPOCH, lambda *real: answers.pop(0) if answers else real)
    assert read(Bookmark(2, EpochHistory(0))) == (b"b", [(2, 1)])


def test_a_leader_that_cannot_place_an_epoch_is_read_on(read, change_partition):
    change_partition(OFFSET_FOR_LEADER_EPOCH, lambda *_: (0, 0, -1, -1))
    assert read(Bookmark(2, EpochHistory(0))) == (b"c", [])


def test_a_service_that_gives_no_epochs_is_read_on(read, change_partition):
    change_partition(METADATA, lambda *fields: (*fields[:3], -1, *fields[4:]))
    assert read(Bookmark(2, EpochHistory(7))) == (b"c", [])


@pytest.mark.parametrize(("api_key", "newest"), [(OFFSET_FOR_LEADER_EPOCH, 0), (METADATA, 5)])
def test_a_broker_that_lacks_a_request_is_read_on(read, offer, api_key, newest):
    offer(api_key, newest)
    assert read(Bookmark(2, EpochHistory(0))) == (b"c", [])


def test_an_older_fetch_also_names_the_leaders_epoch(read, offer):
    sent = offer(FETCH, 11)
    assert read() == (b"a", [])
    fetch = next(request for request in sent if request.API_KEY == FETCH)
    assert fetch.to_object()["topics"][0]["partitions"][0]["current_leader_epoch"] == 0


def test_a_leader_from_before_the_last_record_is_not_read(read):
    """Such a broker is cut off from the cluster, and its log may be any length."""
    with pytest.raises(TimeoutError):
        read(Bookmark(2, EpochHistory(7)), timeout_s=0.5)


def test_the_epoch_of_an_offset_from_another_cluster_is_ignored(read, three_records):
    options = three_records.client_options | {"group.id": three_records.name}
    offset = confluent_kafka.TopicPartition(three_records.input, 0, 2, "other/id", leader_epoch=7)
    with closing(confluent_kafka.Consumer(options)) as consumer:
        consumer.commit(offsets=[offset], asynchronous=False)
    assert read(group_id=three_records.name) == (b"c", [])
