"""Arrays that change length in place: a large block is remapped, so memory never doubles.

No view of such an array may outlive the catalog's lock.
"""

from rerank_worker.ranking.native.jit import Array

_ROWS_IN_A_MOVE = 4096


def grow(array: Array, length: int) -> None:
    if length > len(array):
        array.resize((length + length // 32, *array.shape[1:]), refcheck=False)


def shrink_to(array: Array, rows: Array) -> None:
    """Keeps just these rows, which are in ascending order."""
    for start in range(0, len(rows), _ROWS_IN_A_MOVE):
        moved = rows[start : start + _ROWS_IN_A_MOVE]
        array[start : start + len(moved)] = array[moved]
    array.resize((len(rows), *array.shape[1:]), refcheck=False)
