"""Subclasses of aiokafka's client and producer that talk over our own `Connection`.

aiokafka has no option for the class of its connections, so the method that makes them is replaced.
`connection` says which faults that works around.
"""

import asyncio
import errno
import inspect
import logging
import socket
from collections.abc import Mapping
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaProducer, errors
from aiokafka.client import ConnectionGroup
from aiokafka.conn import AIOKafkaConnection
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.transaction import TxnOffsetCommitRequest

from rerank_worker.kafka.client.compression import GZIP
from rerank_worker.kafka.client.errors import StreamError
from rerank_worker.kafka.client.patches.connection import Connection, Traffic
from rerank_worker.kafka.client.patches.group import TransactionalCommit

# Failed connections are logged where aiokafka logs them, so that one setting shows them all.
log = logging.getLogger("aiokafka")


def options_for(class_: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of `options` that the constructor of `class_` takes."""
    parameters = inspect.signature(class_).parameters
    return {name: value for name, value in options.items() if name in parameters}


class Client(AIOKafkaClient):  # type: ignore[misc]
    """A client that talks to brokers over `Connection`s, and fails if out of file descriptors."""

    def __init__(
        self,
        # These two defaults are aiokafka's own.
        request_timeout_ms: int = 40_000,
        connections_max_idle_ms: int = 540_000,
        **options: Any,
    ) -> None:
        super().__init__(
            request_timeout_ms=request_timeout_ms,
            connections_max_idle_ms=connections_max_idle_ms,
            **options,
        )
        self.traffic = Traffic()
        self._connection_options: dict[str, Any] = {
            **options_for(AIOKafkaConnection, options),
            "traffic": self.traffic,
            "timeout_s": request_timeout_ms / 1000,
            "max_idle_ms": connections_max_idle_ms,
        }
        self._connect_lock = asyncio.Lock()

    @property
    def progressed_at(self) -> float:
        """The `time.monotonic` at which bytes last moved, by which callers tell slow from stuck.

        While a broker throttles the client, this is the time at which the throttling will end.
        """
        return self.traffic.progressed_at

    async def bootstrap(self) -> None:
        try:
            await super().bootstrap()
        except errors.KafkaConnectionError:
            _raise_if_out_of_files()
            raise

    async def _get_conn(self, node_id: int, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        """Returns an open connection to a broker, or None. This replaces aiokafka's factory."""
        key = (node_id, group)
        if not self._is_connected(key):
            async with self._connect_lock:
                # Another task may have connected while this one waited.
                if not self._is_connected(key):
                    await self._connect(node_id, group)
        return self._conns.get(key)

    def _is_connected(self, key: tuple[int, int]) -> bool:
        return key in self._conns and self._conns[key].connected()

    async def _connect(self, node_id: int, group: int) -> None:
        self._conns.pop((node_id, group), None)
        try:
            broker = self.cluster.broker_metadata(node_id)
            if broker is None:
                raise errors.StaleMetadata("the cluster does not list it")
            connection = Connection(
                broker.host,
                broker.port,
                on_close=self._on_connection_closed,
                **self._connection_options,
            )
            await connection.connect()
        except (OSError, errors.KafkaError) as error:
            _raise_if_out_of_files()
            log.error("Cannot connect to broker %s: %r", node_id, error)
            # The broker may have moved or gone.
            self.force_metadata_update()
        else:
            self._conns[node_id, group] = connection


def _raise_if_out_of_files() -> None:
    """Raises if no socket can be opened. aiokafka takes that for an outage, and tries for ever."""
    try:
        socket.socket().close()
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise StreamError("too many open files: raise the hard limit (ulimit -n)") from None


class _ProducerClient(Client):
    """A client that upgrades a transaction's offsets on their way out."""

    async def send(self, node_id: int, request: Any, **options: Any) -> Any:
        if isinstance(request, TxnOffsetCommitRequest):
            request = TransactionalCommit(request)
        return await super().send(node_id, request, **options)


class Producer(AIOKafkaProducer):  # type: ignore[misc]
    """aiokafka's producer, with a `Client` in place of the plain one that it makes."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        client = _ProducerClient(**options_for(AIOKafkaClient, options))
        # The producer's other parts already hold the plain client's metadata object.
        client.cluster = self.client.cluster
        self.client: Client = client
        self._sender.client = client
        self._is_transactional = options.get("transactional_id") is not None

    def create_batch(self, is_gzipped: bool = False) -> BatchBuilder:
        """Returns an empty batch, in the producer's own codec unless it `is_gzipped`."""
        if not is_gzipped:
            return super().create_batch()
        size = self._message_accumulator._batch_size
        return BatchBuilder(size, GZIP, is_transactional=self._is_transactional)
