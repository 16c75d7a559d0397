"""`rota config check|apply`."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.asking import ask, print_reply
from rota.cli.options import Dir, Json, Url
from rota.cli.output import plain, print_json, print_note
from rota_events.config import Config
from rota_events.errors import did_you_mean
from rota_events.files.config import read_config
from rota_events.resources import CPU, GPU, MEMORY

app = typer.Typer(help="Check or change the configuration.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="A configuration in YAML or JSON, or -.")]


def _read(file: Path) -> Config:
    """Any name is a valid resource, so a limit on a misspelt one would silently bound nothing."""
    config = read_config(file)
    for name, queue in config.queues.items():
        for resource in sorted(
            {*queue.guaranteed, *queue.max, *queue.user_max} - {CPU, MEMORY, GPU}
        ):
            if hint := did_you_mean(resource.lower(), ("cpu", "memory", "gpu")):
                print_note(f"queue {name}: {resource!r} is taken as a resource of your own{hint}")
    return config


@app.command()
def check(file: File, json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """Validate a configuration as a whole. This needs no cluster."""
    config = _read(file)
    if json:
        print_json(config)
    else:
        print(plain(f"{file} is valid"))


@app.command()
def apply(file: File, json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """Replace the whole configuration. A queue that the file leaves out drains."""
    config = _read(file)
    reply = ask(folder, url, lambda client: client.configure(config))
    print_reply(reply, json, f"{file} is applied")
