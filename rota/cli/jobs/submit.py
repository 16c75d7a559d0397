"""`rota submit`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.jobs import job_options
from rota.cli.jobs.job_options import Text, Texts, option
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json, print_note
from rota.cli.support.requests import ask, describe_job, print_notes
from rota.cli.support.slurm_hints import HintingCommand, misreadings
from rota.client import Client
from rota_events.errors import BadInput, Unreachable
from rota_events.files.job_flags import JobFields, fields_from_flags, job_from_flags
from rota_events.files.jobs import locating_refusals, read_jobs
from rota_events.files.submitter import as_submitted
from rota_events.model.spec import MAX_SCRIPT_BYTES, JobSpec
from rota_events.protocol.views import JobView

COMMAND_CLASS = HintingCommand


def submit(
    command: Annotated[
        Texts,
        typer.Argument(
            metavar="-- COMMAND",
            help="The program to run, and its arguments. A single quoted argument, such as 'sort a "
            "| uniq', is run by sh.",
            show_default=False,
        ),
    ] = None,
    file: Annotated[
        Path | None,
        option(
            "JOBS",
            "Submit the jobs of this YAML or JSON file in place of a command. Give - for standard "
            "input.",
            "-f",
            "--file",
        ),
    ] = None,
    script: Annotated[
        Text,
        option(
            "FILE",
            f"Run this script, with the words after -- as its arguments. It is stored now, up to "
            f"{MAX_SCRIPT_BYTES >> 10} KiB, so a later edit changes nothing. Its #SBATCH lines are "
            "read, and a flag wins over a line. Give - for standard input.",
        ),
    ] = None,
    name: job_options.Name = None,
    cpu: job_options.Cpu = None,
    memory: job_options.Memory = None,
    gpu: job_options.Gpu = None,
    resource: job_options.Resource = None,
    priority: job_options.Priority = None,
    queue: job_options.Queue = None,
    array: Annotated[
        Text,
        option(
            "RANGE",
            "Run the command once for each index in a range (0-99), a list (1,5,9) or a range with "
            "a step (0-99:10). Each task finds its index in $ROTA_INDEX.",
        ),
    ] = None,
    lines: Annotated[
        Text,
        option(
            "FILE",
            "Run the command once for each line of FILE that is not blank. Each task finds its "
            "line in $ROTA_LINE.",
        ),
    ] = None,
    throttle: Annotated[
        Text,
        option(
            "N",
            "Run at most N tasks of the array at once. --array 0-99%4 is short for --array 0-99 "
            "--throttle 4.",
        ),
    ] = None,
    count: Annotated[
        Text,
        option(
            "N",
            "Run N copies of the command as a gang: they all start together, or none does. Each "
            "copy gets the resources that you ask for, and finds its number in $ROTA_RANK. "
            "Default: 1.",
        ),
    ] = None,
    one_per_node: Annotated[
        bool, typer.Option("--one-per-node", help="Give each copy of a gang a different node.")
    ] = False,
    after: Annotated[
        Texts,
        option(
            "JOB,...",
            "Start only after these jobs, given by id or name, have succeeded. If one of them does "
            "not succeed, this job is cancelled.",
        ),
    ] = None,
    after_any: Annotated[
        Texts, option("JOB,...", "Start only after these jobs have ended, in whatever way.")
    ] = None,
    after_failed: Annotated[
        Texts,
        option(
            "JOB,...",
            "Start only after all of these jobs have failed or been cancelled. If one of them "
            "succeeds, this job is skipped.",
        ),
    ] = None,
    after_each: Annotated[
        Texts,
        option(
            "ARRAY,...",
            "Start each task of this array once the task with the same index has succeeded in "
            "these arrays. If that task does not succeed, this one is cancelled.",
        ),
    ] = None,
    begin: Annotated[
        Text,
        option(
            "WHEN",
            "Start no earlier than this: after a delay (2h), at a local time of day (22:00), or on "
            "a date (2027-01-20T08:00).",
        ),
    ] = None,
    hold: Annotated[
        bool, typer.Option("--hold", help="Submit the job on hold, until `rota resume`.")
    ] = False,
    signal: Annotated[
        Text,
        option(
            "NAME@TIME",
            "Send the job this signal so long before its time limit, such as USR1@2m, so that it "
            "can save its work.",
            "--signal",
        ),
    ] = None,
    requeue_on: Annotated[
        Text,
        option(
            "CODE",
            "Queue the job again whenever it exits with this code, such as 85. That spends no "
            "retry.",
        ),
    ] = None,
    max_requeues: Annotated[
        Text, option("N", "How often --requeue-on may queue the job again. Default: 100.")
    ] = None,
    notify: Annotated[
        Text,
        option(
            "COMMAND",
            "Run this shell command when the job, or the whole array, has ended in any way. It "
            "sees $ROTA_ENDED_JOB, $ROTA_OUTCOME and $ROTA_REASON.",
        ),
    ] = None,
    retries: Annotated[
        Text, option("N", "How many more attempts the job gets after a failure. Default: 0.")
    ] = None,
    backoff: Annotated[
        Text,
        option(
            "TIME", "How long to wait before the first retry. Later waits are longer. Default: 1s."
        ),
    ] = None,
    time_limit: job_options.TimeLimit = None,
    grace: job_options.Grace = None,
    image: job_options.Image = None,
    mount: job_options.Mount = None,
    env: job_options.Env = None,
    env_file: job_options.EnvFile = None,
    output: Annotated[
        Text,
        option(
            "PATH",
            "Also write the job's output and errors to this file on its node, such as "
            "logs/{name}-{index}.out. {job}, {name}, {index}, {attempt} and {rank} are filled in.",
        ),
    ] = None,
    error: Annotated[
        Text,
        option("PATH", "Write the job's standard error to this file, and not to that of --output."),
    ] = None,
    append_output: Annotated[
        bool,
        typer.Option(
            "--append-output",
            help="Add to the files of --output and --error, and never empty them.",
        ),
    ] = False,
    cwd: job_options.Cwd = None,
    label: job_options.Label = None,
    node: job_options.Node = None,
    preemptible: job_options.Preemptible = True,
    on_disconnect: Annotated[
        Text,
        option(
            "HOW",
            "What happens if the job's node stops answering. `wait` waits for the node to return. "
            "`replace` runs the job elsewhere, so two attempts may overlap. `stop` runs it "
            "elsewhere only once the node must have stopped it. Default: replace if the job has "
            "retries, and otherwise wait.",
        ),
    ] = None,
    key: Annotated[
        Text,
        option(
            "TEXT",
            "A text of your choice that makes the submission safe to repeat: submitting with the "
            "same key again adds no job, and prints the same ids.",
        ),
    ] = None,
    wait: Annotated[
        bool,
        typer.Option(
            "--wait",
            help="Wait until the jobs have finished. The exit status is then a single job's exit "
            "code, or 1 if any of several jobs did not succeed.",
        ),
    ] = False,
    follow: Annotated[
        bool,
        typer.Option(
            "--follow",
            help="Print the jobs' output as it is written, and end as --wait does. The ids go to "
            "standard error. Ctrl-C leaves the jobs running.",
        ),
    ] = False,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Submit a command, a script or a file of jobs to the cluster, and print the new jobs' ids.

    Put the options before the command. A TIME is written as 90s, 1h30m, 2d or 02:00:00. If the
    scheduler is not running, the submission is stored until it is back, and the exit status is 3.

    \b
    Examples:
      rota submit --cpu 4 --memory 8Gi --time-limit 2h -- python train.py
      rota submit --name pack --array 0-99 'gzip part-$ROTA_INDEX.txt'
      rota submit --after pack --wait -- python total.py
      rota submit --script train.sbatch --follow
      rota submit -f jobs.yaml
    """
    single = {
        "name": name,
        "cpu": cpu,
        "memory": memory,
        "gpu": gpu,
        "priority": priority,
        "queue": queue,
        "array": array,
        "lines": lines,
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
        "throttle": throttle,
        "one_per_node": "true" if one_per_node else None,
        "begin": begin,
        "hold": "true" if hold else None,
        "signal": signal,
        "requeue_on": requeue_on,
        "max_requeues": max_requeues,
        "notify": notify,
        "script": script,
        "output": output,
        "error": error,
        "append_output": "true" if append_output else None,
        "env_file": env_file,
    }
    repeated = {"resource": resource, "env": env, "label": label, "after": after, "mount": mount}
    repeated |= {"after_any": after_any, "after_failed": after_failed, "after_each": after_each}
    fields = fields_from_flags(single, repeated)
    specs = as_submitted(_read(file, command or [], fields), folder, url)
    print_notes(misreadings(time_limit, output, error))
    with locating_refusals(file):
        status = ask(
            folder, url, lambda client: _submit(client, specs, key, wait or follow, follow, json)
        )
    raise typer.Exit(status)


def _read(file: Path | None, words: list[str], fields: JobFields) -> list[JobSpec]:
    """Return the jobs of the file, or the one job that the command and the flags describe."""
    if file is not None:
        if words or fields:
            extra = "a command" if words else next(iter(fields.values())).source
            raise BadInput(f"-f takes all of its jobs from the file, so {extra} cannot go with it")
        return read_jobs(file, print_note)
    return [job_from_flags(words, fields, print_note)]


async def _submit(
    client: Client, specs: list[JobSpec], key: Text, wait: bool, follow: bool, json: bool
) -> int:
    made = await client.submit(specs, key=key)
    if made.pending:
        print_note(
            "pending: the submission is stored, and its jobs will be queued when the scheduler and "
            "a queue-watcher are running. "
            f"Its key is {made.key}; find it with `rota jobs --key {shlex.quote(made.key)}`, "
            f"or withdraw it with `rota cancel --key {shlex.quote(made.key)}`"
        )
        if wait:
            made = await client.submit(specs, key=made.key, timeout=None)
    elif made.repeat:
        print_note(f"the key {made.key} was used before, so nothing was added")
    print_notes(made.notes)
    if follow:
        await _follow(client, made.jobs, json)
    elif made.jobs and not json:
        print(*made.jobs, sep="\n", flush=True)
    finished = await client.wait(*made.jobs) if wait else []
    if json:
        shown = {field: getattr(made, field) for field in made.__struct_fields__}
        print_json(shown | {"finished": finished} if wait else shown)
    print_notes(_describe_failure(view) for view in finished if not view.went_well)
    return Unreachable.exit_status if made.pending else _exit_status(finished)


async def _follow(client: Client, jobs: list[str], json: bool) -> None:
    """Print the jobs' output, one job after another. A job's outcome does not depend on that."""
    from rota.cli.support.job_output import OutputPrinter, Selection, print_output

    print_note(f"following {', '.join(jobs)}; Ctrl-C stops only the following")
    printer = OutputPrinter(json)
    for job in jobs:
        try:
            await print_output(client, job, Selection(follow=True), printer, len(jobs) > 1)
        except (BadInput, Unreachable) as error:
            printer.skip(error)


def _describe_failure(view: JobView) -> str:
    has_output = view.state == "failed" and view.attempt and view.tasks is None
    return describe_job(view) + (f"; see `rota logs {view.job}`" if has_output else "")


def _exit_status(finished: list[JobView]) -> int:
    """Return 0 if all succeeded, a single failed job's own exit code, and otherwise 1."""
    if all(view.went_well for view in finished):
        return 0
    job = finished[0]
    alone = len(finished) == 1 and job.tasks is None
    return job.exit_code if alone and job.exit_code and 0 < job.exit_code < 256 else 1
