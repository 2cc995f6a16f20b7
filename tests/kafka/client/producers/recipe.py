"""The records that every producer is given, and that the worker must read back."""

import hashlib
from typing import NamedTuple

PRODUCERS = ("java", "librdkafka", "franz-go", "sarama")
CODECS = ("gzip", "snappy", "lz4", "zstd")
# By a batch's size, these are the number of its records and the bytes of filler in each.
SIZES = {"small": (3, 100), "large": (3, 1_200_000)}
FIRST_TIMESTAMP_MS = 1_700_000_000_000


class Written(NamedTuple):
    timestamp: int
    key: bytes
    value: bytes
    headers: list[tuple[str, bytes]]


def records(size):
    """Returns the records of one batch.

    Every value begins and ends with the same noise, and has only filler in between. So a batch
    compresses well, and a compressor that can look far back has a reason to.
    """
    count, filler_bytes = SIZES[size]
    noise = hashlib.shake_128(b"noise").digest(300)
    return [
        Written(
            timestamp=FIRST_TIMESTAMP_MS + number,
            key=b"key-%d" % number,
            value=noise + b"abc"[number : number + 1] * filler_bytes + noise,
            headers=[("origin", b"recipe")],
        )
        for number in range(count)
    ]
