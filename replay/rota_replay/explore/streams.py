"""Makes a random workload in which steady streams of small jobs could starve a few large ones.

It has several queues, mixed nodes and a short `patience`, and runs for many times that long.
"""

from typing import Any

from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, GPU, MILLI, Resources
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_events.policies.registry import POLICIES
from rota_events.times import SECOND
from rota_replay.explore.seeded_random import SeededRandom
from rota_replay.scenario import model
from rota_replay.scenario.model import Scenario, Step

QUEUES = ("default", "a", "b")
USERS = ("ann", "bob")
NODES: tuple[Resources, ...] = ({CPU: 2 * MILLI}, {CPU: 3 * MILLI}, {CPU: 2 * MILLI, GPU: MILLI})
LAST_ARRIVAL_S = 70


def stream_workload(seed: int) -> Scenario:
    """Return the seed's scenario, without its faults."""
    rng = SeededRandom(seed, "streams")
    nodes = [rng.among(NODES) for _ in range(rng.one_of(1, 1, 2))]
    steps = [
        Step(at_us=0, action=model.NodeJoins(node=f"n{number}", capacity=capacity))
        for number, capacity in enumerate(nodes, 1)
    ]
    timed = rng.chance(75)
    for number in range(rng.between(1, 2)):
        steps += _stream(rng, f"s{number}", timed, GPU in nodes[0])
    for number in range(rng.between(1, 3)):
        spec = _job(rng, f"w{number}", rng.between(2, 6), timed, resources=rng.among(nodes))
        steps.append(_submit(rng.between(2, 10), spec, rng.among(USERS)))
    config = Config(
        queues={name: _queue(rng) for name in QUEUES},
        policy=rng.among(tuple(POLICIES)),
        patience_us=rng.seconds(5, 10),
        half_life_us=rng.seconds(0, 10, 1000),
    )
    steps.sort(key=lambda step: step.at_us or 0)
    return Scenario(steps=steps, config=config, heartbeats=True)


def _stream(rng: SeededRandom, name: str, timed: bool, gpus: bool) -> list[Step]:
    """Return a trickle of jobs that overlap, and perhaps a backlog of more."""
    every_s, user = rng.one_of(3, 4), rng.among(USERS)
    fields: dict[str, Any] = {"queue": rng.among(QUEUES), "priority": rng.one_of(0, 0, 1)}
    if gpus and rng.chance(70):
        fields["resources"] = {CPU: MILLI // 2, GPU: rng.one_of(300, 500, 600)}
    steps = [
        _submit(second, _job(rng, f"{name}-{second}", every_s + 2, timed, **fields), user)
        for second in range(1, LAST_ARRIVAL_S, every_s)
    ]
    if rng.chance(30):
        backlog = _job(rng, name, 7, timed, array=ArraySpec(ranges=[(0, 5, 1)]), **fields)
        steps.append(_submit(1, backlog, user))
    return steps


def _job(rng: SeededRandom, name: str, seconds: int, timed: bool, **fields: Any) -> JobSpec:
    fields.setdefault("queue", rng.among(QUEUES))
    limit_us = (seconds + 1) * SECOND if timed else None
    return JobSpec(
        name=name, time_limit_us=limit_us, fake=Fake(duration_us=seconds * SECOND), **fields
    )


def _submit(second: int, spec: JobSpec, user: str) -> Step:
    return Step(at_us=second * SECOND, action=model.submission(spec, user=user))


def _queue(rng: SeededRandom) -> QueueConfig:
    return QueueConfig(
        guaranteed=rng.one_of({}, {}, {CPU: 2 * MILLI}),
        max=rng.one_of({}, {}, {CPU: 3 * MILLI}),
        max_running=rng.one_of(None, None, None, 2),
        user_max=rng.one_of({}, {}, {}, {CPU: 3 * MILLI}),
        fair_users=rng.one_of(None, True),
        preempt_lower_priority=rng.one_of(None, None, True),
        preempt_after_us=rng.seconds(0, 30),
    )
