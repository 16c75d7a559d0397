"""Runs a scheduler with `--replicas`: as a standby until the lease lapses, then as the leader."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import structlog
from msgspec import Struct
from msgspec.structs import replace

from rota_events.bus.nats import NatsBus
from rota_events.errors import RotaError
from rota_events.state import State
from rota_events.times import SECOND
from rota_services.monitoring.monitor import MONITOR
from rota_services.scheduler.replication import lease
from rota_services.scheduler.replication.follower import Follower, ReplicatedMarker
from rota_services.scheduler.replication.frames import StreamDiverged
from rota_services.scheduler.replication.lease import LeaderLease, UnchangedTimer
from rota_services.scheduler.replication.renewer import (
    LeadershipLost,
    LeaseRenewer,
    WaitLogger,
    lease_for,
    now_us,
    read_lease,
    take_lease,
)
from rota_services.scheduler.replication.stream_commit import StreamCommit
from rota_services.scheduler.replication.streams import (
    LOG_STREAM,
    StreamMissing,
    StreamUnavailable,
    lease_stream,
    log_stream,
)
from rota_services.scheduler.server.commit import CommitPoint, FileCommit

log = structlog.get_logger()

FOLLOW_S = 0.15
# A server that has just come to lead a stream may answer before it has applied all of it.
LOSS_PATIENCE_US = 5 * SECOND

LeadFunction = Callable[[CommitPoint, State, bool], Awaitable[None]]
"""Leads until cancelled. The flag says that no other scheduler has led since this one started."""


class ReplicationSettings(Struct, frozen=True, kw_only=True):
    """Says how many copies of the log stream NATS keeps, and how large the stream may grow.

    With `restore`, the file is taken to be right where the stream has lost or forked records.
    """

    copies: int
    max_bytes: int
    restore: bool = False


async def run_replicated(
    bus: NatsBus, path: Path, settings: ReplicationSettings, lead: LeadFunction
) -> None:
    """Stand by and lead in turn, until cancelled or until the stream contradicts the file."""
    async with FileCommit.open(path) as file:
        try:
            await _Replica(bus, file, await file.restore(), settings).run(lead)
        except StreamDiverged as error:
            raise RotaError(
                f"stopped, since the stream {LOG_STREAM} does not match {path}: {error}. "
                f"The file is intact, with {file.head.number} records. To restore the stream, "
                "stop every scheduler, and start the one with the most records with "
                "--restore-stream."
            ) from None


class _Replica:
    def __init__(
        self, bus: NatsBus, file: FileCommit, state: State, settings: ReplicationSettings
    ) -> None:
        self._bus = bus
        self._file = file
        self._settings = settings
        self._restoring = settings.restore
        self._follower = Follower(bus, file, state)
        self._log_stream, self._lease_stream = log_stream(bus), lease_stream(bus)
        self._marker = ReplicatedMarker(file.log.path)
        self._lease = lease_for(file.log.path, replicated=True)
        self._silence, self._shortfall = UnchangedTimer(), UnchangedTimer()
        self._waits = WaitLogger()
        self._prepared_on: int | None = None
        self._first_seen: tuple[int, int] | None = None

    async def run(self, lead: LeadFunction) -> None:
        while True:
            try:
                await self._prepare()
                sequence = await self._stand_by()
                self._waits.end()
                if sequence:
                    await self._lead(sequence, lead)
            except StreamUnavailable as error:
                # The leader could not renew either, and is given time to do so.
                self._silence.reset()
                self._shortfall.reset()
                if isinstance(error, StreamMissing):
                    self._prepared_on = None
                self._waits.for_jetstream("waiting for JetStream", error)
            except LeadershipLost as error:
                MONITOR.status = "standby"
                self._waits.log_once("no longer leading", str(error))
                # The state may have run ahead of the log.
                self._follower = Follower(self._bus, self._file, await self._file.restore())
            await asyncio.sleep(FOLLOW_S)

    def _own_lease(self) -> LeaderLease:
        cluster = self._follower.state.snapshot.cluster
        return replace(self._lease, cluster=cluster, number=self._file.head.number)

    def _lease_if_healthy(self) -> LeaderLease | None:
        """Return the lease to renew.

        It is None while NATS or the disk is failing, so that a standby takes over.
        """
        return self._own_lease() if self._bus.connected and not self._file.failing else None

    async def _prepare(self) -> None:
        """Create or grow the streams once on each connection, which may be to a new server."""
        if self._prepared_on == (connection := self._bus.connections):
            return
        copies = self._settings.copies
        self._log_stream.require_safe(copies)
        await self._log_stream.ensure(copies, max_bytes=self._settings.max_bytes)
        await self._lease_stream.ensure(copies, max_msgs=1)
        await self._log_stream.copy_submissions(copies)
        self._prepared_on = connection

    async def _stand_by(self) -> int:
        """Poll the lease and the log once.

        Return the lease's sequence if this scheduler took it, or else 0.
        """
        sequence, held = await read_lease(self._lease_stream)
        silent_us = self._silence.unchanged_for_us(sequence, now_us())
        in_sync = await self._follow()
        mine = self._own_lease()
        self._first_seen = self._first_seen or (sequence, mine.number)
        objection = lease.objection(mine, held)
        if in_sync and not objection:
            self._restoring = False
        vacant = silent_us >= lease.required_silence_us(mine, held, brings_history=not in_sync)
        if not in_sync and self._marker and not self._restoring:
            if vacant and not objection and mine != held:
                # The lease then names our last record, so that no standby with fewer goes on.
                await take_lease(self._lease_stream, sequence, held, mine)
            self._raise_if_loss_lasts()
            return 0
        self._shortfall.reset()
        if vacant and (self._restoring or not objection):
            return sequence + 1 if await take_lease(self._lease_stream, sequence, held, mine) else 0
        MONITOR.status = "standby"
        MONITOR.problems["seat"] = objection if vacant else ""
        if vacant:
            self._waits.log_once("cannot lead", objection)
        elif held:
            self._waits.log_once("standing by", f"{held.place} leads", fine=True)
        return 0

    async def _follow(self) -> bool:
        """Copy new records, and return whether the stream has all that the file has."""
        try:
            await self._follower.catch_up()
        except StreamDiverged:
            if self._restoring:
                return False
            raise
        return self._follower.reached >= self._file.head.number

    def _raise_if_loss_lasts(self) -> None:
        reached = self._follower.reached
        if self._shortfall.unchanged_for_us(reached, now_us()) >= LOSS_PATIENCE_US:
            raise StreamDiverged(f"it has lost records {reached + 1} to {self._file.head.number}")

    async def _lead(self, sequence: int, lead: LeadFunction) -> None:
        """Bring the file and the stream level with each other, and then lead."""
        follower = self._follower
        MONITOR.problems["seat"] = ""
        with LeaseRenewer(self._bus, sequence, self._lease_if_healthy) as renewer:
            await renewer.confirm()
            await self._read_to_the_end()
            commit = StreamCommit(
                self._file, self._log_stream, follower.sequence, renewer, self._settings.max_bytes
            )
            if follower.reached < self._file.head.number:
                if self._marker and not self._restoring:
                    return
                log.info("filling the stream", after=follower.reached, upto=self._file.head.number)
                self._marker.set(False)
                await commit.fill(follower.reached)
            self._marker.set(True)
            self._restoring = False
            at_start = self._first_seen == (sequence - 1, self._file.head.number)
            await lead(commit, follower.state, at_start)

    async def _read_to_the_end(self) -> None:
        self._follower.start_again()
        try:
            await self._follower.catch_up()
        except StreamDiverged as error:
            if not self._restoring:
                raise
            log.warning("replacing the stream", reason=str(error))
            self._file.log.rewound = True
            await self._log_stream.delete()
            await self._log_stream.ensure(self._settings.copies, max_bytes=self._settings.max_bytes)
            await self._follower.catch_up()
