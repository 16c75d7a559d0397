"""Faults of the workers' I/O code, put back by monkeypatching.

`python -m tests.replay.explore.full.mutants` prints the first random seed that finds each.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import pytest

from rota.client import Client
from rota_events.bus.nats import NatsBus
from rota_events.log.sqlite.database import WriteFailed
from rota_replay.explore.full.plan import random_plan
from rota_replay.explore.full.run import FullRun
from rota_replay.explore.full.users import NO_SUCH_JOB
from rota_services.monitoring.monitor import MONITOR
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.core.handlers import membership
from rota_services.scheduler.loop import SchedulerLoop, Undecidable
from rota_services.scheduler.replication import streams
from rota_services.scheduler.replication.follower import Follower
from rota_services.scheduler.replication.renewer import LeaseRenewer
from rota_services.scheduler.replication.stream_commit import StreamCommit
from rota_services.scheduler.server.commit import FileCommit
from tests.replay.explore.mutants import wrap

MOST_SEEDS = 2000


class FullMutant(NamedTuple):
    name: str
    fault: str
    judge: str
    needs: set[str]
    schedulers: int
    put_back: Callable

    def may_show_in(self, plan):
        """Whether the plan is worth running. This only saves time."""
        struck = {f"{fault.part} {fault.kind}" for fault in plan.faults}
        return plan.schedulers >= self.schedulers and not self.needs.isdisjoint(struck)


MUTANTS = []


def mutant(judge, *needs, schedulers=1):
    def register(put_back):
        name, fault = put_back.__name__, put_back.__doc__
        MUTANTS.append(FullMutant(name, fault, judge, set(needs), schedulers, put_back))
        return put_back

    return register


@mutant("deadline-early", "scheduler clock")
def deadlines_follow_the_wall_clock(patch):
    """Deadlines follow the wall clock when it is set"""
    patch.setattr(SchedulerLoop, "_clock_step_us", lambda *_: 0)


@mutant("released-while-running", "node clone")
def a_clone_is_a_restart(patch):
    """A node-manager that was started from a copy of a node's folder is taken for a restart"""
    patch.setattr(membership, "_follows_a_dead_manager", lambda *_: True)


@mutant("deadline-missed", "user flood")
def ticks_only_when_idle(patch):
    """The scheduler looks at its deadlines only when its inbox is empty"""

    @wrap(patch, SchedulerLoop, "_group")
    def _(real, loop, due):
        return real(loop, due and not loop.waiting)

    @wrap(patch, Scheduler, "decide")
    def _(real, core, batch, now_us):
        if not all(getattr(each, "jobs", None) == [NO_SUCH_JOB] for each in batch):
            return real(core, batch, now_us)
        due_us, core._place = core._placement_us, lambda decision: None
        decision = real(core, batch, now_us)
        core._placement_us = due_us
        del core._place
        return decision


@mutant("log-forked", "jetstream unanswered", schedulers=2)
def doubt_is_failure(patch):
    """An append in doubt is taken to have failed, and its decision is made again"""

    async def give_up(commit, *_):
        commit._sequence = (await commit._span())[1]
        raise Undecidable("the append failed")

    patch.setattr(StreamCommit, "_read_back", give_up)


@mutant("worker-raised", "jetstream false-duplicate", schedulers=2)
def any_acknowledgement_will_do(patch):
    """An acknowledgement is believed although it names another sequence"""
    patch.setattr(streams, "is_acknowledged", lambda after, acknowledged: True)


@mutant("two-leaders", "scheduler freeze", schedulers=2)
def the_lease_is_not_confirmed(patch):
    """A leader that was frozen goes on without confirming its lease"""
    patch.setattr(LeaseRenewer, "confirm", lambda *_: asyncio.sleep(0))


@mutant("standby-behind", "scheduler reset", "nats restart", schedulers=2)
def a_standby_stops_following(patch):
    """A standby stops copying the log once it has reconnected"""

    @wrap(patch, Follower, "catch_up")
    def _(real, follower):
        stuck = follower._bus.connections > 1 and follower._positioned
        return asyncio.sleep(0) if stuck else real(follower)


@mutant("request-unanswered", "scheduler reset", "nats restart")
def mute_after_reconnecting(patch):
    """A worker reconnects, hears and commits, and never sends again"""

    @wrap(patch, NatsBus, "publish")
    def _(real, bus, *message):
        if bus.connections == 1:
            real(bus, *message)


@mutant("unhealthy", "disk full")
def health_never_recovers(patch):
    """A scheduler still reports a full disk after it has room again"""
    real = FileCommit._append_once

    async def append_once(commit, batch):
        try:
            await real(commit, batch)
        except WriteFailed:
            MONITOR.problems["disk"] = "full"
            raise

    patch.setattr(FileCommit, "_append_once", append_once)


def first_seed(each, from_seed=1):
    """Return the first seed that fails before the fault's own judge, or None."""
    with pytest.MonkeyPatch.context() as patch:
        for seed in range(from_seed, from_seed + MOST_SEEDS):
            patch.undo()  # a plan comes from a plain run, which the fault must not change
            if each.may_show_in(plan := random_plan(seed)):
                each.put_back(patch)
                rejection = FullRun(plan, Client).run().rejection
                if rejection and rejection.judge == each.judge:
                    return seed
    return None


if __name__ == "__main__":
    print("| Fault | Found by | First seed |\n|---|---|---|")
    for each in MUTANTS:
        print(f"| {each.fault} | `{each.judge}` | {first_seed(each) or 'none'} |", flush=True)
