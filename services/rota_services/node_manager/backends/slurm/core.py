"""Makes the Slurm back end's decisions. It has no clock, and does I/O only through its folders.

An allocation ends only when a poll lists its job as finished, or when the job is missing from a
whole, successful poll that was requested after `sbatch` returned. `records` says how a submission
that may or may not exist is made harmless before the next one.

A launch's `start_by_us` is ignored. Waiting for Slurm is no fault of the job or of this node, and a
failed start would be counted against both.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rota_events.inputs import End, Report
from rota_events.protocol.messages import Renice
from rota_events.protocol.subjects import escape
from rota_events.times import SECOND
from rota_services.node_manager.backends.commands import Command, Forget, Launch, Terminate
from rota_services.node_manager.backends.slurm.calls import (
    CallResult,
    SbatchCall,
    Scancel,
    SendTerm,
    SetNice,
    SlurmCall,
)
from rota_services.node_manager.backends.slurm.nice import first_nice, nice_changes
from rota_services.node_manager.backends.slurm.records import (
    AllocationFolders,
    SlurmRecord,
    end_of_refusal,
    end_of_run,
    end_without_run,
)
from rota_services.node_manager.backends.slurm.site import SlurmSite
from rota_services.slurm.listing import SlurmJob, SqueueListing
from rota_services.slurm.polls import LONGEST_PERIOD_S, NAME_PREFIX, PollRequest, PollResult

ASK_AGAIN_US = SECOND
FIRST_SILENCE_US = 20 * SECOND
SILENCE_US = 3 * LONGEST_PERIOD_S * SECOND
LONGEST_PAUSE_US = 30 * SECOND
SIGNAL_AGAIN_US = SECOND
KILL_MARGIN_US = 15 * SECOND
"""The batch script sends KILL when the grace is over. This long after that, Slurm is told to."""
MOST_RENICES = 100
UNWATCHED = "nobody polls Slurm: run `rota queue-watcher --slurm`"

SlurmInput = Command | PollResult | CallResult


class SlurmEffects(Struct, gc=False):
    reports: list[Report] = []
    calls: list[SlurmCall] = []
    question: PollRequest | None = None
    warnings: list[str] = []


class SlurmAllocation(Struct, gc=False):
    """An allocation's record, and what the core need not save about it.

    `fresh_from` numbers the first poll request made after `sbatch` returned or the job turned up.
    """

    record: SlurmRecord
    fresh_from: int | None = None
    refusal: str = ""
    nice: int = 0
    signal_at_us: int = 0


class SlurmCore:
    """Follows one node's jobs through Slurm.

    Call `handle([], now_us)` at first, and again at each `next_deadline_us()`. `session` is new
    with each core. `member_of` is the cluster that has accepted this node. Until one has, jobs that
    bear the node's name may be those of another node-manager. `trouble` says why nothing is heard
    from Slurm, if that is so.
    """

    def __init__(
        self,
        node: str,
        session: str,
        site: SlurmSite,
        folders: AllocationFolders,
        kept: Iterable[SlurmRecord] = (),
    ) -> None:
        self.site = site
        self.member_of = ""
        self._node = node
        self._session = session
        self._folders = folders
        self._allocations = {
            each.order.allocation: SlurmAllocation(each, 1 if each.sent else None) for each in kept
        }
        self._out = SlurmEffects()
        self._calls: set[SlurmCall] = set()
        self._asked = 0
        self._answered = 0
        self._ask_at_us = 0
        self._silent_at_us: int | None = None
        self.trouble = ""
        self._paused_until_answer = 0
        self._pause_us = 0
        self._submit_at_us = 0
        self._renice_from = 0

    def handle(self, events: Iterable[SlurmInput], now_us: int) -> SlurmEffects:
        self._out = SlurmEffects()
        for event in events:
            if isinstance(event, PollResult):
                self._on_poll(event, now_us)
            elif isinstance(event, CallResult):
                self._on_return(event, now_us)
            elif isinstance(event, Launch):
                self._launch(event)
            elif isinstance(event, Terminate | Forget | Renice):
                self._on_command(event)
        self._stop_due(now_us)
        self._submit_next(now_us)
        self._ask_if_due(now_us)
        return self._out

    def next_deadline_us(self) -> int:
        """Return when the next poll request is due. Nothing here needs a finer timer."""
        return self._ask_at_us

    def _live(self) -> list[SlurmAllocation]:
        return [entry for entry in self._allocations.values() if not entry.record.report.end]

    def _prefix(self, cluster: str) -> str:
        owner = f"{escape(cluster)}.{escape(self._node)}"
        return f"{NAME_PREFIX}{sha256(owner.encode()).hexdigest()[:12]}-"

    def _launch(self, launch: Launch) -> None:
        order = launch.order
        if order.allocation in self._allocations:
            return
        record = SlurmRecord(
            stem=f"{self._prefix(launch.cluster)}{escape(order.allocation)}-{self._session}",
            cluster=launch.cluster,
            order=order,
            priority=order.priority,
            report=Report(allocation=order.allocation, token=order.token),
        )
        self._allocations[order.allocation] = entry = SlurmAllocation(record)
        try:
            self._folders.create(record)
        except OSError as error:
            self._report(entry, end=_unwritable(error))
            return
        if objection := self.site.objection(order):
            self._report(entry, end=End(how="start-failed", detail=objection, blame="job"))
        else:
            self._report(entry, waiting=self.trouble)

    def _on_command(self, command: Terminate | Forget | Renice) -> None:
        if not (entry := self._allocations.get(command.allocation)):
            return
        if isinstance(command, Forget):
            del self._allocations[command.allocation]
            try:
                self._folders.remove(entry.record)
            except OSError as error:
                self._warn_of_folder(error)
            return
        if isinstance(command, Terminate):
            entry.record.stopping = True
        elif entry.record.priority == command.priority:
            return  # After a restart, every waiting job's priority is sent again.
        else:
            entry.record.priority = command.priority
        self._save(entry)

    def _submit_next(self, now_us: int) -> None:
        """Submit the most urgent unsent job.

        One goes at a time, so that Slurm sees Rota's order.
        """
        paused = self._answered < self._paused_until_answer or now_us < self._submit_at_us
        if paused or any(isinstance(call, SbatchCall) for call in self._calls):
            return
        live = self._live()
        unsent = [entry for entry in live if not entry.record.sent]
        if not (entry := max(unsent, key=lambda each: each.record.priority, default=None)):
            return
        record = entry.record
        waiting = [each for each in live if each.record.sent and not each.record.report.started]
        entry.nice = first_nice(record.priority, ((w.record.priority, w.nice) for w in waiting))
        record.sent = True
        if error := self._save(entry):
            self._report(entry, end=_unwritable(error))
            return
        options = (*self.site.options(record.order), f"--nice={entry.nice}")
        grace_us = record.order.spec.grace_us
        self._call(SbatchCall(record.name, record.stem, record.number, grace_us, options))

    def _stop_due(self, now_us: int) -> None:
        for entry in self._live():
            if entry.record.stopping and entry.signal_at_us <= now_us:
                try:
                    self._stop(entry, now_us)
                except OSError as error:
                    entry.signal_at_us = now_us + SIGNAL_AGAIN_US
                    self._warn_of_folder(error)

    def _stop(self, entry: SlurmAllocation, now_us: int) -> None:
        record = entry.record
        if not record.report.started:
            if not record.sent or self._folders.void(record):
                self._report(entry, end=End(how="stopped"))
                if record.report.dispatched:
                    self._call(Scancel(record.name))
                return
            self._note_start(entry)
        if SendTerm(record.name) in self._calls:
            return
        if not record.report.signals and self._folders.marks(record).term:
            self._note_term(entry, now_us)  # a call that seemed to fail had worked
        elif not record.report.signals:
            self._call(SendTerm(record.name))
        elif entry.signal_at_us:
            self._call(Scancel(record.name))
        else:  # taken back within its grace
            self._note_term(entry, now_us)

    def _note_term(self, entry: SlurmAllocation, now_us: int) -> None:
        entry.signal_at_us = now_us + entry.record.order.spec.grace_us + KILL_MARGIN_US
        self._report(entry, signals=["TERM"])

    def _on_return(self, result: CallResult, now_us: int) -> None:
        call = result.call
        self._calls.discard(call)
        if isinstance(call, SetNice):
            self._renice_from = self._asked + 1
            return
        entry = next((each for each in self._live() if each.record.name == call.name), None)
        if isinstance(call, SbatchCall):
            self._on_sbatch(entry, result, now_us)
        elif entry and result.error:
            entry.signal_at_us = now_us + SIGNAL_AGAIN_US
        elif entry and isinstance(call, SendTerm):
            self._note_term(entry, now_us)
        elif entry:
            entry.signal_at_us = now_us + KILL_MARGIN_US

    def _on_sbatch(self, entry: SlurmAllocation | None, result: CallResult, now_us: int) -> None:
        self._ask_at_us = now_us
        if result.error and not result.refused:
            self._paused_until_answer = self._asked + 1
            self._pause_us = min(max(2 * self._pause_us, SECOND), LONGEST_PAUSE_US)
            self._submit_at_us = now_us + self._pause_us
            self._set_problem(f"Slurm takes no jobs: {result.error}")
        elif not result.error:
            self._pause_us = 0
        if entry:
            entry.fresh_from = self._asked + 1
            entry.refusal = result.error if result.refused else ""
            self._report(entry, dispatched=entry.record.report.dispatched or result.job_id)

    def _ask_if_due(self, now_us: int) -> None:
        if self._silent_at_us is None:
            self._silent_at_us = now_us + FIRST_SILENCE_US
        if now_us >= self._ask_at_us:
            self._asked += 1
            self._ask_at_us = now_us + ASK_AGAIN_US
            view = self.site.view
            self._out.question = PollRequest(session=self._session, number=self._asked, view=view)
            if now_us >= self._silent_at_us:
                self._set_problem(UNWATCHED)

    def _on_poll(self, poll: PollResult, now_us: int) -> None:
        if poll.session != self._session or poll.number <= self._answered:
            return
        self._silent_at_us = now_us + SILENCE_US
        self._ask_at_us = now_us
        if poll.listing is None:
            self._set_problem(poll.error)
            return
        self._answered, self.trouble = poll.number, ""
        if poll.listing.unreadable:
            self._out.warnings.append("some of squeue's output cannot be read")
        jobs = {job.name: job for job in poll.listing.jobs}
        for entry in self._live():
            job = jobs.get(entry.record.name)
            fresh = entry.fresh_from is not None and poll.number >= entry.fresh_from
            try:
                if job and not job.finished:
                    self._follow(entry, job)
                elif job or (fresh and not poll.listing.unreadable):
                    self._conclude(entry, job)
            except OSError as error:
                self._warn_of_folder(error)
        self._cancel_orphans(poll.listing)
        if poll.number >= self._renice_from:
            self._renice(jobs)

    def _follow(self, entry: SlurmAllocation, job: SlurmJob) -> None:
        entry.nice = job.nice
        self._report(entry, dispatched=job.id)
        report = entry.record.report
        if job.state == "PENDING" and (job.reason or report.waiting):
            why = f" ({job.reason})" if job.reason else ""
            self._report(entry, waiting=f"pending in Slurm as job {job.id}{why}")
        elif job.state != "PENDING" and not report.started:
            self._note_start(entry)
        elif report.started and entry.record.order.spec.signal and not report.warned:
            self._report(entry, warned=self._folders.marks(entry.record).warned)

    def _note_start(self, entry: SlurmAllocation) -> None:
        """Report a start if the batch script has marked one.

        Slurm's own state cannot be used: it calls a job running while its node boots or its prolog
        runs.
        """
        if job_id := self._folders.marks(entry.record).started_by:
            self._report(entry, dispatched=job_id, started=True)

    def _conclude(self, entry: SlurmAllocation, job: SlurmJob | None) -> None:
        """End or resubmit an allocation whose job has finished, or is absent from a fresh poll."""
        record = entry.record
        if job:
            self._report(entry, dispatched=job.id)
        ran = record.report.started or not self._folders.void(record)
        if ran and not record.report.dispatched:
            self._note_start(entry)
            if record.report.dispatched:
                return  # It turned up after the poll.
        if ran:
            marks = self._folders.marks(record)
            end = replace(end_of_run(record, marks, job), cpu_us=marks.cpu_us)
            signals: list[Literal["TERM", "KILL"]] = record.report.signals
            if end.how == "stopped":
                signals = ["TERM", "KILL"] if marks.kill else ["TERM"]
            self._report(entry, started=True, warned=marks.warned, signals=signals, end=end)
        elif record.report.dispatched:
            self._report(entry, end=end_without_run(record, job))
        elif entry.refusal:
            self._report(entry, end=end_of_refusal(entry.refusal))
        else:
            record.number, record.sent, entry.fresh_from = record.number + 1, False, None
            self._save(entry)

    def _cancel_orphans(self, listing: SqueueListing) -> None:
        if not self.member_of:
            return
        prefix = self._prefix(self.member_of)
        wanted = {entry.record.name for entry in self._live()}
        for job in listing.jobs:
            ending = job.finished or job.state == "COMPLETING"
            if job.name.startswith(prefix) and job.name not in wanted and not ending:
                self._call(Scancel(job.name))

    def _renice(self, jobs: dict[str, SlurmJob]) -> None:
        if any(isinstance(call, SetNice) for call in self._calls):
            return
        waiting = [
            (entry.record.priority, job)
            for entry in self._live()
            if (job := jobs.get(entry.record.name)) and job.state == "PENDING"
        ]
        for job, nice in nice_changes(waiting)[:MOST_RENICES]:
            self._call(SetNice(job.id, nice))

    def _call(self, call: SlurmCall) -> None:
        if call not in self._calls:
            self._calls.add(call)
            self._out.calls.append(call)

    def _set_problem(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self._out.warnings.append(trouble)
            for entry in self._live():
                if not entry.record.report.started:
                    self._report(entry, waiting=trouble)

    def _report(self, entry: SlurmAllocation, **changes: Any) -> None:
        before = entry.record.report
        report = entry.record.report = replace(before, **changes)
        if report.dispatched and not before.dispatched:
            entry.fresh_from = self._asked + 1
        if report != before:
            self._out.reports.append(report)
        if replace(report, waiting=before.waiting) != before:
            self._save(entry)

    def _save(self, entry: SlurmAllocation) -> OSError | None:
        """Save the record, and return the error if that fails.

        Only a failure to save `sent` matters, since everything else can be learned again.
        """
        try:
            self._folders.save(entry.record)
        except OSError as error:
            self._warn_of_folder(error)
            return error
        return None

    def _warn_of_folder(self, error: OSError) -> None:
        self._out.warnings.append(f"cannot use the node's folder: {error}")


def _unwritable(error: OSError) -> End:
    return End(how="start-failed", detail=f"cannot write in the node's folder: {error.strerror}")
