"""Adds a seed's own mix of faults to a scenario, as steps, and then a step that ends them all.

Most faults strike close to a step or to a job's end, since that is when messages are in flight.
"""

from collections.abc import Callable, Iterator
from typing import get_args

from msgspec.structs import replace

from rota_events.inputs import Configure, Submit
from rota_events.times import SECOND
from rota_replay.explore.dice import Dice
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario, Step

CALM_AFTER_US = 10 * SECOND

Timed = Iterator[tuple[int, Action]]
"""Actions, each with its time from when the fault begins."""


class Targets:
    """What a scenario offers to strike, and when."""

    def __init__(self, scenario: Scenario, dice: Dice) -> None:
        self.dice = dice
        actions = scenario.actions()
        configs = [scenario.config, *(a.config for a in actions if isinstance(a, Configure))]
        self.pools = sorted({pool for config in configs if config for pool in config.pools})
        joined = {each.node for each in actions if isinstance(each, model.NodeJoins)}
        self._nodes = [*sorted(joined), *(f"{pool}-1" for pool in self.pools)] or ["none"]
        self._jobs = [
            spec.name for each in actions if isinstance(each, Submit) for spec in each.jobs
        ]
        self._moments = list(_busy_moments(scenario)) or [0]
        self.last_us = max(self._moments)

    def node(self) -> str:
        return self.dice.among(self._nodes)

    def node_or_any(self) -> str:
        return self.dice.one_of("", self.node())

    def job(self) -> str:
        return self.dice.among(list(filter(None, self._jobs)) or ["none"])

    def moment_us(self) -> int:
        dice = self.dice
        if dice.chance(25):
            return dice.between(0, self.last_us // SECOND + 10) * SECOND
        return max(dice.among(self._moments) + dice.seconds(-1, -0.5, 0, 0, 0.5, 1, 3), 0)

    def span_us(self) -> int:
        """Some are well within a node's time-out, some close to it, and some well beyond."""
        return self.dice.seconds(0.5, 2, 5, 15, 25, 31, 35, 45, 60)

    def message(self) -> model.Message:
        pools = get_args(model.PoolMessage) if self.pools else ()
        messages: list[model.Message] = [*get_args(model.NodeMessage), "order", "report", *pools]
        return self.dice.among([*messages, *get_args(model.IntakeMessage)])


def _busy_moments(scenario: Scenario) -> Iterator[int]:
    at_us = 0
    for step in scenario.steps:
        at_us = (at_us if step.at_us is None else step.at_us) + step.delay_us
        yield at_us
        for action in (leaf.action for leaf in step.leaves()):
            for spec in action.jobs if isinstance(action, Submit) else ():
                if spec.fake:
                    yield at_us + spec.fake.start_delay_us + (spec.fake.duration_us or 0)


def _drops(at: Targets) -> Timed:
    yield 0, model.Drop(message=at.message(), times=at.dice.one_of(1, 1, 2, 5))


def _delays(at: Targets) -> Timed:
    yield 0, model.Delay(message=at.message(), times=at.dice.one_of(1, 1, 3), by_us=at.span_us())


def _repeats(at: Targets) -> Timed:
    yield 0, model.Repeat(message=at.message(), times=at.dice.one_of(1, 3, 8), by_us=at.span_us())


def _storm(at: Targets) -> Timed:
    dice = at.dice
    drop, repeat, delay = (dice.one_of(0, 10, 30) for _ in range(3))
    storm = model.Storm(
        for_us=dice.seconds(10, 30, 60),
        node=at.node_or_any(),
        drop=drop,
        repeat=repeat,
        delay=delay or 40,
        by_us=dice.seconds(1, 5, 40),
        seed=dice.between(0, 999),
    )
    yield 0, storm


def _partition(at: Targets) -> Timed:
    node = at.node()
    yield 0, model.NodeFallsSilent(node=node)
    yield at.span_us() + at.dice.seconds(0, 15), model.NodeReturns(node=node)


def _one_way_partition(at: Targets) -> Timed:
    node, times = at.node(), at.dice.between(5, 12)
    from_node: list[model.Message] = ["heartbeat", "report"]
    to_node: list[model.Message] = ["order", "receipt"]
    for message in at.dice.one_of(from_node, to_node):
        yield 0, model.Drop(message=message, node=node, times=times)


def _outage(at: Targets) -> Timed:
    yield 0, model.Outage(for_us=at.span_us())


def _pause(at: Targets) -> Timed:
    worker = at.dice.among(get_args(model.Worker))
    of_node = model.NodePauses(node=at.node(), for_us=at.span_us())
    yield 0, of_node if at.dice.chance(50) else model.Pause(worker=worker, for_us=at.span_us())


def _scheduler_crash(at: Targets) -> Timed:
    yield 0, model.Crash(down_for_us=at.dice.one_of(0, at.span_us()))


def _unheard_commit(at: Targets, before: model.Message, after: model.Message) -> Timed:
    """The crash that follows finds the worker before its commit, or just after."""
    yield 0, model.Delay(message=at.dice.one_of(before, after), by_us=at.dice.seconds(2, 10))


def _watcher_crash(at: Targets) -> Timed:
    yield from _unheard_commit(at, "batch", "answer")
    yield SECOND, model.Crash(worker="queue-watcher", down_for_us=at.dice.seconds(0, 2, 15))


def _node_restart(at: Targets) -> Timed:
    yield from _unheard_commit(at, "report", "receipt")
    yield SECOND, model.NodeRestarts(node=at.node(), down_for_us=at.dice.one_of(0, at.span_us()))


def _node_reboot(at: Targets) -> Timed:
    yield 0, model.NodeReboots(node=at.node(), down_for_us=at.dice.one_of(0, at.span_us()))


def _unknown_append(at: Targets) -> Timed:
    yield 0, model.AppendFails(stored=at.dice.chance(50), down_for_us=at.dice.seconds(0, 0, 5))


def _slow_append(at: Targets) -> Timed:
    """If its scheduler dies meanwhile, the record races the next one's first."""
    yield 0, model.AppendIsSlow(by_us=at.dice.seconds(0.5, 2, 5, 11))
    if at.dice.chance(40):
        yield 0, model.AppendIsSlow(by_us=at.dice.seconds(1, 12))
        yield at.dice.seconds(1, 3), model.Crash()


def _clock_jump(at: Targets) -> Timed:
    yield 0, model.ClockJumps(by_us=at.span_us(), back=at.dice.chance(50))


def _drift(at: Targets) -> Timed:
    yield 0, model.NodeDrifts(node=at.node(), speed=at.dice.one_of(95, 99, 101, 110))


def _poll(at: Targets) -> Timed:
    takes_us = at.dice.seconds(0, 2, 5, 15)
    yield 0, model.NodeIsPolled(node=at.node(), takes_us=takes_us, ok=at.dice.chance(70))


def _failed_starts(at: Targets) -> Timed:
    yield 0, model.StartsFail(node=at.node(), times=at.dice.one_of(1, 1, 4))


def _early_end(at: Targets) -> Timed:
    exits = model.JobExits(name=at.job(), exit_code=at.dice.one_of(0, 1))
    yield 0, exits if at.dice.chance(50) else model.JobVanishes(name=at.job())


def _provider_error(at: Targets) -> Timed:
    error = at.dice.among(get_args(model.ProviderError))
    retry_after_us = at.dice.one_of(None, 5 * SECOND, 5 * SECOND)
    if at.pools:
        yield 0, model.ProviderFails(error=error, retry_after_us=retry_after_us)


def _quota(at: Targets) -> Timed:
    if at.pools:
        yield 0, model.ProviderQuota(nodes=at.dice.between(0, 2))
        yield at.span_us(), model.ProviderQuota()


def _reclaim(at: Targets) -> Timed:
    if at.pools:
        yield 0, model.Reclaim(node=f"{at.dice.among(at.pools)}-{at.dice.one_of(1, 1, 2)}")


def _reordering(at: Targets) -> Timed:
    yield 0, model.Reorder(order=[at.dice.between(2, 3)], apart=at.dice.chance(50))


FAULTS: list[tuple[Callable[[Targets], Timed], int]] = [
    (_drops, 6),
    (_delays, 6),
    (_repeats, 6),
    (_storm, 2),
    (_partition, 3),
    (_one_way_partition, 2),
    (_outage, 1),
    (_pause, 3),
    (_scheduler_crash, 3),
    (_watcher_crash, 3),
    (_node_restart, 3),
    (_node_reboot, 2),
    (_unknown_append, 3),
    (_slow_append, 3),
    (_clock_jump, 2),
    (_drift, 2),
    (_poll, 6),
    (_failed_starts, 2),
    (_early_end, 3),
    (_provider_error, 3),
    (_quota, 1),
    (_reclaim, 2),
    (_reordering, 6),
]
"""Each kind, and the most times that a seed uses it."""


def with_faults(scenario: Scenario, seed: int) -> Scenario:
    dice = Dice(seed, "faults")
    targets = Targets(scenario, dice)
    steps: list[Step] = []
    for fault, most in dice.some(FAULTS, dice.one_of(10, 25, 25, 50)):
        for _ in range(dice.between(1, most)):
            at_us = targets.moment_us()
            steps += (Step(at_us=at_us + us, action=action) for us, action in fault(targets))
    steps.sort(key=lambda step: step.at_us or 0)
    last_us = max([targets.last_us, *(step.at_us or 0 for step in steps)])
    calm = Step(at_us=last_us + CALM_AFTER_US, action=model.Calm())
    return replace(scenario, steps=[*scenario.steps, *steps, calm], heartbeats=True)
