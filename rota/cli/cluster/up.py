"""`rota up`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import AllowTestEvents, ConfigFile, Dir, read_and_warn
from rota.cli.support.output import print_note_if_able
from rota.cli.support.policies import LoadPolicy, load_policies

MAX_NODES = 256


def up(
    folder: Dir = None,
    cpu: Annotated[
        str | None,
        typer.Option(
            envvar="ROTA_CPU",
            metavar="N",
            help="How many cores each node offers. Default: all that this machine has.",
        ),
    ] = None,
    nodes: Annotated[
        int,
        typer.Option(
            envvar="ROTA_UP_NODES",
            metavar="K",
            min=0,
            max=MAX_NODES,
            help="How many nodes to run on this machine. They are named local-1, local-2 and so "
            "on. Give 0 if only other machines should run jobs.",
        ),
    ] = 1,
    config: ConfigFile = None,
    load_policy: LoadPolicy = None,
    allow_test_events: AllowTestEvents = False,
    stop_jobs: Annotated[
        bool,
        typer.Option(
            "--stop-jobs",
            envvar="ROTA_STOP_JOBS",
            help="When the cluster stops, stop the running jobs and queue them again. Default: "
            "they keep running.",
        ),
    ] = False,
    slurm: Annotated[
        bool,
        typer.Option(
            "--slurm",
            envvar="ROTA_SLURM",
            help="Hand the jobs to Slurm with sbatch, in place of running them on this machine.",
        ),
    ] = False,
) -> None:
    """Start a whole cluster on this machine, and run it in the foreground until Ctrl-C.

    This starts a NATS message server, the scheduler, a queue-watcher and the node-managers, and
    prints "rota: ready" once they are up. The cluster's log is kept in DIR, so the next `rota up`
    continues with the same jobs. `rota down` stops it from another terminal.

    \b
    Example:
      rota up --cpu 4 --config cluster.yaml
    """
    import asyncio

    from rota_events.files.units import parse_amount
    from rota_events.folder import cluster_folder
    from rota_services import logs
    from rota_services.launch.up import UpOptions, run_cluster

    if cpu is not None:
        parse_amount("cpu", cpu)
    if not nodes and slurm:
        print_note_if_able(
            "with --nodes 0 there is no Slurm node, and --slurm only polls squeue for a "
            "`rota node-manager --backend slurm` of your own. To hand jobs to Slurm from here, "
            "leave --nodes out."
        )
    if not nodes and cpu is not None:
        print_note_if_able("with --nodes 0 there is no node here, so --cpu has no effect")
    node_options = [] if cpu is None else ["--cpu", cpu]
    chosen = read_and_warn(config) if config else None
    to_load = [f"--load-policy={name}" for name in load_policies(load_policy, chosen, config)]
    if to_load and config:
        to_load.append(f"--policies-beside={config.absolute()}")
    plan = UpOptions(
        folder=cluster_folder(folder),
        nodes=nodes,
        node_options=[*node_options, "--backend", "slurm"] if slurm else node_options,
        watcher_options=["--slurm"] if slurm else [],
        scheduler_options=to_load,
        config=chosen,
        allow_test_events=allow_test_events,
        stop_jobs=stop_jobs,
    )
    logs.set_up("up")
    asyncio.run(run_cluster(plan, lambda: _say_ready(folder), print_note_if_able))


def _say_ready(folder: Path | None) -> None:
    print("rota: ready", flush=True)
    if sys.stderr.isatty():
        where = f" --dir {shlex.quote(str(folder.absolute()))}" if folder else ""
        print_note_if_able(
            f"in another terminal, try `rota submit{where} --follow -- echo hello`. "
            "Ctrl-C stops the cluster."
        )
