"""The `rota` command. It imports only the module of the command that was asked for."""

import os
import sys
from importlib import import_module

import typer

from rota_events.errors import RotaError

# A command's name, and the function or `typer.Typer` in this package that it runs.
COMMANDS = {
    "run": "run:run",
    "up": "up:up",
    "scheduler": "workers:scheduler",
    "queue-watcher": "workers:queue_watcher",
    "node-manager": "node_manager:node_manager",
    "submit": "submit:submit",
}


def build(names: list[str]) -> typer.Typer:
    app = typer.Typer(
        help="A batch scheduler that can prove what it did.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for name in names:
        module, attribute = COMMANDS[name].split(":")
        command = getattr(import_module(f"rota.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    asked = [word for word in sys.argv[1:2] if word in COMMANDS]
    try:
        build(asked or list(COMMANDS))(prog_name="rota")
    except RotaError as error:
        print(f"rota: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
