"""`rota run`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rota.cli.support.flags import amount_flags
from rota.cli.support.options import ConfigFile, Json, read_and_warn
from rota.cli.support.output import plain, print_json, print_note_if_able, progress_bar
from rota.cli.support.requests import describe_job
from rota.cli.support.run_logs import default_log
from rota_events.errors import BadInput

if TYPE_CHECKING:
    from rota.run.summary import RunSummary

MOST_SHOWN = 10


def _capacity_option(metavar: str, what: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{what}. Default: all that this machine has.")


def run(
    jobs: Annotated[Path, typer.Argument(metavar="JOBS", help="A jobs file, in YAML or JSON.")],
    log: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The run's log. Default: .rota/NAME.db for a file NAME.yaml."
        ),
    ] = None,
    cpu: Annotated[str | None, _capacity_option("N", "Cores to use")] = None,
    memory: Annotated[str | None, _capacity_option("SIZE", "Memory to use, such as 16Gi")] = None,
    gpu: Annotated[str | None, _capacity_option("N", "GPUs to use")] = None,
    resource: Annotated[
        list[str] | None, typer.Option(metavar="NAME=N", help="Another resource to offer.")
    ] = None,
    config: ConfigFile = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Run again what failed or was cancelled.")
    ] = False,
    json: Json = False,
) -> None:
    """Run a jobs file to its end, with no server. The same command resumes from the log."""
    from rota.run.runner import RunOptions, run_jobs
    from rota_events.files.jobs import locating_refusals, read_jobs
    from rota_events.model.validation import too_little_memory
    from rota_services import logs

    specs = read_jobs(jobs)
    capacity = amount_flags(cpu, memory, gpu, resource).amounts()
    if cause := too_little_memory(capacity):
        raise BadInput(f"this machine: {cause}")
    chosen = read_and_warn(config) if config else None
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
    more = max(of, len(lines)) - MOST_SHOWN
    return lines[:MOST_SHOWN] + ([f"... and {more:,} more"] if more > 0 else [])


def _report(summary: "RunSummary") -> Iterator[str]:
    failures = [
        describe_job(failure.job) + "".join(f"; output: {path}" for path in failure.output)
        for failure in summary.failures
    ]
    yield from _truncated(failures, summary.failed)
    yield from _truncated([describe_job(job) for job in summary.jobs if job.state == "cancelled"])
    counts = {state: getattr(summary, state) for state in ("failed", "cancelled", "unfinished")}
    rest = "".join(f", {count:,} {state}" for state, count in counts.items() if count)
    yield f"{summary.succeeded:,} succeeded{rest}; the log is {summary.log}"


def _advice(summary: "RunSummary") -> Iterator[str]:
    if summary.failed or summary.cancelled:
        yield "the same command with --retry runs again only what did not succeed"
    if summary.signal:
        yield "interrupted; the same command resumes"
    yield from _truncated(summary.stuck)
