"""Workers under load, and the faults that can be done to them."""

import time
from contextlib import ExitStack, contextmanager
from random import Random

from rerank_worker.testing import Pipeline
from rerank_worker.testing.pipeline import PROGRAM
from rerank_worker.testing.process import wait_for
from tests.faults.traffic import OUTPUT_LIMIT, Traffic, audit
from tests.faults.wire import quota
from tests.kafka.support import Admin, frozen, patched

SESSION_TIMEOUT_S = 3
BURST = 600
TRUNCATED = "the input has lost records"

# The harness must be able to fail. The pause widens the window in which a kill loses records.
COMMITS_BEFORE_SENDING = patched("""
import asyncio
from rerank_worker.kafka.worker.delivery import AtLeastOnce
async def commit_then_send(self, outputs):
    self._acknowledged |= outputs.offsets
    await self._commit()
    await asyncio.sleep(0.3)
    await outputs.outbox.deliver(self._producer)
AtLeastOnce._publish = commit_then_send
""")


class Trial:
    """A group of workers with traffic flowing. Each fault leaves at least one worker running."""

    def __init__(self, pipeline, traffic, random, program):
        self.pipeline = pipeline
        self.traffic = traffic
        self.admin = Admin(pipeline)
        self.workers = []
        self._random = random
        self._program = program

    def join(self):
        self.workers.append(self.pipeline.start_worker(program=self._program))

    def leave(self, worker=None):
        worker = worker or self._busy_worker()
        self.workers.remove(worker)
        assert worker.stop() == 0, worker.output

    def join_and_leave(self):
        self.join()
        self.leave()

    def kill(self):
        worker = self._busy_worker()
        self.workers.remove(worker)
        worker.kill()
        self.join()

    def freeze(self):
        """Stop a worker until the others have taken its partitions and served from them."""
        worker = self._busy_worker()
        with frozen(worker):
            time.sleep(SESSION_TIMEOUT_S + 1.5)
            joins = len(worker.logged("partitions assigned"))
        wait_for(lambda: len(worker.logged("partitions assigned")) > joins, "it to rejoin", 120)

    def fail_a_send(self):
        """Shrink the output topic's limit under the workers, so that it refuses a batch."""
        before = self._refusals()
        output = self.pipeline.output

        def was_refused():
            self.admin.configure(output, "max.message.bytes", 2000)
            self.traffic.burst(BURST)
            time.sleep(1)
            self.admin.configure(output, "max.message.bytes", OUTPUT_LIMIT)
            if self._refusals() > before:
                return True
            time.sleep(6)  # they saw the new limit first, and must see the old one again
            return self._refusals() > before

        wait_for(was_refused, "a refused batch", 120)

    def add_a_partition(self):
        """Keys move, so their order holds only if all that came before has been served."""
        with self.traffic.paused():
            self.admin.wait_until_committed(timeout_s=120)
            self.admin.grow(self.pipeline.input, len(self._input_partitions()) + 1)
        self.traffic.burst(BURST)

    def make_the_input_again(self):
        """One worker sees nothing of it until the new topic has records."""
        with ExitStack() as stack:
            with self.traffic.paused():
                self.admin.wait_until_committed(timeout_s=120)
                stack.enter_context(frozen(self._random.choice(self.workers)))
                self.admin.make_again(self.pipeline.input, len(self._input_partitions()))
            self.traffic.burst(BURST)
            self.pipeline.producer.flush(120)

    def move_the_input(self, **options):
        """Make it again, with `options` for `Admin.create`. All its events must be served."""
        self.admin.make_again(self.pipeline.input, len(self._input_partitions()), **options)

    def truncations(self):
        """How often its workers, past and present, have said that the input lost records."""
        return sum(len(worker.logged(TRUNCATED)) for worker in self.pipeline.workers)

    def throttle(self):
        with quota(self.pipeline.broker, self.pipeline.name, 100_000):
            self.traffic.burst(5 * BURST)
            time.sleep(12)

    def _input_partitions(self):
        return self.admin.partitions(self.pipeline.input)

    def _refusals(self):
        return sum(worker.output.count("refused a batch") for worker in self.workers)

    def _busy_worker(self):
        self.traffic.burst(BURST)
        time.sleep(self._random.uniform(0.005, 0.06))
        return self._random.choice(self.workers)

    def finish(self):
        """Call once the traffic has ended."""
        self.admin.wait_until_committed(timeout_s=240)
        for worker in self.workers:
            assert worker.stop() == 0, worker.output
        return audit(self.pipeline, len(self.traffic.sent_at))


@contextmanager
def running_trial(broker, guarantee, random, rate, program=PROGRAM, **settings):
    """Two workers and six partitions. The traffic starts with `with trial.traffic`."""
    settings = {
        "kafka.guarantee": guarantee,
        "kafka.session_timeout_ms": SESSION_TIMEOUT_S * 1000,
        **settings,
    }
    with Pipeline(broker, settings=settings, partitions=6) as pipeline:
        pipeline.settings["kafka.client_id"] = pipeline.name  # for a quota of its own
        trial = Trial(pipeline, Traffic(pipeline, rate), random, program)
        trial.admin.configure(pipeline.output, "max.message.bytes", OUTPUT_LIMIT)
        trial.join()
        trial.join()
        yield trial


def audit_early_commits(broker, seed):
    """Kill workers that commit before they send. Gives the number of events, and the audit."""
    with running_trial(broker, "at_least_once", Random(seed), 500, COMMITS_BEFORE_SENDING) as trial:
        with trial.traffic:
            for _ in range(3):
                time.sleep(1)
                trial.kill()
        return len(trial.traffic.sent_at), trial.finish()
