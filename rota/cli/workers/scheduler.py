"""`rota scheduler` and `rota queue-watcher`. Each waits for a NATS server that is not up yet."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Listen, Url

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="ROTA_CONFIG",
        metavar="FILE",
        help="A configuration to apply at the start. Without it, the log's stands.",
    ),
]
AllowTestEvents = Annotated[
    bool,
    typer.Option(
        "--allow-test-events",
        envvar="ROTA_ALLOW_TEST_EVENTS",
        help="Take the fake nodes and jobs of `rota publish`.",
    ),
]
Replicas = Annotated[
    int | None,
    typer.Option(
        envvar="ROTA_REPLICAS",
        metavar="N",
        min=1,
        max=5,
        help="Commit through JetStream, in this many copies. Other schedulers may then stand by.",
    ),
]
StreamSize = Annotated[
    str,
    typer.Option(envvar="ROTA_STREAM_SIZE", help="With --replicas: how much the stream keeps."),
]
RestoreStream = Annotated[
    bool,
    typer.Option(
        "--restore-stream",
        envvar="ROTA_RESTORE_STREAM",
        help="With --replicas: rebuild from this log a stream that has lost or forked records.",
    ),
]
TakeOver = Annotated[
    bool,
    typer.Option(
        "--take-over",
        envvar="ROTA_TAKE_OVER",
        help="Without --replicas: lead though another log has led on this NATS.",
    ),
]

LEAST_STREAM_BYTES = 1 << 20


def scheduler(
    folder: Dir = None,
    url: Url = None,
    config: ConfigFile = None,
    allow_test_events: AllowTestEvents = False,
    replicas: Replicas = None,
    stream_size: StreamSize = "1Gi",
    restore_stream: RestoreStream = False,
    take_over: TakeOver = False,
    listen: Listen = None,
) -> None:
    """Run the scheduler, which makes every decision and writes DIR/log.db."""
    from rota.cli.support.config_file import read_and_warn
    from rota_events.bus.nats import NatsBus
    from rota_events.errors import BadInput
    from rota_events.files.units import parse_amount
    from rota_events.folder import LOG_FILE, cluster_folder
    from rota_events.state import State
    from rota_services.launch.worker import run_worker
    from rota_services.scheduler.replication.replicated import Replication, run_replicated
    from rota_services.scheduler.replication.standalone import run_alone
    from rota_services.scheduler.server.commit import CommitPoint
    from rota_services.scheduler.server.shell import Leader

    if restore_stream and not replicas:
        raise BadInput("--restore-stream needs --replicas")
    if take_over and replicas:
        raise BadInput("--take-over is for a scheduler without --replicas: a standby needs none")
    if (max_bytes := parse_amount("memory", stream_size)[1]) < LEAST_STREAM_BYTES:
        raise BadInput("--stream-size is at least 1Mi")
    chosen = read_and_warn(config) if config else None
    path = cluster_folder(folder) / LOG_FILE

    async def work(bus: NatsBus) -> None:
        async def lead(commit: CommitPoint, state: State, at_start: bool) -> None:
            # A takeover must not undo a later `config apply`.
            await Leader(bus, commit, state).lead(chosen if at_start else None, allow_test_events)

        if replicas:
            plan = Replication(copies=replicas, max_bytes=max_bytes, restore=restore_stream)
            await run_replicated(bus, path, plan, lead)
        else:
            await run_alone(bus, path, take_over, lead)

    run_worker("scheduler", folder, url, work, listen=listen)


def queue_watcher(
    folder: Dir = None,
    url: Url = None,
    slurm: Annotated[
        bool, typer.Option("--slurm", envvar="ROTA_SLURM", help="Poll squeue for Slurm nodes.")
    ] = False,
    slurm_poll: Annotated[
        float, typer.Option(envvar="ROTA_SLURM_POLL", help="Seconds between those polls.")
    ] = 5,
    listen: Listen = None,
) -> None:
    """Run a queue-watcher, which hands submissions to the scheduler and makes pools' nodes."""
    from rota_events.bus.nats import NatsBus
    from rota_events.folder import cluster_folder
    from rota_services.launch.worker import run_worker
    from rota_services.providers.host import ProviderHost
    from rota_services.queue_watcher.shell import run_queue_watcher
    from rota_services.queue_watcher.slurm import check_polling

    watch = partial(run_queue_watcher, slurm_period_s=check_polling(slurm_poll) if slurm else None)

    async def work(bus: NatsBus) -> None:
        await ProviderHost(bus, cluster_folder(folder)).beside(watch(bus))

    run_worker("queue-watcher", folder, url, work, listen=listen)
