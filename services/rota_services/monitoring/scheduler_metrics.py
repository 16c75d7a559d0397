"""Measures the scheduler: counters come from committed facts, and gauges from the state."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from rota_events import facts
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI
from rota_events.policies import PolicyError
from rota_events.state import State
from rota_events.times import SECOND
from rota_services.monitoring.metrics import counter, gauge, histogram
from rota_services.monitoring.monitor import MONITOR
from rota_services.scheduler.diagnosis import waiting_by_cause

if TYPE_CHECKING:
    from prometheus_client import Metric

COMMIT_BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
WAIT_BOUNDS_S = (0.01, 0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 24 * 3600)
STUCK_COMMIT_S = 15
NODE_STATES = ("requested", "booting", "up", "held", "draining", "leaving", "lost")

# A kind of fact, its counter's name and meaning, and the field that is its label.
BASE_UNITS = {CPU: ("cores", MILLI), MEMORY: ("memory_bytes", 1), GPU: ("gpus", MILLI)}
COUNTED: dict[type[facts.Fact], tuple[str, str, str]] = {
    facts.JobLocked: ("locks", "Jobs locked for an attempt.", ""),
    facts.JobUnlocked: ("unlocks", "Locks given up, so that the job is queued again.", "reason"),
    facts.JobFinished: ("jobs_finished", "Jobs and tasks that ended.", "outcome"),
    facts.NodeLost: ("nodes_lost", "Times that a node was lost.", ""),
    facts.ClockStepped: ("clock_steps", "Times that the clock was found to have been set.", ""),
    facts.PolicyFailed: ("policy_failures", "Times that a user's policy has failed.", ""),
    facts.InputRefused: ("inputs_refused", "Inputs that were refused.", ""),
}


class SchedulerMetrics:
    """The metrics of one spell as leader. Its counters start from zero."""

    def __init__(self, state: Callable[[], State]) -> None:
        self._state = state
        self._committing_since: float | None = None
        self._preemptions: Counter[tuple[str, ...]] = Counter()
        self._counts: dict[type[facts.Fact], Counter[tuple[str, ...]]] = {
            kind: Counter({} if field else {(): 0}) for kind, (_, _, field) in COUNTED.items()
        }
        self._readers: dict[type[facts.Fact], Callable[[Any], None]] = {
            **dict.fromkeys(COUNTED, self._count),
            facts.AllocationMade: self._count_wait,
            facts.AllocationStopping: self._count_preemption,
        }
        self._measuring = MONITOR.served
        if self._measuring:
            meaning = "Time to commit a record."
            self._commits = histogram("commit_seconds", meaning, COMMIT_BOUNDS_S)
            meaning = "Time from being ready to being given a node."
            self._waits = histogram("wait_seconds", meaning, WAIT_BOUNDS_S, ["queue"])
            MONITOR.collectors["scheduler"] = self._metrics
        MONITOR.probes["commit"] = self._slow_commit

    @contextmanager
    def committing(self, decided: list[facts.AnyFact]) -> Iterator[None]:
        """Time the commit that the block makes, and then count its facts."""
        self._committing_since = began = monotonic()
        try:
            yield
        finally:
            self._committing_since = None
        MONITOR.status = "ok"
        if not self._measuring:
            return
        self._commits.observe(monotonic() - began)
        for fact in decided:
            if read := self._readers.get(type(fact)):
                read(fact)

    def _slow_commit(self) -> str:
        since = self._committing_since
        if since is None or monotonic() - since < STUCK_COMMIT_S:
            return ""
        return f"one commit has taken {monotonic() - since:.0f} s so far"

    def _count(self, fact: facts.Fact) -> None:
        field = COUNTED[type(fact)][2]
        self._counts[type(fact)][(getattr(fact, field),) if field else ()] += 1

    def _count_wait(self, fact: facts.AllocationMade) -> None:
        state = self._state()
        if not fact.placeholder and not fact.rank and (job := state.jobs.get(fact.job)):
            self._waits.labels(job.queue).observe((state.at_us - job.ready_us) / SECOND)

    def _count_preemption(self, fact: facts.AllocationStopping) -> None:
        if fact.reason == "preempted":
            self._preemptions[fact.law,] += 1

    def _metrics(self) -> Iterator["Metric"]:
        if MONITOR.status == "standby":  # it has stopped leading, and this state is old
            return
        for kind, (name, meaning, field) in COUNTED.items():
            yield counter(name, meaning, self._counts[kind], [field] if field else [])
        yield counter("preemptions", "Allocations preempted.", self._preemptions, ["law"])
        yield from self._commits.collect()
        yield from self._waits.collect()
        yield from _state_metrics(self._state())


def _state_metrics(state: State) -> Iterator["Metric"]:
    yield counter("facts", "Facts in the log.", state.seq)
    yield gauge("epoch", "Rises each time a scheduler begins to lead.", state.snapshot.epoch)
    meaning = "Jobs and tasks that have not started, by their main cause."
    with suppress(PolicyError):  # A decision will meet it too, and log it.
        yield gauge("waiting", meaning, waiting_by_cause(state), ("queue", "cause"))
    nodes = Counter[tuple[str, ...]]({(each,): 0 for each in NODE_STATES})
    nodes.update((node.state,) for node in state.nodes.values())
    yield gauge("nodes", "Nodes in each state.", nodes, ("state",))
    capacity = {(name,): amount for name, amount in state.capacity[False].items()}
    yield gauge("capacity", "What the real nodes offer.", capacity, ("resource",))
    allocated = {
        (queue, name): amount
        for queue in state.queues
        for name, amount in state.in_queue(queue).used.items()
    }
    meaning = "What a queue holds, with the queues below it."
    yield gauge("allocated", meaning, allocated, ("queue", "resource"))
    for resource, (unit, scale) in BASE_UNITS.items():
        offered = state.capacity[False].get(resource, 0) / scale
        yield gauge(f"capacity_{unit}", "What the real nodes offer.", offered)
        used = {(name,): allocated.get((name, resource), 0) / scale for name in state.queues}
        yield gauge(f"allocated_{unit}", meaning, used, ("queue",))
    machines = {(name,): len(pool.machines) for name, pool in state.pools.items()}
    yield gauge("pool_nodes", "Nodes asked for and not destroyed.", machines, ("pool",))
    blocked = {(name,): bool(pool.blocked) for name, pool in state.pools.items()}
    yield gauge("pool_blocked", "1 while its provider is not asked.", blocked, ("pool",))
