"""Builds what `rota jobs` and `rota show` say of jobs, alike for a live cluster and a log.

The work for one job is bounded, however many tasks or attempts it has had.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from rota_events import facts
from rota_events.clock_steps import step_of
from rota_events.facts import Entry
from rota_events.log.sqlite.derived import CLOCK
from rota_events.log.sqlite.reader import END
from rota_events.model.references import task_id
from rota_events.model.resources import CPU, MEMORY, MILLI
from rota_events.policies import PolicyError
from rota_events.protocol.details import AttemptView, JobDetails, TaskFailure, Use
from rota_events.protocol.views import JobView, view_job
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.finished import History
from rota_events.state.retries import RetryLookup
from rota_events.times import rfc3339
from rota_services.scheduler.core.capacity.eligibility import never_fits
from rota_services.scheduler.diagnosis.cause import MEANINGS
from rota_services.scheduler.diagnosis.summary import main_causes

MOST_ATTEMPTS = 10
MOST_FAILED_TASKS = 20
MOST_TASKS_MEASURED = 1_000

FactsAbout = Callable[[str], Iterable[Entry]]


def explain_waits(state: State, views: list[JobView], *, causes: bool = True) -> list[JobView]:
    """Say in each view why its job waits, and return `views`.

    Without `causes`, only a job that no node could ever run is told so, which needs no pass.
    """
    known: dict[str, str] = {}
    waiting: dict[str, list[JobView]] = {}
    for view in views:
        job = state.jobs.get(view.job) or state.jobs.get(view.array or "")
        if job is None or view.finished:
            continue
        waiting.setdefault(job.id, []).append(view)
        if not view.reason and job.waiting:
            shape = repr((job.queue, job.resources, job.count, job.class_, job.user, job.test))
            if shape not in known:
                known[shape] = never_fits(state, job)
            view.reason = known[shape]
    with suppress(PolicyError):  # The next decision drops such a policy. The list is still of use.
        for job, kind, limit in main_causes(
            state, map(state.jobs.__getitem__, waiting) if causes else ()
        ):
            for view in waiting[job.id]:
                view.wait_kind, view.wait_cause = kind, MEANINGS[kind].format(limit)
    return views


def job_details(
    state: State, history: History, about: FactsAbout, job: Job, now_us: int
) -> JobDetails:
    """Return the details of a job. `about` gives the facts about an id, or the latest of them."""
    [view] = explain_waits(state, [view_job(state, job)])
    retry = RetryLookup(state, history).retry_of(job) if job.outcome else None
    details = JobDetails(
        seq=state.seq,
        at=rfc3339(now_us),
        job=view,
        spec=job.spec,
        key=job.key,
        retried_as=retry.id if retry else None,
        use=_asked(job),
    )
    if job.tasks:
        _add_tasks(details, state, history, job)
        return details
    array = state.jobs.get(job.array) or (history.finished(job.array) if job.array else None)
    if array and array.tasks and job.index is not None and job.index < len(array.tasks.lines):
        details.line = array.tasks.lines[job.index]
    if job.attempt:
        details.attempts = _attempts(job, about, now_us)
    measured = (each.use for each in reversed(details.attempts) if each.use.cores_used is not None)
    details.use = next(measured, details.attempts[-1].use if details.attempts else details.use)
    return details


def _asked(job: Job) -> Use:
    return Use(
        memory_asked_bytes=job.resources.get(MEMORY),
        cores_asked=job.resources.get(CPU, 0) * job.count / MILLI,
    )


def _add_tasks(details: JobDetails, state: State, history: History, array: Job) -> None:
    failed = sorted(array.tasks.failed)[:MOST_FAILED_TASKS] if array.tasks else []
    tasks = [task for index in failed if (task := history.finished(task_id(array.id, index)))]
    details.failed_tasks = [TaskFailure(task=view_job(state, t), use=_used_by(t)) for t in tasks]
    sample = {t.id: t for t in chain(tasks, history.some_tasks(array.id, MOST_TASKS_MEASURED))}
    uses = [_used_by(task) for task in islice(sample.values(), MOST_TASKS_MEASURED)]
    uses = [each for each in uses if each.ran_us is not None]
    details.tasks_measured = len(uses)
    for field in ("ran_us", "peak_memory_bytes", "cores_used"):
        values = (value for each in uses if (value := getattr(each, field)) is not None)
        setattr(details.use, field, max(values, default=None))


def _used_by(task: Job) -> Use:
    """Return what a finished task used. Its CPU time is a sum over all of its attempts."""
    use = _asked(task)
    use.peak_memory_bytes = task.peak_memory_bytes
    if task.started_us is not None and task.finished_us is not None:
        use.ran_us = max(task.finished_us - task.started_us, 0)
        use.cores_used = _cores(task.cpu_us, use.ran_us) if task.attempt == 1 else None
    return use


def _cores(cpu_us: int | None, ran_us: int | None) -> float | None:
    return round(cpu_us / ran_us, 3) if cpu_us is not None and ran_us else None


def _attempts(job: Job, about: FactsAbout, now_us: int) -> list[AttemptView]:
    steps = [each for each in about(CLOCK) if isinstance(each.fact, facts.ClockStepped)]
    latest = deque(_by_attempt(job, about(job.id)), maxlen=MOST_ATTEMPTS)
    first = job.attempt - len(latest) + 1
    return [_attempt(number, each, steps, now_us) for number, each in enumerate(latest, first)]


def _by_attempt(job: Job, entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Yield the facts of each attempt's allocations, without the placeholders."""
    attempt: list[Entry] = []
    allocations: set[str] = set()
    for entry in entries:
        fact = entry.fact
        if isinstance(fact, facts.AllocationMade) and fact.job == job.id and not fact.placeholder:
            if fact.rank == 0 and attempt:
                yield attempt
                attempt, allocations = [], set()
            allocations.add(fact.allocation)
        if isinstance(fact, facts.AllocationFact) and fact.allocation in allocations:
            attempt.append(entry)
    if attempt:
        yield attempt


def _attempt(number: int, entries: list[Entry], steps: list[Entry], now_us: int) -> AttemptView:
    made = [each.fact for each in entries if isinstance(each.fact, facts.AllocationMade)]
    ends = [each.fact for each in entries if isinstance(each.fact, facts.AllocationReleased)]
    start = next((each for each in entries if isinstance(each.fact, facts.AllocationStarted)), None)
    over = len(ends) >= len(made)
    use = Use(
        memory_asked_bytes=made[0].resources.get(MEMORY),
        cores_asked=sum(each.resources.get(CPU, 0) for each in made) / MILLI,
    )
    view = AttemptView(attempt=number, nodes=[each.node for each in made], use=use)
    if start:
        last_seq, end_us = entries[-1][:2] if over else (END, now_us)
        stepped_us = sum(step_of(each.fact) for each in steps if start.seq < each.seq < last_seq)
        view.started, use.ran_us = rfc3339(start.at_us), max(end_us - start.at_us - stepped_us, 0)
    if over:
        decisive = next((e for e in ends if e.reason != "exited" or e.exit_code), ends[-1])
        view.ended, view.exit_code = rfc3339(entries[-1].at_us), decisive.exit_code
        view.end = decisive.detail or decisive.reason
        peaks = [each.peak_memory_bytes for each in ends if each.peak_memory_bytes is not None]
        times = [each.cpu_us for each in ends if each.cpu_us is not None]
        use.peak_memory_bytes = max(peaks, default=None)
        use.cores_used = _cores(sum(times) if times else None, use.ran_us)
    return view
