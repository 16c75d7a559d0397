"""`rota replay`: the cluster at any moment, what changed since another, or deciding again."""

import gc
from typing import Annotated

import msgspec
import typer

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
from rota.cli.support.output import plain, print_json, print_note, print_table
from rota.cli.support.policies import LoadRecordedPolicy, load_policies
from rota_events.errors import BadInput
from rota_events.facts import Fact
from rota_events.log.citations import citation_of
from rota_events.log.source import Source
from rota_events.log.sqlite.reader import END
from rota_events.protocol.views import ClusterView, view_cluster
from rota_events.times import rfc3339
from rota_replay.inspect.differences import Change, Changes, changes_between
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_replay.wording import describe_event, describe_value

FINISHED_SHOWN = 20
ROWS_SHOWN = 100
INPUTS_SHOWN = 10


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
            help="Print every row. Default: at most 100 rows of each table, and the last 20 jobs "
            "that finished.",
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
            _decide(source, json)
            return
        replayer = LogReplayer(source)
        position = replayer.position(at) if until is None else _find(replayer, until, since)
        if since is not None:
            changes = changes_between(replayer, replayer.position(since), position)
            (print_json if json else _print_changes)(changes)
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
    _print_cluster(view_cluster(state, shown), None if everything else ROWS_SHOWN)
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


def _print_cluster(view: ClusterView, limit: int | None) -> None:
    # These load the client, which JSON output does not need.
    from rota.cli.support.rows import (
        JOB_COLUMNS,
        NODE_COLUMNS,
        QUEUE_COLUMNS,
        job_row,
        node_row,
        queue_row,
    )

    print(f"As of seq {view.seq}, {view.at}" if view.seq else "Before the first fact")
    for header, rows, total in (
        (NODE_COLUMNS, map(node_row, view.nodes[:limit]), len(view.nodes)),
        (QUEUE_COLUMNS, map(queue_row, view.queues[:limit]), len(view.queues)),
        (JOB_COLUMNS, map(job_row, view.jobs[:limit]), len(view.jobs)),
    ):
        print()
        print_table(header, rows)
        if limit and total > limit:
            print(f"and {total - limit:,} more; --all shows every one.")


def _print_changes(found: Changes) -> None:
    print(f"From seq {found.since} to {found.seq}: {len(found.changes):,} changed")
    if found.changes:
        rows = ((each.kind, each.id, each.name, _change(each)) for each in found.changes)
        print_table(("KIND", "ID", "NAME", "CHANGE"), rows)


def _change(change: Change) -> str:
    before, after = change.before, change.after
    if before is None or after is None:
        return f"new, {after['state']}" if after else "gone"
    return "; ".join(
        f"{field} {describe_value(field, before[field])} -> {describe_value(field, value)}"
        for field, value in after.items()
    )


def _decide(source: Source, json: bool) -> None:
    """Make the log's decisions again, and print the first that differs."""
    # Only this needs the scheduler.
    from rota_replay.inspect.decide import decide_again, explain_version

    gc.enable()
    # An export that was edited to try something out is still worth deciding on.
    damage: list[BadInput] = []
    links = source.links(damage.append)
    redecision = decide_again((each.record for each in links), source.name)
    records, facts, difference, version, unchecked = redecision
    totals = {"records": records, "facts": facts, "unchecked": sum(unchecked.values())}
    for policy, count in unchecked.items():
        print_note(
            f"{count:,} records were decided with the policy {policy}, and are not checked. If you "
            f"have its code and trust it, give --load-policy {policy}"
        )
    if damage:
        print_note(str(damage[0]))
    if difference is None:
        if json:
            print_json({"same": True, **totals, "difference": None})
        else:
            rest = f" The other {totals['unchecked']:,} are not checked." if unchecked else ""
            print(f"Same decisions: {facts:,} facts in {records:,} records.{rest}")
        raise typer.Exit(damage[0].exit_status if damage else 0)
    seq, record, recorded, decided = difference
    at = rfc3339(record.at_us)
    if json:
        place = {"seq": seq, "record": record.number, "at": at, "inputs": record.inputs}
        sides = place | {"recorded": recorded, "decided": decided, "version": version}
        sides["note"] = explain_version(version)
        print_json({"same": False, **totals, "difference": sides})
    else:
        print(f"Decisions differ at seq {seq} (record {record.number}, {at}).")
        for each in record.inputs[:INPUTS_SHOWN]:
            print(f"  input     {plain(describe_event(each))}")
        if len(record.inputs) > INPUTS_SHOWN:
            print(f"            and {len(record.inputs) - INPUTS_SHOWN:,} more (see --json)")
        print(f"  recorded  {_whole(recorded)}\n  decided   {_whole(decided)}")
        if note := explain_version(version):
            print(note)
    raise typer.Exit(1)


def _whole(fact: Fact | None) -> str:
    return plain(msgspec.json.encode(fact).decode()) if fact else "no further fact"
