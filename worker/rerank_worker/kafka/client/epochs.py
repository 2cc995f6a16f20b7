"""Leader epochs, by which a consumer tells that a log has lost records that it read (KIP-320).

A partition's epoch goes up each time that it gets a leader, and every batch carries the epoch in
which it was written. A leader that was behind when it was elected writes new records at offsets
that were already used. Only their epoch tells them from the old ones.
"""

from typing import NamedTuple

from aiokafka import TopicPartition

from rerank_worker.kafka.client.protocol import NOT_GIVEN


class EpochStart(NamedTuple):
    """The offset from which a consumer read the records of an epoch."""

    epoch: int
    offset: int


class EpochEnd(NamedTuple):
    """An epoch in a leader's log, and the offset after its last record there."""

    epoch: int
    offset: int


class Truncation(NamedTuple):
    """The finding that the records from `resumes_at` up to `was_at` are no longer in a log."""

    source: TopicPartition
    was_at: int
    resumes_at: int


class EpochHistory:
    """The epochs of the records that a consumer has read from one partition.

    Attributes:
        first_epoch: The epoch of the records before those, or `NOT_GIVEN`.
    """

    def __init__(self, first_epoch: int = NOT_GIVEN) -> None:
        self.first_epoch = first_epoch
        self._starts: list[EpochStart] = []

    def epoch_before(self, offset: int) -> int:
        """Returns the epoch of the last record before `offset`."""
        for start in reversed(self._starts):
            if start.offset < offset:
                return start.epoch
        return self.first_epoch

    def add(self, start: EpochStart) -> None:
        """Notes that the records from an offset on are of an epoch."""
        self._forget_from(start.offset)
        if not self._starts or self._starts[-1].epoch != start.epoch:
            self._starts.append(start)

    def shared_up_to(self, position: int, leaders: EpochEnd) -> int:
        """Returns the offset, at most `position`, up to which the leader has what was read.

        `leaders` is the leader's latest epoch that is not after `epoch_before(position)`.
        """
        # The leader has none of a later epoch's records, even if its own log is longer.
        later = [start.offset for start in self._starts if start.epoch > leaders.epoch]
        return min(position, leaders.offset, *later)

    def cut(self, offset: int, epoch: int) -> None:
        """Forgets the records from `offset` on. None of those that are left is after `epoch`."""
        self._forget_from(offset)
        self.first_epoch = min(self.first_epoch, epoch)

    def _forget_from(self, offset: int) -> None:
        while self._starts and self._starts[-1].offset >= offset:
            self._starts.pop()
