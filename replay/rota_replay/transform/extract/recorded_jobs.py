"""Records what each job of a stretch asked for, and how its attempts ran."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from rota_events import facts
from rota_events.files.begin import begin_us
from rota_events.model.references import looks_like_id, task_name
from rota_events.model.resources import CPU
from rota_events.model.spec import CONDITIONS, MAX_GANG_MEMBERS, ArraySpec, Fake, JobSpec
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_events.times import SECOND

_LONGEST_NAME = 200


@dataclass(slots=True)
class Attempt:
    """One attempt of a job, or of the task `index`. A gang's lasts from its first start."""

    index: int | None
    made_us: int
    started_us: int | None = None
    stopped_us: int | None = None
    ended_us: int | None = None
    reason: str = ""
    exit_code: int = 0
    killed: bool = False
    to_blame: bool = False

    @property
    def ran_us(self) -> int | None:
        """How long it ran, if it ended by itself, and otherwise None."""
        if self.reason != "exited" or self.ended_us is None:
            return None
        return self.ended_us - (self.made_us if self.started_us is None else self.started_us)


@dataclass(slots=True, eq=False)
class RecordedJob:
    """One job or array of the log, with its attempts. `job` is its id in the log."""

    job: str
    spec: JobSpec
    user: str
    attempts: list[Attempt] = field(default_factory=list)
    cancelled: bool = False
    sent_ahead: bool = False

    def name_of(self, index: int | None) -> str:
        return self.spec.name if index is None else task_name(self.spec.name, index)

    @property
    def bad_command(self) -> bool:
        """Whether it never started, and a node said that the fault was the job's."""
        started = any(each.started_us is not None for each in self.attempts)
        return not started and any(each.to_blame for each in self.attempts)

    def delays(self, ended_us: int) -> Fake:
        """Return a fake with the job's delays in starting and stopping.

        Each is the shortest that was recorded, so that no later step of the job finds it unready.
        """
        if self.bad_command:
            tries = (a.ended_us - a.made_us for a in self.attempts if a.to_blame and a.ended_us)
            return Fake(start_delay_us=min(tries, default=0), bad_command=True)
        starts = [a.started_us - a.made_us for a in self.attempts if a.started_us is not None]
        grace_us = self.spec.grace_us
        stops = [
            grace_us + SECOND if a.killed else min(a.ended_us - a.stopped_us, grace_us)
            for a in self.attempts
            if a.started_us is not None and a.stopped_us is not None and a.ended_us is not None
        ]
        unstarted = [(a.ended_us or ended_us) - a.made_us + SECOND for a in self.attempts]
        return Fake(
            start_delay_us=min(starts) if starts else max(unstarted, default=0),
            stop_delay_us=min(stops, default=0),
        )


class RecordedJobs:
    """The jobs of a stretch. Each gets a unique name, by which steps refer to it."""

    def __init__(self) -> None:
        self.all: list[RecordedJob] = []
        self._by_id: dict[str, tuple[RecordedJob, int | None]] = {}
        self._names: set[str] = set()
        self._attempts: dict[str, Attempt] = {}
        self._latest: dict[str, tuple[int, Attempt]] = {}

    def add(self, job: Job, queue: str) -> RecordedJob:
        """Record a job, without its command, paths and environment.

        An array keeps only the tasks that the log has not introduced yet.
        """
        resources = {name: amount for name, amount in job.resources.items() if amount > 0}
        spec = replace(
            job.spec,
            name=self._unique(job),
            queue=queue,
            priority=job.own_priority,
            resources=resources or {CPU: 1},
            count=min(max(job.count, 1), MAX_GANG_MEMBERS),
            array=job.tasks and ArraySpec(ranges=list(job.tasks.pending)),
            retries=job.spec.retries - min(job.retries_spent, job.spec.retries),
            after=[],
            after_any=[],
            after_failed=[],
            after_each=[],
            throttle=job.spec.throttle if job.tasks else None,
            begin="",
            hold=False,
            max_requeues=job.spec.max_requeues - min(job.requeues_spent, job.spec.max_requeues),
            notify="",  # Its notice is a job of the log, and is recorded as any other.
            notice_of=None,
            command="",
            script="",
            sbatch=None,
            output="",
            error="",
            append_output=False,
            env_file="",
            env={},
            cwd="",
            mounts=[],
            retry_of="",
        )
        recorded_job = RecordedJob(job.id, spec, job.user)
        self.all.append(recorded_job)
        self._by_id[job.id] = recorded_job, None
        return recorded_job

    def note_waits(self, state: State, job: Job, submitted_us: int) -> None:
        """Record what a job still waits for, if it is submitted in the scenario at this time.

        The tasks that were under way when the stretch began are jobs of their own in the scenario.
        """
        recorded_job = self._by_id[job.id][0]
        parents = state.dependencies.parents_by_condition(job)
        fields: dict[str, Any] = {}
        for key, condition in CONDITIONS.items():
            live = [state.jobs[each] for each in parents.get(condition, ()) if each in state.jobs]
            tasks = (n for p in live if p.tasks and key != "after_failed" for n in p.tasks.live)
            apart = [n for n in tasks if n in self._by_id and self._by_id[n][1] is None]
            fields[key] = list(filter(None, map(self.name, [*(p.id for p in live), *apart])))
        fields["after_each"] = list(filter(None, map(self.name, job.after_each)))
        if (
            job.spec.begin
            and (delay_us := begin_us(job.spec.begin, job.submitted_us) - submitted_us) > 0
        ):
            fields["begin"] = f"{Decimal(delay_us) / SECOND:f}"
        recorded_job.spec = replace(recorded_job.spec, **fields)

    def add_task(self, task: facts.JobSubmitted) -> None:
        self._by_id[task.job] = self._by_id[task.array][0], task.index

    def get(self, job: str) -> RecordedJob | None:
        """Return the record of a job, which for a task is that of its array."""
        return self._by_id[job][0] if job in self._by_id else None

    def name(self, job: str) -> str:
        """Return the name by which steps refer to a job or a task, or "" if it is unknown."""
        recorded_job, index = self._by_id.get(job, (None, None))
        return recorded_job.name_of(index) if recorded_job else ""

    def _unique(self, job: Job) -> str:
        id_says_more = job.id.startswith(job.name) and not looks_like_id(job.id)
        name = (job.id if id_says_more else job.name or job.id).replace("\0", "")[:_LONGEST_NAME]
        if not name or looks_like_id(name):
            name = f"job-{name}"
        while name in self._names:
            name = f"{name}~{job.id[-20:]}" if "~" not in name else f"{name}'"
        self._names.add(name)
        return name

    def begin(self, allocation: Allocation, now_us: int) -> None:
        """Enter an allocation in its attempt, which is new unless the gang already has one."""
        if allocation.job not in self._by_id:
            return
        recorded_job, index = self._by_id[allocation.job]
        token, attempt = self._latest.get(allocation.job, (None, None))
        if attempt is None or token != allocation.token:
            attempt = Attempt(index, allocation.made_us, allocation.started_us)
            attempt.stopped_us = now_us if allocation.stopping else None
            recorded_job.attempts.append(attempt)
            self._latest[allocation.job] = allocation.token, attempt
        self._attempts[allocation.id] = attempt

    def follow(self, fact: facts.AllocationFact, at_us: int) -> Attempt | None:
        """Update the attempt that the fact's allocation belongs to, and return it."""
        attempt = self._attempts.get(fact.allocation)
        if attempt is None or getattr(fact, "reason", "") == "replaced":
            return attempt
        match fact:
            case facts.AllocationStarted() if attempt.started_us is None:
                attempt.started_us = at_us
            case facts.AllocationStopping() | facts.AllocationSignalled():
                attempt.killed |= getattr(fact, "signal", "") == "KILL"
                if attempt.stopped_us is None:
                    attempt.stopped_us = at_us
            case facts.AllocationReleased(reason=reason, exit_code=code):
                del self._attempts[fact.allocation]
                if not attempt.reason or (attempt.reason == "exited" and not attempt.exit_code):
                    attempt.reason, attempt.ended_us = reason, at_us
                    attempt.to_blame = fact.blame == "job"
                    attempt.exit_code = (code or 0) % 256 or int(bool(code))
        return attempt
