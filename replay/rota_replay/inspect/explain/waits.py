"""Divides a job's waiting time among its causes.

The time between two facts goes to the main cause in the state between them. A job waits whenever
none of its attempts is running, from its submission to its last start. An array waits until its
first task starts. The fold begins at the snapshot before the submission.
"""

from collections import Counter

from msgspec import Struct

from rota_events import facts
from rota_events.clock_steps import step_of
from rota_events.facts import Entry
from rota_events.state.entities import Job
from rota_events.state.fold import apply
from rota_events.times import SECOND
from rota_replay.inspect.explain.lookup import FactLookup
from rota_replay.inspect.time_travel import Position
from rota_services.scheduler.diagnosis import index_nodes, main_cause

NO_NODE = "the cluster had no node"
MEANINGS = {
    "held": "held",
    "dependency": "waiting for a dependency",
    "backoff": "backing off",
    "never-fits": "no node or limit was large enough",
    "queue-max": "at the max of {}",
    "user-max": "at the max of {}",
    "max-running": "at the most running jobs of {}",
    "no-room": "no node had room",
    "kept": "free room was claimed by another job",
    "unsuitable": "no node in service would last as long as its time limit",
    "reservation": "free room was reserved for another job",
    "out-of-service": "the nodes that could hold it were out of service",
    "pool": "no node had room, and no pool could add one",
    "fifo": "behind a blocked job, under fifo",
    "ahead": "behind jobs like it",
    "victims-stopping": "waiting for preempted jobs to stop",
    "booting": "waiting for a node to boot",
    "preparing": "its members were preparing",
    "outside": "in an outside system's queue",
    "starting": "starting",
    "stopping": "an attempt was being stopped before it began",
    "nothing": "nothing in the log kept it",
}


class WaitPart(Struct):
    """The time that a job waited for one cause."""

    kind: str
    text: str
    seconds: float


class WaitBreakdown(Struct):
    """A job's whole waiting time. The parts add up to `seconds`, and the largest comes first."""

    seconds: float
    parts: list[WaitPart]


def divide_wait(lookup: FactLookup, job: Job, now_us: int) -> WaitBreakdown:
    """Return how long the job has waited for each cause.

    A wait that is not over ends at `now_us`.
    """
    own = lookup.about(job.id) if job.tasks is None else []
    first = lookup.submission(job.array or job.id) or lookup.submission(job.id)
    if first is None:
        return WaitBreakdown(0, [])
    state = lookup.replayer.state_at(Position(seq=first.seq))
    node_index = index_nodes(state)
    spent: Counter[tuple[str, str]] = Counter()

    def spend(until_us: int) -> bool:
        """Count the time up to `until_us`, and return whether the job may still wait after that."""
        current = state.jobs.get(job.id) or state.jobs.get(job.array)
        if current is None or (job.tasks and current.started_us is not None):
            return False
        if current.tasks and current.tasks.live and (job.tasks or not current.tasks.pending):
            current = state.jobs[next(iter(current.tasks.live))] if job.tasks else None
        if current and (current.tasks or current.started_us is None):
            node_index.refresh()
            kind, subject = main_cause(state, node_index, current)
            nodeless = kind == "never-fits" and not state.nodes and not state.pools
            text = NO_NODE if nodeless else MEANINGS[kind].format(subject)
            spent[kind, text] += until_us - state.at_us
        return current is not None

    last = _end_of_waiting(job, own)
    for entry in lookup.replayer.entries(state.seq, Position(last.seq) if last else lookup.upto):
        until_us = entry.at_us - step_of(entry.fact)
        if until_us > state.at_us and not spend(until_us):
            break
        apply(state, *entry)
    else:
        if last is None and now_us > state.at_us:
            spend(now_us)
    parts = [
        WaitPart(kind, text, length_us / SECOND) for (kind, text), length_us in spent.most_common()
    ]
    return WaitBreakdown(spent.total() / SECOND, parts)


def _end_of_waiting(job: Job, entries: list[Entry]) -> Entry | None:
    """Return the job's last start, or its end if it did not start, or None if it still waits."""
    ending = facts.JobFinished if job.started_us is None else facts.AllocationStarted
    if job.started_us is None and not job.outcome:
        return None
    return next((entry for entry in reversed(entries) if isinstance(entry.fact, ending)), None)
