"""Our consumer beside aiokafka's, on Apache Kafka.

When a check of the plain consumer fails, the workaround can go.
"""

import asyncio
import tracemalloc
from contextlib import asynccontextmanager
from uuid import uuid4

import pytest
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition, errors

from rerank_worker.kafka.client.patches import Consumer, TopicIds, fetcher
from rerank_worker.testing import Pipeline
from rerank_worker.testing.process import wait_for
from tests.kafka.support import event, patched

MIB = 2**20


def ours(**options):
    return Consumer(16 * MIB, TopicIds("", {}), **options)


@asynccontextmanager
async def reading(make_consumer, pipeline, partitions):
    address = pipeline.broker.bootstrap_servers
    options = {"auto_offset_reset": "earliest", "fetch_max_bytes": MIB, "fetch_max_wait_ms": 50}
    async with make_consumer(bootstrap_servers=address, **options) as consumer:
        consumer.assign([TopicPartition(pipeline.input, number) for number in range(partitions)])
        yield consumer


@pytest.fixture(scope="module")
def backlog(apache_kafka):
    """Twelve partitions, each with a record that fills one fetch."""
    with Pipeline(apache_kafka, partitions=12) as pipeline:
        for partition in range(12):
            pipeline.send(bytes(900_000), partition=partition)
        yield pipeline


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(fetcher, "MAX_FETCHED_BYTES", MIB)


@pytest.mark.parametrize(("make_consumer", "is_bounded"), [(AIOKafkaConsumer, False), (ours, True)])
def test_what_is_fetched_and_unread_is_bounded(backlog, little_room, make_consumer, is_bounded):
    async def hold():
        async with reading(make_consumer, backlog, 12) as consumer:
            await asyncio.sleep(5)
            held, _ = tracemalloc.get_traced_memory()
            records = [await consumer.getone() for _ in range(12)]
            assert sorted(record.partition for record in records) == list(range(12))
            return held

    tracemalloc.start()
    try:
        assert (asyncio.run(hold()) < 6 * MIB) == is_bounded
    finally:
        tracemalloc.stop()


def test_the_room_is_shared_among_all_busy_partitions(apache_kafka, monkeypatch):
    monkeypatch.setattr(fetcher, "MAX_FETCHED_BYTES", 3 * MIB)

    async def partitions_held():
        async with reading(ours, pipeline, 12) as consumer:
            await asyncio.sleep(3)
            # A poll with no timeout lets no fetch in, so these come from what is already held.
            return {source for _ in range(12) for source in await consumer.getmany(max_records=1)}

    with Pipeline(apache_kafka, partitions=12) as pipeline:
        for partition in list(range(12)) * 6:
            pipeline.send(bytes(200_000), partition=partition)
        assert len(asyncio.run(partitions_held())) == 12


def test_paused_partitions_give_up_their_room(backlog, little_room):
    async def read_one_at_a_time():
        async with reading(ours, backlog, 12) as consumer, asyncio.timeout(20):
            # The first partitions to be fetched take all the room.
            await asyncio.sleep(2)
            consumer.pause(*consumer.assignment())
            values = []
            for partition in consumer.assignment():
                consumer.resume(partition)
                values.append((await consumer.getone(partition)).value)
                consumer.pause(partition)
            return values

    assert asyncio.run(read_one_at_a_time()) == [bytes(900_000)] * 12


@pytest.mark.parametrize(("make_consumer", "turns"), [(AIOKafkaConsumer, 1), (ours, 2)])
def test_partitions_take_turns(pipeline, make_consumer, turns):
    for partition in (0, 1):
        pipeline.send(*[b"value"] * 20, partition=partition)

    async def poll():
        async with reading(make_consumer, pipeline, 2) as consumer:
            while None in map(consumer.highwater, consumer.assignment()):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            return {source for _ in range(4) for source in await consumer.getmany(max_records=1)}

    assert len(asyncio.run(poll())) == turns


@pytest.mark.parametrize(("make_consumer", "first"), [(AIOKafkaConsumer, b"b"), (ours, b"a")])
def test_a_fetch_with_only_part_of_a_batch_skips_nothing(
    pipeline, monkeypatch, make_consumer, first
):
    pipeline.send(b"a", b"b", partition=0)
    send = AIOKafkaClient.send

    async def cut_the_first_fetch(client, node_id, request, **options):
        response = await send(client, node_id, request, **options)
        if response.API_KEY == 1:
            monkeypatch.undo()
            ((_, partitions),) = response.topics
            *fields, data = partitions[0]
            partitions[0] = (*fields, data[:30])
        return response

    async def read():
        async with reading(make_consumer, pipeline, 1) as consumer:
            try:
                return await consumer.getone()
            except errors.RecordTooLargeError:
                return await consumer.getone()

    monkeypatch.setattr(AIOKafkaClient, "send", cut_the_first_fetch)
    assert asyncio.run(read()).value == first


def test_a_topic_id_that_the_broker_does_not_know_is_not_asked_for_in_a_tight_loop(
    pipeline, monkeypatch
):
    pipeline.send(b"of a later topic", partition=0)
    send = AIOKafkaClient.send
    sent = []

    async def count(client, node_id, request, **options):
        sent.append(request)
        return await send(client, node_id, request, **options)

    def of_a_deleted_topic(**options):
        return Consumer(MIB, TopicIds("", {pipeline.input: uuid4()}), **options)

    async def poll():
        async with reading(of_a_deleted_topic, pipeline, 1) as consumer:
            return await consumer.getmany(timeout_ms=1000)

    monkeypatch.setattr(AIOKafkaClient, "send", count)
    assert asyncio.run(poll()) == {}
    assert 2 <= len(sent) <= 15


@pytest.mark.parametrize(
    ("make_consumer", "takes_it_back"), [(AIOKafkaConsumer, True), (ours, False)]
)
def test_a_static_member_that_was_replaced_does_not_take_its_id_back(
    pipeline, make_consumer, takes_it_back
):
    pipeline.send(b"value")

    @asynccontextmanager
    async def member(heartbeat_interval_ms):
        async with make_consumer(
            bootstrap_servers=pipeline.broker.bootstrap_servers,
            group_id=pipeline.name,
            group_instance_id="same",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            session_timeout_ms=30_000,
            heartbeat_interval_ms=heartbeat_interval_ms,
        ) as consumer:
            consumer.subscribe([pipeline.input])
            await consumer.getone()
            yield consumer

    async def reads_again():
        async with asyncio.timeout(25), member(100) as first, member(29_000):
            # Nothing was committed, so a member that joins again gets the record again.
            while True:
                try:
                    if await first.getmany(timeout_ms=100):
                        return True
                except errors.KafkaError:
                    return False

    assert asyncio.run(reads_again()) == takes_it_back


NEVER_SERVES_OR_POLLS = patched("""
from rerank_worker.errors import Unavailable
from rerank_worker.kafka.worker import reader
from rerank_worker.service.handler import Handler
reader.MAX_QUEUE_BYTES = 1
handle_many = Handler.handle_many
def refuse(self, records, *rest):
    down = Unavailable("the registry does not answer")
    outcomes = zip(records, handle_many(self, records, *rest))
    return [down if b"waits" in record.value else outcome for record, outcome in outcomes]
Handler.handle_many = refuse
""")


def test_a_worker_whose_queue_is_full_still_hears_of_the_groups_errors(pipeline):
    pipeline.settings["kafka.group_instance_id"] = "same"
    first = pipeline.start_worker(program=NEVER_SERVES_OR_POLLS)
    pipeline.send(event("waits"))
    wait_for(lambda: first.logged("waiting to serve a record"), "its queue to fill")
    pipeline.start_worker()
    assert first.process.wait(15) == 1
