"""Apache Kafka as Java processes on loopback, which a test may kill and start again."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from rerank_worker.testing.broker import (
    CLUSTER_ID,
    JAVA_OPTIONS,
    Broker,
    BrokerUnavailable,
    free_ports,
    kraft_properties,
    properties_text,
    wait_for_brokers,
)
from rerank_worker.testing.children import child_group
from rerank_worker.testing.jars import kafka_jars

# Java options that trade the broker's peak speed for a faster start.
QUICK_START = ("-XX:TieredStopAtLevel=1",)


class LocalCluster:
    """A KRaft cluster that runs for the length of a `with` block. Nodes are numbered from 0.

    `listeners` adds listeners by name and protocol, such as `{"SECURE": "SASL_SSL"}`, and
    `properties` adds broker settings. `format_options` go to `kafka-storage format`.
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
        return ",".join(self._addresses[listener])

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(prefix="rerank-kafka-")
        try:
            self._format()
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
        self._launch(node, "kafka.Kafka", str(self._path(node, "properties")))

    def kill(self, node: int = 0) -> None:
        process = self._processes.pop(node)
        process.kill()
        process.wait()

    def wait_until_ready(self) -> None:
        """Wait until every started node answers and knows of the others."""
        for node in self._processes:
            address = self._addresses["PLAINTEXT"][node]
            if not wait_for_brokers(address, len(self._processes), lambda: not self._exited()):
                raise self._failure(next(iter(self._exited()), node))

    def _exited(self) -> list[int]:
        return [node for node, process in self._processes.items() if process.poll() is not None]

    def _format(self) -> None:
        for node in self.nodes:
            file = self._path(node, "properties")
            file.write_text(properties_text(self._node_properties(node)))
            options = ["-t", CLUSTER_ID, "-c", str(file), *self._format_options]
            self._launch(node, "kafka.tools.StorageTool", "format", *options)
        for node in self.nodes:
            if self._processes.pop(node).wait():
                raise self._failure(node)

    def _node_properties(self, node: int) -> dict[str, object]:
        controllers = enumerate(self._addresses["CONTROLLER"])
        listeners = ",".join(f"{name}://{each[node]}" for name, each in self._addresses.items())
        return {
            "node.id": node,
            "log.dirs": self._path(node, "data"),
            "controller.quorum.voters": ",".join(f"{n}@{address}" for n, address in controllers),
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
        } | self._properties

    def _launch(self, node: int, *arguments: str) -> None:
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
        return BrokerUnavailable(f"Apache Kafka did not start:\n{log[-3000:]}")
