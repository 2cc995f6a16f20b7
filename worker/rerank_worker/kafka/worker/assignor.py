"""Round-robin assignment that tells each member how many partitions were shared out.

aiokafka notices new partitions only on the group's leader, every five minutes, and not at all once
a static leader has restarted. With the counts, any member can see that the group must rebalance.
"""

from collections.abc import Collection
from typing import Any

from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from rerank_worker.kafka.client.cluster import Topic


class Assignor(RoundRobinPartitionAssignor):  # type: ignore[misc]
    def __init__(self) -> None:
        self._counts: set[str] = set()  # such as "candidate-lists:6"

    def assign(self, cluster: Any, members: Any) -> Any:
        topics = {topic for member in members.values() for topic in member.subscription}
        counts = (f"{topic}:{len(cluster.partitions_for_topic(topic) or ())}" for topic in topics)
        user_data = ",".join(counts).encode()
        assignments = super().assign(cluster, members)
        for assignment in assignments.values():
            assignment.user_data = user_data
        return assignments

    def metadata(self, topics: Any) -> Any:
        self._counts = set()  # called to join, so a new assignment is on its way
        return super().metadata(sorted(topics))

    def on_assignment(self, assignment: Any) -> None:
        self._counts = set((assignment.user_data or b"").decode(errors="replace").split(",")) - {""}

    def is_outdated(self, topics: Collection[Topic]) -> bool:
        counts = {f"{topic.name}:{topic.partitions}" for topic in topics}
        return bool(self._counts) and not counts <= self._counts
