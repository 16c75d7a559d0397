"""Plans are the cheapest there are, cost no more than the work, and never go round in a loop."""

from collections import Counter
from functools import partial
from itertools import combinations
from random import Random

import pytest

from rota_events.facts import AllocationStopping
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, GPU, copies, plus
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import HOUR, SECOND
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission
from rota_replay.simulator.run import simulate
from rota_services.scheduler.core.preemption.planner import PreemptionPlanner
from rota_services.scheduler.core.preemption.victims import cost_of, work_done
from tests.support.scenarios import entries, play

BY_PRIORITY = Config(
    queues={"default": QueueConfig(preempt_after_us=0, preempt_lower_priority=True)}
)


def contested_cluster(random):
    def jobs(queue):
        shapes = [{CPU: random.randint(1, 9), GPU: random.randint(1, 5)} for _ in range(6)]
        return submission(
            *(
                JobSpec(
                    queue=queue,
                    priority=random.randint(-1, 1),
                    resources=random.choice(shapes),
                    fake=Fake(duration_us=random.randint(50, 99) * SECOND, stop_delay_us=SECOND),
                )
                for _ in range(50)
            )
        )

    nodes = [NodeJoins(node=f"n{n}", capacity={CPU: 24, GPU: 12}) for n in range(8)]
    steps = [Step(at_us=0, action=each) for each in (*nodes, jobs("first"))]
    steps += [Step(at_us=SECOND, action=jobs(queue)) for queue in ("late", "first")]
    queues = {
        name: QueueConfig(guaranteed={GPU: gpus}, preempt_after_us=0, preempt_lower_priority=True)
        for name, gpus in (("first", 30), ("late", 60))
    }
    return Scenario(steps=steps, config=Config(queues=queues))


@pytest.mark.parametrize("seed", range(8))
def test_what_a_pass_remembers_hides_no_cheaper_node(seed, monkeypatch):
    real, costs = PreemptionPlanner.plan, []

    def compared(planner, candidates):
        plan = real(planner, candidates)
        offered = filter(candidates._usable, planner._state.nodes)
        each_node = (planner._clear(candidates, {node: 1}) for node in offered)
        cheapest = min((cost_of(each) for each in each_node if each is not None), default=None)
        costs.append((plan and cost_of(plan.victims), cheapest))
        return plan

    monkeypatch.setattr(PreemptionPlanner, "plan", compared)
    assert not simulate(contested_cluster(Random(seed))).violations
    assert sum(found is not None for found, _ in costs) > 10
    assert [pair for pair in costs if pair[0] != pair[1]] == []


def least_loss(state, job, now_us):
    """Try every set of running jobs of a lower priority."""
    lower = [each for each in state.jobs.values() if each.locked and each.priority < job.priority]

    def makes_room(victims):
        room = {
            n: plus(node.capacity, state.on_node(n).used, -1) for n, node in state.nodes.items()
        }
        for each in (member for victim in victims for member in state.allocations_of(victim)):
            room[each.node] = plus(room[each.node], each.resources)
        return sum(copies(job.resources, free, job.count) for free in room.values()) >= job.count

    sets = (each for size in range(len(lower) + 1) for each in combinations(lower, size))
    return min((loss(state, each, now_us) for each in sets if makes_room(each)), default=None)


def loss(state, victims, now_us):
    works = ([work_done(state, v, now_us) for v in victims if v.priority == p] for p in (2, 1, 0))
    return [(sum(each), len(each)) for each in works]


def test_no_set_of_jobs_in_the_cluster_loses_less_than_the_plan(monkeypatch):
    real, losses = PreemptionPlanner.plan, {}

    def compared(planner, candidates):
        plan, state, job, now_us = (
            real(planner, candidates),
            planner._state,
            planner._job,
            50 * SECOND,
        )
        if job.priority == 9 and seed not in losses:
            found = plan and loss(state, [each.job for each in plan.victims], now_us)
            losses[seed] = found, least_loss(state, job, now_us)
        return plan

    def spec(priority, largest, counts):
        need = {CPU: random.randint(1, largest), GPU: random.randint(1, largest)}
        count, fake = random.choice(counts), Fake(duration_us=HOUR)
        return submission(JobSpec(priority=priority, count=count, resources=need, fake=fake))

    monkeypatch.setattr(PreemptionPlanner, "plan", compared)
    for seed in range(80):
        random = Random(seed)
        nodes = [NodeJoins(node=f"n{n}", capacity={CPU: 10, GPU: 10}) for n in range(3)]
        steps = [Step(at_us=0, action=each) for each in nodes]
        for at, priority in enumerate(sorted(random.choices(range(3), k=8), reverse=True)):
            steps.append(Step(at_us=at * 5 * SECOND, action=spec(priority, 4, (1, 1, 2))))
        steps.append(Step(at_us=50 * SECOND, action=spec(9, 10, (1, 2, 3))))
        play(Scenario(steps=steps, config=BY_PRIORITY))
    assert sum(found is not None for found, _ in losses.values()) > 40
    assert {seed: pair for seed, pair in losses.items() if pair[0] != pair[1]} == {}


def test_the_lowest_priority_that_suffices_is_found_behind_many_nodes():
    job = partial(JobSpec, resources={CPU: 1}, fake=Fake(duration_us=HOUR))
    steps = []
    for n in range(41):
        here = [job(name="cheap", priority=1)] * 2 if n == 20 else [job(), job(priority=5)]
        joins = NodeJoins(node=f"n{n}", capacity={CPU: 2})
        steps += [Step(at_us=n * SECOND, action=each) for each in (joins, submission(*here))]
    steps.append(Step(at_us=50 * SECOND, action=submission(job(priority=9, resources={CPU: 2}))))
    facts = [each.fact for each in entries(play(Scenario(steps=steps, config=BY_PRIORITY)))]
    assert next(each.nodes for each in facts if getattr(each, "kept", False)) == ["n20"]


@pytest.mark.parametrize("nodes", ["one", "many"])
@pytest.mark.parametrize("preemptor", ["gang", "jobs"])
def test_the_victims_weighed_grow_with_the_victims_taken(nodes, preemptor, monkeypatch):
    real, weighed = PreemptionPlanner._victim, Counter()

    def counted(planner, allocation):
        weighed[size] += 1
        return real(planner, allocation)

    monkeypatch.setattr(PreemptionPlanner, "_victim", counted)
    job = partial(JobSpec, resources={CPU: 1}, fake=Fake(duration_us=99 * SECOND))
    for size in (70, 280):
        sizes = [size] if nodes == "one" else [1] * size
        joins = [NodeJoins(node=f"n{n}", capacity={CPU: each}) for n, each in enumerate(sizes)]
        urgent = [job(count=size, priority=1)] if preemptor == "gang" else [job(priority=1)] * size
        steps = [Step(at_us=0, action=each) for each in (*joins, submission(*[job()] * size))]
        steps.append(Step(at_us=SECOND, action=submission(*urgent)))
        assert not simulate(Scenario(steps=steps, config=BY_PRIORITY)).never_ran
    assert 280 <= weighed[280] <= 8 * weighed[70]


def test_queues_with_several_guarantees_stop_preempting_each_other():
    def amounts(most):
        return {name: random.randint(1, most) for name in (CPU, GPU)}

    laws = Counter()
    for seed in range(40):
        random = Random(seed)
        queues = {name: QueueConfig(guaranteed=amounts(10), preempt_after_us=0) for name in "abc"}
        steps = [Step(at_us=0, action=NodeJoins(node=n, capacity={CPU: 12, GPU: 8})) for n in "mn"]
        for at, queue in enumerate(random.choices("abc", k=6)):
            job = JobSpec(queue=queue, resources=amounts(4), fake=Fake(duration_us=HOUR))
            steps.append(Step(at_us=at * SECOND, action=submission(*[job] * 4)))
        stops = [
            each
            for each in entries(play(Scenario(steps=steps, config=Config(queues=queues))))
            if isinstance(each.fact, AllocationStopping)
        ]
        laws.update(each.fact.law for each in stops)
        assert sum(each.at_us < HOUR for each in stops) <= 24, seed
    assert laws["shortfall"] > 10
