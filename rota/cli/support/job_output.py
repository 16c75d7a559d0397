"""Prints the output of a job, or of an array's tasks, for `rota logs` and `submit --follow`."""

import codecs
import re
import sys
from typing import NamedTuple

from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.requests import describe_job
from rota.client import Client
from rota.client.output import started_tasks
from rota_events.errors import BadInput, Unreachable
from rota_events.protocol.views import JobView

# Line ends, tabs and the returns of progress bars pass; nothing else may steer a terminal.
_STEERING = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Selection(NamedTuple):
    """Which output to print, as the flags of `rota logs` say."""

    attempt: int | None = None
    rank: int = 0
    follow: bool = False
    failed: bool = False
    tail: int | None = None

    def takes(self, task: JobView) -> bool:
        """Return whether to print this task of an array, once it has started."""
        reached = self.follow or task.attempt >= (self.attempt or 1)
        return reached and (task.state == "failed" or not self.failed)


class OutputPrinter:
    """Prints chunks of jobs' output: as bytes into a pipe, and as safe text otherwise.

    `exit_status` is not 0 if the output of some task could not be read.
    """

    def __init__(self, json: bool) -> None:
        self.exit_status = 0
        self._json = json
        self._job = self._heading = ""
        self._begun = 0
        self._in_a_line = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def begin(self, view: JobView, heading: bool) -> None:
        """Go on to another job's output. If it has not started, its heading waits for output."""
        self.flush()
        self._job = view.job
        self._begun += 1
        self._heading = ""
        if heading and not self._json:
            title = plain(describe_job(view) if view.finished else f"{view.job} ({view.name})")
            self._heading = "\n" * self._in_a_line + f"==> {title} <==\n"
            if view.attempt:
                self._write_heading()

    def _write_heading(self) -> None:
        heading, self._heading = self._heading, ""
        self.write(heading.encode())

    def write(self, chunk: bytes) -> None:
        if chunk and self._heading:
            self._write_heading()
        self._in_a_line = not chunk.endswith(b"\n") if chunk else self._in_a_line
        if not self._json and not sys.stdout.isatty():
            sys.stdout.buffer.write(chunk)
        elif text := self._decoder.decode(chunk, final=not chunk):
            if self._json:
                print_json({"job": self._job, "output": text})
            else:
                sys.stdout.write(_STEERING.sub(lambda match: plain(match[0]), text))
        sys.stdout.flush()

    def flush(self) -> None:
        self.write(b"")

    def skip(self, error: BadInput | Unreachable) -> None:
        print_note(str(error))
        self.exit_status = max(self.exit_status, error.exit_status)

    def end(self, view: JobView, selection: Selection) -> None:
        """Finish the job or array that was asked for, and say what was not printed."""
        self.flush()
        if selection.failed and not self._begun:
            print_note(f"nothing has failed: {describe_job(view)}")
        elif not selection.follow and not (self._begun if view.tasks else view.attempt):
            print_note(f"there is no output, because the job has not started: {describe_job(view)}")
        elif view.count > 1 and selection.rank == 0:
            print_note(
                f"that is the output of the first of {view.count:,} members; "
                f"`rota logs {view.job} --rank 1` prints that of the next"
            )


async def print_output(
    client: Client, ref: str, selection: Selection, printer: OutputPrinter, heading: bool = False
) -> None:
    """Print a job's output, or that of an array's tasks in the order of their indexes."""

    async def copy(job: JobView, heading: bool) -> None:
        printer.begin(job, heading)
        attempt, rank, follow, _, tail = selection
        chunks = client.output(job.job, attempt=attempt, rank=rank, follow=follow, tail=tail)
        async for chunk in chunks:
            printer.write(chunk)

    found = await client.find(ref)
    if selection.follow and selection.failed:
        await client.wait(found.jobs[0].id)
        found = await client.find(found.jobs[0].id)
    view = found.views[0]
    if view.tasks is not None:
        silent: set[str] = set()
        async for task in started_tasks(client.find, found, selection.failed, selection.follow):
            nodes = task.nodes[selection.rank :][:1]
            if silent.intersection(nodes):
                print_note(f"{task.job} is left out, since {nodes[0]} does not answer")
            elif selection.takes(task):
                try:
                    await copy(task, heading=True)
                except (BadInput, Unreachable) as error:
                    printer.skip(error)
                    silent.update(nodes if isinstance(error, Unreachable) else ())
    elif view.state == "failed" or not selection.failed:
        await copy(view, heading)
    printer.end(view, selection)
