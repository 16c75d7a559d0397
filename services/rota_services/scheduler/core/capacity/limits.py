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
    """The caps of one queue, or of one user in it, with what is charged against them."""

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
        """Return what the whole job needs of the resources that this limit names."""
        return {name: job.resources[name] * job.count for name in self.max if name in job.resources}

    def demand(self, job: Job) -> Resources:
        """Return `bounded`, plus the job's slot if the limit has a `max_running`."""
        return self.bounded(job) if self.max_running is None else {**self.bounded(job), SLOT: 1}

    def slots_after_stops(self) -> int:
        """Return how many more jobs may run once those that are stopping have gone."""
        leaving = {each.job for each in self.usage.allocations.values() if each.stopping}
        return (self.max_running or 0) - self.usage.jobs + len(leaving)

    def lacks(self, job: Job) -> Resources:
        """Return by how much the job is too large for what is left now."""
        return {
            name: short
            for name, need in self.bounded(job).items()
            if (short := need - room_now(self.usage, self.max[name], name)) > 0
        }

    def admits(self, need: Resources) -> bool:
        """Return whether what is left now covers one member's need."""
        return all(
            need[name] <= room_now(self.usage, most, name)
            for name, most in self.max.items()
            if name in need
        )

    def blocks(self, job: Job) -> bool:
        """Return whether the limit keeps the job from starting now."""
        return self.full_of_jobs or bool(self.lacks(job))

    def never_admits(self, job: Job) -> bool:
        """Return whether the limit would block the job even with nothing running."""
        too_large = any(need > self.max[name] for name, need in self.bounded(job).items())
        return too_large or self.max_running == 0


def room_now(usage: Usage, most: int, name: str) -> int:
    """Return how much of a resource a new job may take now.

    Claims are met first out of what is stopping, and only the rest out of what is free.
    """
    room = most - usage.used.get(name, 0)
    if usage.claimed:
        room -= max(usage.claimed.get(name, 0) - usage.stopping.get(name, 0), 0)
    return room


def room_after_stops(usage: Usage, most: int, name: str) -> int:
    """Return what will be left once all that is stopping has gone and every claim is taken up."""
    leaving = usage.stopping.get(name, 0) - usage.claimed.get(name, 0)
    return most - usage.used.get(name, 0) + leaving


def settled_usage(usage: Usage, name: str) -> int:
    """Return the usage of a resource without the part that is stopping."""
    return usage.used.get(name, 0) - usage.stopping.get(name, 0)


def limits_of(state: State, job: Job) -> list[Limit]:
    """Return the limits over the job, the user's own first.

    The order matters, because a user who is at their own cap holds up nobody else.
    """
    own, shared = [], []
    for name in lineage(job.queue):
        caps = state.queues[name].settings
        if caps.user_max or caps.user_max_running is not None:
            usage = state.in_queue(name, job.user)
            own.append(Limit(name, job.user, caps.user_max, caps.user_max_running, usage))
        if caps.max or caps.max_running is not None:
            shared.append(Limit(name, None, caps.max, caps.max_running, state.in_queue(name)))
    return own + shared
