"""`rota run`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rota.cli.support.options import ConfigFile, Json, read_and_warn
from rota.cli.support.output import plain, print_json, print_note_if_able, progress_bar
from rota.cli.support.policies import load_policies
from rota.cli.support.requests import describe_job
from rota.cli.support.run_logs import default_log
from rota_events.errors import BadInput
from rota_events.files.flags import amount_flags

if TYPE_CHECKING:
    from rota.run.summary import RunSummary

MOST_SHOWN = 10


def _capacity_option(metavar: str, what: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{what}. Default: all that this machine has.")


def run(
    jobs: Annotated[Path, typer.Argument(metavar="JOBS", help="The jobs file, in YAML or JSON.")],
    log: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The file in which the run is recorded. Default: .rota/NAME.db for a jobs file "
            "NAME.yaml.",
        ),
    ] = None,
    cpu: Annotated[
        str | None, _capacity_option("N", "How many cores the jobs may use in all")
    ] = None,
    memory: Annotated[
        str | None,
        _capacity_option("SIZE", "How much memory the jobs may use in all, such as 16Gi"),
    ] = None,
    gpu: Annotated[
        str | None, _capacity_option("N", "How many GPUs the jobs may use in all")
    ] = None,
    resource: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=N",
            help="A resource of your own that jobs may ask for, such as licence=2. May be "
            "repeated.",
        ),
    ] = None,
    config: ConfigFile = None,
    retry: Annotated[
        bool,
        typer.Option(
            "--retry",
            help="When resuming, also run again the jobs that failed or were cancelled, and accept "
            "the file's changes to jobs that have not succeeded.",
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Run the jobs of a jobs file on this machine, and wait until they have all finished.

    This needs no cluster and no server. If the run is interrupted, the same command resumes it from
    its log. The exit status is 1 unless every job succeeded.

    \b
    Examples:
      rota run jobs.yaml --cpu 4
      rota run jobs.yaml --retry
    """
    from rota.run.runner import RunOptions, run_jobs
    from rota_events.files.jobs import locating_refusals, read_jobs
    from rota_events.model.validation import too_little_memory
    from rota_services import logs

    specs = read_jobs(jobs, print_note_if_able)
    capacity = amount_flags(cpu, memory, gpu, resource).amounts()
    if cause := too_little_memory(capacity):
        raise BadInput(f"this machine: {cause}")
    chosen = read_and_warn(config) if config else None
    load_policies([], chosen, config)
    logs.set_up("run", "error")
    with locating_refusals(jobs), progress_bar() as show:
        options = RunOptions(
            jobs=specs,
            log=log or default_log(jobs),
            capacity=capacity,
            config=chosen,
            retry=retry,
            note=print_note_if_able,
            show=show,
        )
        summary = run_jobs(options)
    if json:
        print_json(summary)
    else:
        print(*map(plain, _report(summary)), sep="\n", flush=True)
    for line in _advice(summary):
        print_note_if_able(line)
    raise typer.Exit(summary.exit_status)


def _truncated(lines: list[str], of: int = 0) -> list[str]:
    """Return the first few lines, and a count of the rest. `of` is the total, if it is larger."""
    more = max(of, len(lines)) - MOST_SHOWN
    return lines[:MOST_SHOWN] + ([f"... and {more:,} more"] if more > 0 else [])


def _report(summary: "RunSummary") -> Iterator[str]:
    failures = [
        describe_job(failure.job) + "".join(f"; output: {path}" for path in failure.output)
        for failure in summary.failures
    ]
    yield from _truncated(failures, summary.failed)
    cancelled = (job for job in summary.jobs if job.state == "cancelled" and not job.skipped)
    yield from _truncated(list(map(describe_job, cancelled)))
    counts = {
        state: getattr(summary, state) for state in ("failed", "cancelled", "skipped", "unfinished")
    }
    rest = "".join(f", {count:,} {state}" for state, count in counts.items() if count)
    yield f"{summary.succeeded:,} succeeded{rest}; the log is {summary.log}"


def _advice(summary: "RunSummary") -> Iterator[str]:
    if summary.failed or summary.cancelled:
        yield "to run only the jobs that did not succeed, repeat the command with --retry"
    if summary.signal:
        yield "the run was interrupted; repeat the command to resume it"
    yield from _truncated(summary.stuck)
