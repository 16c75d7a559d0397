"""`rota log export`, `import` and `follow`, which turn a log into JSON Lines and back."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.debugging.log.printing import print_lines, print_written
from rota.cli.support.log_source import (
    LogArgument,
    LogArguments,
    LogFormatName,
    ReaderFile,
    folder_log,
    follow_entries,
    open_log,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_note
from rota_events.log.formats import FactsOnly
from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.maintenance import copying
from rota_replay.transform.redact import redacted_entries, redacted_links


def export(
    log: LogArguments = None,
    full: Annotated[
        bool,
        typer.Option(
            "--full",
            help="Print whole records, with their inputs and hashes, so that `rota log import` can "
            "rebuild the log exactly.",
        ),
    ] = False,
    redact: Annotated[
        bool,
        typer.Option(
            "--redact",
            help="Remove or replace commands, variables, paths and names, so that the export can "
            "be shared.",
        ),
    ] = False,
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Print a log's facts as JSON Lines, one fact on each line.

    \b
    Example:
      rota log export --full --redact > report.jsonl
    """
    with open_log(log, folder, url, again=redact, format=format, reader=reader) as source:
        if full:
            print_lines(full_lines(redacted_links(source) if redact else source.links()))
        else:
            print_lines(fact_lines(redacted_entries(source) if redact else source.entries()))


def import_(
    log: Annotated[
        str,
        typer.Argument(
            help="The export to read, or - for standard input. You can also give a SQLite log, to "
            "copy it with new indexes.",
            metavar="[EXPORT]",
        ),
    ] = "-",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The file for the new log. It must not exist yet. Default: DIR/log.db.",
        ),
    ] = None,
    json: Json = False,
    folder: Dir = None,
) -> None:
    """Build a new SQLite log from an export.

    An export that was made with `export --full` gives exactly the original's records. Any other
    export lacks the inputs, so `replay --decide` cannot use the result.
    """
    output = output or folder_log(folder)
    with open_log(log, None, None, again=True) as source:
        try:
            head = copying.rebuild(source.links(), output)
        except FactsOnly:
            head = copying.rebuild(copying.links_of_facts(source), output)
            print_note(f"{source.name} holds no inputs, so `replay --decide` cannot use {output}")
    print_written(json, output, head)


def follow(
    log: LogArgument = None,
    after: Annotated[
        int, typer.Option(min=0, metavar="SEQ", help="Start after the fact with this number.")
    ] = 0,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Print a log's facts as JSON Lines, and then each new fact, until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        for entries in follow_entries(log, folder, url, after):
            print_lines(fact_lines(entries))
