"""Runs a scheduler on NATS, by itself or as one of several that share a log."""

from pathlib import Path

from rota_events.bus.nats import NatsBus
from rota_events.model.config import Config
from rota_events.state import State
from rota_services.scheduler.replication.replicated import ReplicationSettings, run_replicated
from rota_services.scheduler.replication.standalone import run_standalone
from rota_services.scheduler.server.commit import CommitPoint
from rota_services.scheduler.server.fact_feed import FactFeed
from rota_services.scheduler.server.shell import SchedulerShell


async def run_scheduler_worker(
    bus: NatsBus,
    path: Path,
    config: Config | None,
    *,
    replication: ReplicationSettings | None = None,
    take_over: bool = False,
    allow_test_events: bool = False,
) -> None:
    """Run on the log at `path` until cancelled. With no `config`, the log's own is kept."""
    feed = FactFeed(bus)

    async def lead(commit: CommitPoint, state: State, at_start: bool) -> None:
        # A takeover must not undo a later `config apply`.
        shell = SchedulerShell(bus, commit, state, feed.add)
        await shell.lead(config if at_start else None, allow_test_events)

    if replication:
        await run_replicated(bus, path, replication, lead)
    else:
        await run_standalone(bus, path, take_over, lead)
