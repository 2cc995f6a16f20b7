"""Where two logs diverge, against a comparison of the logs themselves."""

from hypothesis import given
from hypothesis import strategies as st

from rerank_worker.kafka.client.epochs import EpochEnd, EpochHistory, EpochStart

# A log is the epoch of each of its records.
lengths = st.lists(st.integers(0, 3), min_size=4, max_size=4)


def history_of(log):
    history = EpochHistory()
    for offset, epoch in enumerate(log):
        history.add(EpochStart(epoch, offset))
    return history


def as_a_leader_answers(log, epoch):
    """The latest epoch that is not after the one asked for, and where the next one starts."""
    older = [each for each in log if each <= epoch]
    return EpochEnd(max(older, default=epoch), len(older))


def common_length(one, other):
    pairs = list(zip(one, other, strict=False))
    return next((at for at, (a, b) in enumerate(pairs) if a != b), len(pairs))


@given(lengths, st.integers(1, 12), st.integers(0, 3), st.integers(0, 12))
def test_reading_resumes_at_the_first_record_that_differs(counts, kept, unread, new):
    read = [0] + [epoch for epoch, count in enumerate(counts) for _ in range(count)]
    # The new leader may have records of an old epoch that the consumer was never given.
    shared = read[:kept]
    leaders = shared + shared[-1:] * unread + [9] * new
    history = history_of(read)
    end = as_a_leader_answers(leaders, history.epoch_before(len(read)))
    assert history.shared_up_to(len(read), end) == common_length(read, leaders)


@given(lengths, st.integers(0, 12))
def test_offsets_have_the_epochs_of_the_log_that_is_now_read(counts, kept):
    old = [epoch for epoch, count in enumerate(counts) for _ in range(count)]
    history = history_of(old)
    shared = old[:kept]
    history.cut(len(shared), max(shared, default=0))
    history.add(EpochStart(9, len(shared)))
    log = [*shared, 9, 9]
    assert [history.epoch_before(offset + 1) for offset in range(len(log))] == log
