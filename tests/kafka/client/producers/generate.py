"""Makes the files in `batches` again, by sending the recipe through a real broker.

With Go, Java and Maven installed, run `python -m tests.kafka.client.producers.generate`.

Java's producer is of the broker's release, librdkafka is that of confluent-kafka, and go/go.mod
names the other two. Each file is a batch as the broker stored it. It is gzipped once more, because
snappy cannot shrink anything to less than a twentieth.
"""

import base64
import gzip
import shutil
import subprocess
import tempfile
from itertools import product
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from rerank_worker.testing.jars import kafka_jars
from rerank_worker.testing.local import QUICK_START, LocalCluster
from tests.kafka.client.producers import recipe

HERE = Path(__file__).parent
MAX_BYTES = 16 * 2**20


def build_go_program(scratch):
    """Builds in a copy of the folder, so that Go adds no files to the repository."""
    folder = shutil.copytree(HERE / "go", scratch / "go")
    subprocess.run(["go", "build", "-mod=mod", "-o", "produce"], cwd=folder, check=True)
    return folder / "produce"


def as_line(record):
    """Returns a record as the programs read it: timestamp, key, base64 value and one header."""
    ((name, header),) = record.headers
    value = base64.b64encode(record.value)
    return b"%d %s %s %s %s\n" % (record.timestamp, record.key, value, name.encode(), header)


def send_with_librdkafka(address, topic, codec, records):
    settings = {
        "bootstrap.servers": address,
        "compression.type": codec,
        "batch.size": MAX_BYTES,
        "message.max.bytes": MAX_BYTES,
        "linger.ms": 10_000,
    }
    producer = Producer(settings)
    producer.list_topics(topic, timeout=30)
    for record in records:
        producer.produce(topic, **record._asdict())
    assert producer.flush(30) == 0


def send(producer, go_program, address, topic, codec, records):
    if producer == "librdkafka":
        send_with_librdkafka(address, topic, codec, records)
        return
    if producer == "java":
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        options = [*QUICK_START, quiet, "--enable-native-access=ALL-UNNAMED"]
        program = ["java", *options, "-cp", f"{kafka_jars()}/*", HERE / "Produce.java"]
    else:
        program = [go_program, producer]
    lines = b"".join(map(as_line, records))
    subprocess.run([*program, address, topic, codec], input=lines, check=True, timeout=120)


def main():
    cases = {
        "-".join(case): case for case in product(recipe.PRODUCERS, recipe.CODECS, recipe.SIZES)
    }
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        go_program = build_go_program(scratch)
        # The recipe's timestamps are long past, so the broker must keep records for ever.
        properties = {"message.max.bytes": MAX_BYTES, "log.retention.ms": -1}
        with LocalCluster(properties=properties, java_options=QUICK_START) as cluster:
            admin = AdminClient({"bootstrap.servers": cluster.address()})
            for created in admin.create_topics([NewTopic(topic, 1) for topic in cases]).values():
                created.result()
            for topic, (producer, codec, size) in cases.items():
                send(producer, go_program, cluster.address(), topic, codec, recipe.records(size))
                (segment,) = cluster.data_folder().glob(f"{topic}-0/*.log")
                packed = gzip.compress(segment.read_bytes(), mtime=0)
                (HERE / "batches" / f"{topic}.gz").write_bytes(packed)


if __name__ == "__main__":
    main()
