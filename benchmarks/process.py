"""A contender's process, as Linux accounts for it."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]
# This checkout's code, whichever one is installed.
PYTHONPATH = os.pathsep.join(map(str, [ROOT, ROOT / "worker", ROOT / "schemas"]))
PATIENCE_S = 300  # long enough to compile the kernels and load a catalog on a busy machine


class Process:
    def __init__(
        self, command: list[str], log: Path, environment: Iterable[tuple[str, str]]
    ) -> None:
        settings = "RERANK_", "OTEL_"
        env = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
        self._log = log
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                cwd=log.parent,
                env=env | dict(environment) | {"PYTHONPATH": PYTHONPATH},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.pid = self._child.pid
        self._clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self._child.pid, ctypes.byref(self._clock))

    def cpu_seconds(self) -> float:
        """User and system time, over all its threads."""
        return time.clock_gettime(self._clock.value)

    def compiler_seconds(self) -> float:
        """The part of that which a JVM's JIT compiler threads have used."""
        nanoseconds = 0
        for thread in Path(f"/proc/{self._child.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # the thread has just ended
                if "CompilerThre" in (thread / "comm").read_text():  # Linux cuts the name short
                    nanoseconds += int((thread / "schedstat").read_text().split()[0])
        return nanoseconds / 1e9

    def resident_mb(self) -> float:
        return _status_mb(self.pid, "VmRSS")

    def peak_mb(self) -> float:
        return _status_mb(self.pid, "VmHWM")

    def children_peak_mb(self) -> float:
        """The highest peak of a running child, which includes what it shares with this process."""
        peak = 0.0
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            with suppress(OSError, IndexError):  # the child or the thread has just ended
                for child in (thread / "children").read_text().split():
                    peak = max(peak, _status_mb(int(child), "VmHWM"))
        return peak

    def reset_peak(self) -> None:
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")

    def freeze(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def has_exited(self) -> bool:
        return self._child.poll() is not None

    def last_words(self) -> str:
        return self._log.read_text(errors="replace")[-3000:]

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()


def _status_mb(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    kibibytes = status.partition(f"{field}:")[2].split()[0]
    return int(kibibytes) * 1024 / 1e6
