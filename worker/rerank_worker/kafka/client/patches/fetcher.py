"""The part of a consumer that fetches in the background, and holds the results until a poll."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any
from uuid import UUID

from aiokafka import TopicPartition, errors
from aiokafka.consumer import fetcher as plain

from rerank_worker.kafka.client.batches import FetchedBatches
from rerank_worker.kafka.client.budget import Budget
from rerank_worker.kafka.client.epochs import EpochHistory, Truncation
from rerank_worker.kafka.client.patches.client import Client
from rerank_worker.kafka.client.patches.fetch_request import Fetch, offsets_of
from rerank_worker.kafka.client.patches.positions import RETRY_S, Positions, Rewind
from rerank_worker.kafka.client.records import Record

# Fetching pauses while this much is unread, besides the largest response.
MAX_FETCHED_BYTES = 48 * 2**20
_MIN_PARTITION_SHARE_BYTES = 2**18

log = logging.getLogger("aiokafka")


class _FetchResult(plain.FetchResult):  # type: ignore[misc]
    """One partition's fetched batches, which are read by our own decoder."""

    def __init__(
        self, batches: FetchedBatches, history: EpochHistory, assignment: Any, backoff_s: float
    ) -> None:
        super().__init__(
            batches.source, assignment=assignment, partition_records=batches, backoff=backoff_s
        )
        self.batches = batches
        self._history = history
        self._partition_state = assignment.state_value(batches.source)

    def take(self, max_records: int | None) -> list[Record]:
        """Returns the next records, and moves the consumer's position past them."""
        records = self.batches.take(max_records)
        self._partition_state.consumed_to(self.batches.next_fetch_offset)
        while self.batches.epoch_starts:
            self._history.add(self.batches.epoch_starts.pop(0))
        return records


class _HeldRewind:
    """A rewind in the place of a partition's fetched batches, where it waits for the next poll.

    So the position moves only while the caller is polling, and not while it serves a record.
    """

    def __init__(self, rewind: Rewind, assignment: Any) -> None:
        self.rewind = rewind
        self.assignment = assignment

    def calculate_backoff(self) -> float:
        """Returns how long the broker's other partitions wait for this one. aiokafka calls this."""
        return 0


class Fetcher(plain.Fetcher):  # type: ignore[misc]
    """A fetcher that holds a bounded number of bytes, and reads its partitions in turn.

    aiokafka's own holds a fetch for every partition, decompresses each batch whole, and reads one
    partition's fetch to its end before it looks at the next.
    """

    def __init__(
        self,
        client: Client,
        subscriptions: Any,
        topic_ids: Mapping[str, UUID],
        budget: Budget,
        positions: Positions,
        on_truncation: Callable[[Truncation], None],
        **options: Any,
    ) -> None:
        super().__init__(client, subscriptions, **options)
        self._topic_ids = topic_ids
        self._budget = budget
        self._positions = positions
        self._on_truncation = on_truncation
        client.traffic.has_room = self._has_room

    def drop(self, source: TopicPartition) -> None:
        """Forgets what is held for a partition, which will be fetched again if it is wanted."""
        self._records.pop(source, None)
        self._notify(self._wait_consume_future)

    def seek_to(self, source: TopicPartition, offset: int) -> None:
        """Moves a partition's position. `seek` calls this."""
        self._positions.end_reading(source)
        super().seek_to(source, offset)

    async def _update_fetch_positions(
        self, assignment: Any, node_id: int, sources: list[TopicPartition]
    ) -> Any:
        """Finds positions for partitions that are newly assigned, or were out of range."""
        for source in sources:
            self._positions.end_reading(source)
        return await super()._update_fetch_positions(assignment, node_id, sources)

    async def fetched_records(
        self,
        partitions: Collection[TopicPartition],
        timeout_s: float,
        max_records: int | None,
    ) -> dict[TopicPartition, list[Record]]:
        """Returns records of `partitions`, or of all if that is empty. `getmany` calls this."""
        deadline = time.monotonic() + timeout_s
        while True:
            # During a rebalance, what is held may be about to become another member's.
            if self._subscriptions.reassignment_in_progress:
                await self._subscriptions.wait_for_assignment()
            taken = self._take(partitions, max_records)
            if taken or not await self._wait_for_fetch(deadline - time.monotonic()):
                return taken

    def _take(
        self, partitions: Collection[TopicPartition], max_records: int | None
    ) -> dict[TopicPartition, list[Record]]:
        self._budget.start_poll()
        taken: dict[TopicPartition, list[Record]] = {}
        for source, result in list(self._records.items()):
            if partitions and source not in partitions:
                continue
            if isinstance(result, _HeldRewind):
                self.drop(source)
                self._rewind(result.rewind, result.assignment)
                continue
            if isinstance(result, plain.FetchError):
                if taken:
                    # Raising would lose those records, so the error waits for the next poll.
                    break
                self.drop(source)
                result.check_raise()
            # A seek, a pause or a rebalance makes a result useless.
            if not result.check_assignment(source):
                self.drop(source)
                continue
            if failure := result.batches.failure:
                if taken:
                    break
                self.drop(source)
                raise failure
            if records := result.take(max_records):
                taken[source] = records
                self._records.move_to_end(source)
            if result.batches.is_finished:
                self.drop(source)
            if max_records is not None:
                max_records -= len(records)
                if max_records == 0:
                    break
        return taken

    def _rewind(self, rewind: Rewind, assignment: Any) -> None:
        """Goes back to where the logs diverge, and tells the caller of the poll."""
        truncation = rewind.truncation
        if assignment.active and self._positions.readings.get(truncation.source) is rewind.reading:
            assignment.state_value(truncation.source).seek(truncation.resumes_at)
            rewind.reading.history.cut(truncation.resumes_at, rewind.leaders_end.epoch)
            self._on_truncation(truncation)

    async def _wait_for_fetch(self, timeout_s: float) -> bool:
        """Returns whether a fetch brought something in time. Raises the group's fatal errors."""
        if timeout_s <= 0:
            return False
        try:
            await asyncio.wait_for(self._create_fetch_waiter(), timeout_s)
        except TimeoutError:
            return False
        return not self._closed

    def _has_room(self) -> bool:
        # A partition's share of a response keeps all of that response in memory.
        responses = [
            result.batches.response
            for result in self._records.values()
            if isinstance(result, _FetchResult)
        ]
        sizes = {id(response): len(response) for response in responses}.values()
        return sum(sizes) - max(sizes, default=0) < MAX_FETCHED_BYTES

    def _get_actions_per_node(self, assignment: Any) -> Any:
        """Plans the next requests as aiokafka does, but fetches only while there is room."""
        # Smaller shares leave room for all, so that busy partitions cannot shut out the others.
        share = max(MAX_FETCHED_BYTES // (len(assignment.tps) or 1), _MIN_PARTITION_SHARE_BYTES)
        self._max_partition_fetch_bytes = min(share, self._fetch_max_bytes)
        fetches, *other_actions = super()._get_actions_per_node(assignment)
        if not self._has_room():
            fetches = []
        return fetches, *other_actions

    async def _proc_fetch_request(self, assignment: Any, node_id: int, request: Any) -> bool:
        """Checks positions if need be, and fetches. Returns whether a poll should wake."""
        # The consumer may have moved since the request was planned.
        offsets = {
            source: offset
            for source, offset in offsets_of(request).items()
            if _is_at(assignment, source, offset)
        }
        readings = {
            source: self._positions.reading_at(source, offsets[source]) for source in offsets
        }
        now = time.monotonic()
        due = {
            source: offsets[source]
            for source, reading in readings.items()
            if reading.leader_epoch is None and reading.check_at <= now
        }
        try:
            if due and await self._check_positions(assignment, node_id, due):
                return True
            leader_epochs = {
                source: reading.leader_epoch
                for source, reading in readings.items()
                if reading.leader_epoch is not None
            }
            if not leader_epochs:
                await asyncio.sleep(RETRY_S)
                return False
        except asyncio.CancelledError:
            # aiokafka cancels this task to stop or to rebalance, and expects it to return.
            return False

        fetch = Fetch(request, self._topic_ids, leader_epochs)
        should_wake: bool = await super()._proc_fetch_request(assignment, node_id, fetch)
        for source in fetch.with_other_leader:
            self._positions.check_again(source)
        for source, raw in fetch.batches.items():
            reading = readings[source]
            # The consumer may have paused or moved while the fetch was on its way.
            has_moved = self._positions.readings.get(source) is not reading
            if has_moved or not _is_at(assignment, source, offsets[source]):
                continue
            batches = FetchedBatches(source, raw.data, raw.aborted, offsets[source], self._budget)
            self._records[source] = _FetchResult(
                batches, reading.history, assignment, self._prefetch_backoff
            )
            should_wake = True
        return should_wake

    async def _check_positions(
        self, assignment: Any, node_id: int, offsets: Mapping[TopicPartition, int]
    ) -> bool:
        """Checks positions with a broker, and returns whether any must be rewound."""
        for source in offsets:
            # Only a leader can answer, so `kafka.client_rack` must not choose a follower next time.
            self._preferred_read_replica.pop(source, None)
        try:
            rewinds = await self._positions.check(self._client, node_id, offsets)
        except errors.KafkaError as error:
            log.error("Cannot check positions with broker %s: %r", node_id, error)
            return False
        for rewind in rewinds:
            self._records[rewind.truncation.source] = _HeldRewind(rewind, assignment)
        return bool(rewinds)


def _is_at(assignment: Any, source: TopicPartition, offset: int) -> bool:
    """Returns whether the consumer wants a partition's records from `offset` on."""
    state = assignment.state_value(source)
    is_reading = assignment.active and not state.paused and state.has_valid_position
    return bool(is_reading and state.position == offset)
