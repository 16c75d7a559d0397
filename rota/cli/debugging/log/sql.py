"""`rota log sql`."""

from typing import Annotated

import typer

from rota.cli.support.log_source import (
    LogFormatName,
    LogOptions,
    ReaderFile,
    open_log,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json, print_table


def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT, in SQLite's dialect.")],
    log: LogOptions = None,
    json: Json = False,
    format: LogFormatName = None,
    reader: ReaderFile = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Run a read-only SQL query over the tables facts, jobs, allocations and nodes.

    The tables are made afresh from the log's facts, so any log will do, and it is never changed.

    \b
    Example:
      rota log sql "SELECT queue, avg(started - submitted) FROM jobs GROUP BY queue"
    """
    from rota_replay.inspect.tables import run_query

    with open_log(log, folder, url, format=format, reader=reader) as source:
        result = run_query(source.entries(), query)
    if json:
        print_json(result._asdict())
    else:
        print_table(
            list(map(plain, result.columns)),
            (["" if each is None else each for each in row] for row in result.rows),
        )
