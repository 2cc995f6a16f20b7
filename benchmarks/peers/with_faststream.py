"""FastStream on aiokafka, pydantic and pyversity."""

import uvloop
from faststream import AckPolicy, FastStream
from faststream.kafka import KafkaBroker
from faststream.kafka.annotations import KafkaMessage

from benchmarks.peers.options import AIOKAFKA_CONSUMER, AIOKAFKA_PRODUCER, Options
from benchmarks.peers.reranking import Reranker


async def leave_as_bytes(message: KafkaMessage) -> None:
    """FastStream would otherwise parse each record with the standard library's `json`."""


async def serve(options: Options) -> None:
    broker = KafkaBroker(options.bootstrap_servers, logger=None, **AIOKAFKA_PRODUCER)
    rerank = Reranker(options.task)

    async def handle(message: KafkaMessage) -> None:
        deliveries = [
            await broker.publish(
                rerank(record.value), options.output, key=record.key, no_confirm=True
            )
            for record in message.raw_message
        ]
        for delivery in deliveries:
            await delivery

    subscribe = broker.subscriber(
        options.input,
        group_id=options.group,
        batch=True,
        batch_timeout_ms=60_000,  # a batch comes at once, but after an empty one it sleeps as long
        ack_policy=AckPolicy.ACK,
        decoder=leave_as_bytes,
        **AIOKAFKA_CONSUMER,
    )
    subscribe(handle)
    await FastStream(broker, logger=None).run()


if __name__ == "__main__":
    uvloop.run(serve(Options.from_argv()))
