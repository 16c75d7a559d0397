"""Runs one simulation, in which each attempt ends when its recorded run time is up."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from rota_events import facts
from rota_events.inputs import End
from rota_events.log.chain import Link
from rota_events.model.resources import CPU
from rota_events.state.entities import Job
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.metrics import Metrics
from rota_replay.simulator.store import RecordListener, Store
from rota_replay.simulator.world import World
from rota_replay.whatif.run_times import RunTimes


class SimulatedRun:
    """Follows a simulation's records, ends its attempts on time, and counts what happens.

    `preemptions` and `core_us` are by queue, and `queues` gives each job's queue.
    """

    def __init__(self, world: World, run_times: RunTimes) -> None:
        self.metrics = Metrics()
        self.refusals = world.refusals
        self.queues: dict[str, str] = {}
        self.preemptions: Counter[str] = Counter()
        self.core_us: Counter[str] = Counter()
        self._world, self._run_times = world, run_times
        self._made: dict[str, tuple[facts.AllocationMade, int]] = {}

    def follow(self, link: Link, finished: list[Job]) -> None:
        at_us = link.record.at_us
        self.metrics.feed(at_us, link.record.facts)
        for fact in link.record.facts:
            match fact:
                case facts.JobSubmitted():
                    self.queues[fact.job] = fact.queue
                case facts.AllocationMade():
                    self._made[fact.allocation] = fact, at_us
                case facts.AllocationStarted():
                    self._end_in_time(self._made[fact.allocation][0])
                case facts.JobUnlocked(reason="preempted"):
                    self.preemptions[self.queues[fact.job]] += 1
                case facts.AllocationReleased():
                    made, since_us = self._made.pop(fact.allocation)
                    cores = made.resources.get(CPU, 0)
                    self.core_us[self.queues[made.job]] += cores * (at_us - since_us)

    def _end_in_time(self, made: facts.AllocationMade) -> None:
        job = self._world.leader.state.jobs.get(made.job)
        if job is None:
            return
        run = self._run_times.of(job.spec.name, job.index, job.retries_spent)
        if run.duration_us is not None:
            self._world.clock.after(run.duration_us, partial(self._end, made, run.exit_code))

    def _end(self, made: facts.AllocationMade, exit_code: int) -> None:
        machine = self._world.fleet.machines.get(made.node)
        if machine and made.allocation in machine.work:
            end = End(how="exited", exit_code=exit_code)
            machine.backend.end(made.allocation, end, machine.now_us)
            machine.run()


def simulate_run(
    scenario: Scenario, run_times: RunTimes, followers: Iterable[RecordListener] = ()
) -> SimulatedRun:
    store = Store(keep=False)
    world = World(scenario, store=store)
    run = SimulatedRun(world, run_times)
    store.followers += [run.follow, *followers]
    world.run()
    return run
