"""Noticing that files have changed, and that whoever writes them has finished."""

import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# A file is looked at this often, and read once it has stayed the same for this long.
POLL_S, SETTLE_S = 0.2, 0.7

# The device, inode, size and times of a file, or of each file in a folder. Empty if there is none.
Stamp = dict[Path, tuple[int, ...]]


def stamp_of(path: Path | None) -> Stamp:
    """It follows symlinks, as Kubernetes updates a ConfigMap by swapping one."""
    stamp: Stamp = {}
    with suppress(OSError):
        for each in [] if path is None else path.rglob("*") if path.is_dir() else [path]:
            if each.is_file():
                it = each.stat()
                stamp[each] = it.st_dev, it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns
    return stamp


class Watcher:
    """Polls, as network and container mounts may give no notice of a change."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._taken = self._seen = stamp_of(self.path)
        self._seen_at = time.monotonic()

    def has_changed(self) -> bool:
        """Since the last `take`. To be called every `POLL_S`."""
        if (stamp := stamp_of(self.path)) != self._seen:
            self._seen, self._seen_at = stamp, time.monotonic()
        return stamp != self._taken

    def has_rested(self, seconds: float) -> bool:
        """Whether any change is that old, and no writer is known to be at work."""
        return self._seen == self._taken or (
            time.monotonic() - self._seen_at >= seconds and not self.is_being_written()
        )

    def is_being_written(self) -> bool:
        return _any_open_for_writing(
            path for path, stamp in self._seen.items() if stamp != self._taken.get(path)
        )

    def take(self) -> None:
        """Call it before reading the files, so that no change can slip in between."""
        self._taken = self._seen


def _any_open_for_writing(paths: Iterable[Path]) -> bool:
    """An export can pause for minutes. Linux tells a file's owner so, by refusing a read lease."""
    if sys.platform == "linux":
        import fcntl

        for path in paths:
            with suppress(OSError), path.open("rb") as file:
                # A writer that came during the lease would otherwise kill us with SIGIO.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                try:
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                except BlockingIOError:
                    return True
    return False
