"""The long fault run, on three brokers: `python -m tests.faults.long_run [--seed N]`.

Both guarantees run side by side, and suffer the same faults. Then come a worker that commits too
early, to show that the audit can fail, the gaps in replies, and the slow tests. Exits 1 if a
guarantee is broken or a test fails.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from random import Random

from rerank_worker.testing import LocalCluster
from rerank_worker.testing.local import QUICK_START
from rerank_worker.testing.process import wait_for
from tests.faults.gaps import measure_gaps
from tests.faults.trial import BURST, Trial, audit_early_commits, running_trial
from tests.faults.unclean_election import unclean_election, unseen_unclean_election
from tests.kafka.support import GUARANTEES

SLOW_TESTS = Path(__file__).with_name("slow_tests.py")
EVENTS = 200_000
RATE = 200
QUICK_FAILOVER = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}


def partition_leader(trial, random):
    topic = random.choice([trial.pipeline.input, trial.pipeline.output])
    return random.choice(list(trial.admin.partitions(topic).values())).leader


def group_coordinator(trial, random):
    return coordinator(trial, "__consumer_offsets", trial.pipeline.name)


def transaction_coordinator(trial, random):
    transactional_id = f"{trial.pipeline.name}-{trial.pipeline.input}-{random.randrange(6)}"
    return coordinator(trial, "__transaction_state", transactional_id)


def coordinator(trial, topic, name):
    """The leader of the partition that Java's hash of the name picks."""
    code = 0
    for letter in name:
        code = (code * 31 + ord(letter) + 2**31) % 2**32 - 2**31
    partitions = trial.admin.partitions(topic)
    return partitions[abs(code) % len(partitions)].leader


WORKER_FAULTS = {
    Trial.kill: 15,
    Trial.freeze: 9,
    Trial.join_and_leave: 14,
    Trial.fail_a_send: 6,
    Trial.add_a_partition: 2,
    Trial.make_the_input_again: 2,
    Trial.throttle: 2,
}
BROKER_FAULTS = {partition_leader: 2, group_coordinator: 2, transaction_coordinator: 2}
CLUSTER_FAULTS = {unclean_election: 1, unseen_unclean_election: 1}


def kill_broker(cluster, node, trials):
    """Keep it down until the others have taken over, then let it catch up."""
    admin = trials[0].admin
    for trial in trials:
        trial.traffic.burst(BURST)
    time.sleep(0.03)
    cluster.kill(node)
    wait_for(lambda: admin.in_sync_counts() == {2}, "the other brokers to take over", 120)
    cluster.start(node)
    cluster.wait_until_ready()
    wait_for(lambda: admin.in_sync_counts() == {3}, "the broker to catch up", 120)


def run_faults(cluster, seed):
    random = Random(seed)
    faults = list(Counter(WORKER_FAULTS | BROKER_FAULTS | CLUSTER_FAULTS).elements())
    random.shuffle(faults)
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        trials = [
            stack.enter_context(running_trial(cluster.broker, guarantee, Random(seed), RATE))
            for guarantee in GUARANTEES
        ]
        at_least_once, exactly_once = trials
        with at_least_once.traffic, exactly_once.traffic:
            for number, fault in enumerate(faults, 1):
                sent = len(exactly_once.traffic.sent_at)
                print(f"{number}/{len(faults)} {fault.__name__}, at {sent} events", file=sys.stderr)
                if fault in WORKER_FAULTS:
                    list(threads.map(fault, trials))
                elif fault in CLUSTER_FAULTS:
                    fault(cluster, trials, random)
                else:
                    owner = at_least_once if fault is group_coordinator else exactly_once
                    kill_broker(cluster, fault(owner, random), trials)
                for (
                    trial
                ) in trials:  # however quick the faults are, the events are spread over them
                    trial.traffic.burst(EVENTS * number // len(faults) - len(trial.traffic.sent_at))
        audits = [trial.finish() for trial in trials]
    for guarantee, trial, found in zip(GUARANTEES, trials, audits, strict=True):
        print(f"{guarantee}: {len(trial.traffic.sent_at)} events, {len(faults)} faults: {found}")
    return all(found.upholds(name) for name, found in zip(GUARANTEES, audits, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    started = time.monotonic()
    with LocalCluster(3, properties=QUICK_FAILOVER, java_options=QUICK_START) as cluster:
        upheld = run_faults(cluster, seed)
        events, broken = audit_early_commits(cluster.broker, seed)
        print(f"committing before sending: {events} events, 3 kills: {broken}")
        for guarantee in GUARANTEES:
            for occasion, seconds in measure_gaps(cluster.broker, guarantee, seed).items():
                print(f"{guarantee}: longest wait for a reply, {occasion}: {seconds:.2f} s")
    slow_tests = subprocess.run([sys.executable, "-m", "pytest", str(SLOW_TESTS)], check=False)
    passed = upheld and broken.lost > 0 and slow_tests.returncode == 0
    print(f"{'passed' if passed else 'FAILED'} in {time.monotonic() - started:.0f} s")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
