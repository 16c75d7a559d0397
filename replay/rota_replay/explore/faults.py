"""Adds a seed's own mix of faults to a scenario, as steps, and then a step that ends them all.

Most faults are aimed at the time and the node of a fact in a dry run, since messages are then in
flight. Others hit the node of an earlier fault as that fault ends or is noticed, to disturb the
recovery.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, get_args

from msgspec.structs import replace

from rota_events.inputs import Configure
from rota_events.model.capabilities import PODS_LABEL, SLURM_LABEL
from rota_events.model.config import Config
from rota_events.model.resources import CPU, MILLI
from rota_events.times import SECOND
from rota_replay.explore.dry_run import DryRun, Occurrence
from rota_replay.explore.seeded_random import SeededRandom
from rota_replay.scenario import model
from rota_replay.scenario.model import Action, Scenario, Step

CALM_AFTER_US = 10 * SECOND

FOLLOWED_UP = (model.NodeFallsSilent, model.NodeRestarts, model.NodePauses)

TimedActions = Iterator[tuple[int, Action]]
"""Actions, each with its time from when the fault begins."""


class FaultTargets:
    """Chooses the times, nodes, jobs and messages that the faults of one scenario hit."""

    def __init__(self, scenario: Scenario, rng: SeededRandom) -> None:
        self.rng = rng
        self.dry_run = DryRun(scenario)
        self.timeout_us = (scenario.config or Config()).node_timeout_us
        actions = scenario.actions()
        configs = [scenario.config, *(a.config for a in actions if isinstance(a, Configure))]
        self.pools = sorted({pool for config in configs if config for pool in config.pools})
        joins = [each for each in actions if isinstance(each, model.NodeJoins)]
        joined = {each.node for each in joins}
        self.slurms = sorted({each.node for each in joins if SLURM_LABEL in each.labels})
        self.kubernetes_nodes = [each for each in joins if PODS_LABEL in each.labels]
        self.sends_ahead = any(each.takes_ahead for each in joins)
        self._nodes = [*sorted(joined), *(f"{pool}-1" for pool in self.pools)] or ["none"]
        self._follow_ups: list[Occurrence] = []
        self._aimed = Occurrence(0)

    def note(self, step: Step) -> None:
        """Remember a fault that could leave a node out of touch, so that others may
        follow it up.
        """
        if isinstance(step.action, FOLLOWED_UP):
            for after_us in (0, self.timeout_us):
                self._follow_ups.append(Occurrence((step.at_us or 0) + after_us, step.action.node))

    def aim(self, kinds: tuple[str, ...]) -> int:
        """Choose when the next fault begins, which is most often near a fact of these kinds."""
        rng = self.rng
        if self.sends_ahead:  # An earlier fault would keep the array from proving short in time.
            self._aimed = self.dry_run.pick(rng, *(kinds if kinds == RECALLS else AHEAD))
            return self._aimed.at_us + rng.seconds(-0.1, -0.1, 0, 0.1, 0.5, 1)
        if self._follow_ups and kinds != EXPOSED and rng.chance(35):
            self._aimed, miss_us = rng.among(self._follow_ups), rng.seconds(-5, -1, 0, 1, 3, 5)
        elif rng.chance(85):
            self._aimed = self.dry_run.pick(rng, *(kinds if rng.chance(85) else ()))
            miss_us = rng.seconds(-1, -0.5, 0, 0, 0.5, 1, 3)
        else:
            self._aimed, miss_us = Occurrence(0), rng.between(0, self.dry_run.last_us)
        return max(self._aimed.at_us + miss_us, 0)

    def node(self) -> str:
        return self._aimed.node or self.rng.among(self._nodes)

    def node_or_any(self) -> str:
        return self.rng.one_of("", self.node())

    def job(self) -> str:
        job = self._aimed.job or self.dry_run.pick(self.rng, "job.submitted").job
        return job.name or job.job if job else "none"

    def span_us(self) -> int:
        """Choose a duration, which may be well within a node's time-out, near it or well beyond."""
        return self.rng.seconds(0.5, 2, 5, 15, 25, 31, 35, 45, 60)

    def message(self) -> model.Message:
        pools = get_args(model.PoolMessage) if self.pools else ()
        messages: list[model.Message] = [*get_args(model.NodeMessage), "order", "report", *pools]
        return self.rng.among([*messages, *get_args(model.IntakeMessage)])


def _drops(at: FaultTargets) -> TimedActions:
    yield 0, model.Drop(message=at.message(), times=at.rng.one_of(1, 1, 2, 5))


def _delays(at: FaultTargets) -> TimedActions:
    yield 0, model.Delay(message=at.message(), times=at.rng.one_of(1, 1, 3), by_us=at.span_us())


def _repeats(at: FaultTargets) -> TimedActions:
    yield 0, model.Repeat(message=at.message(), times=at.rng.one_of(1, 3, 8), by_us=at.span_us())


def _storm(at: FaultTargets) -> TimedActions:
    rng = at.rng
    drop, repeat, delay = (rng.one_of(0, 10, 30) for _ in range(3))
    storm = model.Storm(
        for_us=rng.seconds(10, 30, 60),
        node=at.node_or_any(),
        drop=drop,
        repeat=repeat,
        delay=delay or 40,
        by_us=rng.seconds(1, 5, 40),
        seed=rng.between(0, 999),
    )
    yield 0, storm


def _lag(at: FaultTargets) -> TimedActions:
    """Delay messages by about as long as a short task runs, so that starts and recalls cross."""
    rng = at.rng
    lag = model.Storm(
        for_us=rng.seconds(5, 30),
        node=at.node_or_any(),
        drop=rng.one_of(0, 0, 10),
        repeat=rng.one_of(0, 20),
        delay=rng.one_of(30, 60),
        by_us=rng.seconds(0.3, 1),
        seed=rng.between(0, 999),
    )
    yield 0, lag


def _late_recall(at: FaultTargets) -> TimedActions:
    yield 0, model.Delay(message="order", times=2, by_us=at.rng.seconds(0.5, 1))


def _late_exit(at: FaultTargets) -> TimedActions:
    """Have a task's reports overtake that of the exit which made room for it."""
    yield 0, model.Delay(message="report", by_us=at.rng.seconds(0.5, 1))


def _partition(at: FaultTargets) -> TimedActions:
    node = at.node()
    yield 0, model.NodeFallsSilent(node=node)
    noticed_us = at.timeout_us + at.rng.seconds(3, 8, 20, 30)
    yield at.span_us() if at.rng.chance(30) else noticed_us, model.NodeReturns(node=node)


def _one_way_partition(at: FaultTargets) -> TimedActions:
    node, times = at.node(), at.rng.between(5, 12)
    from_node: list[model.Message] = ["heartbeat", "report"]
    to_node: list[model.Message] = ["order", "receipt"]
    for message in at.rng.one_of(from_node, to_node):
        yield 0, model.Drop(message=message, node=node, times=times)


def _outage(at: FaultTargets) -> TimedActions:
    yield 0, model.Outage(for_us=at.span_us())


def _pause(at: FaultTargets) -> TimedActions:
    worker = at.rng.among(get_args(model.Worker))
    of_node = model.NodePauses(node=at.node(), for_us=at.span_us())
    yield 0, of_node if at.rng.chance(50) else model.Pause(worker=worker, for_us=at.span_us())


def _scheduler_crash(at: FaultTargets) -> TimedActions:
    yield 0, model.Crash(down_for_us=at.rng.one_of(0, at.span_us()))


def _delay_around_commit(
    at: FaultTargets, before: model.Message, after: model.Message
) -> TimedActions:
    """Delay a message, so that the next crash comes just before a commit or just after it."""
    yield 0, model.Delay(message=at.rng.one_of(before, after), by_us=at.rng.seconds(2, 10))


def _watcher_crash(at: FaultTargets) -> TimedActions:
    yield from _delay_around_commit(at, "batch", "answer")
    yield SECOND, model.Crash(worker="queue-watcher", down_for_us=at.rng.seconds(0, 2, 15))


def _node_restart(at: FaultTargets) -> TimedActions:
    yield from _delay_around_commit(at, "report", "receipt")
    yield SECOND, model.NodeRestarts(node=at.node(), down_for_us=at.rng.one_of(0, at.span_us()))


def _node_reboot(at: FaultTargets) -> TimedActions:
    yield 0, model.NodeReboots(node=at.node(), down_for_us=at.rng.one_of(0, at.span_us()))


def _folder_deleted(at: FaultTargets) -> TimedActions:
    down_for_us = at.rng.one_of(0, at.span_us())
    yield 0, model.NodeReboots(node=at.node(), down_for_us=down_for_us, wiped=True)


def _clone(at: FaultTargets) -> TimedActions:
    yield 0, model.NodeIsCloned(node=at.node(), for_us=at.span_us())


def _log_goes_back(at: FaultTargets) -> TimedActions:
    yield -2 * SECOND, model.LogGoesBack(for_us=at.rng.seconds(2, 5, 15, 35))


def _unknown_append(at: FaultTargets) -> TimedActions:
    yield 0, model.AppendFails(stored=at.rng.chance(50), down_for_us=at.rng.seconds(0, 0, 5))


def _slow_append(at: FaultTargets) -> TimedActions:
    """Delay an append. If its scheduler dies meanwhile, it races with the next one's first."""
    yield 0, model.AppendIsSlow(by_us=at.rng.seconds(0.5, 2, 5, 11))
    if at.rng.chance(40):
        yield 0, model.AppendIsSlow(by_us=at.rng.seconds(1, 12))
        yield at.rng.seconds(1, 3), model.Crash()


def _clock_jump(at: FaultTargets) -> TimedActions:
    yield 0, model.ClockJumps(by_us=at.span_us(), back=at.rng.chance(50))


def _drift(at: FaultTargets) -> TimedActions:
    yield 0, model.NodeDrifts(node=at.node(), speed=at.rng.one_of(95, 99, 101, 110))


def _poll(at: FaultTargets) -> TimedActions:
    takes_us = at.rng.seconds(0, 2, 5, 15)
    yield 0, model.NodeIsPolled(node=at.node(), takes_us=takes_us, ok=at.rng.chance(70))


def _slurm_falters(at: FaultTargets) -> TimedActions:
    return _falters(at, model.SlurmFalters, at.slurms)


def _kubernetes_falters(at: FaultTargets) -> TimedActions:
    return _falters(at, model.KubernetesFalters, [each.node for each in at.kubernetes_nodes])


def _stranger(at: FaultTargets) -> TimedActions:
    """Take room just before Rota's pod does, with a watch that is late in saying so."""
    for each in at.kubernetes_nodes:
        cores = {CPU: at.rng.one_of(MILLI, each.capacity[CPU])}
        yield -SECOND, model.KubernetesFalters(node=each.node, for_us=2 * SECOND, by_us=5 * SECOND)
        yield 0, model.StrangerArrives(node=each.node, capacity=cores, for_us=at.span_us())


def _eviction(at: FaultTargets) -> TimedActions:
    for each in at.kubernetes_nodes:
        yield 0, model.PodsAreEvicted(node=each.node)


def _cordon(at: FaultTargets) -> TimedActions:
    """Cordon a node, or delete it. A cordon that evicts the pods is a drain."""
    for each in at.kubernetes_nodes:
        deleted = at.rng.chance(35)
        yield 0, model.NodeIsCordoned(node=each.node, for_us=at.span_us(), deleted=deleted)
        if at.rng.chance(50):
            yield at.rng.seconds(0, 1), model.PodsAreEvicted(node=each.node)


def _falters(
    at: FaultTargets, kind: type[model.SlurmFalters | model.KubernetesFalters], nodes: list[str]
) -> TimedActions:
    rng = at.rng
    for node in nodes:
        trouble = kind(
            node=node,
            for_us=rng.seconds(30, 60),
            by_us=rng.seconds(1, 5, 10, 15),
            failing=rng.one_of(0, 0, 30, 70),
            seed=rng.between(0, 999),
        )
        yield -6 * SECOND, trouble


def _failed_starts(at: FaultTargets) -> TimedActions:
    yield 0, model.StartsFail(node=at.node(), times=at.rng.one_of(1, 1, 4))


def _early_end(at: FaultTargets) -> TimedActions:
    exits = model.JobExits(name=at.job(), exit_code=at.rng.one_of(0, 1))
    yield 0, exits if at.rng.chance(50) else model.JobVanishes(name=at.job())


def _provider_error(at: FaultTargets) -> TimedActions:
    error = at.rng.among(get_args(model.ProviderError))
    retry_after_us = at.rng.one_of(None, 5 * SECOND, 5 * SECOND)
    if at.pools:
        yield -SECOND, model.ProviderFails(error=error, retry_after_us=retry_after_us)


def _quota(at: FaultTargets) -> TimedActions:
    if at.pools:
        yield 0, model.ProviderQuota(nodes=at.rng.between(0, 2))
        yield at.span_us(), model.ProviderQuota()


def _reclaim(at: FaultTargets) -> TimedActions:
    if at.pools:
        yield 0, model.Reclaim(node=f"{at.rng.among(at.pools)}-{at.rng.one_of(1, 1, 2)}")


def _reordering(at: FaultTargets) -> TimedActions:
    yield 0, model.Reorder(order=[at.rng.between(2, 3)], apart=at.rng.chance(50))


class Fault(NamedTuple):
    """A kind of fault. A seed uses it up to `most` times, and aims it at the facts in `near`."""

    steps: Callable[[FaultTargets], TimedActions]
    most: int
    near: tuple[str, ...] = ()


STARTS = ("allocation.started", "expose")
EXPOSED = ("expose",)
PLACINGS = ("allocation.made", "placeholder")
SUBMISSIONS = ("job.submitted",)
REQUESTS = ("node.requested",)
RECALLS = ("job.recalled",)
AHEAD = ("job.sent", *RECALLS)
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
    Fault(_folder_deleted, 1, STARTS),
    Fault(_clone, 2, STARTS),
    Fault(_log_goes_back, 2, SUBMISSIONS),
]
KUBERNETES_FAULTS = [
    Fault(_kubernetes_falters, 2, PLACINGS),
    Fault(_stranger, 3, PLACINGS),
    Fault(_eviction, 3, ("allocation.stopping", "allocation.started")),
    Fault(_cordon, 2, STARTS),
]
AHEAD_FAULTS = [
    Fault(_lag, 2),
    Fault(_late_recall, 3, RECALLS),
    Fault(_late_exit, 3),
]


def with_faults(scenario: Scenario, seed: int) -> Scenario:
    """Return the scenario with the seed's faults added."""
    rng = SeededRandom(seed, "faults")
    targets = FaultTargets(scenario, rng)
    steps: list[Step] = []
    percents = (0, 5, 10, 25) if targets.sends_ahead else (10, 25, 50, 50)
    faults = rng.some(FAULTS, rng.among(percents))
    faults += rng.some(KUBERNETES_FAULTS, 75) if targets.kubernetes_nodes else []
    faults += rng.some(AHEAD_FAULTS, 60) if targets.sends_ahead else []
    for fault in faults:
        for _ in range(rng.between(1, fault.most)):
            at_us = targets.aim(fault.near)
            for after_us, action in fault.steps(targets):
                steps.append(Step(at_us=max(at_us + after_us, 0), action=action))
                targets.note(steps[-1])
    steps.sort(key=lambda step: step.at_us or 0)
    last_us = max([targets.dry_run.last_us, *(step.at_us or 0 for step in scenario.steps + steps)])
    calm = Step(at_us=last_us + CALM_AFTER_US, action=model.Calm())
    return replace(scenario, steps=[*scenario.steps, *steps, calm], heartbeats=True)
