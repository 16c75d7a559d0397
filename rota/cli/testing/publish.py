"""`rota publish`: a scenario's fake nodes and jobs, on a live cluster."""

import asyncio
import signal
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, RuleFiles, Url
from rota.cli.support.output import INTERRUPTED, plain, print_json, print_note
from rota.client import Client
from rota.client.session import ANSWER_TIMEOUT_S, Session
from rota_replay.check import Rule, load_rules
from rota_replay.publish.publisher import Publication, Publisher
from rota_replay.scenario.model import Scenario
from rota_replay.scenario.reader import read_scenario

PATIENCE_S = 5.0


def publish(
    scenario: Annotated[
        Path, typer.Argument(metavar="SCENARIO", help="The scenario file to play.")
    ],
    wait: Annotated[
        bool,
        typer.Option(
            "--wait",
            help="After the scenario's last step, wait until its jobs have finished. Default: "
            "cancel them.",
        ),
    ] = False,
    rule_files: RuleFiles = None,
    dir: Dir = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Play a scenario's fake nodes and jobs on a running cluster, in real time.

    The cluster must have been started with --allow-test-events. The fake nodes and jobs are removed
    at the end. The exit status is 1 if a rule is broken or one of the scenario's expectations is
    not met.

    \b
    Example:
      rota publish race.yaml --wait
    """
    rules = load_rules(rule_files or [])
    result = asyncio.run(_publish(read_scenario(scenario), rules, wait, dir, url))
    for note in (*result.refused, *result.unmet):
        print_note(note)
    if result.unfinished:
        hint = "" if wait or result.interrupted else " (--wait lets jobs finish)"
        print_note(
            "these unfinished jobs were cancelled at the end: "
            f"{', '.join(result.unfinished[:20])}{hint}"
        )
    if json:
        print_json(result)
    elif result.first_seq:
        print(f"published seq {result.first_seq}-{result.last_seq}")
        for each in result.violations:
            print(plain(f"broken: {each.rule} at {each.seq}: {each.message}"))
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)
    if result.unmet or result.violations:
        raise typer.Exit(1)


async def _publish(
    scenario: Scenario, rules: list[Rule], wait: bool, dir: Path | None, url: str | None
) -> Publication:
    async with Client(dir, url) as client:
        call = partial(Session(client.bus, PATIENCE_S, admin=True).call, timeout=ANSWER_TIMEOUT_S)
        publisher = Publisher(client.bus, call, print_note, rules)
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(stop, publisher.interrupt)
        return await publisher.publish(scenario, client.links(follow=True), wait)
