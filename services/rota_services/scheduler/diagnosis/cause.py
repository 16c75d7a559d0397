"""Defines a cause, and the phrases that all causes share."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from rota_events.model.resources import describe
from rota_events.state import State
from rota_events.state.entities import Allocation, Job, Pool
from rota_events.times import rfc3339

Kind = Literal[
    "held",
    "dependency",
    "backoff",
    "begin",
    "counterparts",
    "throttle",
    "never-fits",
    "queue-max",
    "user-max",
    "max-running",
    "no-room",
    "kept",
    "reservation",
    "out-of-service",
    "unsuitable",
    "pool",
    "fifo",
    "ahead",
    "burst",
    "preemption",
    "victims-stopping",
    "booting",
    "preparing",
    "outside",
    "starting",
    "sent-ahead",
    "stopping",
    "nothing",
]

MEANINGS = {
    "held": "held",
    "dependency": "waiting for a dependency",
    "backoff": "backing off",
    "begin": "waiting for its time to begin",
    "counterparts": "waiting for the same task of another array",
    "throttle": "at its array's throttle",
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
    "burst": "more jobs had room than one instant starts",
    "victims-stopping": "waiting for preempted jobs to stop",
    "booting": "waiting for a node to boot",
    "preparing": "its members were preparing",
    "outside": "in an outside system's queue",
    "starting": "starting",
    "sent-ahead": "sent ahead to a node, to start as a task there exits",
    "stopping": "an attempt was being stopped before it began",
    "nothing": "nothing in the log kept it",
}
"""Each kind of main cause in a few words. `{}` stands for the limit."""

MOST_NAMED = 3
"""In a sentence. A cause's lists hold the rest."""


class Cause(Struct, kw_only=True):
    """One reason why a job is not running, in words and as data.

    `jobs` and `nodes` are those that the `remedy` is about. By `until_us` the cause ends by itself.
    """

    kind: Kind
    text: str
    remedy: str = ""
    jobs: list[str] = []
    nodes: list[str] = []
    queue: str = ""
    numbers: dict[str, int] = {}
    until_us: int | None = None


def called(job: Job) -> str:
    """Return the job's name with its id, or only its id if it has no name."""
    return f"{job.name} ({job.id})" if job.name and job.name != job.id else job.id


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, in the singular or the plural."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], total: int | None = None) -> str:
    """Join the first few names into a phrase that counts the rest of the `total`."""
    shown = list(names[:MOST_NAMED])
    if (more := (total or len(names)) - len(shown)) > 0:
        shown.append(f"{more:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def jobs_called(state: State, ids: Sequence[str]) -> str:
    names = [called(state.jobs[each]) if each in state.jobs else each for each in ids[:MOST_NAMED]]
    return listed(names, len(ids))


def jobs_of(allocations: Iterable[Allocation]) -> list[str]:
    return list(dict.fromkeys(each.job for each in allocations))


def users_of(state: State, allocations: Iterable[Allocation], names: Sequence[str]) -> str:
    """Return a phrase that says which jobs use these resources, the largest first."""
    held: dict[str, dict[str, int]] = {}
    for each in allocations:
        for name in filter(each.resources.get, names):
            amounts = held.setdefault(each.job, {})
            amounts[name] = amounts.get(name, 0) + each.resources[name]
    largest = sorted(held, key=lambda job: ([-held[job].get(name, 0) for name in names], job))
    shown = [f"{jobs_called(state, [job])} has {describe(held[job])}" for job in largest[:3]]
    return listed(shown, len(largest))


def pool_cause(pool: Pool) -> Cause:
    """Return why a pool adds no node: it is blocked, or else it is full."""
    numbers = {"nodes": len(pool.machines), "max_nodes": pool.config.max_nodes}
    if not pool.blocked:
        text = f"pool {pool.name} has {len(pool.machines)} of its {numbers['max_nodes']} nodes"
        remedy = f"a higher max_nodes for pool {pool.name}"
        return Cause(kind="pool", text=text, remedy=remedy, numbers=numbers)
    until_us = pool.blocked_until_us
    text = f"pool {pool.name} is blocked: {pool.blocked}"
    text += pool.blocked_detail and f" ({pool.blocked_detail})"
    remedy = f"its provider is asked again at {rfc3339(until_us or 0)}"
    return Cause(kind="pool", text=text, remedy=remedy, numbers=numbers, until_us=until_us)
