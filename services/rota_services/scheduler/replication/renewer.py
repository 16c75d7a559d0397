"""Takes the leader lease, and keeps renewing it.

A thread with a connection of its own does the renewing, so that a long decision does not look like
a crash. Otherwise the successor would meet the same input, and the two would take the lead from
each other for ever.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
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
        return 0, None
    try:
        return message.seq or 0, decode(message.data or b"", _LEASE)
    except BadInput as error:
        raise BadInput(
            f"the stream {stream.name} holds something other than a leader lease ({error}). "
            "Delete the stream, and start the scheduler again."
        ) from None


async def take_lease(
    stream: Stream, sequence: int, held: LeaderLease | None, mine: LeaderLease
) -> bool:
    """Try to replace the lease at `sequence`, and return whether that certainly succeeded.

    It returns only once the earlier holder's lease has run out.
    """
    taken = await stream.append(sequence, encode(mine))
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
        self._error: Exception | None = None
        self._stopped = Event()

    def __enter__(self) -> Self:
        Thread(target=lambda: asyncio.run(self._run()), name="lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    async def confirm(self) -> None:
        """Wait until the lease is known to be valid. Raises LeadershipLost if it has been taken."""
        while self._error or now_us() >= self._until_us:
            if self._error:
                raise self._error
            await asyncio.sleep(POLL_S)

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
            return await self._renew(stream, mine) or await self._read_back(stream, mine)
        except StreamMissing:
            if mine.replicated:
                raise LeadershipLost("the leader lease's stream has been deleted") from None
            with suppress(StreamUnavailable):
                await stream.ensure(1, max_msgs=1)
            return False
        except StreamUnavailable as error:
            # A server whose disk is full turns JetStream off. Nobody can take the lease there,
            # and a scheduler that commits to its own file can still serve exits and cancels.
            return error.answered and not mine.replicated

    async def _renew(self, stream: Stream, mine: LeaderLease) -> bool:
        if not mine.replicated and mine == self._written:
            return False
        if stored := await stream.append(self._sequence, encode(mine)):
            self._sequence, self._written = self._sequence + 1, mine
        return stored

    async def _read_back(self, stream: Stream, mine: LeaderLease) -> bool:
        self._sequence, self._written = await read_lease(stream)
        if self._written is None:
            return False
        if self._written.file != mine.file:
            raise LeadershipLost(f"the scheduler of {self._written.place} has taken the lead")
        return not mine.replicated


class WaitLogger:
    """Logs why a scheduler is waiting, but never the same reason twice in a row."""

    def __init__(self) -> None:
        self._said: tuple[str, str] | None = None

    def log_once(self, event: str, reason: str, *, fine: bool = False) -> None:
        if self._said != (event, reason):
            self._said = (event, reason)
            (log.info if fine else log.warning)(event, reason=reason)
