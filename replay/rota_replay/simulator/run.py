"""Runs a scenario to its end, with the checker and the metrics following the log."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice

from msgspec import Struct

from rota_events.log.chain import Link
from rota_events.log.record import Record
from rota_events.model.ranges import size_of
from rota_events.protocol.views import MOST_NAMED_OF_GROUPS
from rota_events.state import State
from rota_events.state.entities import Job
from rota_replay.check import Checker, Rule, Violation
from rota_replay.scenario.model import Scenario, Simulated
from rota_replay.simulator.metrics import Metrics
from rota_replay.simulator.store import RecordListener, Store
from rota_replay.simulator.world import World
from rota_services.scheduler.core.capacity.eligibility import never_fits
from rota_services.scheduler.diagnosis.job_causes import unreadiness

RECORDS_READ_AT_ONCE = 128
"""The checker is twice as fast while its code stays in the processor's caches."""


class NeverRan(Struct, frozen=True):
    job: str
    name: str
    reason: str


@dataclass
class SimulationResult:
    """Holds a finished run. `unmet` has the failed expectations, and the waits that never ended."""

    world: World
    metrics: Metrics
    violations: list[Violation]
    unmet: list[str]
    never_ran: list[NeverRan]

    @property
    def digest(self) -> str:
        """The last record's hash, which covers every input, fact and time before it."""
        return self.world.store.head.hash


def simulate(
    scenario: Scenario,
    *,
    seed: int | None = None,
    followers: Iterable[RecordListener] = (),
    keep_records: bool = True,
    rules: Iterable[Rule] = (),
) -> SimulationResult:
    """Play a scenario to its end. A `seed` shuffles the reports that nodes send at one instant."""
    checker, metrics = Checker(rules), Metrics()
    violations: list[Violation] = []

    unread: list[Record] = []

    def read() -> None:
        for record in unread:
            metrics.feed(record.at_us, record.facts)
        violations.extend(checker.feed_all(chain.from_iterable(map(Record.entries, unread))))
        unread.clear()

    def follow(link: Link, finished: list[Job]) -> None:
        unread.append(link.record)
        if len(unread) == RECORDS_READ_AT_ONCE:
            read()

    store = Store(keep_records or any(isinstance(each, Simulated) for each in scenario.actions()))
    store.followers += [follow, *followers]
    world = World(scenario, store=store, seed=seed)
    world.run()
    read()
    world.refusals += world.fleet.unused_faults()
    return SimulationResult(
        world, metrics, violations, world.script.failures(), _never_ran(world, metrics)
    )


def _never_ran(world: World, metrics: Metrics) -> list[NeverRan]:
    state = world.leader.state
    jobs = [*world.store.history.jobs.values(), *state.jobs.values()]
    found = []
    for job in sorted(jobs, key=lambda job: (job.seen, job.id)):
        if job.tasks is None:
            if metrics.jobs[job.id].first_start_us is None:
                found.append(NeverRan(job.id, job.name, _obstacle(state, job)))
        elif tasks := size_of([*job.tasks.pending, *job.tasks.dropped]):
            found.append(NeverRan(job.id, job.name, f"{tasks:,} tasks: {_obstacle(state, job)}"))
    return found


def _obstacle(state: State, job: Job) -> str:
    """Return in words why a job never started."""
    if job.outcome:
        return ": ".join(filter(None, dict.fromkeys((job.outcome, job.reason or job.cause))))
    if job.held:
        return "it is held"
    if job.after or job.after_groups:
        parents = islice(state.dependencies.parents(job), len(job.after) + MOST_NAMED_OF_GROUPS)
        names = dict.fromkeys(
            state.jobs[each].name or each for each in parents if each in state.jobs
        )
        return f"it waits for {', '.join(names)} to finish"
    if job.deferred:
        return next(unreadiness(state, job)).text
    if job.ahead:
        return f"it was sent ahead to {job.ahead.node}, which never started it"
    if job.locked:
        return f"it was given to {', '.join(job.nodes) or 'a node'}, which never started it"
    if not any(node.in_service for node in state.nodes.values()) and not state.pools:
        return "no node is in service"
    return never_fits(state, job) or "the room that it needs never came free"
