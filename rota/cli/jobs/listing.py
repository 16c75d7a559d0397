"""`rota jobs`."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from rota.cli.support.local_time import FORMS, parse_past_time
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_note, print_table
from rota.cli.support.requests import ask
from rota.cli.support.rows import OUTCOMES, TIMED_JOB_COLUMNS, timed_job_row, without_counted_tasks
from rota.cli.support.run_logs import run_log_hint
from rota.client import Client
from rota_events.clocks import wall_us
from rota_events.errors import BadInput, Unreachable, did_you_mean
from rota_events.inputs import WITHDRAWN
from rota_events.model.config import lineage
from rota_events.model.references import parse_task_name
from rota_events.protocol.views import JobView, view_jobs

UNFINISHED = ("queued", "locked", "running")
SLURMS_STATES = {"pending": "queued", "completed": "succeeded"}


class _Wanted(NamedTuple):
    """The jobs to fetch. With `since_us`, `finished` means those that finished from then on."""

    named: list[str]
    key: str
    finished: bool
    since_us: int | None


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
    state: Annotated[
        list[str] | None,
        typer.Option(
            metavar="STATE",
            help=f"List only the jobs in this state: {', '.join(UNFINISHED + OUTCOMES)}. Several "
            "may be given, with commas or by repeating the flag.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help=f"List the jobs that have finished since then too. Give {FORMS}."
        ),
    ] = None,
    name: Annotated[
        str,
        typer.Option(
            metavar="PATTERN",
            help="List only the jobs with this name, in which * and ? are wildcards. A task has "
            "its array's name too.",
        ),
    ] = "",
    log: Annotated[
        str | None,
        typer.Option(
            "--log",
            metavar="LOG",
            help="List the jobs of this log as of its end, such as that of a `rota run`. Default: "
            "ask the cluster.",
        ),
    ] = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """List the jobs that have not finished, like Slurm's squeue.

    The DETAILS column gives the main cause of each wait, and the reason for each failure. Times are
    local. For all about one job, use `rota show JOB`, and for every cause, `rota why JOB`. An
    array's row counts all its tasks, so only some of them have a row of their own.

    \b
    Examples:
      rota jobs --all --user ann
      rota jobs --state failed --since 1d --name 'train*'
    """
    states, now_us = _states(state or []), wall_us()
    since_us = None if since is None else parse_past_time("--since", since, now_us)
    finished = finished or since is not None or not states.isdisjoint(OUTCOMES)
    wanted, refusal = _Wanted(named or [], key, finished, since_us), ""
    if log is None:
        found, refusal = _from_cluster(wanted, folder, url)
    else:
        found, now_us = _from_log(wanted, log)
    views = [
        view
        for view in found
        if user in ("", view.user)
        and (not queue or queue in lineage(view.queue))
        and (not states or _is_in(view, states))
        and (not name or _is_called(view, name))
        and not view.finished_before(since_us)
    ]
    if json:
        print_json(views)
    else:
        shown = views if named else without_counted_tasks(views, but=states)
        print_table(TIMED_JOB_COLUMNS, (timed_job_row(view, now_us) for view in shown))
        if not (views or finished or named or key):
            which = "no such job" if found else "no job"
            print_note(f"{which} is waiting or running; --all lists the finished ones")
    if key and not found:
        print_note(f"no job has the key {key}: {_why_no_job(refusal)}")
        raise typer.Exit(1)


def _states(words: list[str]) -> set[str]:
    states = {each.strip().lower() for word in words for each in word.split(",")}
    known = UNFINISHED + OUTCOMES
    for each in sorted(states.difference(known)):
        hint = did_you_mean(each[:80], known) or f" (there are: {', '.join(known)})"
        if each in SLURMS_STATES:
            hint = f": Rota calls it {SLURMS_STATES[each]}"
        raise BadInput(f"--state: there is no state {each[:80]!r}{hint}")
    return states


def _is_in(view: JobView, states: set[str]) -> bool:
    """Return whether the job is in one of the states. A running array may still have to start."""
    return view.state in states or bool("queued" in states and view.tasks and view.tasks["queued"])


def _is_called(view: JobView, pattern: str) -> bool:
    task = parse_task_name(view.name) if view.array else None
    literal = pattern.replace("[", "[[]")  # A bracket is part of a task's name.
    return fnmatchcase(view.name, literal) or bool(task and fnmatchcase(task.array, literal))


def _why_no_job(refusal: str) -> str:
    if refusal == WITHDRAWN:
        return "the key has been withdrawn, and cannot be used again"
    return f"it was refused: {refusal}" if refusal else "it is still pending, or was never sent"


def _from_cluster(
    wanted: _Wanted, folder: Path | None, url: str | None
) -> tuple[list[JobView], str]:
    """Return the jobs, and why the submission with the key was refused if it was."""
    named, key, finished, since_us = wanted

    async def look(client: Client) -> tuple[list[JobView], str]:
        if named or key:
            answer = await client.find(*named, key=key, tasks=bool(named), causes=True)
            return answer.views, answer.refusal
        return (await client.cluster(finished=finished, since_us=since_us, causes=True)).jobs, ""

    try:
        return ask(folder, url, look)
    except Unreachable as error:
        raise Unreachable(f"{error}{run_log_hint('add `--log {}`')}") from None


def _from_log(wanted: _Wanted, log: str) -> tuple[list[JobView], int]:
    """Return the jobs, and the time of the log's last fact."""
    from rota.cli.support.log_source import open_log
    from rota_replay.inspect.time_travel import LogReplayer
    from rota_services.scheduler.details import explain_waits

    named, key, finished, since_us = wanted
    if key:
        raise BadInput("--key finds your submission in a cluster, so it cannot be used with --log")
    with open_log(log, None, None, again=True) as source:
        replayer = LogReplayer(source)
        after = 0 if since_us is None else replayer.seq_at(replayer.at_time(since_us - 1))
        state, ended = replayer.state_and_finished(
            after=after, last=None if finished or named else 0
        )
        jobs = [*ended, *state.jobs.values()]
        if named:
            meant = {job.id: job for job in (replayer.job(ref)[1] for ref in named)}
            jobs = list((meant | {job.id: job for job in jobs if job.array in meant}).values())
    return explain_waits(state, view_jobs(state, jobs)), state.at_us
