"""One reading of the catalog's topic, from its start, into one `Catalog`."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from aiokafka import TopicPartition

from rerank_worker.catalog import Catalog
from rerank_worker.catalog.changes import Change, decode_record
from rerank_worker.catalog.records import Faults, apply_changes
from rerank_worker.config import Settings
from rerank_worker.errors import Unavailable
from rerank_worker.formats.changes import Operation
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.kafka.client.cluster import Cluster, Topic, connect
from rerank_worker.kafka.client.consumer import new_consumer
from rerank_worker.kafka.client.epochs import Truncation
from rerank_worker.kafka.client.errors import Interruption, StreamError
from rerank_worker.kafka.client.patches import Bookmark, Consumer
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.client.timeouts import StallTimeout
from rerank_worker.kafka.client.topics import require_topics
from rerank_worker.kafka.worker.catalog_truncates import Truncates

# How often the topic is described again, and its end offsets are fetched.
REVIEW_INTERVAL_S = 5
STALL_TIMEOUT_S = 30
# The backoff while records cannot be decoded, as when the schema registry is down.
FIRST_RETRY_S = 0.1
MAX_RETRY_S = 5
_POLL_MS = 100
# These are few enough that events do not wait long for the interpreter.
_RECORDS_PER_POLL = 1000
_FAULTS_LOGGED_PER_POLL = 10

type _Offsets = dict[TopicPartition, int]
type _Positions = dict[TopicPartition, Bookmark]


class Diverged(StreamError):
    """Reading on could not make the catalog equal to the topic, so it must be loaded afresh."""


class Truncated(Diverged):
    """A truncate came on one of several partitions, so the others must be sorted out afresh."""


def _diverge(truncation: Truncation) -> None:
    """Raises `Diverged`, as the changes that the topic has lost cannot be taken back one by one."""
    topic, partition = truncation.source
    offset = truncation.resumes_at
    raise Diverged(f"{topic} partition {partition} has lost its records from offset {offset} on")


class Replica:
    """A catalog, and how far its topic has been read into it. It outlasts a connection.

    Attributes:
        skipped: How many records were bad.
        bad_ids: The items that are in doubt because their last record was bad.
        truncates: Those that this reading and earlier ones have found, on a partitioned topic.
        current_at: A `time.monotonic`. All that was committed by then has been applied.
    """

    def __init__(
        self, settings: Settings, catalog: Catalog, truncates: Truncates, log: Any
    ) -> None:
        self.catalog = catalog
        self.skipped = 0
        self.bad_ids: set[str] = set()
        self.truncates = truncates
        self.current_at = time.monotonic()
        self._settings = settings
        self._layout = Layout(settings)
        self._log = log
        self._topic_name = settings.catalog.topic or ""
        self._topic_as_first_seen: Topic | None = None
        self._positions: _Positions = {}
        # The end offsets to read up to. They are kept until they are reached.
        self._ends: _Offsets = {}
        self._ends_asked_at = self.current_at
        self._reviewed_at = self.current_at

    @property
    def has_begun(self) -> bool:
        """Returns whether the topic's end offsets have ever been fetched."""
        return bool(self._ends)

    @property
    def lag(self) -> int:
        """Returns how many offsets are left before the end offsets that it is reading up to."""
        reached = {partition: position.offset for partition, position in self._positions.items()}
        return sum(max(end - reached.get(partition, 0), 0) for partition, end in self._ends.items())

    async def follow(
        self, is_stopping: Callable[[], bool], on_caught_up: Callable[[], None]
    ) -> None:
        """Connects and reads on. Returns when told to stop, or if the topic gains partitions.

        `on_caught_up` is called after each poll that leaves no lag.
        """
        kafka = self._settings.kafka
        max_event_bytes = self._settings.limits.max_event_bytes
        async with connect(kafka) as cluster:
            topic = await self._describe(cluster)
            consumer = new_consumer(kafka, [topic], max_event_bytes, on_truncation=_diverge)
            async with consumer:
                self._assign(consumer, topic)
                review_at = 0.0
                while not is_stopping():
                    if time.monotonic() > review_at:
                        latest = await self._describe(cluster)
                        if latest.partitions > topic.partitions:
                            return
                        await self._find_ends(consumer)
                        review_at = time.monotonic() + REVIEW_INTERVAL_S
                    records, positions = await self._poll(consumer)
                    changes = await self._decode_with_retries(records, is_stopping)
                    if changes is None:
                        return
                    if topic.partitions > 1:
                        changes = self._without_truncated(records, changes)
                    if changes:
                        self._apply(records, changes)
                    self._positions = positions
                    if not self.lag:
                        self.current_at = self._ends_asked_at
                        if not self._layout.is_loaded:
                            self._layout.check_envelope()
                            # Later records may have settled an ambiguous value in an earlier one.
                            self.bad_ids = set(self.catalog.faults_of(list(self.bad_ids)))
                        on_caught_up()

    def _assign(self, consumer: Consumer, topic: Topic) -> None:
        """Gives the consumer every partition, each from where this replica left off."""
        consumer.assign([TopicPartition(topic.name, number) for number in range(topic.partitions)])
        for partition, position in self._positions.items():
            consumer.seek_bookmark(partition, position)

    async def _describe(self, cluster: Cluster) -> Topic:
        """Returns the topic. Raises `Diverged` if it was replaced, or tombstones may be gone."""
        described = await require_topics(cluster, [self._topic_name])
        topic = described[self._topic_name]
        if self._topic_as_first_seen is None:
            # Without `max_bytes` the topic's settings are hidden, so it may well be compacted.
            if topic.max_bytes and not topic.compacted:
                self._log.warning(
                    "the catalog's topic is not compacted, so items will expire", topic=topic.name
                )
            self._topic_as_first_seen = topic
        if topic.id != self._topic_as_first_seen.id or topic.partitions < len(self._positions):
            raise Diverged(f"{topic.name} was deleted and made again")
        if topic.offline:
            reason = f"no leader for {topic.name} partition {topic.offline[0]}"
            self._log.warning("catalog updates are held up", reason=reason)
        now = time.monotonic()
        was_cut_off = now - self._reviewed_at > 2 * REVIEW_INTERVAL_S
        tombstones_may_be_gone = now - self.current_at > topic.delete_retention_s
        if self._positions and was_cut_off and tombstones_may_be_gone:
            raise Diverged(f"{topic.name} went unread for longer than its delete.retention.ms")
        return topic

    async def _find_ends(self, consumer: Consumer) -> None:
        """Fetches the end offsets, and adopts them if the previous ones have been reached."""
        asked_at = time.monotonic()
        async with StallTimeout(STALL_TIMEOUT_S, lambda: consumer.progressed_at):
            ends = await consumer.end_offsets(list(consumer.assignment()))
        self._reviewed_at = time.monotonic()
        # A log that has lost unread records may never reach its earlier end again.
        self._ends = {partition: min(end, ends[partition]) for partition, end in self._ends.items()}
        if not self.lag:
            self._ends = ends
            self._ends_asked_at = asked_at

    async def _poll(self, consumer: Consumer) -> tuple[list[Record], _Positions]:
        """Returns the records that have come, and each partition's position after them."""
        async with StallTimeout(STALL_TIMEOUT_S, lambda: consumer.progressed_at):
            polled = await consumer.getmany(timeout_ms=_POLL_MS, max_records=_RECORDS_PER_POLL)
            # A position, unlike a record's offset, also passes markers, aborted records and gaps.
            positions = {
                partition: await consumer.bookmark(partition) for partition in consumer.assignment()
            }
        idle_s = time.monotonic() - max(consumer.progressed_at, self._ends_asked_at)
        if self.lag and idle_s > STALL_TIMEOUT_S:
            raise Interruption("the consumer has stalled")
        # Brokers that give no epochs show a loss only by sending the consumer back to the start.
        for partition, previous_position in self._positions.items():
            records = polled.get(partition)
            resumed_from = records[0].offset if records else positions[partition].offset
            if resumed_from < previous_position.offset:
                raise Diverged(f"{self._topic_name} has lost records")
        return [record for records in polled.values() for record in records], positions

    async def _decode_with_retries(
        self, records: list[Record], is_stopping: Callable[[], bool]
    ) -> list[Change] | None:
        """Decodes the records, waiting out `Unavailable`. Returns None if told to stop first."""
        backoff_s = FIRST_RETRY_S
        while not is_stopping():
            try:
                return [
                    decode_record(self._layout, each.key, each.value, each.headers, each.excess)
                    for each in records
                ]
            except Unavailable as error:
                self._log.warning("catalog updates are held up", reason=str(error))
            retry_at = time.monotonic() + backoff_s
            backoff_s = min(2 * backoff_s, MAX_RETRY_S)
            # The request to stop comes from another thread, so it has to be polled.
            while time.monotonic() < retry_at and not is_stopping():  # noqa: ASYNC110
                await asyncio.sleep(FIRST_RETRY_S)
        return None

    def _without_truncated(self, records: list[Record], changes: list[Change]) -> list[Change]:
        """Returns the changes, with those that a truncate undid as deletes.

        Raises `Truncated` for a truncate that is new, after emptying the catalog.
        """
        if self.truncates.add_new(records, changes):
            self.catalog.clear()
            raise Truncated(f"the table of {self._topic_name} was truncated")
        return self.truncates.undo_earlier(records, changes)

    def _apply(self, records: list[Record], changes: list[Change]) -> None:
        """Applies the records' changes. It counts the bad records, and logs the first few."""
        faults = apply_changes(changes, self._layout, self.catalog)
        self.skipped += len(faults)
        if faults or self.bad_ids:
            self._track_bad_ids(changes, faults)
        for position in sorted(faults)[:_FAULTS_LOGGED_PER_POLL]:
            self._log.warning(
                "catalog record skipped",
                partition=records[position].partition,
                offset=records[position].offset,
                reason=faults[position],
                effect="its item is in doubt" if changes[position].ids else "it names no item",
            )

    def _track_bad_ids(self, changes: list[Change], faults: Faults) -> None:
        for position, change in enumerate(changes):
            if position in faults:
                self.bad_ids.update(change.ids)
            elif change.operation is Operation.TRUNCATE:
                self.bad_ids.clear()
            else:
                self.bad_ids.difference_update(change.ids)
