"""Checking that a leader's log still has the records that a consumer read (KIP-320).

aiokafka ignores leader epochs, so it goes on at its old offset in a log that was truncated. Here
each fetch names the epoch of the leader that its position was checked with. A later leader refuses
that fetch, and the position is then checked again.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from aiokafka import TopicPartition

from rerank_worker.kafka.client.epochs import EpochEnd, EpochHistory, Truncation
from rerank_worker.kafka.client.patches.client import Client
from rerank_worker.kafka.client.patches.leaders import (
    EpochQuestion,
    Leader,
    find_epoch_ends,
    find_leaders,
)
from rerank_worker.kafka.client.protocol import NOT_GIVEN

RETRY_S = 0.1


class Bookmark(NamedTuple):
    """An offset at which to go on reading, and the epochs of what was read before it."""

    offset: int
    history: EpochHistory


@dataclass
class Reading:
    """One partition's reading, since the consumer last moved its position.

    Attributes:
        leader_epoch: The epoch to name in fetches, or None until the position has been checked.
        check_at: The `time.monotonic` before which no check is tried.
    """

    history: EpochHistory
    leader_epoch: int | None = None
    check_at: float = 0


class Rewind(NamedTuple):
    """A truncation that a check has found, and that the consumer has yet to act on."""

    truncation: Truncation
    reading: Reading
    leaders_end: EpochEnd


class Positions:
    """The epochs behind a consumer's positions, and the checks of those positions.

    Only the topics in `topic_ids` are checked. Epochs start again in a topic that is made again,
    which without an id would look like a truncation.

    Attributes:
        bookmarks: Where readings may begin, such as at the group's committed offsets.
        readings: The partitions that are being read.
    """

    def __init__(self, topic_ids: Mapping[str, UUID]) -> None:
        self.bookmarks: dict[TopicPartition, Bookmark] = {}
        self.readings: dict[TopicPartition, Reading] = {}
        self._topic_ids = topic_ids

    def reading_at(self, source: TopicPartition, position: int) -> Reading:
        """Returns a partition's reading. A new one has the history of a bookmark at `position`."""
        if source not in self.readings:
            bookmark = self.bookmarks.pop(source, None)
            if bookmark is None or bookmark.offset != position:
                bookmark = Bookmark(position, EpochHistory())
            leader_epoch = None if source.topic in self._topic_ids else NOT_GIVEN
            self.readings[source] = Reading(bookmark.history, leader_epoch)
        return self.readings[source]

    def end_reading(self, source: TopicPartition) -> None:
        """Forgets a partition's epochs, which say nothing of a position that has been moved."""
        self.readings.pop(source, None)

    def check_again(self, source: TopicPartition) -> None:
        """Stops a partition's fetches until its position is checked, which is tried shortly."""
        reading = self.readings.get(source)
        if reading and source.topic in self._topic_ids:
            reading.leader_epoch = None
            reading.check_at = time.monotonic() + RETRY_S

    def epoch_before(self, source: TopicPartition, offset: int) -> int:
        """Returns the epoch of the last record read before `offset`, or `NOT_GIVEN`."""
        reading = self.readings.get(source)
        return reading.history.epoch_before(offset) if reading else NOT_GIVEN

    async def check(
        self, client: Client, node_id: int, offsets: Mapping[TopicPartition, int]
    ) -> list[Rewind]:
        """Checks positions with the broker that is taken to lead their partitions.

        A reading that passes gets its `leader_epoch`, and one that is truncated is returned. Any
        other is left to be checked again.
        """
        readings = {source: self.readings[source] for source in offsets}
        for source in offsets:
            self.check_again(source)
        leaders = await find_leaders(client, node_id, {source.topic for source in offsets})

        questions = {}
        for source, reading in readings.items():
            leader = leaders.get(source)
            epoch = reading.history.epoch_before(offsets[source])
            if leader is None or not self._can_answer(leader, node_id, source, epoch):
                client.force_metadata_update()
            elif leader.epoch == NOT_GIVEN:
                reading.leader_epoch = NOT_GIVEN
            elif epoch == NOT_GIVEN:
                # Nothing can be checked yet. But whatever came before is of this epoch at most.
                reading.history.first_epoch = leader.epoch
                reading.leader_epoch = leader.epoch
            else:
                questions[source] = EpochQuestion(leader.epoch, epoch)

        rewinds = []
        for source, end in (await find_epoch_ends(client, node_id, questions)).items():
            reading = readings[source]
            position = offsets[source]
            shared = position if NOT_GIVEN in end else reading.history.shared_up_to(position, end)
            if shared == position:
                reading.leader_epoch = questions[source].leader_epoch
            else:
                rewinds.append(Rewind(Truncation(source, position, shared), reading, end))
        return rewinds

    def _can_answer(self, leader: Leader, node_id: int, source: TopicPartition, epoch: int) -> bool:
        """Returns whether the broker leads the very log in which `epoch` was read."""
        if leader.epoch == NOT_GIVEN:
            return True
        if leader.node_id != node_id:
            return False
        if epoch == NOT_GIVEN:
            return True
        # A broker that is cut off from the cluster goes on believing that it leads.
        return leader.topic_id == self._topic_ids[source.topic] and leader.epoch >= epoch
