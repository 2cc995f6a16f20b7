"""Calls the compiled parts of whichever strategy is running.

numba cannot cache a kernel that is given a function, so strategies go by a code.
"""

from rerank_worker.ranking.native.jit import inline, step
from rerank_worker.ranking.state import State
from rerank_worker.ranking.strategies import (
    calibrated,
    cover,
    decay,
    dpp,
    heap,
    mmr,
    msd,
    novelty,
    residual,
    ssd,
)


@inline
def gain(state: State, position: int, start: int, end: int, needed: float) -> float:
    """An item's gain, given the picks from `start` to `end`.

    A strategy may stop as soon as it knows that the gain is `needed` or less. It then returns a
    bound that is no more than `needed`.
    """
    code = state.method.code
    if code == mmr.CODE:
        return mmr.gain(state, position, end, needed)
    if code == dpp.CODE or code == dpp.ADDITIVE:
        return dpp.gain(state, position, start, end, needed)
    if code == msd.CODE:
        return msd.gain(state, position, start, end, needed)
    if code == ssd.CODE:
        return ssd.gain(state, position, start, end, needed)
    if code == novelty.CODE:
        return novelty.gain(state, position)
    if code == heap.CODE:
        return heap.gain(state, position)
    if code == decay.CODE:
        return decay.gain(state, position, end)
    if code == calibrated.CODE:
        return calibrated.gain(state, position)
    if code == cover.CODE:
        return cover.gain(state, position)
    return 0.0


@step
def absorb(state: State, start: int, begin: int, end: int) -> float:
    """Takes in the picks from `begin` to `end`, before a slot whose window opens at `start`.

    Returns a bound on the gains for that slot.
    """
    code = state.method.code
    for pick in range(begin, end):
        position = state.picks[pick]
        if len(state.factor_row):
            residual.absorb(state, dpp.diagonal(state, position), start, pick)
        elif code == novelty.CODE or code == heap.CODE:
            novelty.absorb(state, position)
        elif code == calibrated.CODE:
            calibrated.absorb(state, position)
        elif code == cover.CODE:
            cover.absorb(state, position)
    if code == calibrated.CODE:
        calibrated.prepare(state)
    return msd.absorb(state, start, begin, end) if code == msd.CODE else state.method.top_gain
