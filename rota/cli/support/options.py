"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota.cli.support.output import print_note

if TYPE_CHECKING:
    from rota_events.model.config import Config

Dir = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        envvar="ROTA_DIR",
        metavar="DIR",
        help="The cluster's folder, which holds its log and its address. Default: "
        "~/.local/state/rota.",
    ),
]
Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        envvar="ROTA_URL",
        metavar="URL",
        help="The address of the cluster's NATS server, such as nats://head:4222. It takes "
        "precedence over the address in --dir.",
    ),
]
Listen = Annotated[
    str | None,
    typer.Option(
        "--listen",
        envvar="ROTA_LISTEN",
        metavar="[HOST:]PORT",
        help="The address at which to serve /healthz and /metrics over HTTP, or `off` to serve "
        "neither. Default: a free port on loopback.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="ROTA_CONFIG",
        metavar="FILE",
        help="A configuration file (queues, limits, policy and pools) to apply at the start. "
        "Default: keep the configuration that the log already has.",
    ),
]


AllowTestEvents = Annotated[
    bool,
    typer.Option(
        "--allow-test-events",
        envvar="ROTA_ALLOW_TEST_EVENTS",
        help="Accept the fake nodes and jobs that `rota publish` sends.",
    ),
]


RuleFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--rules", metavar="FILE", help="A Python file with more rules to check. May be repeated."
    ),
]


def read_and_warn(file: Path) -> "Config":
    """Read a configuration file, and print a warning about each likely mistake in it."""
    from rota_events.files.config import read_config  # YAML is slow to import
    from rota_events.model.validation import config_warnings

    config = read_config(file)
    for warning in config_warnings(config):
        print_note(warning)
    return config
