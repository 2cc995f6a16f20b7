"""Keeps a catalog in step with a compacted topic, from a thread of its own."""

import asyncio
import threading
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

from rerank_worker.catalog import Catalog
from rerank_worker.catalog.records import apply_records
from rerank_worker.config import Settings
from rerank_worker.config.kafka import Kafka
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.kafka.client.cluster import Cluster, connect
from rerank_worker.kafka.client.consumer import standalone_consumer
from rerank_worker.kafka.client.errors import Interruption, StreamError
from rerank_worker.kafka.client.loop import run_clients
from rerank_worker.kafka.client.topics import require_topics
from rerank_worker.progress import PROGRESS_INTERVAL_S, Progress

REVIEW_INTERVAL_S = 5
STALL_TIMEOUT_S = 30
# An error that is not known to pass is tried this often, a pause apart, before giving up.
MAX_ATTEMPTS, PAUSE_S = 6, 1.0
_POLL_MS = 100
_RECORDS_PER_POLL = 1000  # few enough that events do not wait long for the interpreter
_FAULTS_LOGGED_PER_POLL = 10


class _Rewound(StreamError):
    """What has been read is no longer what the topic holds, so trying again cannot help."""


class Follower:
    """Its thread starts at once. It rides out outages, and ends on any fault that does not pass."""

    def __init__(
        self, kafka: Kafka, topic: str, layout: Layout, catalog: Catalog, log: Any
    ) -> None:
        self.skipped = 0
        self._on_failure: Callable[[], None] = lambda: None
        self._kafka, self._topic, self._log = kafka, topic, log
        self._layout, self._catalog = layout, catalog
        self._positions: dict[TopicPartition, int] = {}
        self._ends: dict[TopicPartition, int] = {}  # as last seen; kept until they are reached
        self._current_at = self._ends_at = time.monotonic()
        self._attempts = 0
        self._failure: BaseException | None = None
        self._loaded, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="rerank-catalog", daemon=True)
        self._thread.start()

    @property
    def lag(self) -> int:
        return sum(max(end - self._positions.get(at, 0), 0) for at, end in self._ends.items())

    @property
    def age_s(self) -> float:
        """Every record that was committed this long ago, or longer, has been applied."""
        return time.monotonic() - self._current_at

    def wait_until_loaded(self, timeout_s: float) -> bool:
        loaded = self._loaded.wait(timeout_s)
        self.check()
        return loaded

    def on_failure(self, action: Callable[[], None]) -> None:
        """`action` will be called on the follower's thread. A failure already past is raised."""
        self._on_failure = action
        self.check()

    def check(self) -> None:
        """Raises if the catalog has stopped keeping up, other than by `stop`."""
        if self._failure:
            reason = (
                self._failure if isinstance(self._failure, StreamError) else repr(self._failure)
            )
            raise StreamError(f"cannot follow the catalog: {reason}") from self._failure
        if not (self._thread.is_alive() or self._stopping.is_set()):
            raise StreamError("cannot follow the catalog across a fork: load it in each process")

    def stop(self) -> None:
        self._stopping.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(REVIEW_INTERVAL_S)

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._try_following()
        except BaseException as error:
            self._failure = error
            self._loaded.set()
            self._on_failure()

    def _try_following(self) -> None:
        try:
            run_clients(self._follow(), client_logs=None)
        except StreamError as error:
            self._pause_or_give_up(error)
        except asyncio.CancelledError:  # aiokafka lets one out if stopped between failed fetches
            self._pause_or_give_up(Interruption("Kafka does not answer"))

    def _pause_or_give_up(self, error: StreamError) -> None:
        self._attempts += not isinstance(error, Interruption)
        if not self._ends or self._attempts == MAX_ATTEMPTS or isinstance(error, _Rewound):
            raise error
        self._log.warning("catalog updates are held up", reason=str(error))
        self._stopping.wait(PAUSE_S)

    async def _follow(self) -> None:
        async with (
            connect(self._kafka) as cluster,
            standalone_consumer(self._kafka, [self._topic]) as reader,
        ):
            for partition, position in self._positions.items():
                if partition in reader.assignment():
                    reader.seek(partition, position)
            review_at, moved_at = 0.0, time.monotonic()
            while not self._stopping.is_set():
                if time.monotonic() > review_at:
                    if not await asyncio.wait_for(self._review(cluster, reader), STALL_TIMEOUT_S):
                        return
                    review_at = time.monotonic() + REVIEW_INTERVAL_S
                if await asyncio.wait_for(self._poll(reader), STALL_TIMEOUT_S) or not self.lag:
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > STALL_TIMEOUT_S:
                    raise Interruption("the consumer has stalled")
                if not self.lag:
                    self._current_at, self._attempts = self._ends_at, 0
                    self._loaded.set()

    async def _review(self, cluster: Cluster, reader: AIOKafkaConsumer) -> bool:
        """Looks at the topic afresh. False if it has partitions that `reader` does not know."""
        topic = (await require_topics(cluster, [self._topic]))[self._topic]
        if topic.partitions < len(self._positions):
            raise self._rewound()
        if topic.partitions > len(reader.assignment()):
            return False
        if not self._ends and topic.max_bytes and not topic.compacted:
            self._log.warning(
                "the catalog's topic is not compacted, so items will expire", topic=topic.name
            )
        asked_at, ends = time.monotonic(), await reader.end_offsets(list(reader.assignment()))
        if not self.lag:
            self._ends, self._ends_at = ends, asked_at
        return True

    async def _poll(self, reader: AIOKafkaConsumer) -> bool:
        """Applies the records that have come. True if any partition moved on."""
        taken = await reader.getmany(timeout_ms=_POLL_MS, max_records=_RECORDS_PER_POLL)
        # A position, unlike a record's offset, also passes markers, aborted records and gaps.
        positions = {each: await reader.position(each) for each in reader.assignment()}
        for partition, reached in self._positions.items():
            first = taken[partition][0].offset if taken.get(partition) else positions[partition]
            if first < reached:
                raise self._rewound()
        if records := [record for batch in taken.values() for record in batch]:
            self._apply(records)
        moved, self._positions = positions != self._positions, positions
        return moved

    def _apply(self, records: list[Any]) -> None:
        faults = apply_records([(r.key, r.value) for r in records], self._layout, self._catalog)
        self.skipped += len(faults)
        for place, reason in islice(faults.items(), _FAULTS_LOGGED_PER_POLL):
            where = {"partition": records[place].partition, "offset": records[place].offset}
            self._log.warning("catalog record skipped", **where, reason=reason)

    def _rewound(self) -> _Rewound:
        return _Rewound(f"{self._topic} was made anew or lost records; start again to reload it")


def follow_catalog(catalog: Catalog, settings: Settings, log: Any) -> Follower:
    """Returns once `catalog.topic` has been read to its end, and goes on following it."""
    follower = Follower(
        settings.kafka, settings.catalog.topic or "", Layout(settings), catalog, log
    )
    progress = Progress(log, "loading the catalog")
    try:
        while not follower.wait_until_loaded(PROGRESS_INTERVAL_S):
            progress.report(items=catalog.size, records_left=follower.lag)
    except BaseException:
        follower.stop()
        raise
    return follower
