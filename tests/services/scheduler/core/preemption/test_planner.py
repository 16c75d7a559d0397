"""On a small cluster, the bounds and what a pass remembers never hide the cheapest plan."""

from functools import partial
from random import Random

import pytest

from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, GPU
from rota_events.model.spec import Fake, JobSpec
from rota_events.times import SECOND
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission
from rota_replay.simulator.run import simulate
from rota_services.scheduler.core.preemption.planner import PreemptionPlan, PreemptionPlanner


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


def cost(victims):
    return len(victims), max((each.job.priority for each in victims), default=0)


@pytest.mark.parametrize("seed", range(12))
def test_no_node_has_cheaper_victims_than_the_plan(seed, monkeypatch):
    real, costs = PreemptionPlanner.plan, []

    def compared(planner):
        plan = real(planner)
        each_node = (
            planner._clear(node, PreemptionPlan([], []), {}, []) for node in planner._state.nodes
        )
        cheapest = min((cost(each) for each in each_node if each is not None), default=None)
        costs.append((plan and cost(plan.victims), cheapest))
        return plan

    monkeypatch.setattr(PreemptionPlanner, "plan", compared)
    assert not simulate(contested_cluster(Random(seed))).violations
    assert sum(found is not None for found, _ in costs) > 10
    assert [pair for pair in costs if pair[0] != pair[1]] == []


def test_a_gang_does_not_try_its_full_nodes_again_for_each_member(monkeypatch):
    size, real, tried = 60, PreemptionPlanner._clear, []
    job = partial(JobSpec, resources={CPU: 1}, fake=Fake(duration_us=99 * SECOND))
    steps = [Step(action=NodeJoins(node=f"n{n}", capacity={CPU: 1}), at_us=0) for n in range(size)]
    steps.append(Step(at_us=0, action=submission(*[job()] * size)))
    steps.append(Step(at_us=SECOND, action=submission(job(count=size, priority=1))))
    queue = QueueConfig(preempt_after_us=0, preempt_lower_priority=True)

    def counted(planner, node, *rest):
        tried.append(node)
        return real(planner, node, *rest)

    monkeypatch.setattr(PreemptionPlanner, "_clear", counted)
    assert not simulate(Scenario(steps=steps, config=Config(queues={"default": queue}))).never_ran
    assert size <= len(tried) <= 2 * size
