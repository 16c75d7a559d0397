"""A scheduler under `--replicas`: a standby until the seat falls silent, then the leader."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path

import structlog
from msgspec import Struct
from msgspec.structs import replace

from rota_events.bus.nats import NatsBus
from rota_events.errors import RotaError
from rota_events.state import State
from rota_events.times import SECOND
from rota_services.monitoring.vitals import VITALS
from rota_services.scheduler.replication import lease as seats
from rota_services.scheduler.replication.follower import Follower, Mark
from rota_services.scheduler.replication.frames import Diverged
from rota_services.scheduler.replication.lease import Seat, Stillness
from rota_services.scheduler.replication.renewer import (
    Deposed,
    Reasons,
    Tenure,
    now_us,
    read_seat,
    seat_for,
    take_seat,
)
from rota_services.scheduler.replication.stream_commit import StreamCommit
from rota_services.scheduler.replication.streams import (
    LOG_STREAM,
    Missing,
    Unavailable,
    log_stream,
    seat_stream,
)
from rota_services.scheduler.server.commit import CommitPoint, FileCommit

log = structlog.get_logger()

FOLLOW_S = 0.15
# A server that has just come to lead a stream may answer before it has applied all of it.
LOSS_PATIENCE_US = 5 * SECOND

Lead = Callable[[CommitPoint, State, bool], Awaitable[None]]
"""The flag says that no other scheduler has led since this one started."""


class Replication(Struct, frozen=True, kw_only=True):
    """With `restore`, the file is right where the stream has lost or forked records."""

    copies: int
    max_bytes: int
    restore: bool = False


async def run_replicated(bus: NatsBus, path: Path, plan: Replication, lead: Lead) -> None:
    """Until cancelled, or until the stream proves untrue."""
    with closing(FileCommit(path)) as file:
        try:
            await _Replica(bus, file, await file.restore(), plan).run(lead)
        except Diverged as error:
            raise RotaError(
                f"stopped, since the stream {LOG_STREAM} does not match {path}: {error}. "
                f"The file is intact, with {file.head.number} records. To restore the stream, "
                "stop every scheduler, and start the one with the most records with "
                "--restore-stream."
            ) from None


class _Replica:
    def __init__(self, bus: NatsBus, file: FileCommit, state: State, plan: Replication) -> None:
        self._bus = bus
        self._file = file
        self._plan = plan
        self._restoring = plan.restore
        self._follower = Follower(bus, file, state)
        self._log, self._seats = log_stream(bus), seat_stream(bus)
        self._mark = Mark(file.log.path)
        self._seat = seat_for(file.log.path, replicated=True)
        self._silence, self._shortfall = Stillness(), Stillness()
        self._reasons = Reasons()
        self._prepared_on: int | None = None
        self._first_look: tuple[int, int] | None = None

    async def run(self, lead: Lead) -> None:
        while True:
            try:
                await self._prepare()
                if sequence := await self._stand_by():
                    await self._lead(sequence, lead)
            except Unavailable as error:
                # The leader could not renew either, and is given the time to.
                self._silence.forget()
                self._shortfall.forget()
                if isinstance(error, Missing):
                    self._prepared_on = None
                self._reasons.say("waiting for JetStream", str(error))
            except Deposed as error:
                VITALS.status = "standby"
                self._reasons.say("no longer leading", str(error))
                # The state may have run ahead of the log.
                self._follower = Follower(self._bus, self._file, await self._file.restore())
            await asyncio.sleep(FOLLOW_S)

    def _mine(self) -> Seat:
        cluster = self._follower.state.snapshot.cluster
        return replace(self._seat, cluster=cluster, number=self._file.head.number)

    def _while_fit(self) -> Seat | None:
        """A leader that is cut off, or whose disk is full, leaves the seat to a standby."""
        return self._mine() if self._bus.connected and not self._file.failing else None

    async def _prepare(self) -> None:
        """Again on each connection, since it may be to another server."""
        if self._prepared_on == (connection := self._bus.connections):
            return
        copies = self._plan.copies
        self._log.require_safe(copies)
        await self._log.ensure(copies, max_bytes=self._plan.max_bytes)
        await self._seats.ensure(copies, max_msgs=1)
        await self._log.copy_submissions(copies)
        self._prepared_on = connection

    async def _stand_by(self) -> int:
        """One look. Gives the seat's sequence if this scheduler took it, or else 0."""
        sequence, held = await read_seat(self._seats)
        silent_us = self._silence.lasted_us(sequence, now_us())
        level = await self._follow()
        mine = self._mine()
        self._first_look = self._first_look or (sequence, mine.number)
        objection = seats.objection(mine, held)
        if level and not objection:
            self._restoring = False
        vacant = silent_us >= seats.silence_before_us(mine, held, brings_history=not level)
        if not level and self._mark and not self._restoring:
            if vacant and not objection and mine != held:
                # The seat then names our last record, so that no standby with fewer goes on.
                await take_seat(self._seats, sequence, held, mine)
            self._suspect_loss()
            return 0
        self._shortfall.forget()
        if vacant and (self._restoring or not objection):
            return sequence + 1 if await take_seat(self._seats, sequence, held, mine) else 0
        VITALS.status = "standby"
        VITALS.problems["seat"] = objection if vacant else ""
        if vacant:
            self._reasons.say("cannot lead", objection)
        elif held:
            self._reasons.say("standing by", f"{held.place} leads", fine=True)
        return 0

    async def _follow(self) -> bool:
        """Whether the stream has all that the file has."""
        try:
            await self._follower.catch_up()
        except Diverged:
            if self._restoring:
                return False
            raise
        return self._follower.reached >= self._file.head.number

    def _suspect_loss(self) -> None:
        reached = self._follower.reached
        if self._shortfall.lasted_us(reached, now_us()) >= LOSS_PATIENCE_US:
            raise Diverged(f"it has lost records {reached + 1} to {self._file.head.number}")

    async def _lead(self, sequence: int, lead: Lead) -> None:
        follower = self._follower
        VITALS.problems["seat"] = ""
        with Tenure(self._bus, sequence, self._while_fit) as tenure:
            await tenure.confirm()
            await self._read_to_the_end()
            commit = StreamCommit(
                self._file, self._log, follower.sequence, tenure, self._plan.max_bytes
            )
            if follower.reached < self._file.head.number:
                if self._mark and not self._restoring:
                    return
                log.info("filling the stream", after=follower.reached, upto=self._file.head.number)
                self._mark.set(False)
                await commit.fill(follower.reached)
            self._mark.set(True)
            self._restoring = False
            at_start = self._first_look == (sequence - 1, self._file.head.number)
            await lead(commit, follower.state, at_start)

    async def _read_to_the_end(self) -> None:
        self._follower.start_again()
        try:
            await self._follower.catch_up()
        except Diverged as error:
            if not self._restoring:
                raise
            log.warning("replacing the stream", reason=str(error))
            self._file.log.rewound = True
            await self._log.delete()
            await self._log.ensure(self._plan.copies, max_bytes=self._plan.max_bytes)
            await self._follower.catch_up()
