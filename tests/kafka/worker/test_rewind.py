"""What a session forgets at a truncation, so that no lost record's offset is committed after it."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from rerank_worker.config import Settings
from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.outbox import Outbox
from rerank_worker.kafka.client.patches import Producer
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.worker.delivery import AtLeastOnce
from rerank_worker.kafka.worker.reader import Reader

CUT = TopicPartition("input", 0)
WHOLE = TopicPartition("input", 1)


def test_queued_records_are_dropped_from_where_the_logs_diverge():
    async def serve_the_rest():
        reader = Reader(Settings(), [], on_truncation=print)
        for source in CUT, WHOLE:
            records = [Record(*source, offset, None, None, b"", []) for offset in range(4)]
            reader._enqueue(source, records, is_behind=False)
        reader.drop_from(CUT, 2)
        served = []
        while queue := reader.next_turn():
            served.append((queue.source.partition, queue.records[0].offset))
            reader.mark_served(queue)
        await reader.consumer.stop()
        return sorted(served), reader.is_empty

    assert asyncio.run(serve_the_rest()) == ([(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (1, 3)], True)


@pytest.mark.parametrize("stage", ["pending", "in flight", "acknowledged"])
def test_an_offset_past_the_divergence_is_not_committed(monkeypatch, stage):
    commits = []

    async def commit(offsets):
        commits.append(offsets)

    async def start(_producer):
        """There is no broker to connect to."""

    async def deliver_and_commit():
        def reach(reached):
            if reached == stage:
                delivery.rewind(CUT, 3)

        async def deliver(*_):
            reach("in flight")

        monkeypatch.setattr(Outbox, "deliver", deliver)
        consumer = SimpleNamespace(commit=commit, to_commit=dict)
        delivery = AtLeastOnce(Kafka(), consumer, on_sent=lambda *_: reach("acknowledged"))
        delivery.pending.offsets = {CUT: 7, WHOLE: 7}
        reach("pending")
        delivery.close()
        await delivery.run()

    monkeypatch.setattr(Producer, "start", start)
    asyncio.run(deliver_and_commit())
    assert commits == [{CUT: 3, WHOLE: 7}]
