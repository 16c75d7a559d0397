"""`rota show`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from rota.cli.support.local_time import local_time
from rota.cli.support.log_source import LogOption, asking_user, is_remote, open_log
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json, print_table
from rota.cli.support.rows import details
from rota_events.clocks import wall_us
from rota_events.files.jobs import JOB_FIELDS
from rota_events.files.submitter import CARRIED
from rota_events.model.resources import MEMORY, describe, describe_amount
from rota_events.protocol.details import JobDetails, Use
from rota_events.protocol.views import JobView
from rota_events.times import describe_duration

MOST_LINES = 40
_SHOWN_APART = {
    "name",
    "command",
    "cwd",
    "queue",
    "priority",
    "resources",
    "count",
    "time_limit_us",
}
_USE_COLUMNS = ("RAN", "MEMORY USED", "CORES USED")


def show(
    job: Annotated[
        str,
        typer.Argument(
            metavar="JOB",
            help="The job's id or name. For a task of an array, write j1.7 or name[7].",
        ),
    ],
    log: LogOption = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Show a job's command, folder, limits and attempts, and the memory and CPU that it used.

    For an array, this lists the tasks that have failed, and why. Memory and CPU are known once an
    attempt has ended. Times are local.

    \b
    Examples:
      rota show j7
      rota show sweep --log .rota/jobs.db
    """
    found = _fetch(job, log, folder, url)
    if json:
        print_json(found)
        return
    fields = [(label, text) for label, text in _fields(found) if text]
    width = max(len(label) for label, _ in fields)
    for label, text in fields:
        for at, line in enumerate(_lines(text)):
            print(f"{'' if at else label:{width}}  {plain(line)}".rstrip())
    _print_attempts(found)
    _print_failed_tasks(found)
    if log is None and (advice := _advice(found)):
        print(f"\n{advice}")


def _fetch(ref: str, log: str | None, folder: Path | None, url: str | None) -> JobDetails:
    """Read the details from the log where that is a file, which needs no server."""
    if is_remote(log, folder, url):
        from rota.cli.support.requests import ask

        return ask(folder, url, lambda client: client.show(ref))
    from rota_replay.inspect.details import details_of
    from rota_replay.inspect.time_travel import LogReplayer

    with open_log(log, folder, url, again=True) as source:
        now_us = wall_us() if log is None else 0
        return details_of(LogReplayer(source), ref, now_us, asking_user(log, folder, url))


def _lines(text: str) -> list[str]:
    lines = text.expandtabs(4).rstrip("\n").split("\n")
    more = len(lines) - MOST_LINES
    return lines[:MOST_LINES] + (
        [f"... and {more:,} more lines, which --json has"] if more > 0 else []
    )


def _fields(found: JobDetails) -> Iterator[tuple[str, str]]:
    view, spec = found.job, found.spec
    yield "job", f"{view.job} ({view.name})" if view.name else view.job
    yield "state", ": ".join(filter(None, [view.state, details(view)]))
    yield "user", view.user
    yield "queue", f"{view.queue}, at priority {view.priority}"
    yield "command", spec.command if isinstance(spec.command, str) else shlex.join(spec.command)
    yield "line", found.line or ""
    yield "folder", spec.cwd
    yield "resources", f"{view.count} x " * (view.count > 1) + describe(view.resources)
    yield "time limit", describe_duration(spec.time_limit_us) if spec.time_limit_us else "none"
    yield from _other_settings(found)
    yield "retry of", spec.retry_of
    yield "retried as", found.retried_as or ""
    yield "submitted", local_time(view.submitted)
    yield "started", local_time(view.started)
    yield "finished", local_time(view.finished)
    most = f", the most of {found.tasks_measured:,} tasks" if found.tasks_measured > 1 else ""
    if found.use.peak_memory_bytes is not None:
        yield "memory used", _memory(found.use) + most
    if found.use.cores_used is not None:
        yield "cores used", _cores(found.use) + most
    if view.tasks and found.use.ran_us is not None:
        yield "ran", _ran(found.use) + most


def _other_settings(found: JobDetails) -> Iterator[tuple[str, str]]:
    """Yield every other field of a jobs file that the job sets, by its name there."""
    given = msgspec.to_builtins(found.spec)
    given["env"] = {name: text for name, text in found.spec.env.items() if name not in CARRIED}
    if signal := found.spec.signal:
        given["signal"] = f"{signal.name}@{describe_duration(signal.before_us)}"
    for key, (attribute, _) in JOB_FIELDS.items():
        if attribute in given and attribute not in _SHOWN_APART:
            yield key.replace("_", " "), _as_text(attribute, given[attribute])


def _as_text(attribute: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and attribute.endswith("_us"):
        return describe_duration(value)
    if isinstance(value, dict):
        pairs = ((name.removesuffix("_us"), _as_text(name, each)) for name, each in value.items())
        return "\n".join(f"{name}={text}" for name, text in pairs)
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _size(size_bytes: int) -> str:
    return describe_amount(MEMORY, size_bytes).removeprefix("memory ")


def _memory(use: Use) -> str:
    used, asked = use.peak_memory_bytes, use.memory_asked_bytes
    if used is None:
        return ""
    return f"{_size(used)} of {_size(asked)} ({used / asked:.0%})" if asked else _size(used)


def _cores(use: Use) -> str:
    used, asked = use.cores_used, use.cores_asked
    if used is None:
        return ""
    return f"{used:.2f} of {asked:g} ({used / asked:.0%})" if asked else f"{used:.2f}"


def _ran(use: Use) -> str:
    return "" if use.ran_us is None else describe_duration(round(use.ran_us, -5))


def _use_cells(use: Use) -> tuple[str, str, str]:
    return _ran(use), _memory(use), _cores(use)


def _print_attempts(found: JobDetails) -> None:
    if not found.attempts:
        return
    print()
    rows = (
        (
            each.attempt,
            ",".join(dict.fromkeys(each.nodes)),
            local_time(each.started),
            *_use_cells(each.use),
            "" if each.exit_code is None else each.exit_code,
            each.end,
        )
        for each in found.attempts
    )
    print_table(("ATTEMPT", "NODES", "STARTED", *_USE_COLUMNS, "EXIT", "END"), rows)
    if earlier := found.attempts[0].attempt - 1:
        print(f"`rota history {found.job.job}` has the {earlier:,} before these.")


def _print_failed_tasks(found: JobDetails) -> None:
    if not (found.failed_tasks and found.job.tasks):
        return
    print()
    rows = (
        (
            each.task.job,
            ",".join(dict.fromkeys(each.task.nodes)),
            *_use_cells(each.use),
            details(each.task),
        )
        for each in found.failed_tasks
    )
    print_table(("FAILED TASK", "NODES", *_USE_COLUMNS, "REASON"), rows)
    if more := found.job.tasks["failed"] - len(found.failed_tasks):
        print(f"`rota jobs {found.job.job} --state failed` has the other {more:,}.")


def _advice(found: JobDetails) -> str:
    """Return the command that would run what has failed again, with twice what it ran out of."""
    view = found.job
    failed: list[JobView] = [each.task for each in found.failed_tasks] if view.tasks else [view]
    failed = [each for each in failed if each.state == "failed"]
    if found.retried_as or found.spec.terminal or not failed:
        return ""
    words = [view.job]
    short = [
        each.resources.get(MEMORY, 0) for each in failed if each.reason.startswith("out of memory")
    ]
    if any(short):
        words += ["--memory", _size(2 * max(short))]
    late = [each.time_limit_us or 0 for each in failed if "time limit" in each.reason]
    if any(late):
        words += ["--time-limit", describe_duration(2 * max(late))]
    return f"To run what failed again: rota retry {plain(' '.join(words))}"
