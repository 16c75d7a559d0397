"""The Slurm back end's decisions, with no clock, and no I/O but through the `Folders` it is given.

An allocation ends only when a poll lists its job as finished, or when the job is missing from a
whole, successful poll that answers a question asked after `sbatch` returned. `records` says how a
submission that may or may not exist is made harmless before the next.

A launch's `start_by_us` is not kept to. Waiting for Slurm is no fault of the job or of this node,
and a failed start would be counted against both.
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
    Call,
    Returned,
    Sbatch,
    Scancel,
    SendTerm,
    SetNice,
)
from rota_services.node_manager.backends.slurm.nice import first_nice, nice_changes
from rota_services.node_manager.backends.slurm.records import (
    Folders,
    Record,
    end_of_refusal,
    end_of_run,
    end_without_run,
)
from rota_services.node_manager.backends.slurm.site import Site
from rota_services.slurm.listing import Listing, SlurmJob
from rota_services.slurm.polls import LONGEST_PERIOD_S, NAME_PREFIX, Poll, Question

ASK_AGAIN_US = SECOND
FIRST_SILENCE_US = 20 * SECOND
SILENCE_US = 3 * LONGEST_PERIOD_S * SECOND
LONGEST_PAUSE_US = 30 * SECOND
SIGNAL_AGAIN_US = SECOND
KILL_MARGIN_US = 15 * SECOND
"""The batch script sends KILL when the grace is over. This long after that, Slurm is told to."""
MOST_RENICES = 100
UNWATCHED = "nobody polls Slurm: run `rota queue-watcher --slurm`"

Event = Command | Poll | Returned


class Effects(Struct, gc=False):
    reports: list[Report] = []
    calls: list[Call] = []
    question: Question | None = None
    warnings: list[str] = []


class Held(Struct, gc=False):
    """`fresh_from` is the first question asked after `sbatch` returned, or its job turned up."""

    record: Record
    fresh_from: int | None = None
    refusal: str = ""
    nice: int = 0
    signal_at_us: int = 0


class SlurmCore:
    """Call `handle([], now_us)` at first, and again at each `next_deadline_us()`.

    `session` is new with each core. `member_of` is the cluster that has accepted this node: until
    one has, the jobs that bear the node's name may be those of another node-manager. `trouble` is
    why nothing is heard from Slurm, if that is so.
    """

    def __init__(
        self, node: str, session: str, site: Site, folders: Folders, kept: Iterable[Record] = ()
    ) -> None:
        self.site = site
        self.member_of = ""
        self._node = node
        self._session = session
        self._folders = folders
        self._held = {each.order.allocation: Held(each, 1 if each.sent else None) for each in kept}
        self._out = Effects()
        self._calls: set[Call] = set()
        self._asked = 0
        self._answered = 0
        self._ask_at_us = 0
        self._silent_at_us: int | None = None
        self.trouble = ""
        self._paused_until_answer = 0
        self._pause_us = 0
        self._submit_at_us = 0
        self._renice_from = 0

    def handle(self, events: Iterable[Event], now_us: int) -> Effects:
        self._out = Effects()
        for event in events:
            if isinstance(event, Poll):
                self._on_poll(event, now_us)
            elif isinstance(event, Returned):
                self._on_return(event, now_us)
            elif isinstance(event, Launch):
                self._launch(event)
            elif isinstance(event, Terminate | Forget | Renice):
                self._obey(event)
        self._stop_due(now_us)
        self._submit_next(now_us)
        self._ask_if_due(now_us)
        return self._out

    def next_deadline_us(self) -> int:
        """Nothing here needs a finer timer than that of the questions."""
        return self._ask_at_us

    def _live(self) -> list[Held]:
        return [held for held in self._held.values() if not held.record.report.end]

    def _prefix(self, cluster: str) -> str:
        owner = f"{escape(cluster)}.{escape(self._node)}"
        return f"{NAME_PREFIX}{sha256(owner.encode()).hexdigest()[:12]}-"

    def _launch(self, launch: Launch) -> None:
        order = launch.order
        if order.allocation in self._held:
            return
        record = Record(
            stem=f"{self._prefix(launch.cluster)}{escape(order.allocation)}-{self._session}",
            cluster=launch.cluster,
            order=order,
            priority=order.priority,
            report=Report(allocation=order.allocation, token=order.token),
        )
        self._held[order.allocation] = held = Held(record)
        try:
            self._folders.create(record)
        except OSError as error:
            self._report(held, end=_unwritable(error))
            return
        if objection := self.site.objection(order):
            self._report(held, end=End(how="start-failed", detail=objection, blame="job"))
        else:
            self._report(held, waiting=self.trouble)

    def _obey(self, command: Terminate | Forget | Renice) -> None:
        if not (held := self._held.get(command.allocation)):
            return
        if isinstance(command, Forget):
            del self._held[command.allocation]
            try:
                self._folders.remove(held.record)
            except OSError as error:
                self._warn_of_folder(error)
            return
        if isinstance(command, Terminate):
            held.record.stopping = True
        elif held.record.priority == command.priority:
            return  # After a restart, every waiting job's is told again.
        else:
            held.record.priority = command.priority
        self._save(held)

    def _submit_next(self, now_us: int) -> None:
        """One at a time, so that Slurm sees equal jobs in Rota's order."""
        paused = self._answered < self._paused_until_answer or now_us < self._submit_at_us
        if paused or any(isinstance(call, Sbatch) for call in self._calls):
            return
        live = self._live()
        unsent = [held for held in live if not held.record.sent]
        if not (held := max(unsent, key=lambda each: each.record.priority, default=None)):
            return
        record = held.record
        waiting = [each for each in live if each.record.sent and not each.record.report.started]
        held.nice = first_nice(record.priority, ((w.record.priority, w.nice) for w in waiting))
        record.sent = True
        if error := self._save(held):
            self._report(held, end=_unwritable(error))
            return
        options = (*self.site.options(record.order), f"--nice={held.nice}")
        grace_us = record.order.spec.grace_us
        self._call(Sbatch(record.name, record.stem, record.number, grace_us, options))

    def _stop_due(self, now_us: int) -> None:
        for held in self._live():
            if held.record.stopping and held.signal_at_us <= now_us:
                try:
                    self._stop(held, now_us)
                except OSError as error:
                    held.signal_at_us = now_us + SIGNAL_AGAIN_US
                    self._warn_of_folder(error)

    def _stop(self, held: Held, now_us: int) -> None:
        record = held.record
        if not record.report.started:
            if not record.sent or self._folders.void(record):
                self._report(held, end=End(how="stopped"))
                if record.report.dispatched:
                    self._call(Scancel(record.name))
                return
            self._note_start(held)
        if SendTerm(record.name) in self._calls:
            return
        if not record.report.signals and self._folders.marks(record).term:
            self._note_term(held, now_us)  # a call that seemed to fail had worked
        elif not record.report.signals:
            self._call(SendTerm(record.name))
        elif held.signal_at_us:
            self._call(Scancel(record.name))
        else:  # taken back within its grace
            self._note_term(held, now_us)

    def _note_term(self, held: Held, now_us: int) -> None:
        held.signal_at_us = now_us + held.record.order.spec.grace_us + KILL_MARGIN_US
        self._report(held, signals=["TERM"])

    def _on_return(self, returned: Returned, now_us: int) -> None:
        call = returned.call
        self._calls.discard(call)
        if isinstance(call, SetNice):
            self._renice_from = self._asked + 1
            return
        held = next((each for each in self._live() if each.record.name == call.name), None)
        if isinstance(call, Sbatch):
            self._on_sbatch(held, returned, now_us)
        elif held and returned.error:
            held.signal_at_us = now_us + SIGNAL_AGAIN_US
        elif held and isinstance(call, SendTerm):
            self._note_term(held, now_us)
        elif held:
            held.signal_at_us = now_us + KILL_MARGIN_US

    def _on_sbatch(self, held: Held | None, returned: Returned, now_us: int) -> None:
        self._ask_at_us = now_us
        if returned.error and not returned.refused:
            self._paused_until_answer = self._asked + 1
            self._pause_us = min(max(2 * self._pause_us, SECOND), LONGEST_PAUSE_US)
            self._submit_at_us = now_us + self._pause_us
            self._complain(f"Slurm takes no jobs: {returned.error}")
        elif not returned.error:
            self._pause_us = 0
        if held:
            held.fresh_from = self._asked + 1
            held.refusal = returned.error if returned.refused else ""
            self._report(held, dispatched=held.record.report.dispatched or returned.job_id)

    def _ask_if_due(self, now_us: int) -> None:
        if self._silent_at_us is None:
            self._silent_at_us = now_us + FIRST_SILENCE_US
        if now_us >= self._ask_at_us:
            self._asked += 1
            self._ask_at_us = now_us + ASK_AGAIN_US
            view = self.site.view
            self._out.question = Question(session=self._session, number=self._asked, view=view)
            if now_us >= self._silent_at_us:
                self._complain(UNWATCHED)

    def _on_poll(self, poll: Poll, now_us: int) -> None:
        if poll.session != self._session or poll.number <= self._answered:
            return
        self._silent_at_us = now_us + SILENCE_US
        self._ask_at_us = now_us
        if poll.listing is None:
            self._complain(poll.error)
            return
        self._answered, self.trouble = poll.number, ""
        if poll.listing.unreadable:
            self._out.warnings.append("some of squeue's output cannot be read")
        jobs = {job.name: job for job in poll.listing.jobs}
        for held in self._live():
            job = jobs.get(held.record.name)
            fresh = held.fresh_from is not None and poll.number >= held.fresh_from
            try:
                if job and not job.finished:
                    self._follow(held, job)
                elif job or (fresh and not poll.listing.unreadable):
                    self._conclude(held, job)
            except OSError as error:
                self._warn_of_folder(error)
        self._cancel_orphans(poll.listing)
        if poll.number >= self._renice_from:
            self._renice(jobs)

    def _follow(self, held: Held, job: SlurmJob) -> None:
        held.nice = job.nice
        self._report(held, dispatched=job.id)
        report = held.record.report
        if job.state == "PENDING" and (job.reason or report.waiting):
            why = f" ({job.reason})" if job.reason else ""
            self._report(held, waiting=f"pending in Slurm as job {job.id}{why}")
        elif job.state != "PENDING" and not report.started:
            self._note_start(held)

    def _note_start(self, held: Held) -> None:
        """Slurm calls a job running while its node boots or its prolog runs."""
        if job_id := self._folders.marks(held.record).claimed_by:
            self._report(held, dispatched=job_id, started=True)

    def _conclude(self, held: Held, job: SlurmJob | None) -> None:
        record = held.record
        if job:
            self._report(held, dispatched=job.id)
        ran = record.report.started or not self._folders.void(record)
        if ran and not record.report.dispatched:
            self._note_start(held)
            if record.report.dispatched:
                return  # It turned up after the poll.
        if ran:
            marks = self._folders.marks(record)
            end = replace(end_of_run(record, marks, job), cpu_us=marks.cpu_us)
            signals: list[Literal["TERM", "KILL"]] = record.report.signals
            if end.how == "stopped":
                signals = ["TERM", "KILL"] if marks.kill else ["TERM"]
            self._report(held, started=True, signals=signals, end=end)
        elif record.report.dispatched:
            self._report(held, end=end_without_run(record, job))
        elif held.refusal:
            self._report(held, end=end_of_refusal(held.refusal))
        else:
            record.number, record.sent, held.fresh_from = record.number + 1, False, None
            self._save(held)

    def _cancel_orphans(self, listing: Listing) -> None:
        if not self.member_of:
            return
        prefix = self._prefix(self.member_of)
        wanted = {held.record.name for held in self._live()}
        for job in listing.jobs:
            ending = job.finished or job.state == "COMPLETING"
            if job.name.startswith(prefix) and job.name not in wanted and not ending:
                self._call(Scancel(job.name))

    def _renice(self, jobs: dict[str, SlurmJob]) -> None:
        if any(isinstance(call, SetNice) for call in self._calls):
            return
        waiting = [
            (held.record.priority, job)
            for held in self._live()
            if (job := jobs.get(held.record.name)) and job.state == "PENDING"
        ]
        for job, nice in nice_changes(waiting)[:MOST_RENICES]:
            self._call(SetNice(job.id, nice))

    def _call(self, call: Call) -> None:
        if call not in self._calls:
            self._calls.add(call)
            self._out.calls.append(call)

    def _complain(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self._out.warnings.append(trouble)
            for held in self._live():
                if not held.record.report.started:
                    self._report(held, waiting=trouble)

    def _report(self, held: Held, **changes: Any) -> None:
        before = held.record.report
        report = held.record.report = replace(before, **changes)
        if report.dispatched and not before.dispatched:
            held.fresh_from = self._asked + 1
        if report != before:
            self._out.reports.append(report)
        if replace(report, waiting=before.waiting) != before:
            self._save(held)

    def _save(self, held: Held) -> OSError | None:
        """All but `sent` can be learned again, so only that must not go unsaved."""
        try:
            self._folders.save(held.record)
        except OSError as error:
            self._warn_of_folder(error)
            return error
        return None

    def _warn_of_folder(self, error: OSError) -> None:
        self._out.warnings.append(f"cannot use the node's folder: {error}")


def _unwritable(error: OSError) -> End:
    return End(how="start-failed", detail=f"cannot write in the node's folder: {error.strerror}")
