"""`rota why`."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
import typer

from rota.cli.support.citing import quoted
from rota.cli.support.log_source import (
    At,
    LogFormatName,
    LogOptions,
    ReaderFile,
    asking_user,
    open_log,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json
from rota.cli.support.policies import LoadRecordedPolicy, load_policies
from rota_events.clocks import wall_us
from rota_events.log.citations import Citation, citation_of
from rota_events.log.sqlite.reader import END
from rota_replay.inspect.explain import explain
from rota_replay.inspect.explain.node import explain_node
from rota_replay.inspect.explain.text import lines_of, lines_of_node
from rota_replay.inspect.time_travel import LogReplayer, Position, UnknownId

MOST_LINES_CITED = 20


def why(
    job: Annotated[
        str,
        typer.Argument(
            metavar="JOB",
            help="The job's id or name. For a task of an array, write j1.7 or name[7]. If no job "
            "matches, it may be a node's name.",
        ),
    ],
    log: LogOptions = None,
    at: At = None,
    load_policy: LoadRecordedPolicy = None,
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Explain why a job is waiting, or what happened to it.

    This prints what keeps the job from starting, how much of its wait each cause accounts for, and
    what preempted it, queued it again or ended it. For a node, it says why the node is idle, held
    or lost.

    \b
    Examples:
      rota why j7
      rota why train --log old.db --at 03:00
      rota why gpu-01
    """
    user = asking_user(log, folder, url)
    load_policies(load_policy)
    with open_log(log, folder, url, again=True, format=format, reader=reader) as source:
        replayer = LogReplayer(source)
        position = replayer.position(at)
        now_us = 0 if position.at_us == END else position.at_us
        if log is None and at is None:
            now_us = wall_us()
        try:
            explanation = explain(replayer, job, position, now_us, user)
        except UnknownId:
            if (of_node := explain_node(replayer, job, position, now_us)) is None:
                raise
            _print(of_node, lines_of_node(of_node), _sources(replayer, job, position), json)
        else:
            sources = _sources(replayer, explanation.job, position)
            _print(explanation, lines_of(explanation), sources, json)


def _sources(replayer: LogReplayer, name: str, position: Position) -> list[Citation]:
    """Return the last lines about a job or a node, if the log is another scheduler's."""
    about = replayer.about(name, position) if replayer.source.format.reading else ()
    return list(dict.fromkeys(filter(None, map(citation_of, about))))[-MOST_LINES_CITED:]


def _print(explanation: object, lines: Iterable[str], sources: list[Citation], json: bool) -> None:
    if json:
        cited = {"source_lines": [each.fields() for each in sources]} if sources else {}
        print_json(msgspec.to_builtins(explanation) | cited)
        return
    print(*map(plain, lines), sep="\n")
    if sources:
        print("\nThe causes above are by Rota's rules. The scheduler's own lines are:")
        print(*(f"  {quoted(each)}" for each in sources), sep="\n")
