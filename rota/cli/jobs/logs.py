"""`rota logs`."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.job_output import OutputPrinter, Selection, print_output
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.requests import ask
from rota.cli.support.run_logs import run_log_hint
from rota_events.errors import BadInput, Unreachable
from rota_events.protocol.queries import MAX_TAIL_BYTES
from rota_events.protocol.views import view_job


def logs(
    job: Annotated[
        str,
        typer.Argument(
            metavar="JOB",
            help="The id or name of a job or of a whole array. For one task of an array, write "
            "j1.7 or name[7].",
        ),
    ],
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Keep printing new output until the job has finished."),
    ] = False,
    failed: Annotated[
        bool,
        typer.Option("--failed", help="Print only the output of the tasks that have failed."),
    ] = False,
    tail: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=MAX_TAIL_BYTES,
            metavar="N",
            help="Print only the last N lines of each job or task, and at most its last "
            f"{MAX_TAIL_BYTES >> 20} MiB.",
        ),
    ] = None,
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

    The output is fetched from the node that ran the job. An array's tasks come in the order of
    their indexes, each under a heading. On a terminal, control characters are shown as escapes.
    Into a pipe or a file, the bytes are copied unchanged. For the scheduler's own log, see
    `rota log`.

    \b
    Examples:
      rota logs j7 --follow
      rota logs pack --failed --tail 20
      rota logs 'pack[3]' --log .rota/jobs.db
    """
    selection = Selection(attempt=attempt, rank=rank, follow=follow, failed=failed, tail=tail)
    printer = OutputPrinter(json)
    if log is not None:
        if follow:
            raise BadInput("--follow needs a cluster, so it cannot go with --log")
        _print_from_run(log, job, selection, printer)
    else:
        try:
            ask(folder, url, lambda client: print_output(client, job, selection, printer))
        except Unreachable as error:
            raise Unreachable(f"{error}{run_log_hint()}") from None
    raise typer.Exit(printer.exit_status)


def _print_from_run(log: Path, ref: str, selection: Selection, printer: OutputPrinter) -> None:
    from rota.cli.support.log_source import open_log
    from rota.run.output import read_output
    from rota_replay.inspect.time_travel import LogReplayer

    with open_log(str(log), None, None) as source:
        replayer = LogReplayer(source)
        state, asked = replayer.job(ref)
        jobs = [asked]
        if is_array := asked.tasks is not None:
            state, finished = replayer.state_and_finished()
            jobs = [job for job in (*finished, *state.jobs.values()) if job.array == asked.id]
    for job in sorted(jobs, key=lambda job: job.index or 0):
        view = view_job(state, job)
        if selection.takes(view) or not (is_array or selection.failed):
            printer.begin(view, heading=is_array)
            which = selection.attempt, selection.rank, selection.tail
            try:
                for chunk in read_output(log, state.snapshot.cluster, job, *which):
                    printer.write(chunk)
            except BadInput as error:
                if not is_array:
                    raise
                printer.skip(error)
    printer.end(view_job(state, asked), selection)
