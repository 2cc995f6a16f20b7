"""Events, and ways to look at and change a cluster through librdkafka."""

import functools
import signal
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager

import orjson
import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from rerank_worker.testing import BrokerUnavailable, LocalCluster
from rerank_worker.testing.local import QUICK_START
from rerank_worker.testing.process import wait_for

GUARANTEES = ["at_least_once", "exactly_once"]


def event(request_id, **fields):
    """Score order is A, C, D. C is just like A, so the diversified list is A, D."""
    return {
        "request_id": str(request_id),
        "k": 2,
        "candidates": [
            {"id": "A", "score": 0.95, "categories": ["electronics", "phones"]},
            {"id": "C", "score": 0.88, "categories": ["electronics", "phones"]},
            {"id": "D", "score": 0.85, "categories": ["clothes"]},
        ],
        **fields,
    }


def request_ids(records):
    return [record.json["request_id"] for record in records]


def item_ids(result):
    return [item["id"] for item in result["items"]]


def header(record, name):
    return dict(record.headers)[name].decode()


def the_one_message(result, exit_code=1):
    assert result.returncode == exit_code, result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line


def cluster_or_skip(**options):
    """A cluster of the test's own, which needs Java and Maven."""
    try:
        return LocalCluster(java_options=QUICK_START, **options)
    except BrokerUnavailable as reason:
        pytest.skip(str(reason))


def patched(code):
    """A worker program that runs `code` first."""
    return [sys.executable, "-c", f"{code}\nfrom rerank_worker.cli import main\nmain()"]


def http_get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(f"http://127.0.0.1:{port}{path}", timeout=10)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def probe(worker, path):
    """For a worker with `http.port` set to 0."""
    return http_get(worker.logged("starting")[0]["http_port"], path)


@contextmanager
def frozen(worker):
    """As if it were busy, it sees nothing of what happens meanwhile."""
    worker.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        worker.process.send_signal(signal.SIGCONT)


def send_afresh(pipeline, events, **options):
    """By a producer that knows nothing of what the input used to be."""
    with Producer(pipeline.client_options) as producer:
        for each in events:
            producer.produce(pipeline.input, orjson.dumps(each), **options)
        assert not producer.flush(30)


def only(futures):
    (future,) = futures.values()
    return future.result()


def retried(method):
    """Just after a broker's death, librdkafka's admin calls can fail."""

    @functools.wraps(method)
    def call(admin, *arguments):
        for _ in range(5):
            try:
                return method(admin, *arguments)
            except KafkaException:
                time.sleep(1)
                admin.connect()
        return method(admin, *arguments)

    return call


class Admin:
    def __init__(self, pipeline):
        self._pipeline = pipeline
        self.connect()

    def connect(self):
        self.client = AdminClient(self._pipeline.client_options | {"socket.timeout.ms": 10_000})

    @retried
    def topics(self):
        return self.client.list_topics(timeout=10).topics

    def partitions(self, topic):
        """Empty for a topic that does not exist."""
        found = self.topics().get(topic)
        return found.partitions if found else {}

    def in_sync_counts(self):
        """The different numbers of in-sync replicas that the cluster's partitions have."""
        topics = self.topics().values()
        return {len(each.isrs) for topic in topics for each in topic.partitions.values()}

    def create(self, topic, partitions=1, replicas=None, **config):
        """`replicas` are the nodes that hold every partition, and the first of them leads."""
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        placement = {"replica_assignment": [replicas] * partitions} if replicas else {}
        only(self.client.create_topics([NewTopic(topic, partitions, config=config, **placement)]))
        wait_for(lambda: self.partitions(topic), f"{topic} to appear")

    def delete(self, topic):
        only(self.client.delete_topics([topic]))
        wait_for(lambda: not self.partitions(topic), f"{topic} to go")

    def make_again(self, topic, partitions=1, **config):
        self.delete(topic)
        self.create(topic, partitions, **config)

    def grow(self, topic, partitions):
        only(self.client.create_partitions([NewPartitions(topic, partitions)]))
        wait_for(lambda: len(self.partitions(topic)) == partitions, f"{topic} to grow")

    def config(self, topic, name):
        return only(self.client.describe_configs([ConfigResource("topic", topic)]))[name].value

    @retried
    def configure(self, topic, name, value):
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        only(self.client.incremental_alter_configs([resource]))
        wait_for(lambda: self.config(topic, name) == str(value), f"{name} to change")

    @retried
    def committed(self):
        # Not list_consumer_group_offsets, which crashes the process when a broker that has just
        # started answers NOT_COORDINATOR: https://github.com/confluentinc/librdkafka/issues/5040
        topic = self._pipeline.input
        group = {"group.id": self._pipeline.name}
        wanted = [TopicPartition(topic, number) for number in self.partitions(topic)]
        with closing(Consumer(self._pipeline.client_options | group)) as consumer:
            found = consumer.committed(wanted, timeout=10)
        return {each.partition: each.offset for each in found if each.offset > 0}

    @retried
    def input_ends(self):
        topic = self._pipeline.input
        wanted = {TopicPartition(topic, n): OffsetSpec.latest() for n in self.partitions(topic)}
        ends = {p.partition: f.result().offset for p, f in self.client.list_offsets(wanted).items()}
        return {partition: end for partition, end in ends.items() if end > 0}

    def wait_until_committed(self, timeout_s=60):
        wait_for(lambda: self.committed() == self.input_ends(), "all to be committed", timeout_s)
