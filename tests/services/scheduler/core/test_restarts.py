"""Whatever happens to a busy cluster, a restarted scheduler decides alike, and completely.

Unlike those of `test_backlogs`, these clusters have GPU shares, gangs, pools, lifetimes and steps
of the clock, and are asked why their jobs wait.
"""

from random import Random

import pytest

from rota_events import facts, inputs
from rota_events.model.config import Config, PoolConfig, QueueConfig
from rota_events.model.resources import CPU, GPU, MEMORY
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_events.times import HOUR, MINUTE, SECOND
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.core.deadlines import next_deadline_us
from rota_services.scheduler.core.placement import budget
from rota_services.scheduler.diagnosis.summary import waiting_by_cause
from tests.services.scheduler.core import moves
from tests.services.scheduler.core.bench import Bench

QUEUES = ["a", "b", "c.d", "c.e"]
UNFINISHED = (facts.JobLocked, facts.AllocationStopping, facts.JobUnreserved)


class Inputs:
    """Draws inputs for a cluster that has a random few of Rota's features."""

    def __init__(self, rng, state):
        self.rng, self.state = rng, state
        chances = (0.5, 0.5, 0.15, 0.2, 0.4, 0.5)
        features = [rng.random() < chance for chance in chances]
        self.plain, self.gpus, self.pools, self.lifetimes, self.gangs, self.timed = features
        self.nodes = [f"n{number}" for number in range(rng.choice([2, 3, 5, 9]))]

    def configure(self):
        rng, settings = self.rng, [{}, {}, {"fair_users": True}]
        if not self.plain:
            settings += [
                {"guaranteed": {CPU: 4000}, "preempt_after_us": 0},
                {"guaranteed": {CPU: 8000} | ({GPU: 1000} if self.gpus else {})},
                {"max": {CPU: 8000}},
                {"user_max_running": 2},
                {"preempt_lower_priority": True, "preempt_after_us": 0},
            ]
        pool = PoolConfig(provider="simulated", capacity={CPU: 4000, MEMORY: 16}, max_nodes=3)
        config = Config(
            queues={name: QueueConfig(**rng.choice(settings)) for name in QUEUES},
            policy=rng.choice(["easy"] * 3 + ["fifo", "shortest-backfill", "responsive"]),
            placement=rng.choice(["pack", "pack", "spread"]),
            patience_us=rng.choice([HOUR, 100 * HOUR, MINUTE]),
            pools={"p": pool} if self.pools else {},
        )
        return inputs.Configure(config=config, test=True)

    def join(self, name):
        rng, node = self.rng, self.state.nodes.get(name)
        gpus = rng.choice([0, 2, 2]) if self.gpus else 0
        capacity = {CPU: rng.choice([4000, 8000]), MEMORY: rng.choice([8, 16])}
        capacity |= {GPU: gpus * 1000} if gpus else {}
        if node and node.pool:
            capacity, gpus = node.capacity, 0
        return inputs.Join(
            node=name,
            home=name,
            incarnation=1,
            batch=self.state.seq + 1,
            capacity=capacity,
            gpus=list(map(str, range(gpus))),
            running=[each.id for each in self.state.allocations_on(name)],
            lifetime_us=rng.choice([None, 2 * HOUR, 6 * HOUR]) if self.lifetimes else None,
            test=True,
        )

    def resources(self):
        rng = self.rng
        need = {CPU: rng.choice([1, 1, 1, 2, 3, 4, 8]) * 1000, MEMORY: rng.choice([1, 1, 4, 8])}
        if self.gpus and rng.random() < 0.5:
            need[GPU] = rng.choice([300, 500, 700, 1000, 2000])
        return need

    def submit(self, key):
        rng, jobs = self.rng, []
        limits = [10 * MINUTE, HOUR, 3 * HOUR] + ([] if self.timed else [None, None])
        for _ in range(rng.choice([1, 3, 6])):
            count = rng.choice([1, 1, 1, 2, 3]) if self.gangs else 1
            job = JobSpec(
                queue=rng.choice(QUEUES),
                resources=self.resources(),
                count=count,
                time_limit_us=rng.choice(limits),
                priority=int(rng.random() < 0.15),
                node=rng.choice([""] * 12 + ([] if self.plain else self.nodes[:2])),
                array=ArraySpec(ranges=[(0, 3, 1)]) if count == 1 and rng.random() < 0.1 else None,
                fake=Fake(),
            )
            jobs += [job] * rng.choice([1, 1, 2])
        return inputs.Submit(jobs=jobs, key=key, user=rng.choice("uv"), test=True)

    def reports(self):
        rng, exits = self.rng, self.rng.choice([0, 0.05, 0.2])
        for each in list(self.state.allocations.values()):
            stops = each.stopping and rng.random() < 0.6
            if stops or (each.started_us is not None and rng.random() < exits):
                end = inputs.End(how="stopped" if each.stopping else "exited", exit_code=0)
                yield moves.told(self.state, each, started=not each.placeholder, end=end)
            elif each.started_us is None and rng.random() < 0.8:
                yield moves.told(self.state, each, prepared=True, started=not each.placeholder)

    def change_a_job(self):
        rng, state = self.rng, self.state
        jobs = [
            rng.choice(
                sorted(state.reserved if state.reserved and rng.random() < 0.7 else state.jobs)
            )
        ]
        return rng.choice(
            [
                inputs.Reprioritize(jobs=jobs, priority=rng.choice([0, 1, 2])),
                inputs.Update(jobs=jobs, resources=self.resources()),
                inputs.Update(jobs=jobs, time_limit_us=rng.choice([MINUTE, 5 * HOUR])),
                inputs.Cancel(jobs=jobs),
                inputs.Hold(jobs=jobs),
                inputs.Resume(all=True),
            ]
        )

    def batch(self, step):
        rng, nodes = self.rng, self.state.nodes
        yield from self.reports()
        if step < 5 or rng.random() < 0.2:
            yield self.submit(str(step))
        if rng.random() < 0.04:
            yield self.configure()
        if rng.random() < 0.06:
            yield self.join(rng.choice(self.nodes))
        for name in sorted(nodes):
            if not nodes[name].joined and rng.random() < 0.5:
                yield from (inputs.Provided(node=name, outcome="created"), self.join(name))
        if self.state.jobs and rng.random() < 0.3:
            yield self.change_a_job()
        if rng.random() < 0.05:
            kind = rng.choice([inputs.HoldNode, inputs.ResumeNode, inputs.ResumeNode])
            yield kind(node=rng.choice(self.nodes))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(8), 66])
def test_a_restart_changes_no_decision_and_no_deadline(seed, monkeypatch):
    rng, bench = Random(seed), Bench()
    monkeypatch.setattr(budget, "MOST_STARTS", rng.choice([10_000, 10_000, 3, 25]))
    drawn = Inputs(rng, bench.state)
    bench.decide(drawn.configure(), *map(drawn.join, drawn.nodes))
    for step in range(45):
        bench.now_us += rng.choice([0, 1, SECOND, MINUTE, 10 * MINUTE, 30 * MINUTE])
        by_us = rng.choice([-HOUR // 2, HOUR, 5 * SECOND]) if rng.random() < 0.06 else 0
        stepped = [inputs.StepClock(by_us=by_us)] if by_us and bench.now_us + by_us > HOUR else []
        bench.now_us += by_us if stepped else 0
        bench.decide(*[*stepped, *drawn.batch(step)] or [inputs.Tick()], twins=[bench.restored()])
        if not stepped:  # A step leaves a deadline due at once, as a restart does.
            due_us = next_deadline_us(bench.restored(), bench.now_us)
            assert bench.scheduler.next_deadline_us() == due_us
        again = Scheduler(bench.restored()).decide([inputs.Tick()], bench.now_us).facts
        assert not [fact for fact in again if isinstance(fact, UNFINISHED)]
        if not step % 4:
            waiting_by_cause(bench.state)
    assert bench.state.snapshot.allocations_numbered
