"""A topic as a producer sees it: how much it takes at once, and which partition a key goes to."""

from murmurhash2 import murmurhash2

from rerank_worker.kafka.client.cluster import KAFKA_DEFAULT_MAX_BYTES, Topic

# A broker hangs up on a request over its limit. This is Azure Event Hubs', the lowest known.
MAX_REQUEST_BYTES = 1_046_528
_REQUEST_OVERHEAD, BATCH_OVERHEAD = 1024, 300  # room for ids, and for a topic's name
_KAFKA_HASH_SEED = 0x9747B28C


class Destination:
    """A topic to write to, with the size limits that the worker believes it has."""

    def __init__(self, topic: Topic) -> None:
        self.update(topic)

    def update(self, topic: Topic) -> None:
        """In place, since an outbox keeps order only among the records of one Destination."""
        self.topic = topic
        ceiling = topic.max_request_bytes or (2**31 if topic.max_bytes else MAX_REQUEST_BYTES)
        self.request_limit = min(ceiling, MAX_REQUEST_BYTES) - _REQUEST_OVERHEAD
        self.record_limit = min(
            topic.max_bytes or KAFKA_DEFAULT_MAX_BYTES,
            ceiling - _REQUEST_OVERHEAD - BATCH_OVERHEAD,
        )
        self.batch_limit = min(self.record_limit, self.request_limit - BATCH_OVERHEAD)

    def accepts(self, key: bytes | None) -> bool:
        return key is not None or not self.topic.compacted

    def partition_for(self, key: bytes | None, keyless: int) -> int:
        """As Kafka's Java producer chooses. Records with no key are placed by `keyless`."""
        spread = keyless if key is None else murmurhash2(key, _KAFKA_HASH_SEED) & 0x7FFFFFFF
        return spread % self.topic.partitions
