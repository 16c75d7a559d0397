"""`rota usage`."""

from typing import Annotated

import typer

from rota.cli.support.local_time import FORMS, local_time, parse_past_time
from rota.cli.support.log_source import LogOption, open_log
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_table
from rota_events.clocks import wall_us
from rota_events.errors import BadInput
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.inspect.usage import GroupBy, UsageRow, sum_usage

COLUMNS = ("JOBS", "FAILED", "CORE-HOURS", "CPU USED", "GPU-HOURS", "GIB-HOURS", "OTHER HOURS")


def usage(
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help=f"When the period begins: {FORMS}. Default: the log's start."
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="When the period ends. Default: now, or the end of --log."
        ),
    ] = None,
    by: Annotated[
        GroupBy, typer.Option(metavar="user|queue", help="What to give a row to.")
    ] = "user",
    log: LogOption = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Sum the core-hours, GPU-hours and memory of each user or queue over a period.

    The hours are of what was allocated while jobs ran, used or not. CPU USED is how much of their
    cores the jobs that ended did use. A queue's row leaves out the queues below it.

    \b
    Example:
      rota usage --since 30d --by queue
    """
    now_us = wall_us()
    since_us = None if since is None else parse_past_time("--since", since, now_us)
    until_us = now_us if until is None else parse_past_time("--until", until, now_us)
    if since_us is not None and since_us > until_us:
        raise BadInput("the period ends before it begins")
    with open_log(log, folder, url, again=True) as source:
        replayer = LogReplayer(source)
        last_us = replayer.last().at_us
        end_us = max(now_us, last_us) if log is None else last_us
        until_us = end_us if until is None else min(until_us, end_us)
        total = sum_usage(replayer, by, since_us and min(since_us, until_us), until_us)
    if json:
        print_json(total)
        return
    print(f"From {local_time(total.since)} to {local_time(total.until)}\n")
    print_table((by.upper(), *COLUMNS), map(_row, total.rows))


def _row(row: UsageRow) -> tuple[str, ...]:
    return (
        f"{row.name} (test)".lstrip() if row.test else row.name,
        f"{row.jobs:,}",
        f"{row.failed:,}",
        f"{row.cpu_hours:,.2f}",
        "" if row.cpu_efficiency is None else f"{row.cpu_efficiency:.0%}",
        f"{row.gpu_hours:,.2f}",
        f"{row.memory_gib_hours:,.2f}",
        ", ".join(f"{name} {hours:,.2f}" for name, hours in row.other_hours.items()),
    )
