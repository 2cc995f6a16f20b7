"""A cache of compiled kernels on disk, with a file for each signature.

It replaces numba's own cache. That one goes stale when a kernel that another one imports changes,
raises where no folder is writable, and can mix up two signatures that two processes save at once.

A damaged file could crash the process, so each starts with a checksum. One that fails it is
compiled again.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.compiler import CompileResult

from rerank_worker.ranking.native.cpu import fall_back_without_avx2

_CHECKSUM_BYTES = hashlib.sha256().digest_size

# This must run before any kernel is defined, since numba then settles on its target.
fall_back_without_avx2()


def _cache_folder() -> Path:
    """Returns the folder for this version of `ranking`. An edit to any file there changes it."""
    ranking = Path(__file__).parents[1]
    # Kernels elsewhere are keyed by their own file. These two have parts that others import.
    shared = [ranking.parent / "formats" / name for name in ("walkers.py", "typed/kernels.py")]
    sources = [*sorted(ranking.rglob("*.py")), *shared]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    root = (
        os.environ.get("NUMBA_CACHE_DIR")
        or os.environ.get("XDG_CACHE_HOME")
        # pathlib's `expanduser` raises where there is no home folder.
        or os.path.expanduser("~/.cache")  # noqa: PTH111
    )
    return Path(root, "rerank-worker", digest[:16])


CACHE_FOLDER = _cache_folder()


def first_use() -> bool:
    """Returns whether the kernels have yet to be compiled on this machine."""
    return not os.access(CACHE_FOLDER, os.R_OK)


class KernelCache:
    """The cache of one kernel. It has the methods that a numba dispatcher calls on its own."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Returns the saved kernel for a signature, or None if it must be compiled."""
        context.refresh()
        saved = _read(self._path(signature, context.codegen()))
        return CompileResult._rebuild(context, *pickle.loads(saved)) if saved else None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Saves a kernel that has just been compiled, if it can be saved."""
        # With no home folder, "~" stays as it is, and would land in the working directory.
        if str(CACHE_FOLDER).startswith("~") or result.library.has_dynamic_globals:
            return
        _write(self._path(signature, result.codegen), serialize.dumps(result._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path:
        """Returns the file for this source, signature, processor and version of the compiler."""
        source = Path(self._function.__code__.co_filename).read_bytes()
        versions = numba.__version__, llvmlite.__version__, sys.version_info[:2]
        key = source, signature, codegen.magic_tuple(), versions
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return CACHE_FOLDER / f"{self._function.__name__}-{digest[:16]}"


def _checksum(path: Path, content: bytes) -> bytes:
    """Returns a hash of a file's content and name, so that no file can pass for another."""
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes | None:
    """Returns a file's content, or None if it cannot be read or fails its checksum."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum = stored[:_CHECKSUM_BYTES]
    content = stored[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(path, content) else None


def _write(path: Path, content: bytes) -> None:
    """Writes a file with its checksum, so that other processes see all of it or none.

    A folder that refuses the file is no error.
    """
    partial = path.with_name(uuid.uuid4().hex)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(_checksum(path, content) + content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
