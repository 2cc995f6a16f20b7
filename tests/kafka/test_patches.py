"""Each patch beside plain aiokafka. When a check of the plain one fails, its patch can go."""

import struct
import subprocess
import sys

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from rerank_worker.kafka.client import patches
from rerank_worker.kafka.client.errors import StreamError


def batch(base_offset, values, header_name=b"name", codec=0):
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, 0, 2**20)
    for offset, value in enumerate(values):
        builder.append(offset, 1000, None, value, [("name", b"v")])
    data = builder.build().replace(b"name", header_name)
    struct.pack_into(">q", data, 0, base_offset)
    struct.pack_into(">I", data, 17, calc_crc32c(bytes(data[21:])))
    return bytes(data)


def read(data):
    source, batches = TopicPartition("topic", 4), patches._Batches(data)
    return patches._PartitionRecords(source, batches, [], 0, None, None, True, 1)


def read_plainly(data):
    """As a host's own consumer would, after the patches have been imported."""
    source, batches = TopicPartition("topic", 4), fetcher.MemoryRecords(data)
    return list(fetcher.PartitionRecords(source, batches, [], 0, None, None, True, 1))


def test_whole_batches_are_read_and_a_partial_one_is_left():
    data = batch(0, [b"a", None]) + batch(7, [b"c" * 100_000]) + batch(8, [b"d"])[:-1]
    found = [(record.offset, record.value) for record in read(data)]
    assert found == [(0, b"a"), (1, None), (7, b"c" * 100_000)]


def test_a_fetch_that_decompresses_hugely_is_read_in_part():
    zstd = 4
    data = b"".join(batch(n, [bytes(20 * 2**20)], codec=zstd) for n in range(5))
    assert len(read_plainly(data)) == 5
    records = read(data)
    assert [record.offset for record in records] == [0, 1]
    assert records.next_fetch_offset == 2


def test_a_flipped_bit_is_caught_and_reported_by_offset():
    data = batch(0, [b"a"]) + batch(1, [b"value"]).replace(b"value", b"valud")
    with pytest.raises(errors.CorruptRecordException) as plain:
        read_plainly(data)
    assert "offset" not in str(plain.value)
    records = read(data)
    assert next(records).value == b"a"
    with pytest.raises(StreamError, match="topic partition 4 at offset 1"):
        next(records)


def test_a_header_name_that_is_not_utf8_costs_no_record():
    data = batch(0, [b"a", b"b"], b"n\xffme") + batch(2, [b"c"])
    with pytest.raises(UnicodeDecodeError):
        read_plainly(data)
    records = list(read(data))
    assert [record.value for record in records] == [b"a", b"b", b"c"]
    assert records[0].headers == (("n\ufffdme", b"v"),)


def test_a_transaction_marker_that_compaction_emptied_is_passed():
    marker = bytearray(batch(0, []))
    struct.pack_into(">h", marker, 21, 0x30)  # transactional, control
    struct.pack_into(">I", marker, 17, calc_crc32c(bytes(marker[21:])))
    data = bytes(marker) + batch(1, [b"a"])
    with pytest.raises(errors.KafkaError, match="did not contain any records"):
        read_plainly(data)
    assert [record.value for record in read(data)] == [b"a"]


SNAPSHOT = """
import importlib, pkgutil, sys, aiokafka, aiokafka.admin
def snapshot():
    modules = [module for name, module in sys.modules.items() if name.startswith("aiokafka")]
    classes = [each for m in modules for each in vars(m).values() if isinstance(each, type)]
    return {(owner, name): id(it) for owner in modules + classes
            for name, it in vars(owner).items()}
before = snapshot()
import rerank_worker.kafka as ours
for module in pkgutil.walk_packages(ours.__path__, "rerank_worker.kafka."):
    importlib.import_module(module.name)
after = snapshot()
print([key for key in before if "aiokafka" in repr(key[0]) and before[key] != after[key]])
"""


def test_importing_the_kafka_code_changes_nothing_in_aiokafka():
    assert subprocess.check_output([sys.executable, "-c", SNAPSHOT], text=True) == "[]\n"
