"""`rota config check|apply|show|import`."""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from rota.cli.support.options import Dir, Json, Url, read_and_warn
from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.requests import ask, print_reply

app = typer.Typer(
    help="Check, apply, show or import a configuration of queues, limits, policy and pools.",
    no_args_is_help=True,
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


@app.command()
def show(json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """Print the configuration that is in force, as a file that `rota config apply` takes.

    The cluster's settings are all listed, even those that have their defaults.

    \b
    Example:
      rota config show > cluster.yaml
    """
    config = ask(folder, url, lambda client: client.config())
    if json:
        print_json(asdict(config))
    else:
        from rota_replay.scenario.writer import write_config

        print(write_config(config), end="")


@app.command("import")
def import_(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="YuniKorn's queues.yaml, or the ConfigMap that holds it, or - for standard input.",
        ),
    ],
    json: Json = False,
) -> None:
    """Print YuniKorn's queues.yaml as a configuration of Rota's.

    Each setting that Rota lacks, or that means something else here, is named on standard error.

    \b
    Example:
      rota config import queues.yaml > cluster.yaml
    """
    from rota_events.files.document import read_document
    from rota_replay.importers.yunikorn.config import checked_for_rota, import_config
    from rota_replay.scenario.writer import write_config

    document = read_document(file)
    config, remarks, _ = checked_for_rota(import_config(document), document.source)
    if json:
        print_json({"config": config, "remarks": [each._asdict() for each in remarks]})
        return
    for line, setting, text in remarks:
        print_note(f"{document.source}:{line}: {setting} {text}")
    print(write_config(config), end="")
