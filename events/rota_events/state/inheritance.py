"""Indexes the priorities that waiting jobs lend to their dependencies.

A *lender* is a job that waits for others, and is neither held nor being cancelled. It is entered
once under each job or group that it waits for, so a group's members never look at its dependants.
The index also notes what has changed, so that the scheduler need look at nothing else.
"""

from collections.abc import Iterator

from rota_events.state.entities import Job

Owner = tuple[str, bool]
"""A user, and whether the jobs are test jobs."""


def owner_of(job: Job) -> Owner:
    return job.user, job.test


class Lenders:
    """One owner's lenders to one job or group, by priority."""

    __slots__ = ("_best", "_by_priority", "_highest")

    def __init__(self) -> None:
        self._by_priority: dict[int, set[str]] = {}
        self._highest: int | None = None
        self._best = ""

    def link(self, job: Job, sign: int) -> None:
        """Enter a lender (`sign` 1), or take it out (-1)."""
        ids = self._by_priority.setdefault(job.priority, set())
        (ids.add if sign > 0 else ids.discard)(job.id)
        if not ids:
            del self._by_priority[job.priority]
        self._highest, self._best = None, ""

    def highest(self) -> int | None:
        """Return the highest priority that is lent, or None if there is no lender."""
        if self._highest is None:
            self._highest = max(self._by_priority, default=None)
        return self._highest

    def best(self) -> str:
        """Return the id of one job that lends the highest priority, or ""."""
        if not self._best and (highest := self.highest()) is not None:
            self._best = min(self._by_priority[highest])
        return self._best


class Inheritance:
    """The lenders to each job and group. The fold fills it, and a scheduler takes its changes."""

    def __init__(self) -> None:
        self._lenders: dict[str, dict[Owner, Lenders]] = {}
        self._before: dict[str, dict[Owner, int | None]] = {}
        """Where lenders have come or gone, the highest priority that was lent before."""
        self._stale: set[str] = set()

    def link(self, job: Job, sign: int) -> None:
        """Enter the job as a lender to all that it waits for (`sign` 1), or take it out (-1)."""
        if job.held or job.cancelling:
            return
        owner = owner_of(job)
        for target in {**job.after, **job.after_groups, **job.after_each}:
            by_owner = self._lenders.setdefault(target, {})
            lenders = by_owner.get(owner) or by_owner.setdefault(owner, Lenders())
            if owner not in (before := self._before.setdefault(target, {})):
                before[owner] = lenders.highest()
            lenders.link(job, sign)

    def lenders_to(self, target: str, owner: Owner) -> Lenders | None:
        """Return the owner's lenders to a job or a group."""
        return self._lenders.get(target, {}).get(owner)

    def forget(self, target: str) -> None:
        """Drop a job that has finished, or a group that has ended."""
        self._lenders.pop(target, None)
        self._before.pop(target, None)
        self._stale.discard(target)

    def mark(self, target: str) -> None:
        """Note that what a job inherits may have changed, although its lenders have not."""
        self._stale.add(target)

    def mark_all(self) -> None:
        """Mark every job and group that has had a lender."""
        self._stale.update(self._lenders)

    @property
    def has_changes(self) -> bool:
        return bool(self._stale or self._before)

    def take_changes(self) -> Iterator[str]:
        """Yield, in no order, the jobs and groups that may inherit differently since last asked."""
        stale, changed, self._stale, self._before = self._stale, self._before, set(), {}
        yield from stale
        for target, before in changed.items():
            if any(self._lenders[target][owner].highest() != was for owner, was in before.items()):
                yield target
