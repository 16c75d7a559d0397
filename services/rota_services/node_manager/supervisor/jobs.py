"""Takes each job through its stages: prepare, run, cleanup and ended.

A stage is over only when all its processes are gone. How the job ended is settled by whichever
comes first, its leader's exit or the supervisor's signal. That is reported after the last stage, so
the scheduler never frees room that something still uses.
"""

import os
import resource
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from heapq import heapify, heappop, heappush

from msgspec.structs import replace

from rota_events.clocks import uptime_us
from rota_events.inputs import End, Report
from rota_events.protocol.messages import Recall
from rota_events.times import SECOND
from rota_services.node_manager import cgroups
from rota_services.node_manager.backends.ahead import NO_SLOT, RECALLED, TasksAhead
from rota_services.node_manager.backends.commands import TOO_SLOW, Forget, Renew, Terminate
from rota_services.node_manager.backends.interface import KeptAllocation
from rota_services.node_manager.output import files as output
from rota_services.node_manager.supervisor import ends, groups
from rota_services.node_manager.supervisor.journal import Journal, SupervisedJob
from rota_services.node_manager.supervisor.meter import ContainerMeter
from rota_services.node_manager.supervisor.protocol import (
    MARKER,
    ProcessPlan,
    SupervisorRequest,
)
from rota_services.node_manager.supervisor.relay import OutputRelay
from rota_services.node_manager.supervisor.spawn import CannotStart, node_fault, spawn

WATCH_US = SECOND // 5
CLEANUP_LIMIT_US = 60 * SECOND
MAX_CLEANUPS = 5
LATE_CGROUP_US = SECOND
DRAIN_LIMIT_US = 5 * SECOND
MOST_UNREAD_PIPES = 32
HOLD_REPORTS_US = SECOND // 25


class JobRunner:
    """Runs the supervisor's jobs.

    `unsent_reports` are those that the manager has yet to be sent. While each exit is followed by
    a task that was sent ahead, nothing waits for them, and they are held until `report_at_us`.
    """

    def __init__(self, journal: Journal) -> None:
        self.unsent_reports: dict[str, Report] = {}
        self.report_at_us = 0
        self._ahead: TasksAhead[ProcessPlan] = TasksAhead()
        self._journal = journal
        self._jobs = journal.jobs
        self._leaders: dict[int, SupervisedJob] = {}
        # No SIGCHLD need come for these: groups that outlive their leader, and adopted ones.
        self._lingering: dict[str, SupervisedJob] = {}
        self._bounded: dict[str, SupervisedJob] = {}
        self._meters: dict[str, ContainerMeter] = {}
        self._relay = OutputRelay()
        # These two hold deadlines: to move into a late cgroup, and to stop waiting for a copier.
        self._unmoved: dict[str, int] = {}
        self._draining: dict[str, int] = {}
        # Jobs that the kernel would not end as a whole for their memory, and unconfirmed starts.
        self._limited: dict[str, SupervisedJob] = {}
        self._starting: dict[str, SupervisedJob] = {}
        self._watch_at_us = 0
        self._timers: list[tuple[int, str]] = []
        for job in list(self._jobs.values()):
            self._adopt(job)

    @property
    def needed(self) -> bool:
        """Whether anything would be lost if the supervisor exited."""
        unfinished = self._leaders or self._lingering or self._draining
        return bool(unfinished or (self._jobs and not self._journal.intact))

    def kept(self) -> list[KeptAllocation]:
        return [KeptAllocation(job.report, job.plan.output) for job in self._jobs.values()]

    def handle(self, request: SupervisorRequest) -> None:
        if isinstance(request, ProcessPlan):
            if request.allocation in self._jobs:
                return
            if request.ahead:
                self._ahead.add(request.allocation, request, request.slot, request.start_by_us)
                return
            self._launch(request)
            if self._relay.unread > MOST_UNREAD_PIPES:  # or a large batch runs out of files
                self.reap()
                self._relay.start_copiers(uptime_us())
        elif isinstance(request, Terminate | Recall) and (
            plan := self._ahead.remove(request.allocation)
        ):
            self._give_back(plan, RECALLED)
        elif isinstance(request, Terminate):
            self.reap()  # a job that has just exited was not stopped
            if job := self._jobs.get(request.allocation):
                self._stop(job, ends.STOPPED)
        elif isinstance(request, Forget):
            job = self._jobs.get(request.allocation)
            if job and job.stage in ("ready", "ended"):
                self.unsent_reports.pop(request.allocation, None)
                self._journal.write(request)
        elif isinstance(request, Renew):
            self.run_timers()  # a lease that has run out is not revived
            self._journal.write(request)

    def lose_manager(self) -> None:
        """Give back the tasks that were sent ahead, since nobody could recall them now."""
        for plan in self._ahead.take_all():
            self._give_back(plan, RECALLED)

    def reap(self) -> None:
        """Collect the children that have exited, and move their jobs on.

        Short tasks that follow each other must not keep the supervisor from hearing a recall. So it
        stops once it has reaped one that it started meanwhile, whose exit will wake it again.
        """
        left = len(self._leaders) + 1
        while left:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if job := self._leaders.pop(pid, None):
                left -= 1
                code = os.waitstatus_to_exitcode(status)
                self._leader_exited(job, code if code >= 0 else 128 - code, usage)
            elif pid in self._relay.copiers:
                self._drained(self._relay.copier_exited(pid, status))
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
            self._watch_the_running(now)
        for plan in self._ahead.take_expired(now):
            self._give_back(plan, NO_SLOT)
        deadlines = [at_us for at_us, _ in self._timers[:1]]
        if (expiry_us := self._ahead.next_expiry_us) is not None:
            deadlines.append(expiry_us)
        if (copier_us := self._relay.start_copiers(now)) is not None:
            deadlines.append(copier_us)
        watched = (self._lingering, self._bounded, self._meters, self._unmoved, self._draining)
        if any(watched) or self._limited or self._starting:
            deadlines.append(self._watch_at_us)
        return min(deadlines, default=None)

    def _watch_the_running(self, now: int) -> None:
        for job in list(self._starting.values()):
            if os.path.exists(job.plan.started_file):
                self._confirm_start(job)
        for job in self._limited.values():
            if cgroups.ran_out_of_memory(job.cgroup):
                self._send(job, signal.SIGKILL)
        for allocation in [each for each, due_us in self._unmoved.items() if due_us <= now]:
            del self._unmoved[allocation]
            job = self._jobs[allocation]
            with suppress(OSError):  # Its label still finds its processes.
                self._move(job, filter(cgroups.is_with_us, self._processes(job)))
        for allocation in [each for each, due_us in self._draining.items() if due_us <= now]:
            self._drained(allocation)

    def _give_back(self, plan: ProcessPlan, end: End) -> None:
        report = Report(allocation=plan.allocation, token=plan.token, end=end)
        self._report(SupervisedJob(plan=plan, report=report, stage="ended", end=end), report)

    def _launch(self, plan: ProcessPlan, predecessor: str = "") -> None:
        report = Report(allocation=plan.allocation, token=plan.token, predecessor=predecessor)
        job = SupervisedJob(
            plan=plan,
            report=report,
            stage="prepare",
            lease_until_us=plan.lease_until_us,
            label=groups.new_label(),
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
            job.end = ends.LEASE_OVER
            self._stage_over(job)
        else:
            job.stage = "run"
            job.warn_at_us = uptime_us() + job.plan.warn_after_us if job.plan.warning else None
            self._begin(job, job.plan.argv)

    def _begin(self, job: SupervisedJob, argv: list[str]) -> None:
        job.group, job.started_s = 0, time.time()
        try:
            if not self._journal.write(job) and job.stage != "cleanup":
                raise CannotStart(ends.UNRECORDED)
            job.group, pipe = spawn(job.plan, argv, self._make_cgroup(job), job.label)
        except CannotStart as failure:
            job.end = job.end or failure.end
            self._stage_over(job)
            return
        self._leaders[job.group] = job
        self._set_timer(job)
        if pipe:
            self._relay.add(job.plan.allocation, pipe, uptime_us())
        if job.stage != "run":
            self._journal.write(job)
        elif job.plan.started_file:
            self._starting[job.plan.allocation] = job
            self._journal.write(job)
        else:
            self._confirm_start(job)

    def _confirm_start(self, job: SupervisedJob) -> None:
        self._starting.pop(job.plan.allocation, None)
        self._report(job, replace(job.report, started=True))

    def _make_cgroup(self, job: SupervisedJob) -> str:
        """Arrange the cgroup of a job that is about to run. Return it if the leader must enter."""
        if job.stage != "run":
            return ""
        plan = job.plan
        try:
            if plan.cgroup:
                cgroups.create(plan.cgroup, plan.memory_bytes)
                self._guard_memory(job)
            elif plan.late_cgroup and plan.proxy:
                self._move(job, self._container_process(job))
            elif plan.late_cgroup:
                self._unmoved[plan.allocation] = uptime_us() + LATE_CGROUP_US
        except OSError as error:
            raise node_fault(f"cannot make {plan.cgroup or plan.late_cgroup}", error) from None
        if plan.pid_file:
            self._meters[plan.allocation] = ContainerMeter(plan.pid_file, job.cgroup)
        return plan.cgroup

    def _container_process(self, job: SupervisedJob) -> list[int]:
        """Return the process in the plan's `pid_file`, if it is the job's own."""
        named = cgroups.pid_in(job.plan.pid_file)
        if named not in groups.with_descendants(self._orphans(job)):
            raise CannotStart(ends.NO_CONTAINER)
        return [named]

    def _move(self, job: SupervisedJob, pids: Iterable[int]) -> None:
        job.moved = True
        self._journal.write(job)
        cgroups.create(job.cgroup, job.plan.memory_bytes)
        for pid in pids:
            with suppress(ProcessLookupError):
                cgroups.enter(job.cgroup, pid)
        self._guard_memory(job)

    def _guard_memory(self, job: SupervisedJob) -> None:
        if job.cgroup and job.plan.memory_bytes and not cgroups.kills_as_a_group(job.cgroup):
            self._limited[job.plan.allocation] = job

    def _adopt(self, job: SupervisedJob) -> None:
        """Take over a dead supervisor's job, which goes on running. Only its exit code is lost."""
        if job.stage in ("ready", "ended"):
            return
        job.adopted, job.killed = True, False
        job.group = groups.find(job.group, job.started_s, job.plan.env[MARKER])
        self._lingering[job.plan.allocation] = job
        if job.plan.max_output_bytes:
            self._bounded[job.plan.allocation] = job
        self._guard_memory(job)
        if job.stage == "run" and job.group:
            job.report = replace(job.report, started=True)
        elif job.stage == "prepare":
            self._stop(job, ends.VANISHED)
        self._set_timer(job)
        self._watch(job)

    def _leader_exited(self, job: SupervisedJob, code: int, usage: resource.struct_rusage) -> None:
        if job.stage == "cleanup" and code in ends.CLEANED_UP:
            job.cleanups = MAX_CLEANUPS
        job.end = ends.after_exit(job, code, usage)
        if self._remains(job):
            self._lingering[job.plan.allocation] = job
            self._term(job)
            self._journal.write(job)
        else:
            self._stage_over(job)

    def _watch(self, job: SupervisedJob) -> None:
        if job.adopted and job.group and groups.is_running(job.group):
            return
        job.end = job.end or (ends.VANISHED if job.adopted else None)
        if self._remains(job):
            self._term(job)
        else:
            del self._lingering[job.plan.allocation]
            self._stage_over(job)

    def _stage_over(self, job: SupervisedJob) -> None:
        job.group, job.kill_at_us, job.killed, job.adopted = 0, None, False, False
        self._unmoved.pop(job.plan.allocation, None)
        self._limited.pop(job.plan.allocation, None)
        if job.end is None:
            self._prepared(job)
        elif job.plan.cleanup and job.cleanups < MAX_CLEANUPS:
            job.stage, job.kill_at_us = "cleanup", uptime_us() + CLEANUP_LIMIT_US
            job.cleanups += 1
            self._begin(job, job.plan.cleanup)
        elif self._relay.is_copying(job.plan.allocation):
            self._draining[job.plan.allocation] = uptime_us() + DRAIN_LIMIT_US
        else:
            self._finish(job, job.end)

    def _drained(self, allocation: str) -> None:
        if self._draining.pop(allocation, None) and (end := self._jobs[allocation].end):
            self._finish(self._jobs[allocation], end)

    def _finish(self, job: SupervisedJob, end: End) -> None:
        if not self._relay.finish(job.plan.allocation):
            detail = "its output could not be written: is the node's disk full?"
            end = replace(end, exit_code=end.exit_code or os.EX_IOERR, detail=detail)
        if meter := self._meters.pop(job.plan.allocation, None):
            end = meter.add_usage(end)
        if job.cgroup:
            end = ends.with_memory_use(job, end)
            cgroups.remove(job.cgroup)
        if self._starting.pop(job.plan.allocation, None) and end.how != "start-failed":
            job.report = replace(job.report, started=True)
        job.end = end
        if self._bounded.pop(job.plan.allocation, None):
            output.trim(job.plan.output, job.plan.max_output_bytes)
        job.stage, job.lease_until_us = "ended", None
        exited = self._ahead and end.how == "exited"
        successor = self._ahead.take_for(job.plan.slot, uptime_us()) if exited else None
        if successor is None:
            self._report(job, replace(job.report, end=end))
        else:  # The journal has the exit first, so no task runs in room that seems to be free.
            self._report(job, replace(job.report, end=end, successor=successor.allocation))
            self._launch(successor, predecessor=job.plan.allocation)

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
            if job.plan.proxy:
                self._send(job, signal.SIGTERM)
            else:  # A stopped process hears TERM only once it is continued.
                self._send(job, signal.SIGTERM, signal.SIGCONT)
            job.kill_at_us = uptime_us() + job.plan.grace_us
            self._set_timer(job)
        elif job.killed:  # Processes are signalled one by one, and may fork meanwhile.
            self._send(job, signal.SIGKILL)

    def _send(self, job: SupervisedJob, *numbers: signal.Signals) -> None:
        processes = self._processes(job)
        groups.relabel(processes, job.label)
        for number in numbers:
            groups.send(job.group, processes, number)
        if job.cgroup and signal.SIGKILL in numbers:
            cgroups.kill(job.cgroup)

    def _processes(self, job: SupervisedJob) -> set[int]:
        """Return the job's processes, of which those in its process group may be left out.

        A proxy has only its group, since what its runtime starts may serve other jobs too.
        """
        if job.plan.proxy:
            return set()
        if job.label and groups.CAN_LIST_CHILDREN and not job.adopted:
            leader = [job.group] if job.group in self._leaders else []
            roots = leader + self._orphans(job)
        elif job.label or job.adopted or not (job.end and job.end.how == "exited"):
            roots = groups.search(job.label, job.plan.env.get(MARKER, ""))
        else:
            roots = []  # Reading every process's variables would take longer than a short job.
        in_cgroup = cgroups.members(job.cgroup) if job.cgroup else ()
        return {*groups.with_descendants(roots), *in_cgroup}

    def _orphans(self, job: SupervisedJob) -> list[int]:
        strangers = set(groups.own_children()).difference(self._leaders, self._relay.copiers)
        return groups.labelled(strangers, job.label) if strangers else []

    def _remains(self, job: SupervisedJob) -> bool:
        in_use = groups.has_running_member if job.adopted or job.killed else groups.exists
        if job.group and not in_use(job.group):
            job.group = 0  # Its id may be given to another process.
        return bool(job.group or self._processes(job))

    def _on_timer(self, job: SupervisedJob, now: int) -> None:
        due_us = _due_us(job)
        if due_us is None or due_us > now:
            self._set_timer(job)
        elif job.kill_at_us is not None:
            job.killed = True
            self._send(job, signal.SIGKILL)
            if job.stage == "run" and job.report.signals:
                self._report(job, replace(job.report, signals=["TERM", "KILL"]))
        elif due_us == job.warn_at_us:
            self._warn(job)
        else:
            self._stop(job, ends.LEASE_OVER if due_us == job.lease_until_us else TOO_SLOW)

    def _warn(self, job: SupervisedJob) -> None:
        """Signal the processes that handle the warning, so that it kills no shell above them."""
        number = signal.Signals[f"SIG{job.plan.warning}"]
        job.warn_at_us = None
        if handlers := groups.handlers_of(number, self._processes(job)):
            groups.send(0, handlers, number)
        else:
            self._send(job, number)
        self._report(job, replace(job.report, warned=True))
        self._set_timer(job)

    def _set_timer(self, job: SupervisedJob) -> None:
        if len(self._timers) > 1024 + 4 * len(self._jobs):
            self._timers = [timer for timer in self._timers if timer[1] in self._jobs]
            heapify(self._timers)
        if (due_us := _due_us(job)) is not None:
            heappush(self._timers, (due_us, job.plan.allocation))

    def _report(self, job: SupervisedJob, report: Report) -> None:
        may_wait = report.successor or (report.predecessor and not (report.end or report.signals))
        if not may_wait or len(self.unsent_reports) > len(self._ahead):
            self.report_at_us = 0
        elif not self.unsent_reports:
            self.report_at_us = uptime_us() + HOLD_REPORTS_US
        self.unsent_reports.pop(report.allocation, None)  # so that it follows its predecessor's
        job.report = self.unsent_reports[report.allocation] = report
        self._journal.write(job)


def _due_us(job: SupervisedJob) -> int | None:
    if job.kill_at_us is not None:
        return None if job.killed else job.kill_at_us
    if job.end is not None:
        return None
    if job.stage == "prepare":
        return min(job.plan.start_by_us, job.lease_until_us or job.plan.start_by_us)
    if job.warn_at_us is not None:
        return min(job.warn_at_us, job.lease_until_us or job.warn_at_us)
    return job.lease_until_us
