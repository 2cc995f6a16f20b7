"""aiokafka's consumer, with our own client and fetcher in place of the plain ones."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition
from aiokafka.consumer import fetcher as plain
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest

from rerank_worker.kafka.client.budget import Budget
from rerank_worker.kafka.client.epochs import EpochHistory, Truncation
from rerank_worker.kafka.client.patches.client import Client, options_for
from rerank_worker.kafka.client.patches.fetch_request import Fetch
from rerank_worker.kafka.client.patches.fetcher import Fetcher
from rerank_worker.kafka.client.patches.group import (
    Commit,
    Label,
    StableOffsetFetch,
    StaticHeartbeat,
    TopicIds,
)
from rerank_worker.kafka.client.patches.positions import Bookmark, Positions
from rerank_worker.kafka.client.protocol import UpgradedRequest
from rerank_worker.kafka.client.records import Record

_UNKNOWN_TOPIC_BACKOFF_S = 0.1


class ConsumerClient(Client):
    """A client that upgrades a consumer's requests on their way out."""

    def __init__(self, topic_ids: TopicIds, instance_id: str | None, **options: Any) -> None:
        super().__init__(**options)
        self.positions = Positions(topic_ids.by_name)
        self._topic_ids = topic_ids
        self._instance_id = instance_id

    async def send(self, node_id: int, request: Any, **options: Any) -> Any:
        request = self._upgraded(request)
        response = await super().send(node_id, request, **options)
        if isinstance(request, UpgradedRequest):
            request.adapt(response)
        if isinstance(request, StableOffsetFetch):
            for source, (offset, epoch) in request.epochs.items():
                self.positions.bookmarks[source] = Bookmark(offset, EpochHistory(epoch))
        # A broker refuses an unknown id at once, and aiokafka would ask again as fast.
        if isinstance(request, Fetch) and request.has_unknown_topic:
            await asyncio.sleep(_UNKNOWN_TOPIC_BACKOFF_S)
        return response

    def _upgraded(self, request: Any) -> Any:
        match request:
            case OffsetFetchRequest():
                return StableOffsetFetch(request, self._topic_ids)
            case HeartbeatRequest() if self._instance_id:
                return StaticHeartbeat(request, self._instance_id)
            case OffsetCommitRequest():
                return Commit(request, self._instance_id)
            case _:
                return request


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    """A consumer that gives `Record`s, in bounded memory, taking its partitions in turn.

    It reads only the topics that have `topic_ids`, if it is given any, and none made later under
    their names. Values over `max_value_bytes` are cut short. Subscribe or assign after `start`.

    If a log has lost records that were read, the consumer goes back to where the logs diverge. It
    does so during a poll, and calls `on_truncation` before it gives any of the new records.
    """

    def __init__(
        self,
        max_value_bytes: int,
        topic_ids: TopicIds,
        on_truncation: Callable[[Truncation], None] = lambda _: None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._client = ConsumerClient(
            topic_ids, options.get("group_instance_id"), **options_for(AIOKafkaClient, options)
        )
        self._topic_ids = topic_ids
        self._positions = self._client.positions
        self._on_truncation = on_truncation
        self._budget = Budget(max_value_bytes)
        self._fetcher_options = options_for(plain.Fetcher, options)

    @property
    def progressed_at(self) -> float:
        """When anything was last read, or a slow request last moved, by `time.monotonic`."""
        return max(self._client.progressed_at, self._budget.used_at)

    async def start(self) -> None:
        await super().start()
        # This is the task of the plain fetcher, which has had nothing to fetch yet.
        self._fetcher.error_future.cancel()
        self._fetcher: Fetcher = Fetcher(
            self._client,
            self._subscription,
            self._topic_ids.by_name,
            self._budget,
            self._positions,
            self._on_truncation,
            **self._fetcher_options,
        )

    async def getone(self, *partitions: TopicPartition) -> Record:
        """Waits for one record. aiokafka's own way would bypass our fetcher's decoder."""
        while True:
            taken: dict[TopicPartition, list[Record]] = await self.getmany(
                *partitions, timeout_ms=100, max_records=1
            )
            for records in taken.values():
                return records[0]

    def pause(self, *partitions: TopicPartition) -> None:
        """Pauses partitions, and drops what was fetched for them to make room for the others."""
        super().pause(*partitions)
        for source in partitions:
            self._fetcher.drop(source)

    async def bookmark(self, source: TopicPartition) -> Bookmark:
        """Returns a partition's position in a form that a later consumer can check."""
        position = await self.position(source)
        return Bookmark(position, self._positions.reading_at(source, position).history)

    def seek_bookmark(self, source: TopicPartition, bookmark: Bookmark) -> None:
        """Goes on where an earlier consumer left off, if the log still has what that one read."""
        self.seek(source, bookmark.offset)
        self._positions.bookmarks[source] = bookmark

    def is_checked(self, source: TopicPartition) -> bool:
        """Returns whether the leader has confirmed a partition's position. Else it may go back."""
        reading = self._positions.readings.get(source)
        return reading is not None and reading.leader_epoch is not None

    def check_errors(self) -> None:
        """Raises the group's error, if any. aiokafka tells only a caller that is polling."""
        self._coordinator.check_errors()

    def rejoin(self) -> None:
        """Refreshes the topics' metadata, and asks the group for a new assignment.

        aiokafka notices new partitions only on the group's leader, and not at all once a static
        leader has restarted.
        """
        refreshed = self._client.force_metadata_update()
        refreshed.add_done_callback(lambda _: self._coordinator.request_rejoin())

    def to_commit(self, offsets: Mapping[TopicPartition, int]) -> dict[TopicPartition, Any]:
        """Returns `offsets` in the form to commit, each with its topic's id and leader epoch."""
        return {source: (offset, self._label(source, offset)) for source, offset in offsets.items()}

    def _label(self, source: TopicPartition, offset: int) -> Label:
        epoch = self._positions.epoch_before(source, offset)
        return Label(self._topic_ids.label(source.topic), epoch)
