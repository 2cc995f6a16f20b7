"""Sends events through Kafka to a real worker process, and collects what it publishes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import orjson

from rerank_worker.config.kafka import Topics
from rerank_worker.demo.samples import Event
from rerank_worker.errors import RerankError
from rerank_worker.testing.children import child_group

CONFIG = Path(__file__).with_name("rerank.toml")
SLOW_START_S = 7  # with its kernels cached, the worker answers sooner than this
TIMEOUT_S = 600
TOPICS = Topics()


@dataclass(frozen=True)
class Answer:
    event: Event
    result: dict[str, Any]
    metric: dict[str, Any]


def rerank_through_kafka(
    address: str, events: list[Event], on_slow_start: Callable[[], None]
) -> list[Answer]:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

    client: dict[str, Any] = {"bootstrap.servers": address, "log_level": 0}
    with Producer(client) as producer:
        # The embedded broker makes a topic when a producer asks about it.
        topics = {name: producer.list_topics(name, 10).topics[name] for name in TOPICS.names}
        for event in events:
            producer.produce(TOPICS.inputs[0], orjson.dumps(event), event["user_id"])
        producer.flush(10)

    with closing(Consumer(client | {"group.id": "demo"})) as consumer, _worker(address) as check:
        consumer.assign(
            [
                TopicPartition(name, partition, OFFSET_BEGINNING)
                for name in (TOPICS.output, TOPICS.metrics)
                for partition in topics[name].partitions
            ]
        )
        received: dict[tuple[str | None, str], dict[str, Any]] = {}
        started, explained = time.monotonic(), False
        while len(received) < 2 * len(events):
            check()
            if message := consumer.poll(0.1):
                body = orjson.loads(message.value() or b"")
                if error := body.get("error"):
                    raise RerankError(f"the worker rejected a sample: {error['message']}")
                received[message.topic(), body["request_id"]] = body
            elif not explained and time.monotonic() - started > SLOW_START_S:
                on_slow_start()
                explained = True
    return [
        Answer(
            event,
            received[TOPICS.output, event["request_id"]],
            received[TOPICS.metrics, event["request_id"]],
        )
        for event in events
    ]


@contextmanager
def _worker(address: str) -> Iterator[Callable[[], None]]:
    """Runs the worker, and gives a function that raises once it has stopped or run out of time."""
    # Settings in the environment are meant for a real cluster.
    env = {key: value for key, value in os.environ.items() if not key.upper().startswith("RERANK_")}
    command = [sys.executable, "-P", "-m", "rerank_worker", "run", "--config", str(CONFIG)]
    command += ["--bootstrap-servers", address, "--log-level", "warning"]
    deadline = time.monotonic() + TIMEOUT_S
    with (
        TemporaryFile() as log,
        subprocess.Popen(
            command, env=env, stdout=log, stderr=log, process_group=child_group()
        ) as process,
    ):

        def check() -> None:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RerankError(f"the demo's worker gave no answer: {_last_line(log)}")

        try:
            yield check
        finally:
            process.kill()  # its broker goes next, so there is nothing worth draining


def _last_line(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2] or "it logged nothing"
