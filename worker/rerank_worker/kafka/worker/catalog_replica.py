"""One reading of the catalog's topic, from its start, into one `Catalog`."""

import asyncio
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

from aiokafka import TopicPartition

from rerank_worker.catalog import Catalog
from rerank_worker.catalog.records import apply_records
from rerank_worker.config import Settings
from rerank_worker.errors import Unavailable
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.kafka.client.cluster import Cluster, Topic, connect
from rerank_worker.kafka.client.consumer import new_consumer
from rerank_worker.kafka.client.errors import Interruption, StreamError
from rerank_worker.kafka.client.patches import Consumer
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.client.timeouts import StallTimeout
from rerank_worker.kafka.client.topics import require_topics

REVIEW_INTERVAL_S = 5
STALL_TIMEOUT_S = 30
FIRST_RETRY_S, MAX_RETRY_S = 0.1, 5
_POLL_MS = 100
_RECORDS_PER_POLL = 1000  # few enough that events do not wait long for the interpreter
_FAULTS_LOGGED_PER_POLL = 10


class Diverged(StreamError):
    """Reading on could not make the catalog equal to the topic."""


class Replica:
    def __init__(self, settings: Settings, catalog: Catalog, log: Any) -> None:
        self.catalog, self.skipped = catalog, 0
        self.current_at = time.monotonic()  # all that was committed by then has been applied
        self._settings, self._layout, self._log = settings, Layout(settings), log
        self._name = settings.catalog.topic or ""
        self._topic: Topic | None = None  # as first seen
        self._positions: dict[TopicPartition, int] = {}
        self._ends: dict[TopicPartition, int] = {}  # as last seen; kept until they are reached
        self._ends_at = self._reviewed_at = self.current_at

    @property
    def has_begun(self) -> bool:
        return bool(self._ends)

    @property
    def lag(self) -> int:
        return sum(max(end - self._positions.get(at, 0), 0) for at, end in self._ends.items())

    async def follow(self, is_stopping: Callable[[], bool], on_current: Callable[[], None]) -> None:
        """Reads on from where it was. Returns when told to stop, or if the topic has grown."""
        kafka, limits = self._settings.kafka, self._settings.limits
        async with connect(kafka) as cluster:
            topic = await self._describe(cluster)
            async with new_consumer(kafka, [topic], limits.max_event_bytes) as consumer:
                consumer.assign([TopicPartition(topic.name, n) for n in range(topic.partitions)])
                for partition, position in self._positions.items():
                    consumer.seek(partition, position)
                review_at = 0.0
                while not is_stopping():
                    if time.monotonic() > review_at:
                        if (await self._describe(cluster)).partitions > topic.partitions:
                            return
                        await self._find_ends(consumer)
                        review_at = time.monotonic() + REVIEW_INTERVAL_S
                    records, positions = await self._poll(consumer)
                    if records and not await self._apply_patiently(records, is_stopping):
                        return
                    self._positions = positions
                    if not self.lag:
                        self.current_at = self._ends_at
                        if not self._layout.is_loaded:
                            self._layout.check_envelope()
                        on_current()

    async def _describe(self, cluster: Cluster) -> Topic:
        topic = (await require_topics(cluster, [self._name]))[self._name]
        if self._topic is None and topic.max_bytes and not topic.compacted:
            self._log.warning(
                "the catalog's topic is not compacted, so items will expire", topic=topic.name
            )
        self._topic = self._topic or topic
        if topic.id != self._topic.id or topic.partitions < len(self._positions):
            raise Diverged(f"{topic.name} was deleted and made again")
        if topic.offline:
            reason = f"no leader for {topic.name} partition {topic.offline[0]}"
            self._log.warning("catalog updates are held up", reason=reason)
        now = time.monotonic()
        was_away = self._positions and now - self._reviewed_at > 2 * REVIEW_INTERVAL_S
        if was_away and now - self.current_at > topic.delete_retention_s:
            raise Diverged(f"{topic.name} went unread for longer than its delete.retention.ms")
        return topic

    async def _find_ends(self, consumer: Consumer) -> None:
        asked_at = time.monotonic()
        async with StallTimeout(STALL_TIMEOUT_S, lambda: consumer.progressed_at):
            ends = await consumer.end_offsets(list(consumer.assignment()))
        self._reviewed_at = time.monotonic()
        if not self.lag:
            self._ends, self._ends_at = ends, asked_at

    async def _poll(self, consumer: Consumer) -> tuple[list[Record], dict[TopicPartition, int]]:
        """The records that have come, and each partition's position after them."""
        async with StallTimeout(STALL_TIMEOUT_S, lambda: consumer.progressed_at):
            taken = await consumer.getmany(timeout_ms=_POLL_MS, max_records=_RECORDS_PER_POLL)
            # A position, unlike a record's offset, also passes markers, aborted records and gaps.
            positions = {each: await consumer.position(each) for each in consumer.assignment()}
        idle_s = time.monotonic() - max(consumer.progressed_at, self._ends_at)
        if self.lag and idle_s > STALL_TIMEOUT_S:
            raise Interruption("the consumer has stalled")
        for partition, reached in self._positions.items():
            first = taken[partition][0].offset if taken.get(partition) else positions[partition]
            if first < reached:
                raise Diverged(f"{self._name} has lost records")
        return [record for records in taken.values() for record in records], positions

    async def _apply_patiently(
        self, records: list[Record], is_stopping: Callable[[], bool]
    ) -> bool:
        """False if told to stop first."""
        backoff_s = FIRST_RETRY_S
        while not is_stopping():
            try:
                self._apply(records)
                return True
            except Unavailable as error:
                self._log.warning("catalog updates are held up", reason=str(error))
            retry_at, backoff_s = time.monotonic() + backoff_s, min(2 * backoff_s, MAX_RETRY_S)
            while time.monotonic() < retry_at and not is_stopping():  # noqa: ASYNC110 (a thread's)
                await asyncio.sleep(FIRST_RETRY_S)
        return False

    def _apply(self, records: list[Record]) -> None:
        whole = [record for record in records if not record.excess]
        parts = [(record.key, record.value, record.headers) for record in whole]
        found = apply_records(parts, self._layout, self.catalog)
        faults = [(whole[place], reason) for place, reason in found.items()]
        faults += [(record, record.excess) for record in records if record.excess]
        self.skipped += len(faults)
        for record, reason in islice(faults, _FAULTS_LOGGED_PER_POLL):
            where = {"partition": record.partition, "offset": record.offset}
            self._log.warning("catalog record skipped", **where, reason=reason)
