"""A stable sort, highest first.

NumPy sorts plain integers with SIMD, several times faster than it finds a stable order. So each
value becomes an integer that sorts as it does, with its position in place of its last bits.
"""

import numpy as np

from rerank_worker.ranking.native.jit import Array, inline, kernel

_ALL_BUT_SIGN = 2**63 - 1


def descending(values: Array) -> Array:
    """The positions of `values`, highest first, and the earlier of equals first."""
    order = np.empty(len(values), np.int64)
    if not _fill_keys(values, order):
        order.sort()
        if not _keys_to_positions(values, order):  # some values differ only in those last bits
            return np.argsort(-values, kind="stable")
    return order


@inline
def _position_mask(count: int) -> int:
    mask = 0
    while mask < count:
        mask = 2 * mask + 1
    return mask


@kernel
def _fill_keys(values: Array, keys: Array) -> bool:
    """True if the values are in order, as rankers mostly send them. Keys are then positions."""
    ordered = True
    for at in range(len(values) - 1):
        ordered &= values[at] >= values[at + 1]
    mask = -1 if ordered else _position_mask(len(values))
    for at in range(len(values)):
        bits = np.float64(0.0 - values[at]).view(np.int64)  # this way, 0 and −0 are alike
        keys[at] = (bits ^ ((bits >> 63) & _ALL_BUT_SIGN)) & ~mask | at
    return ordered


@kernel
def _keys_to_positions(values: Array, keys: Array) -> bool:
    """False if the positions are not in order after all."""
    mask, ordered, last = _position_mask(len(values)), True, np.inf
    for at in range(len(keys)):
        keys[at] &= mask
        value = values[np.uint64(keys[at])]
        ordered &= not value > last
        last = value
    return ordered
