"""Compiled kernels on disk, a file for each signature.

numba's own cache goes stale when a kernel that another one imports changes, raises where no folder
is writable, and can mix up two signatures that two processes save at once.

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

_CHECKSUM_BYTES = 32

# Before any kernel is defined, since numba then settles on its target.
fall_back_without_avx2()


def _cache_folder() -> Path:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    root = (
        os.environ.get("NUMBA_CACHE_DIR")
        or os.environ.get("XDG_CACHE_HOME")
        or os.path.expanduser("~/.cache")  # noqa: PTH111 - pathlib's raises where there is no home
    )
    return Path(root, "rerank-worker", digest[:16])


CACHE_FOLDER = _cache_folder()


def first_use() -> bool:
    """Whether the kernels have yet to be compiled on this machine."""
    return not os.access(CACHE_FOLDER, os.R_OK)


class KernelCache:
    """Takes the place of a numba dispatcher's cache."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        saved = _read(self._path(signature, context.codegen()))
        return CompileResult._rebuild(context, *pickle.loads(saved)) if saved else None

    def save_overload(self, signature: Any, result: Any) -> None:
        # With no home folder, "~" stays as it is, and would land in the working directory.
        if str(CACHE_FOLDER).startswith("~") or result.library.has_dynamic_globals:
            return
        _write(self._path(signature, result.codegen), serialize.dumps(result._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path:
        source = Path(self._function.__code__.co_filename).read_bytes()
        versions = numba.__version__, llvmlite.__version__, sys.version_info[:2]
        key = source, signature, codegen.magic_tuple(), versions
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return CACHE_FOLDER / f"{self._function.__name__}-{digest[:16]}"


def _checksum(path: Path, content: bytes) -> bytes:
    """It covers the name too, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(path, content) else None


def _write(path: Path, content: bytes) -> None:
    """Other processes see the whole file or none of it. A folder that refuses it is no error."""
    partial = path.with_name(uuid.uuid4().hex)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(_checksum(path, content) + content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
