"""Working copies of snapshots, which workers map in place of the files that users handle.

A write into a mapped file shows through the mapping. Kernels check no index, so they would then
give wrong lists, or touch pages that are gone and end the process. Nothing writes into a copy.

A copy is named after its contents, so the workers of one machine share it. Each holds a shared lock
on it, and a copy that nobody has locked is removed.
"""

import fcntl
import mmap
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def shared_copy(name: str, pieces: Iterable[bytes]) -> mmap.mmap:
    """Maps the copy of this name, which it writes from `pieces` if no process has it yet.

    Raises `OSError` if the temporary folder cannot hold it.
    """
    folder = Path(os.environ.get("TMPDIR") or "/tmp", f"rerank-worker-snapshots-{os.getuid()}")
    path = folder / name
    folder.mkdir(mode=0o700, exist_ok=True)
    with _only_user_of(folder):
        # A worker that was killed has left its copy behind, perhaps half written.
        for other in folder.iterdir():
            _remove_if_unused(other)
        if not path.exists():
            _write(path, pieces)
        # The mapping keeps its own descriptor open, so the lock needs another.
        lock = os.open(path, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_SH)
        with path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    weakref.finalize(mapping, _let_go, lock, path)
    return mapping


def private_copy(size: int, pieces: Iterable[bytes]) -> mmap.mmap:
    """Returns a copy in this process's own memory."""
    mapping = mmap.mmap(-1, size)
    for piece in pieces:
        mapping.write(piece)
    return mapping


@contextmanager
def _only_user_of(folder: Path, waits: bool = True) -> Iterator[None]:
    """Keeps other workers out of the folder during the block.

    If one is in it and `waits` is false, this raises `BlockingIOError`.
    """
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(descriptor)
        if status.st_uid != os.getuid() or status.st_mode & 0o022:
            raise PermissionError(f"other users can write to {folder}")
        fcntl.flock(descriptor, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        # Closing would not unlock it if a child that was forked meanwhile has it too.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    try:
        with path.open("xb") as file:
            file.writelines(pieces)
        path.chmod(0o400)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _let_go(lock: int, path: Path) -> None:
    os.close(lock)
    # A worker that is in the folder may be about to lock this copy, so it is left for the next
    # load to remove. Waiting could hang, as the garbage collector may call this during a load.
    with suppress(OSError), _only_user_of(path.parent, waits=False):
        _remove_if_unused(path)


def _remove_if_unused(path: Path) -> None:
    with suppress(OSError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink()
