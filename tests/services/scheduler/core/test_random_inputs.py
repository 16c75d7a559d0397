"""Whatever the inputs, the log keeps to the rules and the life cycles, no cache changes a
decision, and no job is stranded.
"""

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from msgspec.structs import replace

from rota_events import inputs
from rota_events.inputs import End
from rota_events.times import SECOND
from rota_services.scheduler.core import Scheduler, next_deadline_us
from rota_services.scheduler.core.capacity.eligibility import never_fits
from tests.services.scheduler.core import moves
from tests.services.scheduler.core.bench import Bench

randoms = st.randoms(use_true_random=True)


class SchedulerMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.bench = Bench()
        self.sound = True

    @initialize(rng=randoms)
    def set_up(self, rng):
        for move in (moves.configure, moves.join, moves.join):
            self.bench.decide(move(rng, self.bench.state))

    @rule(rng=randoms, seconds=st.sampled_from([0, 0, 1, 1, 7, 400]))
    def decide(self, rng, seconds):
        bench = self.bench
        self.sound = False
        bench.now_us += seconds * SECOND
        batch = [rng.choice(moves.MOVES)(rng, bench.state) for _ in range(rng.choice([1, 1, 4]))]
        if rng.random() < 0.05:
            batch.insert(0, inputs.Lead(cluster="c", allow_test_events=True))
        bench.decide(*batch, twins=[bench.refolded(), bench.restored()])
        self._deadlines_make_progress()
        self._deadline_follows_from_the_state()
        self.sound = True

    def _deadlines_make_progress(self):
        bench = self.bench
        for _ in range(5):
            deadline_us = bench.scheduler.next_deadline_us()
            if deadline_us is None or deadline_us > bench.now_us:
                return
            bench.decide(inputs.Tick())
        raise AssertionError("a deadline stays in the past")

    def _deadline_follows_from_the_state(self):
        bench = self.bench
        deadline_us = bench.scheduler.next_deadline_us()
        assert next_deadline_us(bench.restored(), bench.now_us) == deadline_us
        if deadline_us is not None:
            assert Scheduler(bench.restored()).next_deadline_us() <= deadline_us

    def teardown(self):
        if not self.sound:
            return
        bench, state = self.bench, self.bench.state
        bench.decide(
            inputs.Resume(all=True), inputs.Configure(config=replace(state.config, pools={}))
        )
        while (batch := self._all_goes_well()) or bench.scheduler.next_deadline_us() is not None:
            if not batch:
                bench.now_us = max(bench.now_us, bench.scheduler.next_deadline_us())
            bench.decide(*batch or [inputs.Tick()])
            assert state.seq < 20_000
        for job in state.jobs.values():
            assert job.after or job.after_groups or not job.waiting or never_fits(state, job), job
            assert not job.locked
        assert not state.allocations
        for queue in state.queues:
            usage = state.in_queue(queue)
            assert (usage.used, usage.stopping, usage.claimed, usage.jobs) == ({}, {}, {}, 0)

    def _all_goes_well(self):
        state = self.bench.state
        batch = []
        for name, node in state.nodes.items():
            if node.lost_us is not None:
                batch.append(inputs.ReturnNode(node=name))
            elif node.mode in ("held", "draining"):
                batch.append(inputs.ResumeNode(node=name))
        for each in state.allocations.values():
            done = {"started": True, "end": End(how="exited", exit_code=0)}
            batch.append(
                moves.told(state, each, **{"prepared": True} if each.placeholder else done)
            )
        return batch


TestScheduler = pytest.mark.slow(SchedulerMachine.TestCase)
TestScheduler.settings = settings(
    max_examples=30,
    stateful_step_count=80,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
