"""The `rota` command. It imports only the module of the command that was asked for.

Start-up is most of a short command's time. So a module whose options or commands others share
imports what is slow inside the function that needs it.
"""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from itertools import zip_longest
from typing import Annotated

import typer

from rota.cli.support.output import plain
from rota_events.errors import BadInput, RotaError
from rota_events.version import VERSION

OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Imports, files and states make many, and hardly a cycle.

# Each heading of --help is a package here. Under it are its commands, each with the module and the
# function or `typer.Typer` that it runs.
GROUPS = {
    "Jobs": {
        "run": "run:run",
        "submit": "submit:submit",
        "shell": "shell:shell",
        "jobs": "listing:jobs",
        "show": "show:show",
        "usage": "usage:usage",
        "wait": "wait:wait",
        "logs": "logs:logs",
        "cancel": "control:cancel",
        "hold": "control:hold",
        "resume": "control:resume",
        "priority": "control:priority",
        "update": "control:update",
        "retry": "control:retry",
    },
    "Debugging": {
        "why": "why:why",
        "history": "history:history",
        "replay": "replay:replay",
        "check": "check:check",
        "shrink": "shrink:shrink",
        "report": "report:report",
        "web": "web:web",
        "whatif": "whatif:whatif",
        "log": "log:app",
    },
    "Cluster": {
        "up": "up:up",
        "down": "down:down",
        "nodes": "listing:nodes",
        "queues": "listing:queues",
        "doctor": "doctor:doctor",
        "node": "node:app",
        "config": "config:app",
        "cluster": "members:app",
        "backup": "backup:backup",
    },
    "Workers": {
        "scheduler": "scheduler:scheduler",
        "queue-watcher": "queue_watcher:queue_watcher",
        "node-manager": "node_manager:node_manager",
    },
    "Testing": {
        "simulate": "simulate:simulate",
        "explore": "explore:explore",
        "publish": "publish:publish",
        "watch": "watch:watch",
    },
}
COMMANDS = {name: group for group, commands in GROUPS.items() for name in commands}

# What follows a job's program is the job's own, and a priority may be negative.
PARSING = {
    "submit": {"allow_interspersed_args": False},
    "shell": {"allow_interspersed_args": False},
    "priority": {"ignore_unknown_options": True},
}

# These take their log as an argument, where `why`, `history`, `logs` and `log sql` need --log.
LOG_IS_AN_ARGUMENT = ("replay", "check", "shrink", "report", "web", "whatif", "log")


def _print_version(asked: bool) -> None:
    if asked:
        print("rota", VERSION)
        raise typer.Exit


def _before_any_command(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def _with_log_as_argument(words: list[str]) -> list[str]:
    """Turn `--log LOG` into the LOG argument, so that --log works for every command."""
    if not words or words[0] not in LOG_IS_AN_ARGUMENT or words[:2] == ["log", "sql"]:
        return words
    return [
        word.removeprefix("--log=")
        for word, following in zip_longest(words, words[1:])
        if word != "--log" or following is None
    ]


def _commands_needed(words: list[str]) -> list[str]:
    """Return the commands to import. The list of commands and a misspelt name need them all."""
    if words[:1] == ["--version"]:
        return []
    return [word for word in words[:1] if word in COMMANDS] or list(COMMANDS)


def _run(names: list[str]) -> None:
    try:
        build(names)(_with_log_as_argument(sys.argv[1:]), prog_name="rota")
    except SystemExit as leaving:
        # Typer gives a closed pipe status 1, which here would say that a job or a check failed.
        if isinstance(leaving.__context__, BrokenPipeError):
            raise leaving.__context__ from None
        sys.stdout.flush()
        raise


def build(names: list[str]) -> typer.Typer:
    """Return the command line with only the named commands, whose modules it imports."""
    app = typer.Typer(
        help="Rota is a batch scheduler that can prove what it did: it records every decision in a "
        "log, which its commands can explain, check and replay.\n\nTo run a file of jobs with no "
        "server, use `rota run`. To start a cluster on this machine, use `rota up`, and then `rota "
        "submit`. `rota COMMAND --help` describes each command.",
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        # Panels give the list of commands its headings, but leave no room for options' help.
        rich_markup_mode="rich" if len(names) > 1 else None,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.callback()(_before_any_command)
    for name in names:
        group = COMMANDS[name]
        module, attribute = GROUPS[group][name].split(":")
        imported = import_module(f"rota.cli.{group.lower()}.{module}")
        command = getattr(imported, attribute)
        if isinstance(command, typer.Typer):
            for each in command.registered_commands:
                # Left to itself, the list of commands would cut the first sentence short.
                each.short_help = (each.callback.__doc__ or "").partition("\n\n")[0]
            app.add_typer(command, name=name, rich_help_panel=group)
        else:
            kind = getattr(imported, "COMMAND_CLASS", None)
            app.command(name, cls=kind, context_settings=PARSING.get(name), rich_help_panel=group)(
                command
            )
    return app


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Python would pass over every object several times on its way out.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(_commands_needed(sys.argv[1:]))
    except RotaError as error:
        print("rota:", "\n".join(map(plain, str(error).split("\n"))), file=sys.stderr)
        sys.exit(error.exit_status)
    except BrokenPipeError:
        _leave(141)
    except OSError as error:  # Such as a full disk under standard output.
        print("rota:", plain(error), file=sys.stderr)
        _leave(BadInput.exit_status)


def _leave(status: int) -> None:
    """Exit without trying again to flush the output that could not be written."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
