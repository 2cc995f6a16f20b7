"""The election of a leader that lacks records which the workers have already served.

With a replica on each of three nodes, that would take down two of them, and so the controllers'
quorum. For the length of this fault, the inputs therefore have two replicas.
"""

from contextlib import ExitStack, contextmanager

from rerank_worker.testing import Pipeline
from rerank_worker.testing.process import wait_for
from tests.faults.followed_catalog import FollowedCatalog
from tests.faults.trial import BURST
from tests.kafka.support import frozen

UNSAFE = {"min_insync_replicas": 1, "unclean_leader_election_enable": "true"}


def unclean_election(cluster, trials, random):
    """The workers see the logs while they are shorter than their positions."""
    _lose_records(cluster, trials, random, is_seen=True)


def unseen_unclean_election(cluster, trials, random):
    """The workers wake to logs that have grown past their positions, and to a rebalance."""
    _lose_records(cluster, trials, random, is_seen=False)


def _lose_records(cluster, trials, random, is_seen):
    leader, follower = random.sample(cluster.nodes, 2)
    placement = {"replicas": [leader, follower], **UNSAFE}
    with Pipeline(cluster.broker, partitions=1) as pipeline:
        catalog = FollowedCatalog(pipeline, **placement)
        catalog.write_what_is_kept()
        pipeline.start_worker()
        with _paused_once_served(trials):
            for trial in trials:
                trial.move_the_input(**placement)
        _burst(trials, BURST)
        admin = trials[0].admin
        topics = [catalog.topic, *(trial.pipeline.input for trial in trials)]

        def wait_until_in_sync(*nodes):
            def is_so():
                partitions = [each for name in topics for each in admin.partitions(name).values()]
                return all(p.leader in nodes and set(p.isrs) == set(nodes) for p in partitions)

            wait_for(is_so, f"the replicas on {nodes} to be the ones in sync", 120)

        with _paused_once_served(trials):
            cluster.kill(follower)
            kept = [len(trial.traffic.sent_at) for trial in trials]
        wait_until_in_sync(leader)
        _burst(trials, BURST)
        catalog.write_what_is_lost()
        wait_for(lambda: catalog.as_served() == catalog.as_on_the_topic(), "the catalog's changes")

        said_before = [trial.truncations() for trial in trials]
        with ExitStack() as unseen:
            # Events that are lost before any worker has read them would fail the audit.
            with _paused_once_served(trials):
                lost = max(len(t.traffic.sent_at) - n for t, n in zip(trials, kept, strict=True))
                if not is_seen:
                    workers = [worker for trial in trials for worker in trial.workers]
                    for worker in workers + pipeline.workers:
                        unseen.enter_context(frozen(worker))
                cluster.kill(leader)
                cluster.start(follower)
                wait_until_in_sync(follower)
                if is_seen:
                    _wait_until_said(trials, said_before)
            _burst(trials, 2 * lost)
            for trial in trials:
                assert trial.pipeline.producer.flush(120) == 0
            catalog.write_what_is_new()
        _wait_until_said(trials, said_before)
        wait_for(lambda: catalog.as_served() == catalog.as_on_the_topic(), "the catalog's reload")
        assert "lost" not in catalog.as_served()

        cluster.start(leader)
        cluster.wait_until_ready()
        wait_until_in_sync(leader, follower)
        admin.delete(catalog.topic)
    with _paused_once_served(trials):
        for trial in trials:
            trial.move_the_input()
    wait_for(lambda: admin.in_sync_counts() == {3}, "the broker to catch up", 120)


@contextmanager
def _paused_once_served(trials):
    with ExitStack() as stack:
        for trial in trials:
            stack.enter_context(trial.traffic.paused())
        for trial in trials:
            trial.admin.wait_until_committed(timeout_s=120)
        yield


def _burst(trials, count):
    for trial in trials:
        trial.traffic.burst(count)


def _wait_until_said(trials, said_before):
    def all_have_said():
        return all(t.truncations() > n for t, n in zip(trials, said_before, strict=True))

    wait_for(all_have_said, "the workers to report the truncation", 120)
