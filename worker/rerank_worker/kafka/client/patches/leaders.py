"""The two questions about epochs that a consumer asks of a partition's leader."""

import logging
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple
from uuid import UUID

from aiokafka import TopicPartition, errors

from rerank_worker.kafka.client import protocol
from rerank_worker.kafka.client.epochs import EpochEnd
from rerank_worker.kafka.client.patches.client import Client
from rerank_worker.kafka.client.protocol import NOT_GIVEN, MetadataWithIds, Versions

# A broker says this of an epoch that it cannot place.
UNKNOWN_END = EpochEnd(NOT_GIVEN, NOT_GIVEN)

log = logging.getLogger("aiokafka")


class Leader(NamedTuple):
    """A partition's leader. Its `epoch` is `NOT_GIVEN` if the broker does not say."""

    node_id: int
    epoch: int
    topic_id: UUID | None


class EpochQuestion(NamedTuple):
    """Asks the leader whose epoch is `leader_epoch` where `epoch` ends in its log."""

    leader_epoch: int
    epoch: int


async def find_leaders(
    client: Client, node_id: int, topics: Collection[str]
) -> dict[TopicPartition, Leader]:
    """Returns the leaders of the topics' partitions, as one broker knows them."""
    response = await client.send(node_id, MetadataWithIds(list(topics)))
    return {
        TopicPartition(topic["topic"], partition["partition"]): Leader(
            partition["leader"], partition.get("leader_epoch", NOT_GIVEN), topic.get("id")
        )
        for topic in response.to_object()["topics"]
        for partition in topic["partitions"]
    }


async def find_epoch_ends(
    client: Client, node_id: int, questions: Mapping[TopicPartition, EpochQuestion]
) -> dict[TopicPartition, EpochEnd]:
    """Returns a leader's answers. A partition for which it gives an error is left out."""
    if not questions:
        return {}
    try:
        response = await client.send(node_id, _OffsetForLeaderEpoch(questions))
    except errors.IncompatibleBrokerVersion:
        return dict.fromkeys(questions, UNKNOWN_END)
    ends = {}
    for topic, partitions in response.topics:
        for error, number, epoch, end in partitions:
            if error:
                log.warning("Cannot check the position in %s-%s: error %s", topic, number, error)
            else:
                ends[TopicPartition(topic, number)] = EpochEnd(epoch, end)
    return ends


class _OffsetForLeaderEpoch:
    """A request of which aiokafka has no version."""

    def __init__(self, questions: Mapping[TopicPartition, EpochQuestion]) -> None:
        self._questions = questions

    def prepare(self, versions: Versions) -> Any:
        """Returns what to send to a broker that offers `versions`. aiokafka calls this."""
        request = protocol.OFFSET_FOR_LEADER_EPOCH_V4
        if not protocol.is_offered(request, versions):
            raise errors.IncompatibleBrokerVersion
        topics: dict[str, list[tuple[int, ...]]] = {}
        for source, question in self._questions.items():
            topics.setdefault(source.topic, []).append((source.partition, *question))
        return request(replica_id=NOT_GIVEN, topics=list(topics.items()))
