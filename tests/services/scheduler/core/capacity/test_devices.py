"""Among random shares, whole GPUs and gangs, no claim is lost and no promised start slips."""

from random import Random

import pytest

from rota_events import facts
from rota_events.model.config import Config, PoolConfig, QueueConfig
from rota_events.model.resources import CPU, GPU
from rota_events.model.spec import Fake, JobSpec
from rota_events.state.entities import Job
from rota_events.state.gpu_demand import MOST_JOBS, MOST_SIZES, remember
from rota_events.times import SECOND
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission
from tests.support.scenarios import entries, play

CAPACITY = {CPU: 16_000, GPU: 4000}


def workload(seed, setting):
    rng = Random(seed)
    nodes = [] if setting == "pools" else ["n1", "n2"]
    steps = [Step(at_us=0, action=NodeJoins(node=name, capacity=CAPACITY)) for name in nodes]
    for second in range(40):
        run_us = rng.randint(5, 60) * SECOND
        spec = JobSpec(
            resources={
                CPU: rng.choice([500, 1000, 4000]),
                GPU: rng.choice([200, 300, 500, 600, 700, 1000, 1000, 2000]),
            },
            count=rng.choice([1, 1, 1, 2, 3]),
            priority=rng.randint(0, 2) if setting == "preemption" else 0,
            time_limit_us=run_us + SECOND,
            fake=Fake(duration_us=run_us, stop_delay_us=rng.randint(1, 4) * SECOND),
        )
        steps.append(Step(at_us=second * SECOND, action=submission(spec)))
    pool = PoolConfig(provider="simulated", capacity=CAPACITY, max_nodes=4)
    config = Config(
        queues={"default": QueueConfig(preempt_after_us=0, preempt_lower_priority=True)},
        pools={} if nodes else {"p": pool},
    )
    return Scenario(steps=steps, config=config)


@pytest.mark.parametrize("setting", ["backfill", "preemption", "pools"])
@pytest.mark.parametrize("seed", range(4))
def test_room_that_was_set_aside_is_there(seed, setting):
    outcome = play(workload(seed, setting))
    logged = [entry.fact for entry in entries(outcome)]
    assert not outcome.never_ran
    assert not [each for each in logged if "too little" in repr(each)]
    reserved = [each for each in logged if isinstance(each, facts.JobReserved)]
    assert setting == "pools" or any(each.kept == (setting == "preemption") for each in reserved)
    assert setting != "backfill" or not [each for each in reserved if each.delay]


def test_the_remembered_demand_is_bounded_and_follows_the_workload():
    def job(gpu):
        names = dict.fromkeys(("id", "name", "user", "queue", "class_"), "")
        numbers = dict.fromkeys(("priority", "count", "seen", "submitted_us"), 1)
        return Job(resources={CPU: 2000, GPU: gpu}, spec=JobSpec(), **names, **numbers)

    demand = {}
    for gpu in range(1, 1000):
        remember(demand, job(gpu))
    assert len(demand) == MOST_SIZES
    for _ in range(2 * MOST_JOBS):
        remember(demand, job(1000))
    [(jobs, cpu, memory)] = demand.values()
    assert (jobs < MOST_JOBS, cpu, memory) == (True, 2000 * jobs, 0)
