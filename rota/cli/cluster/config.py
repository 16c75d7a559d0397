"""`rota config check|apply`."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url, read_and_warn
from rota.cli.support.output import plain, print_json
from rota.cli.support.requests import ask, print_reply

app = typer.Typer(
    help="Check or apply a configuration of queues, limits, policy and pools.", no_args_is_help=True
)

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="The configuration file, in YAML or JSON, or - for standard input."
    ),
]


@app.command()
def check(file: File, json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """Check that a configuration file is valid, without applying it.

    This needs no running cluster.
    """
    config = read_and_warn(file)
    if json:
        print_json(config)
    else:
        print(plain(f"{file} is valid"))


@app.command()
def apply(file: File, json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """Replace the cluster's whole configuration with the one in a file.

    A queue that the file leaves out takes no new jobs, and goes away when its jobs have finished.

    \b
    Example:
      rota config apply cluster.yaml
    """
    config = read_and_warn(file)
    reply = ask(folder, url, lambda client: client.configure(config))
    print_reply(reply, json, f"{file} is applied")
