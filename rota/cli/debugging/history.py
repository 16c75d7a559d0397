"""`rota history`."""

from typing import Annotated

import typer

from rota.cli.support.citing import quoted
from rota.cli.support.local_time import local_rfc3339
from rota.cli.support.log_source import (
    At,
    LogFormatName,
    LogOptions,
    ReaderFile,
    asking_user,
    open_log,
    position_option,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_table
from rota_events.errors import BadInput
from rota_events.facts import AllocationFact, Entry
from rota_events.log.citations import citation_of
from rota_replay.inspect.history import (
    FactFilter,
    cluster_history,
    fields_of,
    history_of,
    parse_types,
    sender_of,
)
from rota_replay.inspect.time_travel import LogReplayer, Origin


def history(
    ref: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]",
            help="The id or name of a job, node, allocation, queue or pool. Default: the whole "
            "cluster.",
            show_default=False,
        ),
    ] = None,
    log: LogOptions = None,
    at: At = None,
    since: Annotated[
        str | None,
        position_option(help="List only the facts from this point on, written like --at."),
    ] = None,
    until: Annotated[
        str | None,
        position_option(help="List only the facts up to this point, as --at does."),
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            metavar="TYPE",
            help="List only facts of this type (node.lost) or family (node). May be repeated.",
        ),
    ] = None,
    notable: Annotated[
        bool,
        typer.Option(
            "--notable",
            help="List only what went wrong and what people changed: restarts, lost and removed "
            "nodes, quotas, preemptions, failures, holds and new configurations.",
        ),
    ] = False,
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """List the log's facts: all, or those about one job, node, allocation, queue or pool.

    A fact is one event that the scheduler recorded, and SEQ is its number in the log. CAUSE is the
    request or the node's report that led to the fact.

    \b
    Examples:
      rota history j7
      rota history --notable --since -12h
    """
    if at is not None and until is not None:
        raise BadInput("--at and --until both say where to stop: give one of them")
    wanted = parse_types(types or ())
    with open_log(log, folder, url, again=True, format=format, reader=reader) as source:
        replayer = LogReplayer(source)
        upto = replayer.position(at if until is None else until)
        chosen = FactFilter(None if since is None else replayer.position(since), wanted, notable)
        if ref is None:
            story = cluster_history(replayer, upto, chosen)
        else:
            story = history_of(replayer, ref, upto, asking_user(log, folder, url), chosen)
    origins = [story.origins.get(entry.seq) for entry in story.entries]
    if json:
        print_json({"id": story.id or None, "facts": list(map(fields_of, story.entries, origins))})
        return
    rows: list[tuple[str, ...]] = [("SEQ", "TIME", "CAUSE", "FACT", "WHAT HAPPENED")]
    rows += map(_row, story.entries, origins, story.sentences)
    if not story.origins:  # A log of facts alone has no causes to show.
        rows = [(*row[:2], *row[3:]) for row in rows]
    if citations := list(filter(None, map(citation_of, story.entries))):
        column = ["SOURCE", *map(quoted, citations)]
        rows = [(*row, text) for row, text in zip(rows, column, strict=True)]
    print_table(rows[0], rows[1:])


def _row(entry: Entry, origin: Origin | None, sentence: str) -> tuple[str, ...]:
    seq, at_us, fact = entry
    cause = " from ".join(sender_of(origin).values()) if origin else "unknown"
    kind = f"{fact.type} {fact.allocation}" if isinstance(fact, AllocationFact) else fact.type
    return str(seq), local_rfc3339(at_us), cause, kind, sentence
