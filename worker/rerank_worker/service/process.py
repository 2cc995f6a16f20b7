"""Settings of the whole process, which only a command, and never the library, may change."""

import ctypes
import gc
import platform
import sys
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OPEN_FILES = 2**16


def relax_collector() -> None:
    """Parsing and compiling make many containers, which the collector would only be searching."""
    gc.freeze()
    gc.set_threshold(50_000)


def tune_memory() -> None:
    """For once the start is over."""
    gc.collect()
    relax_collector()
    # glibc would give each fetch's buffers back to the kernel, and fault them in for the next.
    # Keeping them serves 8% more small lists a second, and 59% more with embeddings.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # which holds all pairs of 2,000 candidates
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


def raise_open_file_limit() -> None:
    """Under exactly_once each partition has connections of its own, and 1,024 soon run out."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else hard
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
