"""Sampling a topic on Apache Kafka."""

from rerank_worker.config.kafka import Kafka
from rerank_worker.kafka.client.loop import run_clients
from rerank_worker.kafka.tools.sample import latest_records
from rerank_worker.testing import Pipeline
from tests.integration.support import Admin
from tests.tuning.support import traffic


def test_the_sample_is_each_partitions_share_of_the_latest_records(apache_kafka):
    with Pipeline(apache_kafka) as pipeline:
        pipeline.send(*(b"a%02d" % n for n in range(30)), partition=0)
        pipeline.send(*(b"c%02d" % n for n in range(10)), partition=2)
        kafka = Kafka(bootstrap_servers=apache_kafka.bootstrap_servers)

        def values(limit, most_bytes=10**6):
            found = run_clients(latest_records(kafka, pipeline.input, limit, most_bytes))
            return [value for _, value in found]

        assert values(4) == [b"a27", b"a28", b"a29", b"c09"]
        assert len(values(1000)) == 40
        assert len(values(1000, most_bytes=24)) == 8


def test_tune_reads_a_topic_and_commits_nothing(apache_kafka, tmp_path):
    with Pipeline(apache_kafka) as pipeline:
        pipeline.send(*traffic())
        pipeline.send(b"broken", None, partition=1)
        flags = "--topic", pipeline.input, "--out", str(tmp_path), "--strategies", "mmr"
        done = pipeline.command("tune", *flags)
        assert done.returncode == 0, done.stderr
        assert "on 40 events from 34 users" in done.stdout
        assert f"{pipeline.input} partition 1 offset " in done.stderr
        admin = Admin(pipeline)  # the client must outlive its request
        groups = admin.client.list_consumer_groups().result().valid
        assert pipeline.name not in [group.group_id for group in groups]  # a commit makes one
