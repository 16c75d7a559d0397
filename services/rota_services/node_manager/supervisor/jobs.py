"""Takes each job through its stages: prepare, run, cleanup and ended.

A stage is one process group, and is over only when the whole group is gone. How the job ended is
settled by whichever comes first, its leader's exit or the supervisor's signal. That is reported
after the last stage, so the scheduler never frees room that something still uses.
"""

import os
import resource
import signal
import sys
import time
from heapq import heapify, heappop, heappush

from msgspec.structs import replace

from rota_events.clocks import uptime_us
from rota_events.inputs import End, Report
from rota_events.model.resources import MEMORY, describe_amount
from rota_events.times import SECOND
from rota_services.node_manager import cgroups
from rota_services.node_manager.backends.commands import Forget, Terminate
from rota_services.node_manager.backends.interface import KeptAllocation
from rota_services.node_manager.output import files as output
from rota_services.node_manager.supervisor import groups
from rota_services.node_manager.supervisor.journal import Journal, SupervisedJob
from rota_services.node_manager.supervisor.meter import ContainerMeter
from rota_services.node_manager.supervisor.protocol import (
    MARKER,
    NODE_AT_FAULT,
    OUT_OF_MEMORY,
    ProcessPlan,
    SupervisorRequest,
)
from rota_services.node_manager.supervisor.spawn import CannotStart, node_fault, spawn

WATCH_US = SECOND // 5
CLEANUP_LIMIT_US = 60 * SECOND
MAX_CLEANUPS = 5
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

STOPPED = End(how="stopped")
LEASE_OVER = End(how="stopped", detail="its node lost touch with the scheduler")
TOO_SLOW = End(how="start-timeout", detail="it did not start in time")
VANISHED = End(how="vanished", detail="the node restarted, or its supervisor was killed")
UNRECORDED = End(how="start-failed", detail="the node's folder is full or cannot be written")


class JobRunner:
    """Runs the supervisor's jobs.

    `unsent_reports` are those that the manager has yet to be sent.
    """

    def __init__(self, journal: Journal) -> None:
        self.unsent_reports: dict[str, Report] = {}
        self._journal = journal
        self._jobs = journal.jobs
        self._leaders: dict[int, SupervisedJob] = {}
        # No SIGCHLD need come for these: groups that outlive their leader, and adopted ones.
        self._lingering: dict[str, SupervisedJob] = {}
        self._bounded: dict[str, SupervisedJob] = {}
        self._meters: dict[str, ContainerMeter] = {}
        self._watch_at_us = 0
        self._timers: list[tuple[int, str]] = []
        for job in list(self._jobs.values()):
            self._adopt(job)

    @property
    def needed(self) -> bool:
        """Whether anything would be lost if the supervisor exited."""
        return bool(self._leaders or self._lingering or (self._jobs and not self._journal.intact))

    def kept(self) -> list[KeptAllocation]:
        return [KeptAllocation(job.report, job.plan.output) for job in self._jobs.values()]

    def handle(self, request: SupervisorRequest) -> None:
        if isinstance(request, ProcessPlan):
            if request.allocation not in self._jobs:
                self._launch(request)
        elif isinstance(request, Terminate):
            self.reap()  # a job that has just exited was not stopped
            if job := self._jobs.get(request.allocation):
                self._stop(job, STOPPED)
        elif isinstance(request, Forget):
            job = self._jobs.get(request.allocation)
            if job and job.stage in ("ready", "ended"):
                self.unsent_reports.pop(request.allocation, None)
                self._journal.write(request)
        else:
            self.run_timers()  # a lease that has run out is not revived
            self._journal.write(request)

    def reap(self) -> None:
        """Collect the children that have exited, and move their jobs on."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if job := self._leaders.pop(pid, None):
                code = os.waitstatus_to_exitcode(status)
                self._leader_exited(job, code if code >= 0 else 128 - code, usage)
            else:
                self._watch_at_us = 0  # an orphan, perhaps the last of its group

    def run_timers(self) -> int | None:
        """Do what is due, and return when to be called again."""
        now = uptime_us()
        while self._timers and self._timers[0][0] <= now:
            if job := self._jobs.get(heappop(self._timers)[1]):
                self._on_timer(job, now)
        if now >= self._watch_at_us:
            self._watch_at_us = now + WATCH_US
            for job in list(self._lingering.values()):
                self._watch(job)
            for job in self._bounded.values():
                output.trim(job.plan.output, job.plan.max_output_bytes)
            for meter in self._meters.values():
                meter.read()
        deadlines = [at_us for at_us, _ in self._timers[:1]]
        if self._lingering or self._bounded or self._meters:
            deadlines.append(self._watch_at_us)
        return min(deadlines, default=None)

    def _launch(self, plan: ProcessPlan) -> None:
        report = Report(allocation=plan.allocation, token=plan.token)
        job = SupervisedJob(
            plan=plan, report=report, stage="prepare", lease_until_us=plan.lease_until_us
        )
        if plan.max_output_bytes and (plan.argv or plan.prepare):
            self._bounded[plan.allocation] = job
        if plan.prepare:
            self._begin(job, plan.prepare)
        else:
            self._prepared(job)

    def _prepared(self, job: SupervisedJob) -> None:
        if not job.plan.argv:
            job.stage = "ready"
            self._bounded.pop(job.plan.allocation, None)
            self._report(job, replace(job.report, prepared=True))
        elif job.lease_until_us is not None and job.lease_until_us <= uptime_us():
            job.end = LEASE_OVER
            self._stage_over(job)
        else:
            job.stage = "run"
            if job.plan.pid_file:
                self._meters[job.plan.allocation] = ContainerMeter(job.plan.pid_file)
            self._begin(job, job.plan.argv)

    def _begin(self, job: SupervisedJob, argv: list[str]) -> None:
        job.group, job.started_s = 0, time.time()
        try:
            if not self._journal.write(job) and job.stage != "cleanup":
                raise CannotStart(UNRECORDED)
            job.group = spawn(job.plan, argv, self._make_cgroup(job))
        except CannotStart as failure:
            job.end = job.end or failure.end
            self._stage_over(job)
            return
        self._leaders[job.group] = job
        self._set_timer(job)
        if job.stage == "run":
            self._report(job, replace(job.report, started=True))
        else:
            self._journal.write(job)

    def _make_cgroup(self, job: SupervisedJob) -> str:
        if job.stage != "run" or not job.plan.cgroup:
            return ""
        try:
            cgroups.create(job.plan.cgroup, job.plan.memory_bytes)
        except OSError as error:
            raise node_fault(f"cannot make {job.plan.cgroup}", error) from None
        return job.plan.cgroup

    def _adopt(self, job: SupervisedJob) -> None:
        """Take over a dead supervisor's job, which goes on running. Only its exit code is lost."""
        if job.stage in ("ready", "ended"):
            return
        job.adopted, job.killed = True, False
        job.group = groups.find(job.group, job.started_s, job.plan.env[MARKER])
        self._lingering[job.plan.allocation] = job
        if job.plan.max_output_bytes:
            self._bounded[job.plan.allocation] = job
        if job.stage == "run" and job.group:
            job.report = replace(job.report, started=True)
        elif job.stage == "prepare":
            self._stop(job, VANISHED)
        self._set_timer(job)
        self._watch(job)

    def _leader_exited(self, job: SupervisedJob, code: int, usage: resource.struct_rusage) -> None:
        if job.stage == "run":
            job.end = replace(job.end or End(how="exited"), exit_code=code)
            if not job.plan.proxy:
                cpu_us = round((usage.ru_utime + usage.ru_stime) * SECOND)
                peak = usage.ru_maxrss * MAXRSS_UNIT
                job.end = replace(job.end, cpu_us=cpu_us, peak_memory_bytes=peak)
        elif job.stage == "prepare" and code and not job.end:
            job.end = End(
                how="start-failed",
                exit_code=code,
                detail="it could not be prepared; its output says why",
                blame="node" if code == NODE_AT_FAULT else "job",
            )
        elif job.stage == "cleanup" and code in (0, OUT_OF_MEMORY):
            job.cleanups = MAX_CLEANUPS
            if code == OUT_OF_MEMORY:
                _note_out_of_memory(job)
        if _remains(job):
            self._lingering[job.plan.allocation] = job
            self._term(job)
            self._journal.write(job)
        else:
            self._stage_over(job)

    def _watch(self, job: SupervisedJob) -> None:
        if job.adopted and job.group and groups.is_running(job.group):
            return
        job.end = job.end or (VANISHED if job.adopted else None)
        if _remains(job):
            self._term(job)
        else:
            del self._lingering[job.plan.allocation]
            self._stage_over(job)

    def _stage_over(self, job: SupervisedJob) -> None:
        job.group, job.kill_at_us, job.killed, job.adopted = 0, None, False, False
        if job.end is None:
            self._prepared(job)
        elif job.plan.cleanup and job.cleanups < MAX_CLEANUPS:
            job.stage, job.kill_at_us = "cleanup", uptime_us() + CLEANUP_LIMIT_US
            job.cleanups += 1
            self._begin(job, job.plan.cleanup)
        else:
            self._finish(job, job.end)

    def _finish(self, job: SupervisedJob, end: End) -> None:
        if meter := self._meters.pop(job.plan.allocation, None):
            job.end = meter.add_usage(end)
        if cgroup := job.plan.cgroup:
            if job.report.started and (peak := cgroups.peak_memory_bytes(cgroup)):
                job.end = replace(end, peak_memory_bytes=peak)
            if cgroups.ran_out_of_memory(cgroup):
                _note_out_of_memory(job)
            cgroups.remove(cgroup)
        if self._bounded.pop(job.plan.allocation, None):
            output.trim(job.plan.output, job.plan.max_output_bytes)
        job.stage, job.lease_until_us = "ended", None
        self._report(job, replace(job.report, end=job.end))

    def _stop(self, job: SupervisedJob, end: End) -> None:
        if job.end is not None:
            return
        job.end = end
        if job.stage == "ready":
            self._finish(job, end)
        elif job.stage == "prepare":
            job.kill_at_us = uptime_us()
            self._set_timer(job)
        else:
            self._term(job)
            self._report(job, replace(job.report, signals=["TERM"]))

    def _term(self, job: SupervisedJob) -> None:
        if job.kill_at_us is None:
            groups.send(job.group, job.plan.cgroup, signal.SIGTERM)
            if not job.plan.proxy:
                groups.send(job.group, job.plan.cgroup, signal.SIGCONT)  # or it cannot hear TERM
            job.kill_at_us = uptime_us() + job.plan.grace_us
            self._set_timer(job)
        elif job.killed:  # a cgroup's members are signalled one by one, and may fork meanwhile
            groups.send(job.group, job.plan.cgroup, signal.SIGKILL)

    def _on_timer(self, job: SupervisedJob, now: int) -> None:
        due_us = _due_us(job)
        if due_us is None or due_us > now:
            self._set_timer(job)
        elif job.kill_at_us is not None:
            job.killed = True
            groups.send(job.group, job.plan.cgroup, signal.SIGKILL)
            if job.stage == "run" and job.report.signals:
                self._report(job, replace(job.report, signals=["TERM", "KILL"]))
        else:
            self._stop(job, LEASE_OVER if due_us == job.lease_until_us else TOO_SLOW)

    def _set_timer(self, job: SupervisedJob) -> None:
        if len(self._timers) > 1024 + 4 * len(self._jobs):
            self._timers = [timer for timer in self._timers if timer[1] in self._jobs]
            heapify(self._timers)
        if (due_us := _due_us(job)) is not None:
            heappush(self._timers, (due_us, job.plan.allocation))

    def _report(self, job: SupervisedJob, report: Report) -> None:
        job.report = self.unsent_reports[report.allocation] = report
        self._journal.write(job)


def _due_us(job: SupervisedJob) -> int | None:
    if job.kill_at_us is not None:
        return None if job.killed else job.kill_at_us
    if job.end is not None:
        return None
    if job.stage == "prepare":
        return min(job.plan.start_by_us, job.lease_until_us or job.plan.start_by_us)
    return job.lease_until_us


def _remains(job: SupervisedJob) -> bool:
    if job.plan.cgroup and cgroups.members(job.plan.cgroup):
        return True
    if job.adopted or job.killed:
        return bool(job.group) and groups.has_running_member(job.group)
    return groups.exists(job.group)


def _note_out_of_memory(job: SupervisedJob) -> None:
    if job.end:
        limit = describe_amount(MEMORY, job.plan.memory_bytes)
        asked = f" (it asked for {limit})" if job.plan.memory_bytes else ""
        job.end = replace(job.end, detail=f"out of memory{asked}", blame="job")
