"""Faults that real schedulers had, put back into the workers by monkeypatching.

`python -m tests.replay.explore.mutants` prints how many random seeds each takes to find.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.model.node_memory import Location
from rota_events.model.resources import add
from rota_events.state import State
from rota_replay.explore.campaign import Case
from rota_replay.explore.run import run_and_check
from rota_services.node_manager.backends import fake
from rota_services.node_manager.backends.slurm.core import SlurmCore
from rota_services.node_manager.core import NodeManager
from rota_services.queue_watcher.core import QueueWatcher
from rota_services.scheduler.core import liveness
from rota_services.scheduler.core.backfill import reservations
from rota_services.scheduler.core.capacity import devices, node_index
from rota_services.scheduler.core.handlers import membership, reports, routing
from rota_services.scheduler.core.lifecycle import ahead, attempts
from rota_services.scheduler.core.placement import ahead as sending
from rota_services.scheduler.core.placement import placement_pass, scale_up
from rota_services.scheduler.core.placement.verdicts import Reason

MOST_SEEDS = 400


class Mutant(NamedTuple):
    name: str
    origin: str
    fault: str
    judge: str
    put_back: Callable


MUTANTS = []


def mutant(origin, judge):
    def register(put_back):
        MUTANTS.append(Mutant(put_back.__name__, origin, put_back.__doc__, judge, put_back))
        return put_back

    return register


def wrap(patch, owner, name):
    """Replaces the attribute with the decorated function, which is given the real one first."""

    def install(faulty):
        real = getattr(owner, name)
        patch.setattr(owner, name, lambda *args, **named: faulty(real, *args, **named))

    return install


def wrap_handler(patch, kind):
    def install(faulty):
        real = routing.HANDLERS[kind]
        patch.setitem(routing.HANDLERS, kind, lambda decision, each: faulty(real, decision, each))

    return install


@mutant("Arvados 18102", "displace-by-rank")
def lock_flapping(patch):
    """At quota, jobs of equal priority unlock each other"""
    patch.setattr(scale_up, "outranks", lambda job, other: job.priority >= other.priority)


@mutant("YUNIKORN-2171", "drain-before-remove")
def node_removal(patch):
    """A node's capacity leaves before its allocations"""

    @wrap(patch, attempts, "remove_if_emptied")
    def _(real, decision, name):
        node = decision.state.nodes.get(name)
        if node and node.mode == "leaving":
            decision.emit(facts.NodeRemoved(node=name))
            decision.dismiss(node)


@mutant("MCAD 415", "node-capacity")
def double_counting(patch):
    """A preemptor counts a victim that has not started as both idle and reclaimable"""

    @wrap(patch, devices, "room_now")
    def _(real, usage, most, name):
        victims = (each for each in usage.allocations.values() if each.stopping == "preempted")
        idle = sum(each.resources.get(name, 0) for each in victims if each.started_us is None)
        return real(usage, most, name) + idle


@mutant("Arvados 12891", "absence-needs-fresh-look")
def stale_poll(patch):
    """A job is missing if a poll that began before its start does not find it"""
    patch.setattr(reports, "began_after", lambda as_of, allocation: allocation.seen_seq is not None)


@mutant("Arvados 12891", "term-before-kill")
def kill_first(patch):
    """A cancel opens with KILL"""

    @wrap(patch, fake.FakeBackend, "_terminate")
    def _(real, backend, job, now_us):
        if job.report.started and not job.report.end:
            backend._step(job, replace(job.report, signals=["KILL"], end=fake.KILLED), now_us)
        real(backend, job, now_us)


@mutant("YUNIKORN-3190", "one-fate")
def released_and_preempted(patch):
    """A placeholder that is claimed as a victim is still replaced"""

    @wrap(patch, attempts, "stop")
    def _(real, decision, job, reason, first_on=(), **why):
        held = decision.state.allocations_of(job)
        if reason != "preempted" or not any(each.placeholder for each in held):
            real(decision, job, reason, first_on=first_on, **why)
            return
        for each in sorted(held, key=lambda each: each.node not in first_on):
            if not each.stopping:
                decision.emit(facts.AllocationStopping(allocation=each.id, reason=reason, **why))


@mutant("YUNIKORN-567", "stuck")
def placeholders_leak_quota(patch):
    """A queue is not refunded its placeholders"""

    @wrap(patch, State, "link_allocation")
    def _(real, state, allocation, sign):
        real(state, allocation, sign)
        if sign < 0 and allocation.placeholder and allocation.stopping not in ("", "replaced"):
            for usage in state.charged_to(allocation.queue, allocation.user):
                add(usage.used, allocation.resources)


@mutant("YUNIKORN-528", "worker-raised")
def release_confirmed_twice(patch):
    """A release that is confirmed twice crashes the scheduler"""

    @wrap_handler(patch, inputs.Progress)
    def _(real, decision, news):
        for report in news.reports:
            decision.state.allocations[report.allocation]
        return real(decision, news)


@mutant("YUNIKORN-2329", "started-twice")
def orders_overtake(patch):
    """A node obeys an order that a later one has overtaken"""

    @wrap(patch, NodeManager, "_on_orders")
    def _(real, node, orders, now_us, out):
        heard, node._heard = node._heard, (0, 0)
        real(node, orders, now_us, out)
        node._heard = max(heard, node._heard)


@mutant("YUNIKORN-1395", "stuck")
def placeholder_lost(patch):
    """A gang does not notice that it has lost a placeholder"""

    @wrap(patch, attempts, "stop_peers")
    def _(real, decision, gang, member, reason):
        if not member.placeholder:
            real(decision, gang, member, reason)


@mutant("YUNIKORN-3092", "stuck")
def hopeless_reservation(patch):
    """A reservation that can never be met blocks the jobs behind it"""

    @wrap(patch, placement_pass, "judge")
    def _(real, *args):
        verdict = real(*args)
        impossible = verdict.reason is Reason.IMPOSSIBLE
        return replace(verdict, reason=Reason.NO_ROOM) if impossible else verdict


@mutant("YuniKorn's ties", "decides-differently")
def ties_follow_map_order(patch):
    """The choice among nodes depends on something that is not in the log"""
    calls = count()

    @wrap(patch, node_index.NodeIndex, "fitting")
    def _(real, *args):
        return iter(list(real(*args))[:: 1 if next(calls) % 7 < 4 else -1])


@mutant("Arvados's squeue checker", "released-while-running")
def failed_poll_is_empty(patch):
    """A failed poll reads as an empty queue"""

    @wrap_handler(patch, inputs.Observe)
    def _(real, decision, look):
        return real(decision, replace(look, ok=True))


@mutant("Arvados's squeue checker", "released-while-running")
def squeue_overlaps_sbatch(patch):
    """An `squeue` that began before `sbatch` returned counts against the job"""

    @wrap(patch, SlurmCore, "_on_poll")
    def _(real, core, poll, now_us):
        for entry in core._allocations.values():
            entry.fresh_from = entry.fresh_from and 1
        real(core, poll, now_us)


@mutant("Arvados's sync", "result-lost")
def exited_is_missing(patch):
    """A process whose exit is still on its way counts as missing"""

    @wrap(patch, liveness.Liveness, "heard")
    def _(real, self, state, beat, now_us):
        return real(self, state, replace(beat, ended=[]), now_us)


@mutant("Arvados's probes", "healthy-node-lost")
def silence_counted_while_deaf(patch):
    """A node is condemned for the time in which nobody listened"""
    patch.setattr(liveness, "TICKS_THAT_MAKE_A_GAP", 10**6)
    patch.setattr(liveness.Liveness, "deaf", lambda self: None)


@mutant("Arvados's pool", "node-overfull")
def strays_take_no_room(patch):
    """A node that still runs unknown work is given more"""

    @wrap(patch, liveness.Liveness, "heard")
    def _(real, self, state, beat, now_us):
        orders, conclusions = real(self, state, beat, now_us)
        return orders, [*conclusions, inputs.ReturnNode(node=beat.node)]


@mutant("Arvados's pool", "machine-leaked")
def error_means_not_made(patch):
    """A request that fails with an error is taken to have made nothing"""

    @wrap_handler(patch, inputs.Provided)
    def _(real, decision, word):
        return real(decision, replace(word, outcome="gone") if word.outcome == "error" else word)


@mutant("Arvados's orphans", "stray-work")
def orphans_are_kept(patch):
    """What the log has let go is never cleared from its node"""
    patch.setattr(NodeManager, "_discard", lambda *_: None)


@mutant("Arvados's locks", "released-while-running")
def leases_never_expire(patch):
    """A node that is cut off keeps running a job that must not run twice"""
    patch.setattr(fake.FakeBackend, "_lease", lambda *_: None)


@mutant("NATS time-outs", "submission-lost")
def timeout_is_success(patch):
    """A batch that times out is taken to have been committed"""

    @wrap(patch, QueueWatcher, "due")
    def _(real, watcher, now_us):
        if watcher._positions and now_us >= watcher._retry_at_us:
            watcher.answered(watcher._number, [None] * len(watcher._positions))
        return real(watcher, now_us)


@mutant("NATS redelivery", "submitted-twice")
def keys_are_forgotten(patch):
    """A repeated submission is not known by its key"""

    @wrap_handler(patch, inputs.Submit)
    def _(real, decision, request):
        return real(decision, replace(request, earlier=[]))


@mutant("Rota 0.1.0", "incomplete-decision")
def one_pass_only(patch):
    """A decision goes over the waiting jobs only once"""

    @wrap(patch, placement_pass.PlacementPass, "run")
    def _(real, self):
        real(self)
        return True


@mutant("Rota 0.1.0", "starved")
def priorities_overtake_for_ever(patch):
    """A stream of higher priority, or within a guarantee, overtakes a job for ever"""
    patch.setattr(reservations, "is_overdue", lambda state, window: False)


@mutant("Rota 0.1.0", "promise-broken")
def other_queues_ignore_reservations(patch):
    """A reservation does not bind the jobs of other queues"""
    patch.setattr(
        reservations.Precedence, "is_owed_more", lambda _, job, other: job.queue != other.queue
    )


@mutant("Rota 0.1.0", "released-while-running")
def clone_taken_for_a_restart(patch):
    """A copy of a node's folder is taken for a restart"""
    patch.setattr(Location, "shares_lock_with", lambda here, there: True)


@mutant("Rota 0.1.0", "never-rests")
def deleted_folder(patch):
    """A node whose folder was deleted never returns"""
    patch.setattr(membership, "_is_in_place_of", lambda node, asked: False)


@mutant("Rota 0.1.0", "false-report")
def rewind_unnoticed(patch):
    """A log that has gone back takes a forgotten attempt for a new one"""
    patch.setattr(membership, "is_forgotten", lambda *_: False)


@mutant("Cloud quotas", "machines-wasted")
def gang_churns_machines(patch):
    """A gang at a quota buys the same part of its nodes again and again"""

    @wrap(patch, scale_up, "nodes_left")
    def _(real, pool, job, now_us):
        return real(replace(pool, capped_until_us=0), job, now_us)


@mutant("Sending ahead", "node-overfull")
def room_is_given_twice(patch):
    """The room of a task that exits is given away, although its successor has taken it"""

    @wrap(patch, reports, "_take")
    def _(real, decision, allocation, report):
        real(decision, allocation, replace(report, successor=""))


@mutant("Sending ahead", "ran-after-release")
def recall_is_not_awaited(patch):
    """A task that is recalled goes back to its queue before its node has answered"""

    @wrap(patch, ahead, "recall")
    def _(real, decision, task, *why):
        real(decision, task, *why)
        if task.ahead:
            ahead.take_back(decision, task, task.ahead, "returned")


@mutant("Sending ahead", "result-lost")
def restart_forgets_tasks_ahead(patch):
    """A node-manager that restarts is taken to have started none of the tasks that it was sent"""

    @wrap(patch, membership, "_take_inventory")
    def _(real, decision, asked):
        for task, sent in decision.state.sent_to(asked.node):
            ahead.give_up(decision, task, sent, "lost")
        real(decision, asked)


@mutant("Sending ahead", "ahead-is-recalled")
def drain_recalls_nothing(patch):
    """A node that goes out of service keeps the tasks that it was sent"""
    patch.setattr(sending, "_CHANGES", sending._CHANGES - sending._CHANGES_OF_A_NODE)


@mutant("Sending ahead", "left-ahead")
def rivals_recall_nothing(patch):
    """Tasks keep a node's slots, although another job waits for them"""
    patch.setattr(sending.AheadSender, "_rivals", lambda sender, array: ())


def seeds_to_find(each, first=1):
    """Return a seed that fails before the fault's own judge, trying from `first`; or None."""
    with pytest.MonkeyPatch.context() as patch:
        each.put_back(patch)
        for seed in [*range(first, MOST_SEEDS + 1), *range(1, first)]:
            rejection = run_and_check(Case(seed).scenario(None)).rejection
            if rejection and rejection.judge == each.judge:
                return seed
    return None


if __name__ == "__main__":
    print("| Fault | From | Found by | Seeds needed |\n|---|---|---|---|")
    for each in MUTANTS:
        needed = seeds_to_find(each) or f"more than {MOST_SEEDS}"
        print(f"| {each.fault} | {each.origin} | `{each.judge}` | {needed} |", flush=True)
