"""A streak gives each job the node, and the turn, that its verdict would have given it."""

from random import Random

import pytest

from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, GPU, MEMORY
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_events.times import HOUR, MINUTE, SECOND
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission
from rota_replay.simulator.run import simulate
from rota_services.scheduler.core.placement import placement_pass


def bursts(random):
    def node(number):
        capacity = {CPU: random.choice([4, 6, 16]), MEMORY: random.choice([8, 64])}
        capacity |= random.choice([{}, {}, {}, {GPU: 1000}])
        lifetime_us = random.choice([None, None, None, 2 * HOUR])
        return NodeJoins(node=f"n{number}", capacity=capacity, lifetime_us=lifetime_us)

    def alike():
        job = JobSpec(
            queue=random.choice(["a", "a", "b.c", "b.d", "capped"]),
            resources={CPU: random.choice([1, 1, 3]), MEMORY: random.choice([1, 5])},
            time_limit_us=random.choice([None, HOUR, 3 * HOUR]),
            fake=Fake(duration_us=random.choice([1, 9]) * MINUTE, exit_code=random.randrange(2)),
            **random.choice(
                [{}, {}, {"count": 2}, {"retries": 1}, {"array": ArraySpec(ranges=[(1, 3, 1)])}]
            ),
        )
        return [job] * random.randrange(1, 6)

    steps = [Step(at_us=0, action=node(number)) for number in range(8)]
    for burst in range(5):
        jobs = [job for _ in range(3) for job in alike()]
        steps.append(Step(at_us=burst * 400 * SECOND, action=submission(*jobs)))
    queues = {"a": QueueConfig(), "capped": QueueConfig(max_running=3)}
    queues |= {"b.c": QueueConfig(fair_users=True), "b.d": QueueConfig()}
    return Scenario(steps=steps, config=Config(queues=queues))


@pytest.mark.parametrize("seed", range(8))
def test_a_run_without_streaks_writes_the_same_log(seed, monkeypatch):
    real, lengths = placement_pass.start_streak, []

    def counted(*arguments):
        lengths.append((found := real(*arguments))[0])
        return found

    monkeypatch.setattr(placement_pass, "start_streak", counted)
    with_streaks = simulate(bursts(Random(seed))).digest
    assert max(lengths) > 1
    monkeypatch.setattr(placement_pass, "start_streak", lambda *_: (0, []))
    assert simulate(bursts(Random(seed))).digest == with_streaks
