"""Remembers the searches for victims that have failed in a pass, to spare others like them.

A search that fails has gone over every queue that has borrowed. If hundreds of queues are owed room
that cannot be cleared, each would do so again in every decision.
"""

from collections.abc import Hashable

from rota_events.state.entities import Job
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.capacity.forecast import NEVER
from rota_services.scheduler.core.preemption.rules import VictimRules

FAILURES_BEFORE_SKIPPING = 32
"""Up to so many, every job searches for itself, since reservations bind jobs differently."""


class FailedSearches:
    """The failures of jobs that no limit held back, and that had no node to avoid."""

    def __init__(self) -> None:
        self._count = 0
        self._sizes: dict[Hashable, list[tuple[int, int]]] = {}
        """The memory and time limit of each job that failed, by all else that its search used."""

    def add(self, job: Job, shape: Shape, rules: VictimRules) -> None:
        """Note that the rules gave the job no plan."""
        if key := _key(job, shape, rules):
            self._count += 1
            self._sizes.setdefault(key, []).append(_size(job, shape))

    def rule_out(self, job: Job, shape: Shape, rules: VictimRules) -> bool:
        """Return whether many have failed, and among them a sibling's job that needs no more."""
        if self._count < FAILURES_BEFORE_SKIPPING:
            return False
        memory, limit_us = _size(job, shape)
        failed = self._sizes.get(_key(job, shape, rules), ())
        return any(its_memory <= memory and its_us <= limit_us for its_memory, its_us in failed)


def _key(job: Job, shape: Shape, rules: VictimRules) -> Hashable:
    """Return what must be equal for one job's failure to stand for another's, or None."""
    reach = rules.reach_among_siblings()
    # `shortfall` takes only for a job that lacks its resource, which a smaller one may not.
    return reach and (reach, job.count, shape if rules.short else shape.family)


def _size(job: Job, shape: Shape) -> tuple[int, int]:
    return shape.memory, job.spec.time_limit_us or NEVER
