"""`rota jobs`."""

from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_note, print_table
from rota.cli.support.requests import ask
from rota.cli.support.rows import JOB_COLUMNS, job_row
from rota.cli.support.run_logs import run_log_hint
from rota.client import Client
from rota_events.errors import Unreachable
from rota_events.model.config import lineage
from rota_events.protocol.views import JobView


def jobs(
    named: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[JOB]...",
            help="List only these jobs, given by id or name, even if they have finished. An array "
            "is listed with its tasks.",
        ),
    ] = None,
    finished: Annotated[bool, typer.Option("--all", "-a", help="List finished jobs too.")] = False,
    key: Annotated[
        str,
        typer.Option(
            metavar="TEXT",
            help="List only the jobs that you submitted with this --key. The exit status is 1 if "
            "there are none.",
        ),
    ] = "",
    queue: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="List only the jobs in this queue and the queues below it."
        ),
    ] = "",
    user: Annotated[str, typer.Option(metavar="NAME", help="List only this user's jobs.")] = "",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """List the jobs that have not finished, like Slurm's squeue.

    The DETAILS column gives a short reason for a job that cannot start or has failed. For the full
    explanation of one job, use `rota why JOB`.

    \b
    Example:
      rota jobs --all --user ann
    """

    async def look(client: Client) -> tuple[list[JobView], str]:
        if named or key:
            answer = await client.find(*named or (), key=key, tasks=bool(named))
            return answer.views, answer.refusal
        return await client.jobs(finished=finished), ""

    try:
        found, refusal = ask(folder, url, look)
    except Unreachable as error:
        raise Unreachable(f"{error}{run_log_hint('use `rota replay {}`')}") from None
    views = [
        view
        for view in found
        if user in ("", view.user) and (not queue or queue in lineage(view.queue))
    ]
    if json:
        print_json(views)
    else:
        # An array's own row counts its tasks; those that succeeded would bury the rest.
        shown = (view for view in views if named or not view.array or view.state != "succeeded")
        print_table(JOB_COLUMNS, map(job_row, shown))
        if not (found or finished or named or key):
            print_note("no job is waiting or running; --all lists the finished ones")
    if key and not found:
        why = f"it was refused: {refusal}" if refusal else "it is still pending, or was never sent"
        print_note(f"no job has the key {key}: {why}")
        raise typer.Exit(1)
