"""The untimed turns that find a contender's pace, and let a JVM compile its hot code."""

from collections.abc import Callable
from functools import partial

from benchmarks.kafka.contenders import STREAMS
from benchmarks.kafka.lane import Lane
from benchmarks.turns import Turn, turn_size

# A JVM first gets 40,000 events, or as many bytes as that many of `feed` hold.
JIT_EVENTS = 40_000
JIT_BYTES = 640 * 10**6
JIT_TURNS = 5
# It is then warm once a turn is no more than this much faster than the best before it.
JIT_RISE = 1.03
# A backlog makes few requests, so the code for each fetch and send is warmed by a fast trickle.
JIT_TRICKLE_EVENTS = 12_000
JIT_TRICKLE_PER_SECOND = 2000


def warm_up(lane: Lane, seconds: float) -> int:
    """How many events keep the contender busy for that long."""
    event_bytes = len(lane.workload.event(0))
    if lane.contender != STREAMS:
        return turn_size(lane.drain, seconds, event_bytes)
    events = min(JIT_EVENTS, JIT_BYTES // event_bytes) // JIT_TURNS
    return _until_steady(partial(lane.drain, events)).events_in(seconds, event_bytes)


def warm_up_for_trickle(lanes: list[Lane]) -> None:
    events = JIT_TRICKLE_EVENTS // JIT_TURNS
    for lane in lanes:
        if lane.contender == STREAMS:
            _until_steady(partial(lane.trickle, events, JIT_TRICKLE_PER_SECOND))


def _until_steady(take_turn: Callable[[], Turn]) -> Turn:
    turns = [take_turn() for _ in range(JIT_TURNS)]
    while turns[-1].per_cpu_second > JIT_RISE * max(turn.per_cpu_second for turn in turns[:-1]):
        turns.append(take_turn())
    return turns[-1]
