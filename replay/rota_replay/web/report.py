"""Gathers all that a report holds, in one pass over the facts.

That is the whole log's timeline, its violations, and what a server would be asked: how each job
stood at any position, and why it waited.
"""

from collections.abc import Iterable

from msgspec.structs import astuple

from rota_events.facts import Entry
from rota_events.protocol.views import view_job
from rota_events.state import State
from rota_events.state.entities import Job
from rota_replay.check import Checker, Rule
from rota_replay.web.cause_sampler import CauseSampler
from rota_replay.web.tasks import implied_tasks
from rota_replay.web.timeline import JobLife, JobViewChange, Timeline
from rota_replay.web.timeline_builder import TimelineBuilder


def chart(entries: Iterable[Entry], title: str, rules: Iterable[Rule] = ()) -> Timeline:
    """Return the timeline of these facts, with their violations of Rota's rules and of `rules`."""
    checker = Checker(rules)
    builder = TimelineBuilder(title, State())
    lives = _Lives(builder)
    sampler = CauseSampler(builder.state, lives.by_id)
    violations = []
    for position, entry in enumerate(entries):
        if position:
            sampler.offer(position - 1, entry.at_us != builder.state.at_us)
        violations += checker.feed(entry)
        if job := builder.add(entry):
            lives.note(job)
            sampler.note_change(job)
    sampler.sample(builder.position)
    lives.add_implied_tasks()
    timeline = builder.finish()
    timeline.violations = sorted(violations, key=lambda violation: violation.seq)
    timeline.lives, timeline.causes = list(lives.by_id.values()), sampler.causes
    timeline.job_count = lives.job_count
    return timeline


class _Lives:
    """Keeps each job's life, as the builder folds the facts about it."""

    def __init__(self, builder: TimelineBuilder) -> None:
        self.by_id: dict[str, JobLife] = {}
        self.job_count = 0
        self._builder = builder
        self._arrays: dict[str, Job] = {}
        self._dropped_at: dict[str, int] = {}

    def note(self, job: Job) -> None:
        if job.id not in self.by_id:
            self._begin(job)
            self.job_count += job.tasks.size if job.tasks else job.array not in self._arrays
        self._change(job, self._builder.position)
        if job.tasks:
            self._arrays[job.id] = job
            if job.tasks.dropped:
                self._dropped_at.setdefault(job.id, self._builder.position)
        elif (array := self._arrays.get(job.array)) and self._has_moved(array):
            self._change(array, self._builder.position)

    def add_implied_tasks(self) -> None:
        for array in self._arrays.values():
            for task in implied_tasks(array):
                self._begin(task)
                if task.outcome:
                    self._change(task, self._dropped_at[array.id])

    def _has_moved(self, array: Job) -> bool:
        return array.state != self.by_id[array.id].changes[-1].state

    def _begin(self, job: Job) -> None:
        life = self.by_id[job.id] = JobLife(
            job=self._builder.job_row(job.id, job),
            user=job.user,
            resources=self._builder.amounts(job.resources),
            count=job.count,
            index=job.index,
            size=job.tasks.size if job.tasks else None,
            seen=job.seen,
            submitted_us=job.submitted_us,
        )
        if job.array in self._arrays:  # A task has waited since its array was submitted.
            life.changes.append(self.by_id[job.array].changes[0])

    def _change(self, job: Job, position: int) -> None:
        view, changes = view_job(self._builder.state, job), self.by_id[job.id].changes
        change = JobViewChange(
            position=position,
            state=view.state,
            priority=view.priority,
            held=view.held,
            attempt=view.attempt,
            nodes=view.nodes,
            reason=view.reason,
            exit_code=view.exit_code,
            started_us=job.started_us,
            finished_us=job.finished_us,
        )
        is_first = len(changes) == (job.array in self._arrays)
        if is_first or astuple(changes[-1])[1:] != astuple(change)[1:]:
            changes.append(change)
