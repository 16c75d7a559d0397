"""`rota backup`."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json
from rota.cli.support.output import plain, print_json
from rota_events.folder import cluster_folder


def backup(
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FOLDER",
            help="The folder for the backup. It must be new or empty.",
        ),
    ],
    json: Json = False,
    folder: Dir = None,
) -> None:
    """Copy all that the head machine needs: the log, its archives, the keys and other files.

    Run it on the head machine. The cluster may keep running. The backup is a cluster's folder, so
    to restore it, copy it to DIR. It holds the cluster's secrets, and only you can read it.

    \b
    Example:
      rota backup -o /backups/rota-monday
    """
    from rota_services.launch.backup import back_up_head

    head, files = back_up_head(cluster_folder(folder), output.absolute())
    if json:
        sizes = {"records": head.number, "facts": head.seq, "hash": head.hash}
        print_json({"folder": plain(output), **sizes, "files": list(map(plain, files))})
    else:
        print(plain(f"{output}: {len(files):,} files, with a log of {head.seq:,} facts"))
