"""Copying runs of an array end to end, which is how a compaction leaves out what is unused."""

import numpy as np

from rerank_worker.ranking.native.jit import Array, kernel


def joined_runs(source: Array, begins: Array, sizes: Array) -> Array:
    """Returns the runs of `source` that have these begins and sizes, one after another."""
    # An array that a kernel made could not be resized later, so this one is made here.
    joined = np.empty(sizes.sum(), source.dtype)
    # numba would compile the kernel again for each type and layout of the begins and sizes.
    _copy_runs(source, begins.astype(np.int64).ravel(), sizes.astype(np.int64).ravel(), joined)
    return joined


@kernel
def _copy_runs(source: Array, begins: Array, sizes: Array, out: Array) -> None:
    """Fills `out`. This is a kernel so that it releases the GIL, which look-ups need meanwhile."""
    written = 0
    for run in range(len(begins)):
        for index in range(begins[run], begins[run] + sizes[run]):
            out[written] = source[index]
            written += 1
