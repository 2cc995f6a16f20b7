"""Subclasses of aiokafka's clients, each of which works around faults in aiokafka.

Start with `client` and `consumer`. `connection` and `sockets` lie under the first, and `fetcher`,
`positions` and `group` under the second.

No other package may use a private name of aiokafka. Its modules are never changed, so a program
that embeds the reranker keeps its own clients as they were. Each workaround names its fault, and
has a test that fails without it. Where a test can also show the fault in plain aiokafka, it does,
and so fails once the workaround can be deleted.
"""

from rerank_worker.kafka.client.patches.client import Client, Producer
from rerank_worker.kafka.client.patches.consumer import Consumer
from rerank_worker.kafka.client.patches.group import TopicIds
from rerank_worker.kafka.client.patches.positions import Bookmark

__all__ = ["Bookmark", "Client", "Consumer", "Producer", "TopicIds"]
