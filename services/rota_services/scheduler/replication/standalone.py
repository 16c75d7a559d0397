"""Runs a scheduler without `--replicas`, whose own file is the commit point.

The leader lease belongs to that file and never lapses, because a silent holder may only be frozen,
and has records that no other log has. Another log gets the lease only when a person passes
`--take-over`.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

import structlog
from msgspec.structs import replace

from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput, RotaError
from rota_services.scheduler.replication.follower import Follower, ReplicatedMarker
from rota_services.scheduler.replication.frames import StreamDiverged
from rota_services.scheduler.replication.lease import LeaderLease, objection
from rota_services.scheduler.replication.renewer import (
    LeadershipLost,
    LeaseRenewer,
    WaitLogger,
    lease_for,
    read_lease,
    take_lease,
)
from rota_services.scheduler.replication.replicated import FOLLOW_S, LeadFunction
from rota_services.scheduler.replication.streams import (
    StreamMissing,
    StreamUnavailable,
    lease_stream,
)
from rota_services.scheduler.server.commit import FileCommit

log = structlog.get_logger()


class _LeasedFileCommit(FileCommit):
    """Commits to the file, and lets the scheduler send only while it has the leader lease."""

    renewer: LeaseRenewer

    async def confirm(self) -> None:
        await self.renewer.confirm()


async def run_standalone(bus: NatsBus, path: Path, take_over: bool, lead: LeadFunction) -> None:
    """Lead until cancelled, or until another scheduler takes over."""
    async with _LeasedFileCommit.open(path) as file:
        state, lease, marker = (
            await file.restore(),
            lease_for(path, replicated=False),
            ReplicatedMarker(path),
        )

        def mine() -> LeaderLease:
            return replace(lease, cluster=state.snapshot.cluster)

        if marker and not take_over:
            raise _refusal(f"{path} is one copy of a log that is kept with --replicas")
        sequence, held = await _acquire_lease(bus, mine(), take_over)
        if marker or (held and held.replicated):
            await _copy_rest_of_stream(Follower(bus, file, state))
            marker.set(False)
        elif held and held.inode != lease.inode:
            file.log.rewound = True
        with LeaseRenewer(bus, sequence, mine) as file.renewer:
            try:
                await lead(file, state, True)
            except LeadershipLost as error:
                raise RotaError(f"stopped, since {error}") from None


def _refusal(reason: str) -> BadInput:
    return BadInput(
        f"will not lead: {reason}. For a standby, give every scheduler --replicas. "
        "To make this log the cluster's only one, stop the other schedulers and start this one "
        "once with --take-over (or ROTA_TAKE_OVER=1)."
    )


async def _acquire_lease(
    bus: NatsBus, mine: LeaderLease, take_over: bool
) -> tuple[int, LeaderLease | None]:
    """Take the lease, and return its new sequence and what it said before."""
    stream, waits = lease_stream(bus), WaitLogger()
    while True:
        try:
            await stream.ensure(1, max_msgs=1)
            sequence, held = await read_lease(stream)
            if reason := objection(mine, held):
                if not take_over:
                    raise _refusal(reason)
                log.warning("taking over", despite=reason)
            if await take_lease(stream, sequence, held, mine):
                waits.end()
                return sequence + 1, held
            if stream.append_failure:
                raise stream.append_failure
        except StreamUnavailable as error:
            waits.for_jetstream("waiting for JetStream", error)
        await asyncio.sleep(FOLLOW_S)


async def _copy_rest_of_stream(follower: Follower) -> None:
    """Copy the records that the log stream has and this file lacks, if there are any."""
    with WaitLogger() as waits:
        while True:
            try:
                with suppress(StreamMissing):
                    await follower.catch_up()
                return
            except StreamDiverged as error:
                log.warning("ignoring the log's stream", reason=str(error))
                return
            except StreamUnavailable as error:
                waits.for_jetstream("waiting for JetStream", error)
                await asyncio.sleep(FOLLOW_S)
