"""The caps that stand over a job: those of its queue and its ancestors, and of its user in each."""

from typing import NamedTuple

from rota_events.model.config import lineage
from rota_events.model.resources import Resources
from rota_events.state import State
from rota_events.state.cluster import Usage
from rota_events.state.entities import Job

SLOT = ""
"""Stands for one place under `max_running` among amounts. No resource has this name."""


class Limit(NamedTuple):
    queue: str
    user: str | None
    max: Resources
    max_running: int | None
    usage: Usage

    def __str__(self) -> str:
        return ("" if self.user is None else f"user {self.user} in ") + f"queue {self.queue}"

    @property
    def full_of_jobs(self) -> bool:
        return self.max_running is not None and self.usage.jobs >= self.max_running

    def bounded(self, job: Job) -> Resources:
        """What the whole job needs of the resources that this limit names."""
        return {name: job.resources[name] * job.count for name in self.max if name in job.resources}

    def demand(self, job: Job) -> Resources:
        """As `bounded`, with the job's slot."""
        return self.bounded(job) if self.max_running is None else {**self.bounded(job), SLOT: 1}

    def slots_after_stops(self) -> int:
        """How many more jobs may run once those that are stopping have gone."""
        leaving = {each.job for each in self.usage.allocations.values() if each.stopping}
        return (self.max_running or 0) - self.usage.jobs + len(leaving)

    def lacks(self, job: Job) -> Resources:
        """By how much the job is too large for what is left now."""
        return {
            name: short
            for name, need in self.bounded(job).items()
            if (short := need - room_now(self.usage, self.max[name], name)) > 0
        }

    def blocks(self, job: Job) -> bool:
        return self.full_of_jobs or bool(self.lacks(job))

    def never_admits(self, job: Job) -> bool:
        too_large = any(need > self.max[name] for name, need in self.bounded(job).items())
        return too_large or self.max_running == 0


def room_now(usage: Usage, most: int, name: str) -> int:
    """What a newcomer may take now. Kept room comes first out of what is leaving."""
    room = most - usage.used.get(name, 0)
    if usage.claimed:
        room -= max(usage.claimed.get(name, 0) - usage.stopping.get(name, 0), 0)
    return room


def room_after_stops(usage: Usage, most: int, name: str) -> int:
    """What will be left once all that is stopping has gone, and all kept room is taken up."""
    return most - settled_usage(usage, name) - usage.claimed.get(name, 0)


def settled_usage(usage: Usage, name: str) -> int:
    return usage.used.get(name, 0) - usage.stopping.get(name, 0)


def limits_of(state: State, job: Job) -> list[Limit]:
    """The user's own first: one who is at their cap holds up nobody else."""
    own, shared = [], []
    for name in lineage(job.queue):
        caps = state.queues[name].settings
        if caps.user_max or caps.user_max_running is not None:
            usage = state.in_queue(name, job.user)
            own.append(Limit(name, job.user, caps.user_max, caps.user_max_running, usage))
        if caps.max or caps.max_running is not None:
            shared.append(Limit(name, None, caps.max, caps.max_running, state.in_queue(name)))
    return own + shared
