"""The worker's reading of fetched batches, on batches that aiokafka's writer made."""

import struct

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

import rerank_worker.kafka.client.batches  # noqa: F401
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
    source, batches = TopicPartition("topic", 4), fetcher.MemoryRecords(data)
    return fetcher.PartitionRecords(source, batches, [], 0, None, None, True, 1)


def test_whole_batches_are_read_and_a_partial_one_is_left():
    data = batch(0, [b"a", None]) + batch(7, [b"c" * 100_000]) + batch(8, [b"d"])[:-1]
    found = [(record.offset, record.value) for record in read(data)]
    assert found == [(0, b"a"), (1, None), (7, b"c" * 100_000)]


def test_a_fetch_that_decompresses_hugely_is_read_in_part():
    zstd = 4
    records = read(b"".join(batch(n, [bytes(20 * 2**20)], codec=zstd) for n in range(5)))
    assert [record.offset for record in records] == [0, 1]
    assert records.next_fetch_offset == 2


def test_a_flipped_bit_is_caught_and_reported_by_offset():
    records = read(batch(0, [b"a"]) + batch(1, [b"value"]).replace(b"value", b"valud"))
    assert next(records).value == b"a"
    with pytest.raises(StreamError, match="topic partition 4 at offset 1"):
        next(records)


def test_a_header_name_that_is_not_utf8_costs_no_record():
    records = list(read(batch(0, [b"a", b"b"], b"n\xffme") + batch(2, [b"c"])))
    assert [record.value for record in records] == [b"a", b"b", b"c"]
    assert records[0].headers == (("n\ufffdme", b"v"),)
