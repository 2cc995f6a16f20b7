"""A fetch that names topic ids and leader epochs, and keeps its batches away from aiokafka."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from uuid import UUID

from aiokafka import TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest

from rerank_worker.kafka.client import protocol
from rerank_worker.kafka.client.batches import AbortedTransaction, batch_spans
from rerank_worker.kafka.client.protocol import NOT_GIVEN, UpgradedRequest, Versions

_FENCED_LEADER_EPOCH = 74
_UNKNOWN_LEADER_EPOCH = 75
_UNKNOWN_TOPIC_ID = 100
_INCONSISTENT_TOPIC_ID = 103
_NO_SESSION = 0
_FIRST_VERSION_WITH_EPOCHS = 9


class RawBatches(NamedTuple):
    """What a fetch brought for one partition, still undecoded."""

    data: memoryview
    aborted: list[AbortedTransaction]


class Fetch(UpgradedRequest):
    """One fetch request, and afterwards the `batches` of its response.

    aiokafka fetches by name. From a topic that was deleted and made again it would go on at the
    old offset, and so skip records. A fetch by id gets an error instead (KIP-516).

    Only the partitions in `leader_epochs` are fetched, each from a leader with that epoch.

    Attributes:
        with_other_leader: The partitions whose leader, by the response, is not that one.
    """

    newer_version = protocol.FETCH_V13

    def __init__(
        self,
        request: FetchRequest,
        topic_ids: Mapping[str, UUID],
        leader_epochs: Mapping[TopicPartition, int],
    ) -> None:
        super().__init__(request)
        # Each topic's name with its (partition, offset, most bytes). aiokafka reads this too.
        self.topics: list[tuple[str, list[tuple[int, int, int]]]] = request.topics
        # The list changes in place, as the request is built from it.
        self.topics[:] = [
            (topic, wanted)
            for topic, partitions in self.topics
            if (wanted := [each for each in partitions if (topic, each[0]) in leader_epochs])
        ]
        self.batches: dict[TopicPartition, RawBatches] = {}
        self.has_unknown_topic = False
        self.with_other_leader: list[TopicPartition] = []
        self._topic_ids = topic_ids
        self._leader_epochs = leader_epochs

    def prepare(self, versions: Versions) -> Any:
        request = super().prepare(versions)
        if request.API_VERSION >= _FIRST_VERSION_WITH_EPOCHS:
            # In each of these versions, the epoch follows the partition's number.
            for (topic, _), (_, partitions) in zip(self.topics, request.topics, strict=True):
                partitions[:] = [
                    (number, self._leader_epochs[TopicPartition(topic, number)], *rest)
                    for number, _, *rest in partitions
                ]
        return request

    def upgrade(self, older: Any) -> Any:
        if not self._topic_ids:
            return older
        topics = [
            (self._topic_ids[topic], [_newer_partition(*fields) for fields in partitions])
            for topic, partitions in self.topics
        ]
        return self.newer_version(
            replica_id=older.replica_id,
            max_wait_ms=older.max_wait_time,
            min_bytes=older.min_bytes,
            max_bytes=older.max_bytes,
            isolation_level=older.isolation_level,
            session_id=_NO_SESSION,
            session_epoch=NOT_GIVEN,
            topics=topics,
            forgotten_topics=[],
            rack_id=older.rack_id,
        )

    def adapt(self, response: Any) -> None:
        """Moves the batches to `batches`, and leaves aiokafka the offsets and the errors."""
        names = {topic_id: name for name, topic_id in self._topic_ids.items()}
        topics = []
        for name_or_id, partitions in response.topics:
            topic = names.get(name_or_id, name_or_id)
            emptied = [self._take_batches(topic, fields) for fields in partitions]
            topics.append((topic, emptied))
        response.topics = topics

    def _take_batches(self, topic: str, fields: tuple[Any, ...]) -> tuple[Any, ...]:
        number, error, *details, data = fields
        if error in (_UNKNOWN_TOPIC_ID, _INCONSISTENT_TOPIC_ID):
            error = errors.UnknownTopicOrPartitionError.errno
            self.has_unknown_topic = True
        if error in (_FENCED_LEADER_EPOCH, _UNKNOWN_LEADER_EPOCH):
            # aiokafka does not know these errors, but it looks for the leader after this one.
            error = errors.NotLeaderForPartitionError.errno
        if error == errors.NotLeaderForPartitionError.errno:
            self.with_other_leader.append(TopicPartition(topic, number))
        # Part of a batch is fetched again. aiokafka would take it for too large, and skip a record.
        if not error and data and any(batch_spans(data)):
            # The only list among the details. Its place depends on the response's version.
            aborted = next((detail for detail in details if isinstance(detail, list)), [])
            self.batches[TopicPartition(topic, number)] = RawBatches(
                memoryview(data), list(map(AbortedTransaction._make, aborted))
            )
        return number, error, *details, b""


def offsets_of(request: FetchRequest) -> dict[TopicPartition, int]:
    """Returns the offset that each partition is fetched from."""
    return {
        TopicPartition(topic, number): offset
        for topic, partitions in request.topics
        for number, offset, _ in partitions
    }


def _newer_partition(number: int, offset: int, max_bytes: int) -> tuple[int, ...]:
    leader_epoch = last_fetched_epoch = log_start_offset = NOT_GIVEN
    return number, leader_epoch, offset, last_fetched_epoch, log_start_offset, max_bytes
