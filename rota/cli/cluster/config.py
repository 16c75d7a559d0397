"""`rota config check|apply`."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url, read_and_warn
from rota.cli.support.output import plain, print_json
from rota.cli.support.requests import ask, print_reply

app = typer.Typer(help="Check or change the configuration.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="A configuration in YAML or JSON, or -.")]


@app.command()
def check(file: File, json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """Validate a configuration as a whole. This needs no cluster."""
    config = read_and_warn(file)
    if json:
        print_json(config)
    else:
        print(plain(f"{file} is valid"))


@app.command()
def apply(file: File, json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """Replace the whole configuration. A queue that the file leaves out drains."""
    config = read_and_warn(file)
    reply = ask(folder, url, lambda client: client.configure(config))
    print_reply(reply, json, f"{file} is applied")
