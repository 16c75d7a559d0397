"""`rota scheduler`."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import AllowTestEvents, ConfigFile, Dir, Listen, Url, read_and_warn
from rota.cli.support.policies import LoadPolicy, load_policies

Replicas = Annotated[
    int | None,
    typer.Option(
        envvar="ROTA_REPLICAS",
        metavar="N",
        min=1,
        max=5,
        help="Turn on failover: store each record in NATS JetStream, in N copies, so that other "
        "schedulers can stand by. N is not the number of schedulers, and needs at least N NATS "
        "servers. Default: no failover.",
    ),
]
StreamSize = Annotated[
    str,
    typer.Option(
        envvar="ROTA_STREAM_SIZE",
        help="With --replicas: how much of the end of the log JetStream keeps.",
        metavar="SIZE",
    ),
]
RestoreStream = Annotated[
    bool,
    typer.Option(
        "--restore-stream",
        envvar="ROTA_RESTORE_STREAM",
        help="With --replicas: repair JetStream's copy of the log from this scheduler's file, if "
        "that copy has lost records or differs. Give it for one start only.",
    ),
]
TakeOver = Annotated[
    bool,
    typer.Option(
        "--take-over",
        envvar="ROTA_TAKE_OVER",
        help="Without --replicas: become the scheduler of this NATS server even though a scheduler "
        "with another log has used it.",
    ),
]

LEAST_STREAM_BYTES = 1 << 20


def scheduler(
    folder: Dir = None,
    url: Url = None,
    config: ConfigFile = None,
    load_policy: LoadPolicy = None,
    policies_beside: Annotated[Path | None, typer.Option(hidden=True, metavar="FILE")] = None,
    allow_test_events: AllowTestEvents = False,
    replicas: Replicas = None,
    stream_size: StreamSize = "1Gi",
    restore_stream: RestoreStream = False,
    take_over: TakeOver = False,
    listen: Listen = None,
) -> None:
    """Run the scheduler, which makes every decision and records it in DIR/log.db.

    `rota up` starts one for you. Use this command to run it as a service of its own. If the NATS
    server is not up yet, the scheduler waits for it.
    """
    from rota_events.bus.nats import NatsBus
    from rota_events.errors import BadInput
    from rota_events.files.units import parse_amount
    from rota_events.folder import LOG_FILE, cluster_folder
    from rota_services.launch.worker import run_worker
    from rota_services.scheduler.replication.replicated import ReplicationSettings
    from rota_services.scheduler.worker import run_scheduler_worker

    if restore_stream and not replicas:
        raise BadInput("--restore-stream needs --replicas")
    if take_over and replicas:
        raise BadInput(
            "--take-over is for a scheduler without --replicas: leave it out, because a standby "
            "takes over by itself"
        )
    if (max_bytes := parse_amount("memory", stream_size)[1]) < LEAST_STREAM_BYTES:
        raise BadInput("--stream-size must be at least 1Mi")
    chosen = read_and_warn(config) if config else None
    load_policies(load_policy, chosen, config or policies_beside)
    path = cluster_folder(folder) / LOG_FILE
    plan = ReplicationSettings(copies=replicas or 1, max_bytes=max_bytes, restore=restore_stream)

    async def work(bus: NatsBus) -> None:
        await run_scheduler_worker(
            bus,
            path,
            chosen,
            replication=plan if replicas else None,
            take_over=take_over,
            allow_test_events=allow_test_events,
        )

    run_worker("scheduler", folder, url, work, listen=listen)
