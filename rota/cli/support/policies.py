"""The options by which the person who types a command lets it load a policy's code."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rota_events.model.config import Config
    from rota_replay.scenario.model import Scenario

LoadPolicy = Annotated[
    list[str] | None,
    typer.Option(
        "--load-policy",
        envvar="ROTA_LOAD_POLICY",
        metavar="MODULE:NAME",
        help="Import this policy of your own, so that a configuration may name it. One that the "
        "file of --config names is imported anyway. May be repeated.",
    ),
]
LoadRecordedPolicy = Annotated[
    list[str] | None,
    typer.Option(
        "--load-policy",
        metavar="MODULE:NAME",
        help="Import this policy of your own, which the log names. A log cannot make Rota import "
        "code by itself. May be repeated.",
    ),
]
UsePolicy = Annotated[
    str | None,
    typer.Option(
        "--policy",
        metavar="NAME",
        help="Use this policy, whichever the configuration names: one of Rota's, or MODULE:NAME "
        "for your own.",
    ),
]


def load_policies(
    names: Iterable[str] | None, config: "Config | None" = None, file: Path | None = None
) -> list[str]:
    """Import the policies `names` and that of `config`, and return those that are the user's own.

    `file` is a file that the user gave, whose folder may hold the modules.
    """
    wanted = [*(names or ()), *([config.policy] if config else ())]
    if wanted:
        from rota_events.policies.loading import load_policy

        for name in wanted:
            load_policy(name, file.parent if file else ".")
    return [name for name in dict.fromkeys(wanted) if ":" in name]


def with_policies_loaded(scenario: "Scenario", file: Path, policy: str | None) -> "Scenario":
    """Import the policies that a scenario names, after putting `policy` in their place."""
    if policy is not None:
        scenario = scenario.with_policy(policy)
    load_policies([config.policy for config in scenario.configs()], file=file)
    return scenario
