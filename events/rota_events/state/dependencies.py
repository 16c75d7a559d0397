"""Indexes which jobs wait for which, in both directions.

A job waits for single jobs (`Job.after`) and for groups (`Job.after_groups`). A group lists its
unfinished members once, however many jobs wait for it, so that 4,000 jobs after 4,000 others cost
8,000 entries and not 16,000,000. It lasts for as long as it has a member and a dependant. All
who wait for one group wait for the same condition, so a member's end need not look at each of them.

An array may also follow other arrays task by task (`Job.after_each`). The task with the same index
in such an array is a task's *counterpart*.
"""

from collections.abc import Iterator
from itertools import chain

from rota_events.state.entities import Job
from rota_events.state.inheritance import Inheritance

Ids = dict[str, None]


class Dependencies:
    """The indexes over a snapshot's `jobs` and `groups`. Only the fold changes them."""

    def __init__(self, jobs: dict[str, Job], groups: dict[str, Ids]) -> None:
        self.members = groups
        """The unfinished members of each group."""
        self.groups_of: dict[str, Ids] = {}
        self.of_job: dict[str, Ids] = {}
        """The jobs that wait for each job directly."""
        self.of_group: dict[str, Ids] = {}
        """The jobs that wait for each group."""
        self.condition_of: dict[str, str] = {}
        """For each group in `of_group`, what must become of its members."""
        self.followers: dict[str, Ids] = {}
        """The arrays that follow each array task by task."""
        self.inheritance = Inheritance()
        self._jobs = jobs
        for group in groups:
            self.link_group(group)
        for job in jobs.values():
            if job.after or job.after_groups or job.after_each:
                self.link_dependant(job)

    def parents(self, job: Job) -> Iterator[str]:
        """Return the ids of all the jobs that this one still waits for."""
        return chain(job.after, *(self.members[group] for group in job.after_groups))

    def parents_by_condition(self, job: Job) -> dict[str, list[str]]:
        """Return `parents`, sorted by what must become of them."""
        found: dict[str, list[str]] = {}
        for target in (*job.after, *job.after_groups):
            members = self.members[target] if target in job.after_groups else [target]
            found.setdefault(job.conditions.get(target, "succeeded"), []).extend(members)
        return found

    def count_parents(self, job: Job) -> int:
        return len(job.after) + sum(len(self.members[group]) for group in job.after_groups)

    def link_group(self, group: str) -> None:
        for member in self.members[group]:
            self.groups_of.setdefault(member, {})[group] = None

    def link_dependant(self, job: Job) -> None:
        for parent in job.after:
            self.of_job.setdefault(parent, {})[job.id] = None
        for group in job.after_groups:
            self.of_group.setdefault(group, {})[job.id] = None
            self.condition_of[group] = job.conditions.get(group, "succeeded")
        for array in job.after_each:
            self.followers.setdefault(array, {})[job.id] = None

    def stop_waiting(self, job: Job) -> None:
        """End the job's own dependencies on whole jobs."""
        for parent in job.after:
            discard(self.of_job, parent, job.id)
        for group in job.after_groups:
            discard(self.of_group, group, job.id)
            if group not in self.of_group:
                del self.condition_of[group]
                self.inheritance.forget(group)
                for member in self.members.pop(group):
                    discard(self.groups_of, member, group)
                    self.inheritance.mark(member)
        job.after, job.after_groups, job.conditions = {}, {}, {}

    def finished(self, job: Job) -> None:
        """End all dependencies on the job, and those on each group of which it was the last."""
        self.inheritance.forget(job.id)
        for array in job.after_each:
            discard(self.followers, array, job.id)
        for follower in self.followers.pop(job.id, ()):
            del self._jobs[follower].after_each[job.id]
        for dependant in self.of_job.pop(job.id, ()):
            self._jobs[dependant].after.pop(job.id, None)
        for group in self.groups_of.pop(job.id, ()):
            discard(self.members, group, job.id)
            if group not in self.members:
                self.inheritance.forget(group)
                self.condition_of.pop(group, None)
                for dependant in self.of_group.pop(group, ()):
                    del self._jobs[dependant].after_groups[group]


def discard(index: dict[str, Ids], key: str, member: str) -> None:
    """Take an id out of an index, which keeps no empty entry."""
    if members := index.get(key):
        members.pop(member, None)
        if not members:
            del index[key]
