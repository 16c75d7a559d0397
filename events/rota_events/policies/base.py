"""What the scheduler asks of a policy."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from rota_events.errors import BadInput

if TYPE_CHECKING:
    from rota_events.state import State
    from rota_events.state.entities import Job, Node

NO_LIMIT_US = 2**62
"""Stands for the time limit of a job that has none, so that it sorts last."""


class PolicyError(BadInput):
    """A user's policy broke its contract. `problem` says how."""

    def __init__(self, policy: str, problem: str) -> None:
        super().__init__(policy, problem)
        self.policy = policy
        self.problem = problem

    def __str__(self) -> str:
        return f"the policy {self.policy} failed: {self.problem}"


class Policy:
    """Orders the waiting jobs of one priority in one queue. A subclass overrides what it needs.

    The methods must be pure: the same job, state and time give the same integer. They are asked
    about the first job of each job class only, so jobs that are alike always start in first-seen
    order. Equal answers go by first-seen order too.
    """

    backfills = True
    """Whether later jobs may start while the first job of their queue is blocked."""

    depth: int | None = None
    """How many of the oldest classes, and of those with the shortest time limits, are sorted first.

    The others come after these. With None, all are sorted together.
    """

    def order(self, job: Job, state: State, now_us: int) -> int:
        """Return the job's position in its queue. The lowest goes first."""
        return 0

    def backfill_order(self, job: Job, state: State, now_us: int) -> int:
        """Return the job's position among those that may run around a blocked job."""
        return self.order(job, state, now_us)

    def score(self, job: Job, node: Node, state: State, now_us: int) -> int:
        """Return how well a node that has room suits the job. The highest is chosen.

        Equal scores go by the setting `placement`.
        """
        return 0

    @cached_property
    def scores(self) -> bool:
        """Whether `score` is overridden. If it is not, nodes need not be compared."""
        return type(self).score is not Policy.score

    @cached_property
    def backfills_by_arrival(self) -> bool:
        """Whether neither order is overridden. Then jobs that backfill need not be sorted."""
        return type(self).backfill_order is Policy.backfill_order and not self.reorders

    @cached_property
    def reorders(self) -> bool:
        """Whether `order` is overridden. If it is not, a queue need not be sorted."""
        return type(self).order is not Policy.order
