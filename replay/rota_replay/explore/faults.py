"""Adds a seed's own mix of faults to a scenario, as steps, and then a step that ends them all.

Most faults strike where and when a rehearsal had a fact, since messages are then in flight.
Others strike the node of an earlier fault, as that ends or is noticed, to upset the recovery.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, get_args

from msgspec.structs import replace

from rota_events.inputs import Configure
from rota_events.model.capabilities import SLURM_LABEL
from rota_events.model.config import Config
from rota_events.times import SECOND
from rota_replay.explore.dice import Dice
from rota_replay.explore.rehearsal import Moment, Rehearsal
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario, Step

CALM_AFTER_US = 10 * SECOND

FOLLOWED_UP = (model.NodeFallsSilent, model.NodeRestarts, model.NodePauses)

Timed = Iterator[tuple[int, Action]]
"""Actions, each with its time from when the fault begins."""


class Targets:
    """What a scenario offers to strike, and when."""

    def __init__(self, scenario: Scenario, dice: Dice) -> None:
        self.dice = dice
        self.rehearsal = Rehearsal(scenario)
        self.timeout_us = (scenario.config or Config()).node_timeout_us
        actions = scenario.actions()
        configs = [scenario.config, *(a.config for a in actions if isinstance(a, Configure))]
        self.pools = sorted({pool for config in configs if config for pool in config.pools})
        joins = [each for each in actions if isinstance(each, model.NodeJoins)]
        joined = {each.node for each in joins}
        self.slurms = sorted({each.node for each in joins if SLURM_LABEL in each.labels})
        self._nodes = [*sorted(joined), *(f"{pool}-1" for pool in self.pools)] or ["none"]
        self._aftermaths: list[Moment] = []
        self._aimed = Moment(0)

    def note(self, step: Step) -> None:
        """Later faults may follow up on this one, if it could leave a node out of touch."""
        if isinstance(step.action, FOLLOWED_UP):
            for after_us in (0, self.timeout_us):
                self._aftermaths.append(Moment((step.at_us or 0) + after_us, step.action.node))

    def aim(self, kinds: tuple[str, ...]) -> int:
        """Choose when the next fault begins: most often near a fact of one of these kinds."""
        dice = self.dice
        if self._aftermaths and kinds != EXPOSED and dice.chance(35):
            self._aimed, miss_us = dice.among(self._aftermaths), dice.seconds(-5, -1, 0, 1, 3, 5)
        elif dice.chance(85):
            self._aimed = self.rehearsal.pick(dice, *(kinds if dice.chance(85) else ()))
            miss_us = dice.seconds(-1, -0.5, 0, 0, 0.5, 1, 3)
        else:
            self._aimed, miss_us = Moment(0), dice.between(0, self.rehearsal.last_us)
        return max(self._aimed.at_us + miss_us, 0)

    def node(self) -> str:
        return self._aimed.node or self.dice.among(self._nodes)

    def node_or_any(self) -> str:
        return self.dice.one_of("", self.node())

    def job(self) -> str:
        job = self._aimed.job or self.rehearsal.pick(self.dice, "job.submitted").job
        return job.name or job.job if job else "none"

    def span_us(self) -> int:
        """Some are well within a node's time-out, some close to it, and some well beyond."""
        return self.dice.seconds(0.5, 2, 5, 15, 25, 31, 35, 45, 60)

    def message(self) -> model.Message:
        pools = get_args(model.PoolMessage) if self.pools else ()
        messages: list[model.Message] = [*get_args(model.NodeMessage), "order", "report", *pools]
        return self.dice.among([*messages, *get_args(model.IntakeMessage)])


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
    noticed_us = at.timeout_us + at.dice.seconds(3, 8, 20, 30)
    yield at.span_us() if at.dice.chance(30) else noticed_us, model.NodeReturns(node=node)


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


def _slurm_falters(at: Targets) -> Timed:
    dice = at.dice
    for node in at.slurms:
        trouble = model.SlurmFalters(
            node=node,
            for_us=dice.seconds(30, 60),
            by_us=dice.seconds(1, 5, 10, 15),
            failing=dice.one_of(0, 0, 30, 70),
            seed=dice.between(0, 999),
        )
        yield -6 * SECOND, trouble


def _failed_starts(at: Targets) -> Timed:
    yield 0, model.StartsFail(node=at.node(), times=at.dice.one_of(1, 1, 4))


def _early_end(at: Targets) -> Timed:
    exits = model.JobExits(name=at.job(), exit_code=at.dice.one_of(0, 1))
    yield 0, exits if at.dice.chance(50) else model.JobVanishes(name=at.job())


def _provider_error(at: Targets) -> Timed:
    error = at.dice.among(get_args(model.ProviderError))
    retry_after_us = at.dice.one_of(None, 5 * SECOND, 5 * SECOND)
    if at.pools:
        yield -SECOND, model.ProviderFails(error=error, retry_after_us=retry_after_us)


def _quota(at: Targets) -> Timed:
    if at.pools:
        yield 0, model.ProviderQuota(nodes=at.dice.between(0, 2))
        yield at.span_us(), model.ProviderQuota()


def _reclaim(at: Targets) -> Timed:
    if at.pools:
        yield 0, model.Reclaim(node=f"{at.dice.among(at.pools)}-{at.dice.one_of(1, 1, 2)}")


def _reordering(at: Targets) -> Timed:
    yield 0, model.Reorder(order=[at.dice.between(2, 3)], apart=at.dice.chance(50))


class Fault(NamedTuple):
    """A seed uses it up to `most` times, and aims it at the facts that it is `near`."""

    steps: Callable[[Targets], Timed]
    most: int
    near: tuple[str, ...] = ()


STARTS = ("allocation.started", "expose")
EXPOSED = ("expose",)
PLACINGS = ("allocation.made", "placeholder")
SUBMISSIONS = ("job.submitted",)
REQUESTS = ("node.requested",)
FAULTS = [  # Those that are followed up come first, and those that seldom apply come often.
    *[Fault(_partition, 1, EXPOSED)] * 3,
    Fault(_partition, 3),
    Fault(_pause, 3),
    Fault(_node_restart, 3),
    Fault(_drops, 6),
    Fault(_delays, 6),
    Fault(_repeats, 6),
    Fault(_storm, 2),
    Fault(_one_way_partition, 2, STARTS),
    Fault(_outage, 1),
    Fault(_scheduler_crash, 3),
    Fault(_watcher_crash, 3, SUBMISSIONS),
    Fault(_node_reboot, 2, PLACINGS),
    Fault(_unknown_append, 3),
    Fault(_slow_append, 3),
    Fault(_clock_jump, 2),
    Fault(_drift, 2),
    Fault(_poll, 6, PLACINGS),
    *[Fault(_slurm_falters, 2, SUBMISSIONS)] * 5,
    Fault(_failed_starts, 2, PLACINGS),
    Fault(_early_end, 3, STARTS),
    *[Fault(_provider_error, 3, REQUESTS)] * 2,
    Fault(_quota, 1, REQUESTS),
    Fault(_reclaim, 2, REQUESTS),
    Fault(_reordering, 6),
]


def with_faults(scenario: Scenario, seed: int) -> Scenario:
    dice = Dice(seed, "faults")
    targets = Targets(scenario, dice)
    steps: list[Step] = []
    for fault in dice.some(FAULTS, dice.one_of(10, 25, 50, 50)):
        for _ in range(dice.between(1, fault.most)):
            at_us = targets.aim(fault.near)
            for after_us, action in fault.steps(targets):
                steps.append(Step(at_us=max(at_us + after_us, 0), action=action))
                targets.note(steps[-1])
    steps.sort(key=lambda step: step.at_us or 0)
    last_us = max(
        [targets.rehearsal.last_us, *(step.at_us or 0 for step in scenario.steps + steps)]
    )
    calm = Step(at_us=last_us + CALM_AFTER_US, action=model.Calm())
    return replace(scenario, steps=[*scenario.steps, *steps, calm], heartbeats=True)
