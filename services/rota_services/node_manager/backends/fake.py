"""Models a back end whose jobs are only timers, set by `spec.fake`. It has no I/O and no clock.

Like the supervisor, it outlives a core, and a new core starts from its `reports()`. Each allocation
has one next step, and a heap orders those steps.
"""

from collections.abc import Iterable
from heapq import heappop, heappush

from msgspec import Struct
from msgspec.structs import replace

from rota_events.inputs import End, Report
from rota_events.model.spec import Fake
from rota_events.protocol.messages import Recall, Start
from rota_services.node_manager.backends.ahead import NO_SLOT, RECALLED, TasksAhead, slot_of
from rota_services.node_manager.backends.commands import (
    TOO_SLOW,
    Command,
    Forget,
    Launch,
    Renew,
    Terminate,
)

TERMINATED = End(how="stopped", exit_code=128 + 15)
KILLED = End(how="stopped", exit_code=128 + 9)
NEVER_STARTED = End(how="stopped")
NOT_A_FAKE = End(how="start-failed", detail="a fake node runs only test jobs")
BROKEN = End(how="start-failed", detail="the node was told to fail this start")
BAD_COMMAND = End(how="start-failed", exit_code=127, detail="its command is bad", blame="job")


class FakeAllocation(Struct, gc=False):
    """One fake allocation. At `due_us`, its `report` becomes `upcoming`."""

    order: Start
    fake: Fake
    grace_us: int
    lease_until_us: int | None
    report: Report
    upcoming: Report | None = None
    due_us: int | None = None
    warn_after_us: int | None = None
    checkpoint_code: int | None = None
    """What this attempt exits with when it is warned, if it does."""


class FakeBackend:
    """Runs fake jobs. Call `handle` at each `next_deadline_us()`, even while no core is alive."""

    __slots__ = ("_ahead", "_changed", "_jobs", "_timers", "starts_to_fail")

    def __init__(self) -> None:
        self.starts_to_fail = 0
        self._jobs: dict[str, FakeAllocation] = {}
        self._ahead: TasksAhead[Launch] = TasksAhead()
        self._timers: list[tuple[int, str]] = []
        self._changed: dict[str, Report] = {}

    @property
    def busy(self) -> bool:
        """Whether any job has a next step of its own. The end of a lease does not count."""
        return bool(self._ahead) or any(job.due_us is not None for job in self._jobs.values())

    def reports(self) -> list[Report]:
        """Return the newest report of every allocation that it has."""
        return [job.report for job in self._jobs.values()]

    def handle(self, commands: Iterable[Command], now_us: int) -> list[Report]:
        """Carry out the commands, and return the newest report of each changed allocation."""
        self._advance(now_us)
        for command in commands:
            if isinstance(command, Launch):
                (self._keep if command.order.ahead else self._launch)(command, now_us)
            elif isinstance(command, Forget):
                self._jobs.pop(command.allocation, None)
                self._changed.pop(command.allocation, None)
            elif isinstance(command, Terminate | Recall):
                if launch := self._ahead.remove(command.allocation):
                    self._give_back(launch, RECALLED, now_us)
                elif (job := self._jobs.get(command.allocation)) and type(command) is Terminate:
                    self._terminate(job, now_us)
            elif isinstance(command, Renew):
                for job in self._jobs.values():
                    if job.lease_until_us is not None:
                        self._lease(job, max(job.lease_until_us, command.lease_until_us))
        if commands:
            self._advance(now_us)
        if not self._changed:
            return []
        changed = list(self._changed.values())
        self._changed.clear()
        return changed

    def lose_manager(self, now_us: int) -> None:
        """Give back the tasks that were sent ahead, since nobody could recall them now."""
        for launch in self._ahead.take_all():
            self._give_back(launch, RECALLED, now_us)

    def end(self, allocation: str, end: End, now_us: int) -> None:
        """End a job that runs or is evicted, or fail a bad command's start. `handle` reports it."""
        job = self._jobs.get(allocation)
        if job and job.upcoming and job.upcoming.end == BAD_COMMAND:
            self._step(job, job.upcoming, now_us)
        elif job and (job.report.started or end.how == "evicted") and not job.report.end:
            how = "stopped" if job.report.signals and end.how == "exited" else end.how
            self._step(job, replace(job.report, end=replace(end, how=how)), now_us)

    def next_deadline_us(self) -> int | None:
        while self._timers:
            at_us, allocation = self._timers[0]
            job = self._jobs.get(allocation)
            if at_us in (
                (job.due_us, job.lease_until_us) if job else (self._ahead.next_expiry_us,)
            ):
                return at_us
            heappop(self._timers)
        return None

    def _advance(self, now_us: int) -> None:
        while self._timers and self._timers[0][0] <= now_us:
            at_us, allocation = heappop(self._timers)
            job = self._jobs.get(allocation)
            if job is None:
                for launch in self._ahead.take_expired(at_us):
                    self._give_back(launch, NO_SLOT, at_us)
            elif at_us == job.lease_until_us:
                self._terminate(job, at_us)
            elif at_us == job.due_us and job.upcoming:
                self._step(job, job.upcoming, at_us)

    def _keep(self, launch: Launch, now_us: int) -> None:
        order = launch.order
        if order.allocation not in self._jobs:
            self._ahead.add(order.allocation, launch, slot_of(order), launch.start_by_us)
            heappush(self._timers, (launch.start_by_us, order.allocation))

    def _give_back(self, launch: Launch, end: End, now_us: int) -> None:
        order = launch.order
        report = Report(allocation=order.allocation, token=order.token, end=end)
        job = self._jobs[order.allocation] = FakeAllocation(order, Fake(), 0, None, report)
        self._step(job, report, now_us)

    def _launch(self, launch: Launch, now_us: int, predecessor: str = "") -> None:
        order, fake = launch.order, launch.order.spec.fake
        if order.allocation in self._jobs:
            return
        report = Report(allocation=order.allocation, token=order.token, predecessor=predecessor)
        job = FakeAllocation(order, fake or Fake(), order.spec.grace_us, None, report)
        job.warn_after_us = order.spec.signal_after_us
        if order.attempt <= job.fake.checkpoints:
            job.checkpoint_code = order.spec.requeue_on
        self._jobs[order.allocation] = job
        # A gang's members spent their delay as placeholders.
        ready_us = now_us + (0 if order.replaces else job.fake.start_delay_us)
        if fake is None:
            self._plan(job, now_us, replace(report, end=NOT_A_FAKE))
        elif self.starts_to_fail:
            self.starts_to_fail -= 1
            self._plan(job, now_us, replace(report, end=BROKEN))
        elif ready_us > launch.start_by_us and not predecessor:
            self._plan(job, launch.start_by_us, replace(report, end=TOO_SLOW))
        elif fake.bad_command and not order.placeholder:
            self._plan(job, ready_us, replace(report, end=BAD_COMMAND))
        elif order.placeholder:
            self._plan(job, ready_us, replace(report, prepared=True))
        else:
            self._plan(job, ready_us, replace(report, started=True))
        if launch.lease_until_us is not None:
            self._lease(job, launch.lease_until_us)

    def _terminate(self, job: FakeAllocation, now_us: int) -> None:
        job.lease_until_us = None
        if job.report.end or job.report.signals:
            return
        if not job.report.started:
            self._step(job, replace(job.report, end=NEVER_STARTED), now_us)
            return
        self._step(job, replace(job.report, signals=["TERM"]), now_us)
        if job.fake.stop_delay_us <= job.grace_us:
            self._plan(job, now_us + job.fake.stop_delay_us, replace(job.report, end=TERMINATED))
        else:
            killed = replace(job.report, signals=["TERM", "KILL"], end=KILLED)
            self._plan(job, now_us + job.grace_us, killed)

    def _step(self, job: FakeAllocation, report: Report, now_us: int) -> None:
        job.report = self._changed[report.allocation] = report
        job.upcoming = job.due_us = None
        if report.end:
            job.lease_until_us = None
            if self._ahead and report.end.how == "exited":
                self._hand_over(job, now_us)
        elif report.started and not report.signals:
            self._run_on(job, report, now_us)

    def _hand_over(self, job: FakeAllocation, now_us: int) -> None:
        """Start the next task that was sent ahead in the slot of one that has exited."""
        if launch := self._ahead.take_for(slot_of(job.order), now_us):
            name = job.order.allocation
            job.report = self._changed[name] = replace(
                job.report, successor=launch.order.allocation
            )
            self._launch(launch, now_us, predecessor=name)

    def _run_on(self, job: FakeAllocation, report: Report, now_us: int) -> None:
        """Plan the next step of a job that has just started, or has just been warned."""
        left_us, code, warn_us = job.fake.duration_us, job.fake.exit_code, job.warn_after_us
        if report.warned and job.checkpoint_code is not None:
            left_us, code = job.fake.stop_delay_us, job.checkpoint_code
        elif report.warned and left_us is not None:
            left_us -= warn_us or 0
        if not report.warned and warn_us is not None and (left_us is None or warn_us < left_us):
            self._plan(job, now_us + warn_us, replace(report, warned=True))
        elif left_us is not None:
            self._plan(
                job, now_us + left_us, replace(report, end=End(how="exited", exit_code=code))
            )

    def _plan(self, job: FakeAllocation, due_us: int, upcoming: Report) -> None:
        job.due_us, job.upcoming = due_us, upcoming
        heappush(self._timers, (due_us, upcoming.allocation))

    def _lease(self, job: FakeAllocation, until_us: int) -> None:
        job.lease_until_us = until_us
        heappush(self._timers, (until_us, job.report.allocation))
