"""Takes the leader lease, and keeps renewing it.

A thread with a connection of its own does the renewing, so that a long decision does not look like
a crash. Otherwise the successor would meet the same input, and the two would take the lead from
each other for ever.
"""

import asyncio
import socket
from collections.abc import Callable
from pathlib import Path
from threading import Event, Thread
from typing import Self

import msgspec
import structlog
from msgspec.structs import replace

from rota_events.bus.nats import NatsBus
from rota_events.clocks import uptime_us
from rota_events.errors import BadInput
from rota_events.protocol.wire import decode, encode
from rota_events.times import SECOND
from rota_services.monitoring.monitor import MONITOR
from rota_services.scheduler.replication.lease import (
    LEASE_US,
    RENEW_US,
    LeaderLease,
    wait_after_taking_us,
)
from rota_services.scheduler.replication.streams import (
    Stream,
    StreamMissing,
    StreamUnavailable,
    StreamUnwritable,
    lease_stream,
)

log = structlog.get_logger()

POLL_S = 0.01
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

_LEASE = msgspec.json.Decoder(LeaderLease)

now_us = uptime_us
"""The clock by which the lease is measured."""


class LeadershipLost(Exception):
    """This scheduler has lost the lead, and must send nothing more as the leader."""


def lease_for(path: Path, replicated: bool) -> LeaderLease:
    """Return the lease that names the log at `path`."""
    host, status = socket.gethostname(), path.stat()
    boot = BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""
    return LeaderLease(
        file=f"{host} {boot} {status.st_dev} {status.st_ino}",
        place=f"{host}:{path.resolve()}".encode(errors="backslashreplace").decode(),
        inode=status.st_ino,
        replicated=replicated,
    )


async def read_lease(stream: Stream) -> tuple[int, LeaderLease | None]:
    """Return the lease's sequence in its stream and the lease, or 0 and None if there is none."""
    message = await stream.get()
    if message is None:
        if await stream.has_lost_its_last():
            await _delete_damaged(stream)
        return 0, None
    try:
        return message.seq or 0, decode(message.data or b"", _LEASE)
    except BadInput as error:
        raise BadInput(
            f"the stream {stream.name} holds something other than a leader lease ({error}). "
            "Delete the stream, and start the scheduler again."
        ) from None


async def _delete_damaged(stream: Stream) -> None:
    """Delete a lease stream whose files NATS has lost, and raise StreamMissing.

    No lease could be read or taken there again. A stream with other copies is left to JetStream.
    """
    if (await stream.info()).config.num_replicas == 1:
        log.warning("replacing the leader lease's stream", reason="NATS has lost its files")
        await stream.delete()
        raise StreamMissing(f"{stream.name}: NATS has lost its files", answered=True)


async def _write_lease(stream: Stream, sequence: int, mine: LeaderLease) -> bool:
    stored = await stream.append(sequence, encode(mine))
    if isinstance(stream.append_failure, StreamUnwritable):
        await _delete_damaged(stream)
    return stored


async def take_lease(
    stream: Stream, sequence: int, held: LeaderLease | None, mine: LeaderLease
) -> bool:
    """Try to replace the lease at `sequence`, and return whether that certainly succeeded.

    It returns only once the earlier holder's lease has run out.
    """
    taken = await _write_lease(stream, sequence, mine)
    # Also after an append in doubt: the next read may find the lease ours, and not wait.
    await asyncio.sleep(wait_after_taking_us(mine, held) / SECOND)
    return taken


class LeaseRenewer:
    """Renews a lease that was taken at `sequence`, until its `with` block ends.

    `describe` is called from the thread. It returns what the lease should say, or None while this
    scheduler is unfit to lead.
    """

    def __init__(
        self, bus: NatsBus, sequence: int, describe: Callable[[], LeaderLease | None]
    ) -> None:
        self._connection = bus.connection
        if working := bus.client.connected_url:
            # Waiting for a frozen server would outlast the lease, for each successor in turn.
            self._connection = replace(
                bus.connection, url=f"{working.geturl()},{bus.connection.url}"
            )
        self._sequence = sequence
        self._describe = describe
        self._written: LeaderLease | None = None
        self._until_us = 0
        self._began_us = now_us()
        self._obstacle = ""
        self._error: Exception | None = None
        self._stopped = Event()

    def __enter__(self) -> Self:
        Thread(target=lambda: asyncio.run(self._run()), name="lease", daemon=True).start()
        MONITOR.probes["lease"] = self._problem
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        MONITOR.probes.pop("lease", None)

    async def confirm(self) -> None:
        """Wait until the lease is known to be valid. Raises LeadershipLost if it has been taken."""
        while self._error or now_us() >= self._until_us:
            if self._error:
                raise self._error
            await asyncio.sleep(POLL_S)

    def _problem(self) -> str:
        now, obstacle = now_us(), self._obstacle
        if now < self._until_us:
            return obstacle and f"it leads, but JetStream cannot keep its leader lease: {obstacle}"
        lapsed_us = now - (self._until_us or self._began_us + LEASE_US)
        if lapsed_us < 0:
            return ""
        problem = f"it sends nothing, since its leader lease lapsed {lapsed_us // SECOND} s ago"
        return f"{problem}: {obstacle}" if obstacle else problem

    async def _run(self) -> None:
        renewing = asyncio.create_task(self._keep_renewing())
        while not self._stopped.is_set() and not renewing.done():
            await asyncio.wait([renewing], timeout=RENEW_US / SECOND)

    async def _keep_renewing(self) -> None:
        bus = None
        try:
            bus = await NatsBus.connect(self._connection, wait=True)
            while not self._stopped.is_set():
                began_us = now_us()
                if (mine := self._describe()) and await self._holds(lease_stream(bus), mine):
                    self._until_us = began_us + LEASE_US
                await asyncio.sleep((began_us + RENEW_US - now_us()) / SECOND)
        except Exception as error:  # raised where the scheduler next asks
            self._error = error
        finally:
            if bus:
                await bus.close()

    async def _holds(self, stream: Stream, mine: LeaderLease) -> bool:
        try:
            held = await self._renew_or_restore(stream, mine)
        except StreamUnavailable as error:
            self._obstacle = str(error)
            # A server whose disk is full turns JetStream off. Nobody can take the lease there,
            # and a scheduler that commits to its own file can still serve exits and cancels.
            return error.answered and not mine.replicated
        self._obstacle = "" if held else str(stream.append_failure or "")
        return held

    async def _renew_or_restore(self, stream: Stream, mine: LeaderLease) -> bool:
        try:
            return await self._renew(stream, mine) or await self._read_back(stream, mine)
        except StreamMissing:
            if mine.replicated:
                raise LeadershipLost("the leader lease's stream has been deleted") from None
            await stream.ensure(1, max_msgs=1)
            self._sequence, self._written = 0, None
            return False

    async def _renew(self, stream: Stream, mine: LeaderLease) -> bool:
        if not mine.replicated and mine == self._written:
            return False
        if stored := await _write_lease(stream, self._sequence, mine):
            self._sequence, self._written = self._sequence + 1, mine
        return stored

    async def _read_back(self, stream: Stream, mine: LeaderLease) -> bool:
        self._sequence, self._written = await read_lease(stream)
        if self._written is None:
            if stream.append_failure:
                raise stream.append_failure
            return False
        if self._written.file != mine.file:
            raise LeadershipLost(f"the scheduler of {self._written.place} has taken the lead")
        return not mine.replicated


class WaitLogger:
    """Logs why a scheduler is waiting, but never the same reason twice in a row.

    A wait for JetStream is also a problem of its health, until `end` or the end of a `with` block.
    """

    def __init__(self) -> None:
        self._said: tuple[str, str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        MONITOR.problems.pop("jetstream", None)

    def for_jetstream(self, event: str, reason: object) -> None:
        MONITOR.problems["jetstream"] = f"{event}: {reason}"
        self.log_once(event, str(reason))

    def log_once(self, event: str, reason: str, *, fine: bool = False) -> None:
        if self._said != (event, reason):
            self._said = (event, reason)
            (log.info if fine else log.warning)(event, reason=reason)
