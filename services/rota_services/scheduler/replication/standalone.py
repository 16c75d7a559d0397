"""A scheduler without `--replicas`. Its file is the commit point, and the seat is that file's.

The seat never falls vacant: a silent holder may only be frozen, and has records that no other
log has. So another log gets it only when a person says so.
"""

import asyncio
from contextlib import closing, suppress
from pathlib import Path

import structlog
from msgspec.structs import replace

from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput, RotaError
from rota_services.scheduler.replication.follower import Follower, Mark
from rota_services.scheduler.replication.frames import Diverged
from rota_services.scheduler.replication.lease import Seat, objection
from rota_services.scheduler.replication.renewer import (
    Deposed,
    Reasons,
    Tenure,
    read_seat,
    seat_for,
    take_seat,
)
from rota_services.scheduler.replication.replicated import FOLLOW_S, Lead
from rota_services.scheduler.replication.streams import Missing, Unavailable, seat_stream
from rota_services.scheduler.server.commit import FileCommit

log = structlog.get_logger()


class _SeatedFile(FileCommit):
    tenure: Tenure

    async def confirm(self) -> None:
        await self.tenure.confirm()


async def run_alone(bus: NatsBus, path: Path, take_over: bool, lead: Lead) -> None:
    """Until cancelled, or until another log is told to `take_over`."""
    with closing(_SeatedFile(path)) as file:
        state, seat, mark = await file.restore(), seat_for(path, replicated=False), Mark(path)

        def mine() -> Seat:
            return replace(seat, cluster=state.snapshot.cluster)

        if mark and not take_over:
            raise _refusal(f"{path} is one copy of a log that is kept with --replicas")
        sequence, held = await _take_seat(bus, mine(), take_over)
        if mark or (held and held.replicated):
            await _leave_the_stream(Follower(bus, file, state))
            mark.set(False)
        elif held and held.inode != seat.inode:
            file.log.rewound = True
        with Tenure(bus, sequence, mine) as file.tenure:
            try:
                await lead(file, state, True)
            except Deposed as error:
                raise RotaError(f"stopped, since {error}") from None


def _refusal(reason: str) -> BadInput:
    return BadInput(
        f"will not lead: {reason}. For a standby, give every scheduler --replicas. "
        "To make this log the cluster's only one, stop the other schedulers and start this one "
        "once with --take-over (or ROTA_TAKE_OVER=1)."
    )


async def _take_seat(bus: NatsBus, mine: Seat, take_over: bool) -> tuple[int, Seat | None]:
    """The seat's new sequence, and who held it."""
    stream, reasons = seat_stream(bus), Reasons()
    while True:
        try:
            await stream.ensure(1, max_msgs=1)
            sequence, held = await read_seat(stream)
            if reason := objection(mine, held):
                if not take_over:
                    raise _refusal(reason)
                log.warning("taking over", despite=reason)
            if await take_seat(stream, sequence, held, mine):
                return sequence + 1, held
        except Unavailable as error:
            reasons.say("waiting for JetStream", str(error))
        await asyncio.sleep(FOLLOW_S)


async def _leave_the_stream(follower: Follower) -> None:
    """Take from it what this copy lacks."""
    reasons = Reasons()
    while True:
        try:
            with suppress(Missing):
                await follower.catch_up()
            return
        except Diverged as error:
            log.warning("ignoring the log's stream", reason=str(error))
            return
        except Unavailable as error:
            reasons.say("waiting for JetStream", str(error))
            await asyncio.sleep(FOLLOW_S)
