"""What the scheduler asks of a policy."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rota_events.state import State
    from rota_events.state.entities import Job

NO_LIMIT_US = 2**62
"""Stands for the time limit of a job that has none, so that it sorts last."""


class Policy:
    """Orders the waiting jobs of one priority in one queue. A subclass overrides what it needs.

    The methods must be pure: the same job, state and time give the same integer. They are asked
    about the first job of each job class only, so jobs that are alike always start in first-seen
    order. Equal answers go by first-seen order too.
    """

    backfills = True
    """Whether later jobs may start while the first job of their queue is blocked."""

    def order(self, job: Job, state: State, now_us: int) -> int:
        """Return the job's position in its queue. The lowest goes first."""
        return 0

    def backfill_order(self, job: Job, state: State, now_us: int) -> int:
        """Return the job's position among those that may run around a blocked job."""
        return self.order(job, state, now_us)

    @property
    def reorders(self) -> bool:
        """Whether `order` is overridden. If it is not, a queue need not be sorted."""
        return type(self).order is not Policy.order
