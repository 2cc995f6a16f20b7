"""A stable sort of each event's values, highest first.

NumPy sorts plain integers with SIMD, several times faster than it finds a stable order. So each
value becomes a *key*: an integer that sorts as the value should. Its event's number goes before it,
and its position takes the place of its last bits.
"""

import numpy as np

from rerank_worker.ranking.native.jit import Array, inline, kernel

_SIGN = np.uint64(2**63)


def descending(values: Array, sizes: Array) -> Array:
    """Returns the positions of `values`, highest first, and the earlier of equals first.

    The values are in runs of these `sizes`, one for each event, and each run is sorted by itself.
    """
    sizes = sizes.copy()  # numba would compile the kernels again for an array with gaps
    keys = np.empty(len(values), np.int64)
    already_in_order = _fill_keys(values, sizes, keys)
    if already_in_order:
        return keys
    keys.sort()
    if _keys_to_positions(values, sizes, keys):
        return keys
    # Some values differ only in the bits that were dropped.
    return np.lexsort((-values, np.arange(len(sizes)).repeat(sizes)))


@inline
def _bits_for(count: int) -> int:
    """Returns how many bits hold any number below `count`."""
    bits = 0
    while 1 << bits < count:
        bits += 1
    return bits


@inline
def _is_in_order(values: Array) -> bool:
    in_order = True
    for position in range(len(values) - 1):
        in_order &= values[position] >= values[position + 1]
    return in_order


@kernel
def _fill_keys(values: Array, sizes: Array, keys: Array) -> bool:
    """Fills in `keys`, and returns whether the values are in order, as rankers mostly send them.

    If they are, each key is only a position.
    """
    in_order = True
    first = 0
    for size in sizes:
        in_order &= _is_in_order(values[first : first + size])
        first += size
    if in_order:
        for position in range(len(keys)):
            keys[position] = position
        return True

    # One more bit is left free, so that no key is negative.
    shift = _bits_for(len(sizes)) + 1
    first = 0
    for event, size in enumerate(sizes):
        position_mask = (1 << _bits_for(size)) - 1
        for position in range(size):
            # Subtracting from 0 reverses the order, and makes 0 and −0 alike.
            bits = np.float64(0.0 - values[first + position]).view(np.uint64)
            # As unsigned integers, negative floats would sort backwards, and after all the others.
            sortable = ~bits if bits & _SIGN else bits | _SIGN
            leading_bits = np.int64(sortable >> np.uint64(shift)) & ~position_mask
            keys[first + position] = (event << (64 - shift)) | leading_bits | position
        first += size
    return False


@kernel
def _keys_to_positions(values: Array, sizes: Array, keys: Array) -> bool:
    """Cuts sorted keys down to their positions, and returns whether those put `values` in order."""
    in_order = True
    first = 0
    for size in sizes:
        position_mask = (1 << _bits_for(size)) - 1
        previous = np.inf
        for index in range(first, first + size):
            keys[index] = first + (keys[index] & position_mask)
            value = values[np.uint64(keys[index])]
            in_order &= not value > previous
            previous = value
        first += size
    return in_order
