"""Apache Kafka as Java processes on loopback, which a test may kill and start again."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from rerank_worker.testing.broker import (
    CLUSTER_ID,
    JAVA_OPTIONS,
    LOG_TAIL_CHARS,
    Broker,
    BrokerUnavailable,
    free_ports,
    kraft_properties,
    properties_text,
    wait_for_brokers,
)
from rerank_worker.testing.children import child_group
from rerank_worker.testing.jars import kafka_jars

# These Java options trade the broker's peak speed for a faster start.
QUICK_START = ("-XX:TieredStopAtLevel=1",)


class LocalCluster:
    """A KRaft cluster that runs for the length of a `with` block. Nodes are numbered from 0.

    Args:
        nodes: How many nodes to run. Each is both a broker and a controller.
        listeners: More listeners, each a name with its protocol: `{"SECURE": "SASL_SSL"}`.
        properties: Broker settings, which override this class's own.
        format_options: More arguments for `kafka-storage format`.
        java_options: More options for `java`, such as `QUICK_START`.

    Raises:
        BrokerUnavailable: Java is missing, Maven cannot fetch Kafka, or a node does not start.
    """

    def __init__(
        self,
        nodes: int = 1,
        *,
        listeners: Mapping[str, str] | None = None,
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
        java_options: Sequence[str] = (),
    ) -> None:
        self.nodes = range(nodes)
        self._java = ["java", *JAVA_OPTIONS, *java_options, "-cp", f"{kafka_jars()}/*"]
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        ports = iter(free_ports(nodes * len(self._protocols)))
        self._addresses = {
            name: [f"127.0.0.1:{next(ports)}" for _ in self.nodes] for name in self._protocols
        }
        self._properties = kraft_properties(nodes) | dict(properties or {})
        self._format_options = format_options
        self._processes: dict[int, subprocess.Popen[bytes]] = {}

    @property
    def broker(self) -> Broker:
        return Broker(self.address(), "maven")

    def address(self, listener: str = "PLAINTEXT") -> str:
        """Returns every node's `host:port` for the named listener, with commas between them."""
        return ",".join(self._addresses[listener])

    def data_folder(self, node: int = 0) -> Path:
        """Returns the folder in which the node with that number keeps its partitions' logs."""
        return self._path(node, "data")

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(prefix="rerank-kafka-")
        try:
            self._format_storage()
            for node in self.nodes:
                self.start(node)
            self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in list(self._processes):
            self.kill(node)
        self._folder.cleanup()

    def start(self, node: int = 0) -> None:
        """Starts the node with that number, on the data that it had. It does not wait for it."""
        self._launch(node, "kafka.Kafka", str(self._path(node, "properties")))

    def kill(self, node: int = 0) -> None:
        """Kills the node with that number, as a crash would. Its data stays."""
        process = self._processes.pop(node)
        process.kill()
        process.wait()

    def wait_until_ready(self) -> None:
        """Waits until every started node answers and knows of the others."""

        def all_running() -> bool:
            return not self._exited_nodes()

        for node in self._processes:
            address = self._addresses["PLAINTEXT"][node]
            if not wait_for_brokers(address, len(self._processes), all_running):
                exited = self._exited_nodes()
                raise self._failure(exited[0] if exited else node)

    def _exited_nodes(self) -> list[int]:
        return [node for node, process in self._processes.items() if process.poll() is not None]

    def _format_storage(self) -> None:
        """Writes each node's settings, and formats the nodes' data folders in parallel."""
        for node in self.nodes:
            file = self._path(node, "properties")
            file.write_text(properties_text(self._node_properties(node)))
            options = ["-t", CLUSTER_ID, "-c", str(file), *self._format_options]
            self._launch(node, "kafka.tools.StorageTool", "format", *options)
        for node in self.nodes:
            exit_code = self._processes.pop(node).wait()
            if exit_code:
                raise self._failure(node)

    def _node_properties(self, node: int) -> dict[str, object]:
        controllers = enumerate(self._addresses["CONTROLLER"])
        voters = ",".join(f"{number}@{address}" for number, address in controllers)
        listeners = ",".join(
            f"{name}://{addresses[node]}" for name, addresses in self._addresses.items()
        )
        protocols = ",".join(f"{name}:{protocol}" for name, protocol in self._protocols.items())
        return {
            "node.id": node,
            "log.dirs": self.data_folder(node),
            "controller.quorum.voters": voters,
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": protocols,
        } | self._properties

    def _launch(self, node: int, *arguments: str) -> None:
        """Starts a Java class as the node's process, with its output added to the node's log."""
        with self._path(node, "log").open("ab") as log:
            self._processes[node] = subprocess.Popen(
                [*self._java, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=child_group(),
            )

    def _path(self, node: int, suffix: str) -> Path:
        return Path(self._folder.name, f"{node}.{suffix}")

    def _failure(self, node: int) -> BrokerUnavailable:
        log = self._path(node, "log").read_text()
        return BrokerUnavailable(f"Apache Kafka did not start:\n{log[-LOG_TAIL_CHARS:]}")
