"""`rota simulate`: a scenario or a real cluster's history, in virtual time."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec import structs

from rota.cli.support.options import Json, RuleFiles
from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.policies import UsePolicy, with_policies_loaded
from rota_events.errors import BadInput
from rota_events.files.config import read_config
from rota_events.log.chain import Link
from rota_events.state.entities import Job
from rota_events.times import describe_seconds, rfc3339
from rota_replay.check import Rule, load_rules
from rota_replay.explore.after_simulation import judge_finished
from rota_replay.explore.run import Rejection
from rota_replay.scenario.model import Scenario
from rota_replay.simulator import run
from rota_replay.simulator.store import RecordListener
from rota_replay.traces.model import MAX_PROCESSORS, Trace
from rota_replay.traces.reading import as_scenario, describe_skipped, read_workload

MAX_LISTED = 20
CLEAR_LINE = "\x1b[K"
FACTS_PER_UPDATE = 5_000


def simulate(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SCENARIO|TRACE",
            help="What to simulate: a scenario file, a trace in the Standard Workload Format "
            "(SWF), or the output of Slurm's sacct, as a table or as JSON.",
        ),
    ],
    log: Annotated[
        Path | None,
        typer.Option(
            help="Write the simulation's log to this new file, for commands such as `rota why`.",
            metavar="FILE",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            help="Start with this configuration file in place of the scenario's configuration.",
            metavar="FILE",
        ),
    ] = None,
    policy: UsePolicy = None,
    seed: Annotated[
        int | None,
        typer.Option(
            help="Shuffle the reports that nodes send at the same instant, in an order that this "
            "number fixes. Default: do not shuffle.",
            metavar="N",
        ),
    ] = None,
    cpu: Annotated[
        int | None,
        typer.Option(
            "--cpu",
            "--processors",
            min=1,
            max=MAX_PROCESSORS,
            help="For a trace: how many cores the cluster has. The output of sacct needs this. "
            "Default: the number in an SWF file's header.",
            metavar="N",
        ),
    ] = None,
    fields: Annotated[
        str,
        typer.Option(
            help="For sacct output that has no header line: its columns in order, such as "
            "JobID,User,Submit,Elapsed,NCPUS.",
            metavar="NAME,...",
        ),
    ] = "",
    delimiter: Annotated[
        str,
        typer.Option(
            help="For sacct output: the text between its columns, if Rota cannot tell.",
            metavar="TEXT",
        ),
    ] = "",
    skip_unlimited: Annotated[
        bool,
        typer.Option(
            "--skip-unlimited",
            help="For a trace: leave out the jobs that asked for no time, as published studies "
            "do. Default: they run with no time limit.",
        ),
    ] = False,
    rule_files: RuleFiles = None,
    json: Json = False,
) -> None:
    """Run a scenario or a workload trace through the real scheduler, on a virtual clock.

    This needs no cluster, and runs no real job. It prints the waits, the slowdown and the
    utilization. The exit status is 1 if a rule is broken, one of the scenario's expectations is not
    met, or one of the judges of `rota explore` rejects the run.

    \b
    Examples:
      rota simulate race.yaml --log race.db
      rota simulate history.sacct --cpu 64 --policy responsive
    """
    gc.disable()  # A run makes millions of objects and hardly a cycle.
    workload = read_workload(source, cpu, fields, delimiter, skip_unlimited)
    if isinstance(workload, Trace):
        trace, scenario = workload, as_scenario(workload)
    elif cpu or skip_unlimited:
        flag = "--cpu" if cpu else "--skip-unlimited"
        raise BadInput(
            f"{flag} is only for a trace: leave it out, because {source} is a scenario, with its "
            "own nodes"
        )
    else:
        trace, scenario = Trace(0), workload
    for note in trace.notes:
        print_note(note)
    if config:
        scenario = structs.replace(scenario, config=read_config(config))
    scenario = with_policies_loaded(scenario, config or source, policy)
    outcome = _run(scenario, seed, log, load_rules(rule_files or []))
    if sys.stderr.isatty():
        print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
    _print_notes(outcome.world.refusals)
    _print_notes(outcome.unmet)
    # A broken rule would only be found again.
    rejection = None if outcome.violations else judge_finished(outcome.world, scenario, seed)
    (_print_json if json else _print_text)(outcome, trace, rejection)
    if outcome.violations or outcome.unmet or rejection:
        raise typer.Exit(1)


def _run(
    scenario: Scenario, seed: int | None, log: Path | None, rules: list[Rule]
) -> run.SimulationResult:
    followers: list[RecordListener] = [_show_progress] if sys.stderr.isatty() else []
    if log is None:
        return run.simulate(
            scenario, seed=seed, followers=followers, keep_records=False, rules=rules
        )
    from rota_replay.simulator.recording import recording

    with recording(log) as saved:
        followers.append(saved.follow)
        outcome = run.simulate(
            scenario, seed=seed, followers=followers, keep_records=False, rules=rules
        )
        saved.finish(outcome.world.leader.state)
    return outcome


def _show_progress(link: Link, finished: list[Job]) -> None:
    record = link.record
    if record.seq // FACTS_PER_UPDATE != (record.last_seq + 1) // FACTS_PER_UPDATE:
        print(
            f"{CLEAR_LINE}{record.last_seq:,} facts, at {rfc3339(record.at_us)}",
            end="\r",
            file=sys.stderr,
        )


def _print_notes(notes: list[str]) -> None:
    for note in _first(notes):
        print_note(note)


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_LISTED
    return [*lines[:MAX_LISTED], f"and {more:,} more (see --json)"] if more > 0 else lines


def _print_json(outcome: run.SimulationResult, trace: Trace, rejection: Rejection | None) -> None:
    print_json(
        {
            **structs.asdict(outcome.metrics.figures()),
            "skipped": trace.skipped.total(),
            "skipped_by_reason": dict(trace.skipped.most_common()),
            "digest": outcome.digest,
            "events": outcome.world.store.head.seq,
            "never_ran": outcome.never_ran,
            "refused": outcome.world.refusals,
            "unmet": outcome.unmet,
            "violations": outcome.violations,
            "rejection": rejection,
        }
    )


def _print_text(outcome: run.SimulationResult, trace: Trace, rejection: Rejection | None) -> None:
    figures = outcome.metrics.figures()

    makespan, mean, longest = map(
        describe_seconds, (figures.makespan, figures.mean_wait, figures.max_wait)
    )
    lines = [
        f"jobs         {figures.jobs:,} in {makespan}{describe_skipped(trace, '; ')}",
        f"wait         mean {mean}, longest {longest}",
        f"slowdown     {figures.mean_bounded_slowdown:.2f} (mean, bounded)",
        f"utilization  {figures.utilization:.1%}",
        f"rules        {len(outcome.violations) or 'none'} broken "
        f"in {outcome.world.store.head.seq:,} facts",
        f"digest       {outcome.digest}",
        *_first([f"never ran    {job.name or job.job}: {job.reason}" for job in outcome.never_ran]),
        *_first(
            [
                f"broken       {each.rule} at {each.seq}: {each.message}"
                for each in outcome.violations
            ]
        ),
    ]
    if rejection:
        lines.append(f"rejected     {rejection.judge} at {rejection.seq}: {rejection.message}")
    print("\n".join(map(plain, lines)))
