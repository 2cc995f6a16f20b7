"""What the worker knows of the topics that it writes to. It outlasts a session."""

import time
from fnmatch import fnmatchcase

from rerank_worker.config.kafka import TOPIC_NAME, Topics
from rerank_worker.kafka.client.cluster import Cluster, Topic
from rerank_worker.kafka.client.destination import Destination
from rerank_worker.kafka.client.outbox import TOO_LARGE, Refused
from rerank_worker.kafka.client.records import Record
from rerank_worker.kafka.client.topics import verify_topics

REPLY_TOPIC = "kafka_replyTopic"
REPLY_PARTITION = "kafka_replyPartition"

# How long a bad reply topic is taken to stay bad, so that a flood of requests costs no round trips.
_MISSING_FOR_S = 1
_REFUSING_FOR_S = 60

# Where a reply goes, or why it cannot go there.
ReplyAddress = tuple[Destination, int] | str


class Destinations:
    def __init__(self, topics: Topics, reserved: str | None = None) -> None:
        """`reserved` is one more topic, beside the worker's own, that must never get a reply."""
        self._topics = topics
        self._reserved = {*topics.names, reserved}
        self._patterns = topics.reply_patterns
        self.known: dict[str, Destination] = {}
        self._unusable: dict[str, tuple[float, str]] = {}  # until when, and why

    async def refresh(self, cluster: Cluster) -> None:
        found = await verify_topics(cluster, self._topics)
        if reply_topics := self.known.keys() - found.keys():
            found |= await cluster.describe(reply_topics)
        for name in reply_topics - found.keys():
            self.known.pop(name, None)
        for topic in found.values():
            self._remember(topic)
        now = time.monotonic()
        self._unusable = {name: mark for name, mark in self._unusable.items() if mark[0] > now}

    def _remember(self, topic: Topic) -> None:
        destination = self.known.setdefault(topic.name, Destination(topic))
        if destination.topic != topic:
            destination.update(topic)
        destination.topic = topic  # which partitions are offline is no reason to forget limits

    def learn(self, refusal: Refused) -> bool:
        """Avoid what a topic refused. False if nothing can be done about it."""
        destination, name = refusal.destination, refusal.destination.topic.name
        if isinstance(refusal.reason, TOO_LARGE):
            # These guesses last only until the cluster describes the topic differently.
            destination.batch_limit = min(destination.batch_limit, refusal.size // 2)
            if refusal.records == 1:
                destination.record_limit = min(destination.record_limit, refusal.size * 9 // 10)
        elif name in self._reserved:
            return False
        else:
            self._mark_unusable(name, _REFUSING_FOR_S, "the topic refuses the worker's records")
        return True

    def _mark_unusable(self, name: str, seconds: float, why: str) -> None:
        self.known.pop(name, None)
        self._unusable[name] = (time.monotonic() + seconds, why)

    async def reply_address(self, record: Record, cluster: Cluster) -> ReplyAddress | None:
        """None for a record that asks for no reply."""
        headers = dict(record.headers)
        if not (reply_topic := headers.get(REPLY_TOPIC)):
            return None
        name = reply_topic.decode(errors="replace")
        is_known = name in self.known and name not in self._reserved
        if not is_known and (problem := await self._look_up(name, cluster)):
            return f"{REPLY_TOPIC}: {problem}"
        destination = self.known[name]
        if not (wanted := headers.get(REPLY_PARTITION)):
            return destination, destination.partition_for(record.key, record.partition)
        # Spring Kafka sends four bytes, and console tools can send only digits.
        partition = int(wanted[:10]) if wanted.isdigit() else int.from_bytes(wanted)
        if partition >= destination.topic.partitions:
            return f"{REPLY_PARTITION}: {name} has no such partition"
        return destination, partition

    async def _look_up(self, name: str, cluster: Cluster) -> str | None:
        """Make a reply topic known, or say what is wrong with it."""
        if not TOPIC_NAME.fullmatch(name):
            return "not a topic name"
        if name in self._reserved or name.startswith("__"):
            return f"{name} is not for replies"
        if not any(fnmatchcase(name, pattern) for pattern in self._patterns):
            return f"{name} does not match topics.reply_to"
        if name not in self._unusable or self._unusable[name][0] < time.monotonic():
            if found := await cluster.describe([name]):
                self._remember(found[name])
                return None
            self._mark_unusable(name, _MISSING_FOR_S, "no such topic")
        return f"{name}: {self._unusable[name][1]}"
