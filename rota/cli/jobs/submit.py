"""`rota submit`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from rota.cli.support.flags import Flag, amount_flags, as_list, as_mapping, given, pairs
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_note
from rota.cli.support.requests import ask, describe_job, print_notes
from rota.client import Client
from rota_events.errors import BadInput, Unreachable
from rota_events.files.document_node import DocumentNode
from rota_events.files.jobs import job_from, locating_refusals, read_jobs
from rota_events.files.submitter import as_submitted
from rota_events.model.spec import MAX_NAME_LENGTH, JobSpec
from rota_events.protocol.views import JobView

Text = str | None
Texts = list[str] | None


def _flag(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def submit(
    command: Annotated[
        Texts,
        typer.Argument(
            metavar="-- COMMAND",
            help="Several words run as they are; a single quoted one runs in sh.",
            show_default=False,
        ),
    ] = None,
    file: Annotated[Path | None, _flag("JOBS", "A jobs file, or -.", "-f", "--file")] = None,
    name: Annotated[Text, _flag("TEXT", "Its name. Default: the program's.")] = None,
    cpu: Annotated[Text, _flag("N", "Cores: 2, 0.5 or 500m. Default: 1.")] = None,
    memory: Annotated[Text, _flag("SIZE", "Memory, such as 4Gi or 512M.")] = None,
    gpu: Annotated[Text, _flag("N", "Whole GPUs.")] = None,
    resource: Annotated[Texts, _flag("NAME=N", "Another resource; may be repeated.")] = None,
    priority: Annotated[Text, _flag("N", "Higher goes first. Default: 0.")] = None,
    queue: Annotated[Text, _flag("NAME", "Its queue. Default: the one named default.")] = None,
    array: Annotated[Text, _flag("RANGE", "A task for each of 0-99, 1,5,9 or 0-99:10.")] = None,
    lines: Annotated[Text, _flag("FILE", "A task for each line, given as ROTA_LINE.")] = None,
    count: Annotated[Text, _flag("N", "A gang of N members.")] = None,
    after: Annotated[Texts, _flag("JOB,...", "Jobs that must succeed first.")] = None,
    retries: Annotated[Text, _flag("N", "Further attempts after a failure.")] = None,
    backoff: Annotated[Text, _flag("TIME", "The wait before the first retry.")] = None,
    time_limit: Annotated[
        Text, _flag("TIME", "Stop an attempt after 90s, 1h30m or 02:00:00.")
    ] = None,
    grace: Annotated[Text, _flag("TIME", "From TERM to KILL. Default: 10s.")] = None,
    image: Annotated[Text, _flag("NAME", "A container image to run in.")] = None,
    mount: Annotated[Texts, _flag("OUTSIDE:INSIDE", "A folder for the container.")] = None,
    env: Annotated[Texts, _flag("NAME[=VALUE]", "A variable; it is stored in the log.")] = None,
    cwd: Annotated[Text, _flag("DIR", "Where it runs. Default: this folder.")] = None,
    label: Annotated[Texts, _flag("NAME=VALUE", "Run only on nodes with this label.")] = None,
    node: Annotated[Text, _flag("NAME", "Run only on this node.")] = None,
    preemptible: Annotated[bool, typer.Option(help="May it be stopped to make room?")] = True,
    on_disconnect: Annotated[
        Text, _flag("HOW", "If its node falls silent: wait, replace or stop.")
    ] = None,
    key: Annotated[Text, _flag("TEXT", "Submitting the same key again adds nothing.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and exit as the job did.")] = False,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Submit a command, or a file of jobs, and print the ids."""
    single = {
        "name": name,
        "priority": priority,
        "queue": queue,
        "array": array,
        "count": count,
        "retries": retries,
        "backoff": backoff,
        "time_limit": time_limit,
        "grace": grace,
        "image": image,
        "cwd": cwd,
        "node": node,
        "preemptible": None if preemptible else "false",
        "on_disconnect": on_disconnect,
    }
    fields = given(single) | {
        "resources": amount_flags(cpu, memory, gpu, resource),
        "env": as_mapping("--env", pairs("--env", [_with_value(each) for each in env or ()])),
        "labels": as_mapping("--label", pairs("--label", label)),
        "after": as_list("--after", [job for each in after or () for job in each.split(",")]),
        "mounts": as_list("--mount", mount or []),
    }
    if lines is not None:
        if array is not None:
            raise BadInput("give --array or --lines, not both")
        fields["array"] = as_mapping("--lines", given({"lines": lines}))
    fields = {field: value for field, value in fields.items() if value.value not in ([], {})}
    specs = as_submitted(_read(file, command or [], fields))
    with locating_refusals(file):
        raise typer.Exit(ask(folder, url, lambda client: _submit(client, specs, key, wait, json)))


def _with_value(variable: str) -> str:
    if "=" in variable:
        return variable
    if variable not in os.environ:
        raise BadInput(f"--env: {variable!r} is not set here; give it as NAME=VALUE")
    return f"{variable}={os.environ[variable]}"


def _read(file: Path | None, words: list[str], fields: dict[str, DocumentNode]) -> list[JobSpec]:
    if file is not None:
        if words or fields:
            extra = "a command" if words else next(iter(fields.values())).source
            raise BadInput(f"-f takes all of its jobs from the file, so {extra} cannot go with it")
        return read_jobs(file)
    if not "".join(words).strip():
        raise BadInput("give a command after --, or a jobs file with -f")
    if len(words) == 1 and _is_jobs_file(words[0]):
        raise BadInput(f"{words[0]} is no program; for a jobs file: -f {shlex.quote(words[0])}")
    # A lone word such as 'sort a | uniq' is meant for the shell, unless it names a program.
    lone = len(words) == 1 and not os.path.isfile(words[0])
    for_shell = lone and shlex.quote(words[0]) != words[0]
    program = os.path.basename(words[0].split()[0] if for_shell else words[0])
    defaults = given({"name": program[:MAX_NAME_LENGTH] or None})
    defaults["command"] = Flag("COMMAND", words[0]) if for_shell else as_list("COMMAND", words)
    return [job_from(as_mapping("submit", defaults | fields))]


def _is_jobs_file(word: str) -> bool:
    named_like_one = word.endswith((".yaml", ".yml", ".json"))
    return named_like_one and os.path.isfile(word) and not os.access(word, os.X_OK)


async def _submit(client: Client, specs: list[JobSpec], key: Text, wait: bool, json: bool) -> int:
    made = await client.submit(specs, key=key)
    if made.pending:
        print_note(
            f"pending: the submission is stored, and enters once the scheduler is back. "
            f"Its key is {made.key}; find it with `rota jobs --key {shlex.quote(made.key)}`"
        )
        if wait:
            made = await client.submit(specs, key=made.key, timeout=None)
    elif made.repeat:
        print_note(f"the key {made.key} was used before, so nothing was added")
    print_notes(made.notes)
    if made.jobs and not json:
        print(*made.jobs, sep="\n", flush=True)
    finished = await client.wait(*made.jobs) if wait else []
    if json:
        shown = {field: getattr(made, field) for field in made.__struct_fields__}
        print_json(shown | {"finished": finished} if wait else shown)
    print_notes(_describe_failure(view) for view in finished if view.state != "succeeded")
    return Unreachable.exit_status if made.pending else _exit_status(finished)


def _describe_failure(view: JobView) -> str:
    has_output = view.state == "failed" and view.attempt and view.tasks is None
    return describe_job(view) + (f"; see `rota logs {view.job}`" if has_output else "")


def _exit_status(finished: list[JobView]) -> int:
    if all(view.state == "succeeded" for view in finished):
        return 0
    job = finished[0]
    alone = len(finished) == 1 and job.tasks is None
    return job.exit_code if alone and job.exit_code and 0 < job.exit_code < 256 else 1
