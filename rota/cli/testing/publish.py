"""`rota publish`: a scenario's fake nodes and jobs, on a live cluster."""

import asyncio
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, RuleFiles, Url
from rota.cli.support.output import INTERRUPTED, plain, print_json, print_note
from rota.cli.testing.keeper import run_keeper, start_keeper
from rota.client import Client
from rota.client.session import ANSWER_TIMEOUT_S, Session
from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_replay.check import Rule, load_rules
from rota_replay.publish.kept import check_published, play_kept
from rota_replay.publish.publisher import Publication, Publisher, refuse_simulated_steps
from rota_replay.scenario.model import Scenario
from rota_replay.scenario.reader import parse_scenario, read_scenario
from rota_replay.wording import describe_event

PATIENCE_S = 5.0
MOST_NAMED = 20


def publish(
    scenario: Annotated[
        Path | None,
        typer.Argument(
            metavar="SCENARIO", help="The scenario file to play, or - for standard input."
        ),
    ] = None,
    event: Annotated[
        str | None,
        typer.Option(
            "--event",
            metavar="STEP",
            help="A step to play in place of a file, written as in a scenario, or a list of steps.",
        ),
    ] = None,
    wait: Annotated[
        bool,
        typer.Option(
            "--wait",
            help="After the scenario's last step, wait until its jobs have finished. Default: "
            "cancel them, or with --keep let them run on.",
        ),
    ] = False,
    keep: Annotated[
        bool,
        typer.Option(
            "--keep",
            help="Leave the fakes running in the background, for the next --keep to go on with, "
            "and print the facts that followed.",
        ),
    ] = False,
    clear: Annotated[
        bool,
        typer.Option(
            "--clear", help="Play nothing. Remove the fakes, and put the configuration back."
        ),
    ] = False,
    rule_files: RuleFiles = None,
    keeper: Annotated[bool, typer.Option("--keeper", hidden=True)] = False,
    dir: Dir = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Play a scenario's fake nodes and jobs on a running cluster, in real time.

    The cluster must have been started with --allow-test-events. The fake nodes and jobs are removed
    at the end, unless you give --keep. The exit status is 1 if a rule is broken, one of the
    scenario's expectations is not met, or a step of --event is refused.

    \b
    Examples:
      rota publish race.yaml --wait
      rota publish --keep --event '{type: node.join, node: n1, capacity: {cpu: 4}}'
      rota publish --clear
    """
    if keeper:
        return asyncio.run(run_keeper(dir, url, PATIENCE_S))
    if [scenario is not None, event is not None, clear].count(True) != 1:
        raise BadInput("give exactly one of SCENARIO, --event and --clear")
    if clear and (keep or wait):
        raise BadInput("--clear plays nothing, so it takes neither --keep nor --wait")
    rules = load_rules(rule_files or [])
    steps = read_scenario(scenario) if scenario else None
    if event is not None:
        steps = parse_scenario(event, "--event")
    facts: list[Entry] = []
    if steps and keep:
        result, facts = asyncio.run(_publish_kept(steps, rules, wait, dir, url))
    else:
        result = asyncio.run(_publish(steps, rules, wait, dir, url))
    _print_notes(result, wait, clear)
    if json:
        print_json(result)
    elif result.first_seq:
        _print_result(result, facts, clear)
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)
    if result.unmet or result.violations or (event is not None and result.refused):
        raise typer.Exit(1)
    return None


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def _print_notes(result: Publication, wait: bool, clear: bool) -> None:
    if result.cleared and not clear:
        print_note(f"the fakes of an earlier run were removed first: {_listed(result.cleared)}")
    for note in (*result.refused, *result.unmet):
        print_note(note)
    if result.unfinished:
        hint = "" if wait or result.interrupted else " (--wait lets jobs finish)"
        print_note(
            f"these unfinished jobs were cancelled at the end: {_listed(result.unfinished)}{hint}"
        )


def _print_result(result: Publication, facts: list[Entry], clear: bool) -> None:
    for entry in facts:
        print(plain(f"{entry.seq}  {describe_event(entry.fact)}"))
    if clear:
        print(plain(f"cleared {_listed(result.cleared) or 'no fake node or job'}"))
    elif result.last_seq < result.first_seq:
        print("published, and no fact has followed yet")
    else:
        print(f"published seq {result.first_seq}-{result.last_seq}")
    for each in result.violations:
        print(plain(f"broken: {each.rule} at {each.seq}: {each.message}"))


def _on_stop_signals(stop: Callable[[], None]) -> None:
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, stop)


async def _publish(
    scenario: Scenario | None, rules: list[Rule], wait: bool, dir: Path | None, url: str | None
) -> Publication:
    """Play the scenario and remove the fakes. With no scenario, only remove them."""
    async with Client(dir, url) as client:
        call = partial(Session(client.bus, PATIENCE_S, admin=True).call, timeout=ANSWER_TIMEOUT_S)
        publisher = Publisher(client.bus, call, client.links(follow=True), print_note, rules)
        _on_stop_signals(publisher.interrupt)
        return await (publisher.publish(scenario, wait) if scenario else publisher.clear())


async def _publish_kept(
    scenario: Scenario, rules: list[Rule], wait: bool, dir: Path | None, url: str | None
) -> tuple[Publication, list[Entry]]:
    refuse_simulated_steps(scenario)
    async with Client(dir, url) as client:
        interrupted = asyncio.Event()
        _on_stop_signals(interrupted.set)
        start = partial(start_keeper, dir, url, interrupted)
        result = await play_kept(client.bus, scenario, wait, start, interrupted)
        return result, await check_published(result, client.facts(), rules)
