"""`rota explore`: searches for ordering faults by simulation."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from textwrap import wrap
from time import monotonic
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import structs

from rota.cli.support.options import Json, RuleFiles
from rota.cli.support.output import INTERRUPTED, plain, print_json, print_note, progress_bar
from rota.cli.support.policies import UsePolicy, load_policies, with_policies_loaded
from rota_events.errors import BadInput
from rota_replay.check import load_rules
from rota_replay.explore.campaign import Campaign, FailedRun
from rota_replay.explore.coverage import FAULTS, unreached
from rota_replay.explore.parallel import usable_cores
from rota_replay.explore.saving import SavedFailure, SavedTrace, save_each, save_failures
from rota_replay.scenario.reader import read_scenario

if TYPE_CHECKING:
    from rota_replay.explore.full import FullExplorer

Kept = Mapping[int, SavedFailure | SavedTrace]

DEFAULT_SEEDS = "1-200"
MAX_LISTED = 20
NOTE_EVERY_S = 10


def explore(
    scenario: Annotated[
        Path | None,
        typer.Argument(
            metavar="[SCENARIO]",
            help="A scenario file to run. Default: a random cluster and workload for each seed.",
        ),
    ] = None,
    seeds: Annotated[
        str | None,
        typer.Option(
            metavar="A-B",
            help="The seeds to run: one number, or a range such as 1-1000. Default: 1-200 or, with "
            "a SCENARIO, one run of it with no faults added.",
        ),
    ] = None,
    exhaustive: Annotated[
        bool,
        typer.Option(
            "--exhaustive",
            help="Run SCENARIO once for every order in which its simultaneous inputs could reach "
            "the scheduler.",
        ),
    ] = False,
    full: Annotated[
        bool,
        typer.Option(
            "--full",
            help="Run the whole of each worker, with failover, the work queue and providers, over "
            "a simulated NATS, disk and operating system. It takes no SCENARIO.",
        ),
    ] = False,
    expect: Annotated[
        bool | None,
        typer.Option(
            help="Whether a run fails if an `expect` step of SCENARIO is not met. Default: it "
            "does, unless you give --seeds."
        ),
    ] = None,
    policy: UsePolicy = None,
    max_runs: Annotated[
        int,
        typer.Option(
            min=1,
            help="With --exhaustive: give up after this many runs, and exit with status 2.",
            metavar="N",
        ),
    ] = 50_000,
    out: Annotated[
        Path, typer.Option(help="The folder in which failed runs are saved.", metavar="DIR")
    ] = Path("rota-failures"),
    keep: Annotated[
        int,
        typer.Option(
            min=0,
            help="How many failed runs to save, each as its log and a small scenario that repeats "
            "it or, with --full, a trace.",
            metavar="N",
        ),
    ] = 5,
    processes: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many runs to simulate at once. Default: one for each core.",
            metavar="N",
        ),
    ] = None,
    rule_files: RuleFiles = None,
    json: Json = False,
) -> None:
    """Test Rota itself, by simulating clusters with lost messages, crashes and other faults.

    Each run is checked against the rules, and against what really happened in the simulation. A
    seed is a number that fixes a run's random choices, so the same seed repeats the run. The exit
    status is 1 if any run fails.

    \b
    Examples:
      rota explore --seeds 1-1000
      rota explore --full --seeds 1-100
      rota explore race.yaml --exhaustive
    """
    if full and (scenario or exhaustive or expect is not None):
        raise BadInput("--full makes its own workloads: give no SCENARIO, --exhaustive or --expect")
    if exhaustive and (scenario is None or seeds is not None):
        raise BadInput(
            "--exhaustive tries every order of one scenario: give a SCENARIO, and no --seeds"
        )
    chosen = (
        None if scenario and seeds is None else _seeds(DEFAULT_SEEDS if seeds is None else seeds)
    )
    given = read_scenario(scenario) if scenario else None
    if given and scenario:
        given = with_policies_loaded(given, scenario, policy)
    elif policy is not None:
        load_policies([policy])
    rule_files = rule_files or []
    load_rules(rule_files)  # A broken file is reported before any run.
    explorer = _full_explorer(policy, rule_files) if full else None
    faults = explorer.faults if explorer else FAULTS
    report = partial(_print_json if json else partial(_print_text, seeded=bool(chosen)), faults)
    interrupted = False
    with progress_bar() as show:
        campaign = Campaign(
            given,
            policy=policy,
            rule_files=rule_files,
            expect=chosen is None if expect is None else expect,
            processes=processes or usable_cores(),
            run_seed=explorer.run_seed if explorer else None,
            on_run=_progress(show),
        )
        try:
            if exhaustive:
                campaign.try_every_order(max_runs)
            elif chosen:
                campaign.try_seeds(chosen)
            else:
                for refusal in campaign.try_as_written().refusals[:MAX_LISTED]:
                    print_note(refusal)
        except KeyboardInterrupt:  # The seeds that have failed so far are worth having.
            campaign.complete, interrupted = False, True
    if interrupted:
        print_note(
            "interrupted, so no failure was saved; to save one, run its seed again with --seeds"
        )
        report(campaign, {})
        raise typer.Exit(INTERRUPTED)
    kept: Kept = {}
    try:
        if explorer:
            kept = save_each(campaign, keep, partial(explorer.save, out))
        elif campaign.failures and keep:
            print_note(f"shrinking {min(keep, len(campaign.failures))} of the runs that failed")
            kept = save_failures(campaign, out, keep)
    finally:  # The seeds are worth having even if their files cannot be written.
        report(campaign, kept)
    if campaign.failures:
        raise typer.Exit(1)
    if not campaign.complete:
        raise BadInput(
            f"{scenario} has more than {max_runs:,} orders, and the rest were not tried:"
            " raise --max-runs, or give fewer of its steps the same time"
        )


def _full_explorer(policy: str | None, rule_files: list[Path]) -> "FullExplorer":
    from rota.client import Client
    from rota_replay.explore.full import FullExplorer

    return FullExplorer(Client, policy, rule_files)


def _seeds(text: str) -> range:
    found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", text.strip())
    seeds = range(int(found[1]), int(found[2] or found[1]) + 1) if found else None
    if not seeds:
        raise BadInput(f"--seeds takes a number or a rising range such as 1-1000, not {text!r}")
    return seeds


def _progress(show: Callable[[int, int, int], None]) -> Callable[[Campaign, int], None]:
    """Return a callback that updates the bar or, with no terminal, prints a line now and then."""
    noted_s = monotonic()

    def on_run(campaign: Campaign, known: int) -> None:
        nonlocal noted_s
        show(campaign.runs, len(campaign.failures), known)
        if not sys.stderr.isatty() and monotonic() - noted_s >= NOTE_EVERY_S:
            noted_s = monotonic()
            print_note(f"{campaign.runs:,} of {known:,} runs, {len(campaign.failures):,} failed")

    return on_run


def _print_json(faults: list[str], campaign: Campaign, kept: Kept) -> None:
    failures = [
        {"seed": each.case.seed, "run": each.run}
        | structs.asdict(each.rejection)
        | (structs.asdict(kept[each.run]) if each.run in kept else {})
        for each in campaign.failures
    ]
    print_json(
        {
            "runs": campaign.runs,
            "failures": failures,
            "digest": campaign.digest,
            "events": campaign.events,
            "complete": campaign.complete,
            "unreached": unreached(campaign.reached, faults),
        }
    )


def _print_text(faults: list[str], campaign: Campaign, kept: Kept, seeded: bool) -> None:
    listed = sorted(campaign.failures, key=lambda each: each.run not in kept)
    listed = listed[: max(MAX_LISTED, len(kept))]
    lines = [line for each in listed for line in _describe(each, kept.get(each.run))]
    if more := len(campaign.failures) - len(listed):
        lines.append(f"and {more:,} more (see --json)")
    failed = f"{len(campaign.failures):,}" if campaign.failures else "none"
    lines.append(f"runs       {campaign.runs:,}, with {campaign.events:,} facts; {failed} failed")
    lines.append(f"digest     {campaign.digest}")
    # Without seeds no fault is tried, so nearly everything would be listed.
    for kind, names in (
        structs.asdict(unreached(campaign.reached, faults)).items() if seeded else ()
    ):
        few = [*names[:MAX_LISTED], f"and {len(names) - MAX_LISTED} more (see --json)"]
        text = f"{kind}: {'; '.join(few[: len(names)]) or 'none'}"
        lines += wrap(text, 100, initial_indent="unreached  ", subsequent_indent=" " * 13)
    print("\n".join(map(plain, lines)))


def _describe(failure: FailedRun, saved: SavedFailure | SavedTrace | None) -> list[str]:
    seed, rejection = failure.case.seed, failure.rejection
    which = f"run {failure.run}" if seed is None else f"seed {seed}"
    lines = [f"{which}: {rejection.judge}: {rejection.message}"]
    if saved:
        lines.append(f"  log      {saved.log}")
    if isinstance(saved, SavedFailure):
        lines.append(f"  {saved.steps:<2} steps rota explore {saved.scenario}")
    elif saved:
        lines.append(f"  trace    {saved.trace}")
        lines.append(f"  again    {saved.command}")
    return lines
