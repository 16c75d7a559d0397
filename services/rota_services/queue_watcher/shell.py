"""Carries submissions from the work queue to the scheduler, and the replies back."""

import asyncio
from contextlib import suppress

import msgspec
import structlog

from rota_events.bus import Bus, Delivery, Message, NoAnswer, NobodyListening
from rota_events.clocks import steady_us
from rota_events.errors import BadInput
from rota_events.inputs import Reject
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply, note_ignored
from rota_events.protocol.queries import ViewPools
from rota_events.protocol.wire import decode, encode
from rota_events.times import SECOND
from rota_services.monitoring.monitor import watch_queue
from rota_services.queue_watcher.core import (
    MAX_BATCH_BYTES,
    QueueWatcher,
    SubmissionBatch,
    read_submission,
)
from rota_services.queue_watcher.slurm import SlurmWatcher

log = structlog.get_logger()

BACKLOG_PAUSE_S = 0.5
PROBE_S = 1.0
IDLE_ANSWERS = 3

_REPLIES = msgspec.json.Decoder(list[Reply])


async def run_queue_watcher(bus: Bus, slurm_period_s: float | None = None) -> None:
    """Run a queue-watcher until cancelled. Given a period, it also polls Slurm."""
    shell = _WatcherShell(bus)
    watch_queue(bus, lambda: shell.pending)
    log.info("watching")
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(bus.consume(shell.take))
        tasks.create_task(shell.forward())
        if slurm_period_s is not None:
            tasks.create_task(SlurmWatcher(bus, slurm_period_s).run())


class _WatcherShell:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._core = QueueWatcher()
        self._submitters: dict[int, tuple[Message, list[str]]] = {}
        """Who is to be answered about each position, and which field of theirs was ignored."""
        self._taken = asyncio.Event()
        self._more_behind = False

    @property
    def pending(self) -> int:
        return len(self._submitters)

    def take(self, delivery: Delivery) -> None:
        position, (subject, data, reply), problem, self._more_behind = delivery
        unknown: list[str] = []
        try:
            submission = read_submission(subject, data, problem, reply, unknown.append)
        except Exception as error:  # it would come back after every restart, and block the rest
            log.exception("cannot read a submission", subject=subject)
            submission = Reject(input="job.submit", reason=f"internal error: {error!r}")
        for each in unknown:
            log.warning("a field was ignored", subject=subject, reason=each)
        subject = subject.removesuffix(subjects.AS_ADMIN)
        # A plain inbox in a header would lead into this worker's account, and not the sender's.
        reply = reply if subjects.is_own_inbox(subject, reply) else ""
        self._submitters[position] = Message(subject, b"", reply), unknown
        self._core.take(position, submission, len(data))
        self._taken.set()

    async def _take_the_backlog(self) -> None:
        """Wait for what the work queue held at the start, since it may end in a withdrawal."""
        await self._taken.wait()
        with suppress(TimeoutError):
            while self._more_behind:
                self._taken.clear()
                await asyncio.wait_for(self._taken.wait(), BACKLOG_PAUSE_S)

    async def forward(self) -> None:
        await self._take_the_backlog()
        while True:
            if batch := self._core.due(steady_us()):
                await self._send(batch)
            elif self._core.next_deadline_us() is None:
                self._taken.clear()
                await self._taken.wait()
            else:
                await asyncio.sleep(self._seconds_left())

    def _seconds_left(self) -> float:
        return max(0, (self._core.next_deadline_us() or 0) - steady_us()) / SECOND

    async def _request(self, data: bytes) -> bytes:
        """Send a batch, and return the answer. Raises NobodyListening if the batch was lost.

        A large one is given minutes, for all of which a scheduler that died on it would hold up
        the submissions behind it.
        """
        asking = self._bus.request(subjects.intake(self._bus.user), data, self._seconds_left())
        if len(data) <= MAX_BATCH_BYTES:
            return await asking
        answer, idle = asyncio.create_task(asking), asyncio.create_task(self._until_idle())
        try:
            await asyncio.wait([answer, idle], return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
            raise NobodyListening("the scheduler does not have the batch")
        finally:
            answer.cancel()
            idle.cancel()

    async def _until_idle(self) -> None:
        """Return once the scheduler has answered several queries in a row.

        A query follows the batch, and is answered only between decisions. So a scheduler that had
        the batch would have answered that first.
        """
        query, answered = encode(ViewPools()), 0
        while answered < IDLE_ANSWERS:
            await asyncio.sleep(PROBE_S)
            try:
                await self._bus.request(subjects.query(self._bus.user), query, PROBE_S)
                answered += 1
            except NoAnswer:
                answered = 0

    async def _send(self, batch: SubmissionBatch) -> None:
        try:
            replies = decode(await self._request(encode(batch.inputs)), _REPLIES)
        except NobodyListening:
            self._core.nobody_listened(steady_us())
            return
        except (NoAnswer, BadInput) as error:
            log.warning(
                "the scheduler did not answer a batch of submissions",
                size=len(batch.inputs),
                reason=str(error),
            )
            return
        for position, reply in self._core.answered(batch.number, replies):
            submitter, unknown = self._submitters.pop(position)
            self._bus.answer(submitter, encode(note_ignored(reply, unknown)))
            self._bus.settle(position)
