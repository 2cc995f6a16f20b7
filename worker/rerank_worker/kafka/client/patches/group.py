"""Requests to a group's coordinator, in newer versions than aiokafka sends."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from aiokafka import TopicPartition, errors
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest

from rerank_worker.kafka.client import protocol
from rerank_worker.kafka.client.protocol import NOT_GIVEN, UpgradedRequest

_UNSTABLE_OFFSET_COMMIT = 88
# aiokafka gives up on each error on the left, though it recovers from its like on the right.
_RECOVERABLE_AS = {
    _UNSTABLE_OFFSET_COMMIT: errors.CoordinatorLoadInProgressError.errno,
    errors.CoordinatorNotAvailableError.errno: errors.NotCoordinatorError.errno,
}


@dataclass(frozen=True)
class TopicIds:
    """The ids of a consumer's topics, which tell them from others that had the same names.

    Kafka commits offsets by name, so a commit can land on a topic that was made after its records
    were read. Each commit therefore carries a label with its topic's id.
    """

    cluster_id: str
    by_name: Mapping[str, UUID]

    def label(self, topic: str) -> str:
        """Returns the metadata to commit with an offset of `topic`."""
        if topic not in self.by_name:
            return ""
        return f"{self.cluster_id}/{self.by_name[topic]}"

    def is_of_deleted_topic(self, topic: str, label: str | None) -> bool:
        """Returns whether an offset with `label` was committed for an earlier topic of this name.

        An offset that was mirrored from another cluster, or set by hand, is taken on trust.
        """
        if topic not in self.by_name or not label:
            return False
        return label.startswith(f"{self.cluster_id}/") and label != self.label(topic)


class Label(str):
    """The metadata of an offset to commit, which also holds the offset's leader epoch.

    aiokafka has no place for an epoch, but it hands the metadata to its requests untouched.
    """

    leader_epoch: int

    def __new__(cls, text: str, leader_epoch: int) -> Self:
        label = super().__new__(cls, text)
        label.leader_epoch = leader_epoch
        return label


class StableOffsetFetch(UpgradedRequest):
    """Asks for committed offsets that no open transaction is about to change (KIP-447).

    aiokafka would take the offset from before that transaction, and serve its records again.

    Attributes:
        epochs: Each offset in the response, with the leader epoch that aiokafka would drop.
    """

    newer_version = protocol.OFFSET_FETCH_V7

    def __init__(self, request: OffsetFetchRequest, topic_ids: TopicIds) -> None:
        super().__init__(request)
        self.epochs: dict[TopicPartition, tuple[int, int]] = {}
        self._topic_ids = topic_ids

    def upgrade(self, older: Any) -> Any:
        return self.newer_version(group=older.consumer_group, topics=older.topics, stable=True)

    def adapt(self, response: Any) -> None:
        # aiokafka overlooks an error for the whole group, so it finds no offsets and starts over.
        if group_error := getattr(response, "error_code", 0):
            response.topics = [
                (topic, [(number, NOT_GIVEN, "", group_error) for number in partitions])
                for topic, partitions in self.older.topics
            ]
        response.topics = [
            (topic, [self._adapt_partition(topic, fields) for fields in partitions])
            for topic, partitions in response.topics
        ]

    def _adapt_partition(self, topic: str, fields: tuple[Any, ...]) -> tuple[Any, ...]:
        number, offset, *leader_epoch, label, error = fields
        # The epoch of an offset with any other label may be that of another cluster's log.
        is_ours = bool(leader_epoch) and label == self._topic_ids.label(topic)
        epoch = leader_epoch[0] if is_ours else NOT_GIVEN
        self.epochs[TopicPartition(topic, number)] = offset, epoch
        if self._topic_ids.is_of_deleted_topic(topic, label):
            offset = NOT_GIVEN
        return number, offset, label, _RECOVERABLE_AS.get(error, error)


class StaticHeartbeat(UpgradedRequest):
    """A heartbeat that names the static member (KIP-345).

    Without the name, a member whose id another has taken is told only that it is unknown. It
    would join again and take the id back, and the two would push each other out for ever.
    """

    newer_version = protocol.HEARTBEAT_V4

    def __init__(self, request: HeartbeatRequest, instance_id: str) -> None:
        super().__init__(request)
        self._instance_id = instance_id

    def upgrade(self, older: Any) -> Any:
        return self.newer_version(
            group=older.group,
            generation_id=older.generation_id,
            member_id=older.member_id,
            instance_id=self._instance_id,
        )


class Commit(UpgradedRequest):
    """A commit with leader epochs, by which the next reader finds a truncation (KIP-320).

    It also names a static member, for the same reason as `StaticHeartbeat`.
    """

    newer_version = protocol.OFFSET_COMMIT_V8

    def __init__(self, request: OffsetCommitRequest, instance_id: str | None) -> None:
        super().__init__(request)
        self._instance_id = instance_id

    def upgrade(self, older: Any) -> Any:
        return self.newer_version(
            group=older.consumer_group,
            generation_id=older.consumer_group_generation_id,
            member_id=older.consumer_id,
            instance_id=self._instance_id,
            topics=_with_epochs(older.topics),
        )


class TransactionalCommit(UpgradedRequest):
    """A transaction's offsets with leader epochs, for the same reason as `Commit`."""

    newer_version = protocol.TXN_OFFSET_COMMIT_V3

    def upgrade(self, older: Any) -> Any:
        return self.newer_version(
            transactional_id=older.transactional_id,
            group=older.group_id,
            producer_id=older.producer_id,
            producer_epoch=older.producer_epoch,
            generation_id=NOT_GIVEN,
            member_id="",
            instance_id=None,
            topics=_with_epochs(older.topics),
        )


def _with_epochs(topics: list[tuple[str, list[tuple[int, int, str]]]]) -> list[Any]:
    """Returns a commit's topics, with each label's epoch as a field of its own."""
    return [
        (topic, [(number, offset, _epoch_of(label), label) for number, offset, label in partitions])
        for topic, partitions in topics
    ]


def _epoch_of(label: str) -> int:
    return label.leader_epoch if isinstance(label, Label) else NOT_GIVEN
