"""`rota history`."""

from typing import Annotated

import msgspec
import typer

from rota.cli.support.log_source import At, LogOption, asking_user, open_log
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_table
from rota_events.facts import Entry
from rota_events.inputs import FromNode, Request
from rota_events.times import rfc3339
from rota_replay.inspect.history import history_of
from rota_replay.inspect.time_travel import Cause, Timeline
from rota_replay.wording import describe_event


def history(
    ref: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="The id or name of a job, node, allocation, queue or pool."
        ),
    ],
    log: LogOption = None,
    at: At = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """List every fact in the log about one job, node, allocation, queue or pool.

    A fact is one event that the scheduler recorded, and SEQ is its number in the log. CAUSE is the
    request or the node's report that led to the fact.

    \b
    Example:
      rota history j7
    """
    with open_log(log, folder, url, again=True) as source:
        timeline = Timeline(source)
        story = history_of(timeline, ref, timeline.position(at), asking_user(log, folder, url))
    told = [(entry, _origin(story.causes.get(entry.seq))) for entry in story.entries]
    if json:
        print_json({"id": story.id, "facts": [_fields(*each) for each in told]})
    elif story.causes:
        print_table(("SEQ", "TIME", "CAUSE", "FACT"), (_row(*each) for each in told))
    else:
        rows = ((seq, rfc3339(at_us), describe_event(fact)) for seq, at_us, fact in story.entries)
        print_table(("SEQ", "TIME", "FACT"), rows)


def _origin(cause: Cause | None) -> dict[str, str] | None:
    """Return the type of the input that caused a fact, and who sent it.

    The input itself is left out, because it may hold thousands of jobs.
    """
    if cause is None:
        return None
    if cause.input is None:
        return {"input": "scheduler"}
    if isinstance(cause.input, FromNode):
        return {"input": cause.input.type, "from": cause.input.node}
    if isinstance(cause.input, Request) and cause.input.user:
        return {"input": cause.input.type, "from": cause.input.user}
    return {"input": cause.input.type}


def _fields(entry: Entry, origin: dict[str, str] | None) -> dict[str, object]:
    fact = msgspec.to_builtins(entry.fact)
    return {"seq": entry.seq, "at": rfc3339(entry.at_us), **fact, "caused_by": origin}


def _row(entry: Entry, origin: dict[str, str] | None) -> list[object]:
    cause = " from ".join(origin.values()) if origin else "unknown"
    return [entry.seq, rfc3339(entry.at_us), cause, describe_event(entry.fact)]
