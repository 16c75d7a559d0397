"""Makes a random workload of short tasks, which are sent ahead, and of what must recall them."""

from collections.abc import Iterator
from typing import Any

from rota_events import inputs
from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import CPU, MILLI, Resources
from rota_events.model.spec import ArraySpec, Fake, JobSpec
from rota_events.policies.registry import POLICIES
from rota_events.times import SECOND
from rota_replay.explore.dry_run import DryRun, Occurrence
from rota_replay.explore.seeded_random import SeededRandom
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario, Step

ARRAY = "short"
REQUESTS = ("cancel", "hold", "change", "remove", "resize", "config", *("close", "rival") * 3)


def short_task_workload(seed: int) -> Scenario:
    """Return the seed's scenario, without its faults."""
    rng = SeededRandom(seed, "short tasks")
    joins = [
        model.NodeJoins(node=node, capacity=_cores(rng.one_of(1, 2, 2, 3)), takes_ahead=takes)
        for node, takes in [("n1", True), *rng.some([("n2", rng.chance(80))], 60)]
    ]
    steps = [Step(at_us=0, action=join) for join in joins]
    steps.append(Step(at_us=SECOND, action=model.submission(_array(rng))))
    config = _config(rng)
    dry_run = DryRun(Scenario(steps=steps, config=config))
    for number in range(rng.between(3, 7)):
        occurrence = dry_run.pick(rng, "job.sent")
        at_us = occurrence.at_us + rng.seconds(0, 0.05, 0.1)
        for after_us, action in _requests(rng, occurrence, f"w{number}"):
            steps.append(Step(at_us=at_us + after_us, action=action))
    steps.sort(key=lambda step: step.at_us or 0)
    return Scenario(steps=steps, config=config, heartbeats=True)


def _cores(count: int) -> Resources:
    return {CPU: count * MILLI}


def _array(rng: SeededRandom) -> JobSpec:
    fake = Fake(
        duration_us=rng.seconds(0.1, 0.3, 0.4, 0.4),
        exit_code=rng.one_of(0, 0, 0, 3),
        start_delay_us=rng.seconds(0, 0, 0, 0.2, 2.5),
        stop_delay_us=rng.seconds(0, 1),
    )
    return JobSpec(
        name=ARRAY,
        array=ArraySpec(ranges=[(1, rng.between(70, 110), 1)]),
        on_disconnect=rng.one_of("wait", "replace"),
        time_limit_us=rng.one_of(None, 5 * SECOND),
        fake=fake,
    )


def _config(rng: SeededRandom) -> Config:
    queue = QueueConfig(
        max=rng.one_of({}, {}, _cores(1), _cores(2)),
        preempt_lower_priority=rng.one_of(None, True),
        preempt_after_us=0,
    )
    return Config(
        queues={"default": queue, "b": QueueConfig()},
        policy=rng.among(tuple(POLICIES)),
        node_timeout_us=rng.seconds(18, 30),
    )


def _requests(rng: SeededRandom, at: Occurrence, name: str) -> Iterator[tuple[int, Action]]:
    """Yield a request that bears on a task that has just been sent, and any that undoes it."""
    node, later_us = at.node or "n1", rng.seconds(0, 0.2, 1, 5)
    jobs = [rng.one_of(ARRAY, at.job.name if at.job else ARRAY)]
    match rng.among(REQUESTS):
        case "cancel":
            yield 0, inputs.Cancel(jobs=jobs)
        case "hold":
            yield 0, inputs.Hold(jobs=jobs)
            yield later_us, inputs.Resume(jobs=jobs)
        case "change" if rng.chance(50):
            yield 0, inputs.Reprioritize(jobs=jobs, priority=rng.one_of(-1, 1))
        case "change":
            yield 0, inputs.Update(jobs=[ARRAY], resources={CPU: rng.one_of(500, 2000)})
        case "close":
            drain = inputs.DrainNode(node=node, within_us=rng.one_of(None, 0))
            yield 0, drain if rng.chance(60) else inputs.HoldNode(node=node)
            yield later_us, inputs.ResumeNode(node=node)
        case "remove":
            yield 0, inputs.RemoveNode(node=node, force=rng.chance(40))
            yield 10 * SECOND, model.NodeJoins(node=node, capacity=_cores(2), takes_ahead=True)
        case "resize":
            yield 0, model.NodeResizes(node=node, capacity=_cores(rng.between(1, 4)))
        case "config":
            yield 0, inputs.Configure(config=_config(rng))
        case _:
            yield 0, model.submission(_rival(rng, name))


def _rival(rng: SeededRandom, name: str) -> JobSpec:
    fields: dict[str, Any] = rng.one_of({"priority": 5}, {"queue": "b"})
    fake = Fake(duration_us=rng.seconds(1, 3))
    return JobSpec(name=name, resources=_cores(rng.one_of(1, 2)), fake=fake, **fields)
