"""Compiled kernels on disk, a file for each signature.

numba's own cache goes stale when a kernel that another one imports changes, raises where no folder
is writable, and can mix up two signatures that two processes save at once.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.compiler import CompileResult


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
        with contextlib.suppress(OSError):
            saved = pickle.loads(self._path(signature, context.codegen()).read_bytes())
            return CompileResult._rebuild(context, *saved)

    def save_overload(self, signature: Any, result: Any) -> None:
        # With no home folder, "~" stays as it is, and would land in the working directory.
        if str(CACHE_FOLDER).startswith("~") or result.library.has_dynamic_globals:
            return
        with contextlib.suppress(OSError):
            CACHE_FOLDER.mkdir(parents=True, exist_ok=True)
            partial = CACHE_FOLDER / uuid.uuid4().hex
            partial.write_bytes(serialize.dumps(result._reduce()))
            partial.replace(self._path(signature, result.codegen))

    def _path(self, signature: Any, codegen: Any) -> Path:
        source = Path(self._function.__code__.co_filename).read_bytes()
        key = source, signature, codegen.magic_tuple(), numba.__version__, sys.version_info[:2]
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return CACHE_FOLDER / f"{self._function.__name__}-{digest[:16]}"
