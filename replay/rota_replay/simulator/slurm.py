"""Simulates a node that runs its work on a model of Slurm, through the real Slurm core.

The model keeps a job pending for its `start_delay`, runs the batch script's protocol over the fake
back end, and soon forgets a job that has finished. It goes on while the node-manager is down.
"""

from functools import partial
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from rota_events.inputs import Report
from rota_events.model.resources import CPU, GPU, MEMORY
from rota_events.model.spec import Fake
from rota_events.protocol.messages import Start
from rota_events.times import SECOND
from rota_replay.simulator.remote_machine import RemoteMachine
from rota_services.node_manager.backends.commands import Command, Forget, Launch, Terminate
from rota_services.node_manager.backends.slurm.calls import (
    CallResult,
    SbatchCall,
    Scancel,
    SetNice,
    SlurmCall,
)
from rota_services.node_manager.backends.slurm.core import SlurmCore
from rota_services.node_manager.backends.slurm.records import ScriptMarks, SlurmRecord
from rota_services.node_manager.backends.slurm.site import SlurmNodeType, SlurmSite
from rota_services.node_manager.core import NodeInput
from rota_services.slurm.listing import SlurmJob, SqueueListing
from rota_services.slurm.polls import PollRequest, PollResult

POLL_PERIOD_US = 2 * SECOND
FORGET_AFTER_US = 5 * SECOND
CLAIM_LOST = 75
CALL_SPEEDUP = 8
"""A call that works is this many times quicker than a poll, so that it often fits inside one."""
UNLIMITED = dict.fromkeys((CPU, MEMORY, GPU), 2**62)
SITE = SlurmSite(view="simulated", kinds=[SlurmNodeType(UNLIMITED)], total=UNLIMITED)


class MemoryFolders:
    """Keeps in memory the folders that a Slurm node-manager shares with its batch scripts.

    A folder's `links` are its marks by name, and each submission's claim by number.
    """

    def __init__(self) -> None:
        self.saved: dict[str, bytes] = {}
        self.links: dict[str, dict[int | str, Any]] = {}

    def load(self) -> list[SlurmRecord]:
        return [msgspec.json.decode(text, type=SlurmRecord) for text in self.saved.values()]

    def create(self, record: SlurmRecord) -> None:
        self.links[record.stem] = {}
        self.save(record)

    def save(self, record: SlurmRecord) -> None:
        self.saved[record.stem] = msgspec.json.encode(record)

    def marks(self, record: SlurmRecord) -> ScriptMarks:
        links = self.links[record.stem]
        return ScriptMarks(
            started_by=links.get(record.number) or "",
            term="term" in links,
            kill="kill" in links,
            exit_code=links.get("exit"),
        )

    def void(self, record: SlurmRecord) -> bool:
        return self.links[record.stem].setdefault(record.number, None) is None

    def remove(self, record: SlurmRecord) -> None:
        del self.saved[record.stem], self.links[record.stem]


class SlurmMachine(RemoteMachine):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._slurm: SlurmCore | None = None
        self._folders = MemoryFolders()
        self._results: list[PollResult | CallResult] = []
        self._question: PollRequest | None = None
        self._polling = False
        self._jobs: dict[str, SlurmJob] = {}
        self._running: dict[str, tuple[str, SbatchCall]] = {}
        """By allocation: Slurm's id for it, and its submission."""
        self._ids = map(str, count(1))

    @property
    def busy(self) -> bool:
        """Whether any job has a next step.

        Being forgotten is one, so that a poll finds a finished job.
        """
        return super().busy or any(job.state != "RUNNING" for job in self._jobs.values())

    def stop(self) -> None:
        super().stop()
        self._slurm, self._results = None, []

    def _recover(self) -> list[Report]:
        records, session = self._folders.load(), f"s{self.join.incarnation}"
        self._slurm = SlurmCore(self.join.node, session, SITE, self._folders, records)
        return [record.report for record in records]

    def _backend_deadline_us(self) -> int | None:
        asks_us = self._slurm.next_deadline_us() if self._slurm and not self._paused else None
        times = (self.backend.next_deadline_us(), asks_us)
        return min((each for each in times if each is not None), default=None)

    def _command(self, commands: list[Command], now_us: int) -> list[NodeInput]:
        self._drive([])
        if self._slurm is None or self.core is None or self._paused:
            return []
        for command in commands:
            self._note(command)
        self._slurm.member_of = self.core.cluster if self.core.standing == "member" else ""
        results, self._results = self._results, []
        effects = self._slurm.handle([*results, *commands], now_us)
        for call in effects.calls:
            self._call(self._slurm, call)
        if effects.question:
            self._question = effects.question
            if not self._polling:
                self._poll()
        return [*effects.reports]

    def _hear(self, asker: SlurmCore | None, results: PollResult | CallResult) -> None:
        if asker and asker is self._slurm:
            self._results.append(results)
        self.run()

    def _poll(self) -> None:
        """Answer a poll with the listing from its beginning, which is the stalest possible."""
        question, self._question = self._question, None
        self._polling = question is not None
        if question:
            listing = None if self._fails() else SqueueListing(jobs=list(self._jobs.values()))
            error = "" if listing else "squeue failed"
            poll = PollResult(
                session=question.session, number=question.number, listing=listing, error=error
            )
            takes_us = self._delay_us()
            self._clock.after(takes_us, partial(self._hear, self._slurm, poll))
            self._clock.after(takes_us + POLL_PERIOD_US, self._poll)

    def _call(self, asker: SlurmCore, call: SlurmCall) -> None:
        """Make a call to Slurm.

        One that fails may take effect all the same, even after it has returned.
        """
        if not self._fails():
            self._clock.after(self._delay_us() // CALL_SPEEDUP, partial(self._answer, asker, call))
            return
        failed = CallResult(call, error="it timed out")
        self._clock.after(self._delay_us(), partial(self._hear, asker, failed))
        if self._random.random() < 0.5:
            self._clock.after(self._delay_us(), partial(self._answer, None, call))

    def _answer(self, asker: SlurmCore | None, call: SlurmCall) -> None:
        self._drive([])
        returned = CallResult(call)
        if isinstance(call, SbatchCall):
            returned = self._sbatch(call)
        elif not isinstance(call, SetNice):
            self._signal(call.name, cancel=isinstance(call, Scancel))
        self._clock.after(self._delay_us() // CALL_SPEEDUP, partial(self._hear, asker, returned))
        self.run()

    def _sbatch(self, call: SbatchCall) -> CallResult:
        if self.backend.starts_to_fail:
            self.backend.starts_to_fail -= 1
            return CallResult(call, error="the node was told to fail this start", refused=True)
        job = SlurmJob(id=next(self._ids), name=call.name, state="PENDING", reason="Priority")
        self._jobs[job.id] = job
        order = self._order_in(call.stem)
        pending_us = order.spec.fake.start_delay_us if order and order.spec.fake else 0
        self._clock.after(pending_us, partial(self._begin, job.id, call))
        return CallResult(call, job.id)

    def _order_in(self, stem: str) -> Start | None:
        saved = self._folders.saved.get(stem)
        return msgspec.json.decode(saved, type=SlurmRecord).order if saved else None

    def _begin(self, job_id: str, call: SbatchCall) -> None:
        job, order = self._jobs.get(job_id), self._order_in(call.stem)
        if job is None or job.state != "PENDING":
            return
        links = self._folders.links.get(call.stem, {})
        if order is None or links.setdefault(call.number, job_id) != job_id:
            self._finish(job_id, "FAILED", CLAIM_LOST)
            return
        self._jobs[job_id] = replace(job, state="RUNNING", reason="")
        self._running[order.allocation] = job_id, call
        fake = replace(order.spec.fake or Fake(), start_delay_us=0)
        order = replace(order, spec=replace(order.spec, fake=fake))
        self._observer.launched(self, order)
        to_fail, self.backend.starts_to_fail = self.backend.starts_to_fail, 0  # For `sbatch`.
        self._drive([Launch(self.join.cluster, order, self.now_us)])
        self.backend.starts_to_fail = to_fail
        self.run()

    def _signal(self, name: str, cancel: bool) -> None:
        for job in list(self._jobs.values()):
            if job.name == name and job.state == "PENDING" and cancel:
                self._finish(job.id, "CANCELLED", 0)
        running = self._running.items()
        self._drive([Terminate(each) for each, (_, call) in running if call.name == name])

    def _drive(self, commands: list[Command]) -> None:
        """Run the batch scripts up to the present.

        They leave their marks if their folders still exist.
        """
        for report in self._run_backend(commands, self.now_us):
            job_id, call = self._running[report.allocation]
            links = self._folders.links.get(call.stem, {})
            links.update((signal.lower(), 1) for signal in report.signals)
            if report.end is None:
                continue
            del self._running[report.allocation]
            self.backend.handle([Forget(report.allocation)], self.now_us)
            if (code := report.end.exit_code) is None:
                self._finish(job_id, "NODE_FAIL", 0)
            else:
                links["exit"] = code
                self._finish(job_id, "FAILED" if code else "COMPLETED", code)

    def _finish(self, job_id: str, state: str, exit_code: int) -> None:
        self._jobs[job_id] = replace(self._jobs[job_id], state=state, exit_code=exit_code)
        self._clock.after(FORGET_AFTER_US, partial(self._forget, job_id))

    def _forget(self, job_id: str) -> None:
        del self._jobs[job_id]
