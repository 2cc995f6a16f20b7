"""Batches that real producers made are read as they were written."""

import gzip
import struct
from pathlib import Path

import pytest

from rerank_worker.kafka.client import compression
from rerank_worker.kafka.client.batches import UnreadableBatch
from tests.kafka.client.producers import recipe
from tests.kafka.client.test_batches import read

BATCHES = Path(recipe.__file__).with_name("batches")


def stored(producer, codec, size):
    return gzip.decompress((BATCHES / f"{producer}-{codec}-{size}.gz").read_bytes())


@pytest.mark.parametrize("size", recipe.SIZES)
@pytest.mark.parametrize("codec", recipe.CODECS)
@pytest.mark.parametrize("producer", recipe.PRODUCERS)
def test_every_codec_of_every_producer_is_read(producer, codec, size):
    data = stored(producer, codec, size)
    # The file must be one batch in that codec. A producer may split, or decline to compress.
    length, attributes = struct.unpack_from(">8xi9xh", data)
    assert length == len(data) - 12
    assert attributes & 7 == recipe.CODECS.index(codec) + 1

    found = [(each.timestamp, each.key, each.value, each.headers) for each in read(data)]
    assert found == recipe.records(size)


def test_the_snappy_batch_from_franz_go_does_refer_far_back(monkeypatch):
    """This shows that the recipe is hard enough: a reader with a short memory fails on it."""
    monkeypatch.setattr(compression, "_MAX_WHOLE_SNAPPY_BYTES", 0)
    with pytest.raises(UnreadableBatch):
        list(read(stored("franz-go", "snappy", "large")))
