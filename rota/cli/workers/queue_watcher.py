"""`rota queue-watcher`."""

from functools import partial
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Listen, Url


def queue_watcher(
    folder: Dir = None,
    url: Url = None,
    slurm: Annotated[
        bool,
        typer.Option(
            "--slurm",
            envvar="ROTA_SLURM",
            help="Follow the jobs of nodes that have --backend slurm, by running squeue regularly.",
        ),
    ] = False,
    slurm_poll: Annotated[
        float,
        typer.Option(
            envvar="ROTA_SLURM_POLL",
            help="With --slurm: how many seconds pass between two runs of squeue.",
            metavar="SECONDS",
        ),
    ] = 5,
    listen: Listen = None,
) -> None:
    """Run a queue-watcher, which passes stored submissions to the scheduler.

    It also creates and destroys the nodes of pools, and can follow jobs on Slurm. `rota up` starts
    one for you. If the NATS server is not up yet, the queue-watcher waits for it.
    """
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
