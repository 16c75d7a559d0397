"""`rota up`."""

from typing import Annotated

import typer

from rota.cli.support.options import AllowTestEvents, ConfigFile, Dir, read_and_warn
from rota.cli.support.output import print_note_if_able

MAX_NODES = 256


def up(
    folder: Dir = None,
    cpu: Annotated[
        str | None,
        typer.Option(envvar="ROTA_CPU", metavar="N", help="Cores of each node. Default: all."),
    ] = None,
    nodes: Annotated[
        int,
        typer.Option(
            envvar="ROTA_UP_NODES",
            metavar="K",
            min=0,
            max=MAX_NODES,
            help="How many node-managers to start.",
        ),
    ] = 1,
    config: ConfigFile = None,
    allow_test_events: AllowTestEvents = False,
    stop_jobs: Annotated[
        bool,
        typer.Option(
            "--stop-jobs",
            envvar="ROTA_STOP_JOBS",
            help="On stopping, stop running jobs and queue them again. Otherwise they go on.",
        ),
    ] = False,
    slurm: Annotated[
        bool, typer.Option("--slurm", envvar="ROTA_SLURM", help="Run the jobs on Slurm.")
    ] = False,
) -> None:
    """Run a cluster on this machine, in the foreground, until Ctrl-C."""
    import asyncio

    from rota_events.files.units import parse_amount
    from rota_events.folder import cluster_folder
    from rota_services import logs
    from rota_services.launch.up import UpOptions, run_cluster

    if cpu is not None:
        parse_amount("cpu", cpu)
    node_options = [] if cpu is None else ["--cpu", cpu]
    plan = UpOptions(
        folder=cluster_folder(folder),
        nodes=nodes,
        node_options=[*node_options, "--backend", "slurm"] if slurm else node_options,
        watcher_options=["--slurm"] if slurm else [],
        config=read_and_warn(config) if config else None,
        allow_test_events=allow_test_events,
        stop_jobs=stop_jobs,
    )
    logs.set_up("up")
    asyncio.run(run_cluster(plan, lambda: print("rota: ready", flush=True), print_note_if_able))
