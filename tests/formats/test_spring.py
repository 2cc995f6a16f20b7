"""Spring for Apache Kafka's own request and reply, with its stock JSON serializers."""

import shutil
import subprocess
from pathlib import Path

import pytest

from rerank_worker.testing import Pipeline

SOURCES = Path(__file__).with_name("spring")


@pytest.mark.skipif(not shutil.which("mvn") or not shutil.which("javac"), reason="needs a JDK")
def test_a_replying_kafka_template_gets_lists_and_refusals(apache_kafka, tmp_path):
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
    fetch = ["mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=libs"]
    with Pipeline(apache_kafka) as pipeline:
        pipeline.start_worker(wait=False)
        subprocess.run(fetch, cwd=tmp_path, check=True, timeout=300)
        pipeline.workers[0].wait_until_ready()
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", "libs/*", "Caller.java"]
        arguments = [apache_kafka.bootstrap_servers, pipeline.input, pipeline.replies]
        caller = subprocess.run(
            [*java, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=180
        )
        assert caller.stdout.splitlines() == ["[A, D]", "invalid_event"], caller.stderr
        assert all("__TypeId__" in dict(each.headers) for each in pipeline.read(pipeline.input))
