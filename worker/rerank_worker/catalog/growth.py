"""Resizing of arrays in place. A large block is remapped and not copied, so memory never doubles.

Resizing can move an array's memory, so no view of such an array may outlive the catalog's lock.
"""

from collections.abc import Iterator

import numpy as np

from rerank_worker.ranking.native.jit import Array

# One step of `shrink_in_steps` moves or frees this much, which takes about a millisecond.
_BYTES_PER_STEP = 2**21


def grow(array: Array, length: int) -> None:
    """Extends the array with zeros to at least `length` rows, and a few to spare."""
    if length > len(array):
        array.resize((length + length // 32, *array.shape[1:]), refcheck=False)


def shrink_in_steps(array: Array, rows: Array) -> Iterator[None]:
    """Cuts the array down to these ascending `rows`, and yields after each short step.

    `rows` is updated as they move, so `array[rows]` is the same between any two steps.
    """
    rows_per_step = max(_BYTES_PER_STEP // max(array[0].nbytes, rows.itemsize), 1)
    for start in range(0, len(rows), rows_per_step):
        end = min(start + rows_per_step, len(rows))
        array[start:end] = array[rows[start:end]]
        rows[start:end] = np.arange(start, end)
        yield
    while len(array) > len(rows):
        length = max(len(array) - rows_per_step, len(rows))
        array.resize((length, *array.shape[1:]), refcheck=False)
        yield
