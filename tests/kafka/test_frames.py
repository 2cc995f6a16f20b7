import struct

from hypothesis import given
from hypothesis import strategies as st

from rerank_worker.kafka.client.frames import Frames


@given(st.lists(st.integers(0, 9) | st.integers(0, 300_000), max_size=8), st.randoms())
def test_frames_come_out_whole_however_the_bytes_arrive(sizes, random):
    sent = [(bytes(range(n + 1, 252)) * 1300)[:size] for n, size in enumerate(sizes)]
    stream = b"".join(struct.pack(">i", len(frame)) + frame for frame in sent)
    received = []
    frames = Frames(lambda frame: received.append(bytes(frame)), streams=None)
    while stream:
        room = frames.get_buffer(-1)
        count = min(len(room), len(stream), random.choice([10**6, 70_000, 5, 1]))
        room[:count], stream = stream[:count], stream[count:]
        frames.buffer_updated(count)
    assert received == sent
