"""`rota replay`: the cluster at any moment, what changed since another, or deciding again."""

import gc
from typing import Annotated

import msgspec
import typer

from rota.cli.debugging.replay_tables import print_changes, print_cluster
from rota.cli.support.citing import entries_at, quoted
from rota.cli.support.log_source import (
    At,
    LogArguments,
    LogFormatName,
    ReaderFile,
    open_log,
    position_option,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_note
from rota.cli.support.policies import LoadRecordedPolicy, load_policies
from rota_events.errors import BadInput
from rota_events.log.citations import citation_of
from rota_events.log.sqlite.reader import END
from rota_events.protocol.views import view_cluster
from rota_events.times import rfc3339
from rota_replay.inspect.differences import changes_between
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_replay.wording import describe_event

FINISHED_SHOWN = 20
ROWS_SHOWN = 100


def replay(
    log: LogArguments = None,
    at: At = None,
    since: Annotated[
        str | None,
        position_option(
            "--since",
            "--from",
            help="Show only what changed between this point and --at.",
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN",
            help="Stop at the first fact that matches, such as 'node.lost node=n1'. With --since, "
            "it is the first after that point. If there is none, exit with status 1.",
        ),
    ] = None,
    decide: Annotated[
        bool,
        typer.Option(
            "--decide",
            help="Make every decision again from the recorded inputs, with the installed "
            "scheduler. Stop at the first that differs from the log, and exit with status 1.",
        ),
    ] = False,
    load_policy: LoadRecordedPolicy = None,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Do not list finished jobs.")
    ] = False,
    everything: Annotated[
        bool,
        typer.Option(
            "--all",
            "-a",
            help="Print every row. Default: at most 100 rows of each table, the last 20 jobs that "
            "finished, and no task that was sent ahead or is held with its array.",
        ),
    ] = False,
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Show the nodes, queues and jobs as they were at any point of a log.

    This only reads the log, and runs no job. A point is written in the same way for --at and
    --since.

    \b
    Examples:
      rota replay --at 03:00
      rota replay old.db --since 120 --at 150
      rota replay --until 'job.finished job=train outcome=failed'
    """
    if decide and (at is not None or since is not None):
        raise BadInput("--decide goes through the whole log: leave out --at and --since")
    if until is not None and (decide or at is not None):
        raise BadInput("--until says where to stop: leave out --at and --decide")
    if load_policy and not decide:
        raise BadInput("--load-policy is only for --decide: nothing else here needs a policy")
    load_policies(load_policy)
    gc.disable()  # A state is many objects and no cycle.
    with open_log(
        log,
        folder,
        url,
        again=(at, since, until) != (None, None, None),
        format=format,
        reader=reader,
    ) as source:
        if decide:
            # Only this needs the scheduler.
            from rota.cli.debugging.replay_decide import report_redecision

            report_redecision(source, json)
            return
        replayer = LogReplayer(source)
        position = replayer.position(at) if until is None else _find(replayer, until, since)
        if since is not None:
            changes = changes_between(replayer, replayer.position(since), position)
            (print_json if json else print_changes)(changes)
            return
        last = 0 if unfinished else None if json or everything else FINISHED_SHOWN + 1
        state, finished = replayer.state_and_finished(position, last=last)
        if state.seq < position.seq < END and replayer.last().seq < position.seq:
            print_note(f"the log ends at seq {state.seq}")
        if not state.seq and position.at_us < END:
            begins = rfc3339(next(replayer.entries()).at_us)
            print_note(f"{rfc3339(position.at_us)} is before the log begins, at {begins}")
        cites = source.format.reading is not None
        reached = entries_at(source.entries(), [state.seq] if cites and state.seq else [])
    citation = citation_of(reached[state.seq]) if reached else None
    if json:
        view = view_cluster(state, finished)
        print_json(msgspec.to_builtins(view) | citation.fields() if citation else view)
        return
    if citation:
        print(f"After {quoted(citation)}")
    shown = finished if everything else finished[-FINISHED_SHOWN:]
    print_cluster(view_cluster(state, shown), None if everything else ROWS_SHOWN)
    if len(shown) < len(finished):
        print(f"Only the last {len(shown)} jobs to finish are shown; --all shows every one.")


def _find(replayer: LogReplayer, text: str, since: str | None) -> Position:
    """Return the position of the first fact that matches, and say which fact it is."""
    # Only this needs the reader of scenarios.
    from rota_replay.inspect.search import first_match
    from rota_replay.scenario.reader import parse_pattern

    pattern = parse_pattern(text, "--until")
    after = 0 if since is None else replayer.seq_at(replayer.position(since))
    entry = first_match(replayer.entries(), pattern, after)
    if entry is None:
        print_note(f"no fact{f' after seq {after}' if after else ''} matches {text}")
        raise typer.Exit(1)
    print_note(f"stopped at seq {entry.seq}: {describe_event(entry.fact)}")
    return Position(seq=entry.seq)
