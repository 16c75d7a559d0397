"""Where a job's waiting time went. Each stretch between two facts goes to its main cause.

A job waits whenever none of its attempts is running, from its submission to its last start. An
array waits until its first task starts. The fold begins at the snapshot before the submission.
"""

from collections import Counter

from msgspec import Struct

from rota_events import facts
from rota_events.facts import Entry
from rota_events.state.entities import Job
from rota_events.state.fold import apply
from rota_events.times import SECOND
from rota_replay.inspect.explain.chains import Tracer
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


class Part(Struct):
    kind: str
    text: str
    seconds: float


class Wait(Struct):
    """The parts sum to `seconds`, the largest first."""

    seconds: float
    parts: list[Part]


def divide_wait(tracer: Tracer, job: Job, now_us: int) -> Wait:
    own = tracer.story(job.id) if job.tasks is None else []
    first = tracer.submission(job.array or job.id) or tracer.submission(job.id)
    if first is None:
        return Wait(0, [])
    state = tracer.timeline.state_at(Position(seq=first.seq))
    node_index = index_nodes(state)
    spent: Counter[tuple[str, str]] = Counter()

    def spend(until_us: int) -> bool:
        """False once the wait is over for good."""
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
    for entry in tracer.timeline.entries(state.seq, Position(last.seq) if last else tracer.upto):
        if entry.at_us > state.at_us and not spend(entry.at_us):
            break
        apply(state, *entry)
    else:
        if last is None and now_us > state.at_us:
            spend(now_us)
    parts = [
        Part(kind, text, length_us / SECOND) for (kind, text), length_us in spent.most_common()
    ]
    return Wait(spent.total() / SECOND, parts)


def _end_of_waiting(job: Job, story: list[Entry]) -> Entry | None:
    ending = facts.JobFinished if job.started_us is None else facts.AllocationStarted
    if job.started_us is None and not job.outcome:
        return None
    return next((entry for entry in reversed(story) if isinstance(entry.fact, ending)), None)
