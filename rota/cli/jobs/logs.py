"""`rota logs`."""

import codecs
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.requests import ask, describe_job
from rota.cli.support.run_logs import run_log_hint
from rota.client import Client
from rota_events.errors import BadInput, Unreachable
from rota_events.protocol.views import JobView, view_job

# Line ends, tabs and the returns of progress bars pass; nothing else may steer a terminal.
_STEERING = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def logs(
    job: Annotated[
        str,
        typer.Argument(
            metavar="JOB",
            help="The job's id or name. For a task of an array, write j1.7 or name[7].",
        ),
    ],
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Keep printing new output until the job has finished."),
    ] = False,
    attempt: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Print the output of this attempt, counted from 1. Default: the latest.",
        ),
    ] = None,
    rank: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            help="For a gang (submit --count), print the output of this member, counted from 0.",
        ),
    ] = 0,
    log: Annotated[
        Path | None,
        typer.Option(
            "--log",
            metavar="LOG",
            help="Read the output of the `rota run` that has this log, such as .rota/jobs.db, and "
            "do not ask a cluster.",
        ),
    ] = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Print a job's standard output and standard error.

    The output is fetched from the node that ran the job. On a terminal, control characters are
    shown as escapes. Into a pipe or a file, the bytes are copied unchanged. For the scheduler's own
    log, see `rota log`.

    \b
    Examples:
      rota logs j7 --follow
      rota logs 'pack[3]' --log .rota/jobs.db
    """
    if log is not None:
        if follow:
            raise BadInput("--follow needs a cluster, so it cannot go with --log")
        _copy_from_run(log, job, attempt, rank, json)
        return

    async def copy(client: Client) -> None:
        found = (await client.find(job)).views[0]
        printer = _Printer(found, json)
        async for chunk in client.output(found.job, attempt=attempt, rank=rank, follow=follow):
            printer.write(chunk)
        printer.end(waited=follow)

    try:
        ask(folder, url, copy)
    except Unreachable as error:
        raise Unreachable(f"{error}{run_log_hint()}") from None


def _copy_from_run(log: Path, ref: str, attempt: int | None, rank: int, json: bool) -> None:
    from rota.cli.support.log_source import open_log
    from rota.run.output import read_output
    from rota_replay.inspect.time_travel import LogReplayer

    with open_log(str(log), None, None) as source:
        state, job = LogReplayer(source).job(ref)
    printer = _Printer(view_job(state, job), json)
    for chunk in read_output(log, state.snapshot.cluster, job, attempt, rank):
        printer.write(chunk)
    printer.end(waited=False)


class _Printer:
    """Prints chunks of a job's output: as bytes into a pipe, and as safe text otherwise."""

    def __init__(self, view: JobView, json: bool) -> None:
        self._view = view
        self._json = json
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def write(self, chunk: bytes) -> None:
        if not self._json and not sys.stdout.isatty():
            sys.stdout.buffer.write(chunk)
        elif text := self._decoder.decode(chunk, final=not chunk):
            self._print_text(text)
        sys.stdout.flush()

    def end(self, waited: bool) -> None:
        self.write(b"")
        if not waited and not self._view.attempt:
            print_note(
                f"there is no output, because the job has not started: {describe_job(self._view)}"
            )

    def _print_text(self, text: str) -> None:
        if self._json:
            print_json({"job": self._view.job, "output": text})
        else:
            sys.stdout.write(_STEERING.sub(lambda match: plain(match[0]), text))
