"""`rota down`."""

from typing import Annotated

import typer

from rota.cli.support.options import Dir
from rota.cli.support.output import print_note


def down(
    folder: Dir = None,
    stop_jobs: Annotated[
        bool,
        typer.Option(
            "--stop-jobs",
            help="Also stop the running jobs, and queue them again. Default: as `rota up` was "
            "told, which is to let them keep running.",
        ),
    ] = False,
) -> None:
    """Stop the cluster that `rota up` runs on this machine, and wait until it has stopped.

    This does what Ctrl-C does in the terminal of `rota up`. The next `rota up` continues with the
    same jobs. It is no error if the cluster is not running.
    """
    from rota_events.folder import cluster_folder
    from rota_services.launch.down import stop_cluster

    stop_cluster(cluster_folder(folder), stop_jobs, print_note)
