"""Opens or follows the log that a command's LOG, --dir and --url name.

LOG takes precedence, then the URL or ROTA_CREDENTIALS, and then the folder. A folder's log is read
as a file, so it needs no server.
"""

import os
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from rota.cli.support.local_time import note_if_read_as_utc
from rota.cli.support.output import print_note
from rota.cli.support.run_logs import run_log_hint
from rota_events.errors import BadInput, RotaError
from rota_events.facts import Entry
from rota_events.folder import CREDENTIALS_FILE, LOG_FILE, cluster_folder
from rota_events.log.chain import DamagedLog, Link
from rota_events.log.source import Source
from rota_events.log.sqlite.reader import LogReader
from rota_replay.importers.opening import FOREIGN_FORMATS, open_source

if TYPE_CHECKING:
    from rota.client import Client

T = TypeVar("T")

POLL_S = 0.05
CLUSTER_LOG = "the cluster's log"

_HELP = (
    "The log to read: a SQLite log, a JSON Lines export (gzipped or not), or - for standard input. "
    "Default: the cluster's log."
)
LogArgument = Annotated[str | None, typer.Argument(metavar="[LOG]", help=_HELP, show_default=False)]
LogOption = Annotated[str | None, typer.Option("--log", metavar="LOG", help=_HELP)]
_FILES_HELP = (
    "The log to read: Rota's own (SQLite or JSON Lines) or that of YuniKorn, Arvados or Slurm, "
    "gzipped or not, or - for standard input. Another scheduler's log may be several files: its "
    "rotated parts, events and configuration. Default: the cluster's log."
)
LogArguments = Annotated[
    list[str] | None, typer.Argument(metavar="[LOG]...", help=_FILES_HELP, show_default=False)
]
LogOptions = Annotated[
    list[str] | None, typer.Option("--log", metavar="LOG", help=f"{_FILES_HELP} May be repeated.")
]
LogFormatName = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help=f"Read the log as one of {', '.join(FOREIGN_FORMATS)}. Default: tell the format from "
        "the content.",
    ),
]
ReaderFile = Annotated[
    Path | None,
    typer.Option(
        "--reader",
        metavar="FILE",
        help="A Python file whose function `read(line, log)` translates your own scheduler's log.",
    ),
]
Logs = str | Sequence[str] | None
"""One LOG or several. With none, the cluster's log is meant."""


def position_option(*names: str, help: str) -> Any:
    """Return an option whose value is a position in a log."""
    return typer.Option(*names, metavar="SEQ|TIME", callback=note_if_read_as_utc, help=help)


At = Annotated[
    str | None,
    position_option(
        "--at",
        help="The point of the log to look at: a fact's number (120), a time (2026-03-01T03:00 or "
        "03:00, in UTC), a time after the log's start (+5m) or one before its end (-5m). Default: "
        "the end.",
    ),
]


def folder_log(folder: Path | None) -> Path:
    return cluster_folder(folder) / LOG_FILE


def local_log(log: str | None, folder: Path | None) -> str:
    """Return LOG, or else the path of the log in the cluster's folder, which must exist."""
    if log is not None:
        return log
    path = folder_log(folder)
    if not path.exists():
        advice = f"name a LOG, or a cluster with --dir or --url{run_log_hint()}"
        raise BadInput(f"there is no log at {path}: {advice}")
    return str(path)


def is_remote(log: Logs, folder: Path | None, url: str | None) -> bool:
    """Return whether the log must be asked of a scheduler, and is no file here."""
    if log is not None:
        return False
    if url or os.environ.get("ROTA_CREDENTIALS"):
        return True
    return not folder_log(folder).exists() and (cluster_folder(folder) / CREDENTIALS_FILE).exists()


def asking_user(log: Logs, folder: Path | None, url: str | None) -> str:
    """Return the user whose jobs a name prefers: the one whom the cluster would see asking.

    A log that is named by its path may come from anywhere, so it has no such user.
    """
    from rota_events.bus.connection import default_user, find_connection

    if log is not None:
        return ""
    try:
        return find_connection(folder, url).user
    except RotaError:  # A folder's log can be read while its cluster is stopped.
        return default_user()


@contextmanager
def open_log(
    log: Logs,
    folder: Path | None,
    url: str | None,
    *,
    again: bool = False,
    follow: bool = False,
    format: str | None = None,
    reader: Path | None = None,
) -> Iterator[Source]:
    """Open the log, downloading it first if it belongs to a remote cluster.

    With `again`, even a pipe can be read more than once. Warnings go to standard error.
    """
    if log is None and (format or reader):
        raise BadInput("--format and --reader are for a file: name the LOG too")
    if not is_remote(log, folder, url):
        paths = [local_log(log, folder)] if log is None or isinstance(log, str) else log
        with open_source(
            paths, print_note, again=again, follow=follow, format=format, reader=reader
        ) as source:
            yield source
        return
    from rota_events.log.maintenance.copying import write_records_only

    with TemporaryDirectory(prefix="rota-") as scratch:
        write_records_only(
            _fetch(folder, url, lambda client: client.links()), Path(scratch, LOG_FILE)
        )
        with Source(Path(scratch, LOG_FILE), print_note, name=CLUSTER_LOG) as source:
            yield source


def _fetch(
    folder: Path | None, url: str | None, ask: "Callable[[Client], AsyncGenerator[T]]"
) -> Iterator[T]:
    """Yield what one of the client's asynchronous generators yields, from blocking code."""
    import asyncio  # these are slow to import, and a file needs none

    from rota.cli.support.requests import warn_if_scheduler_is_silent
    from rota.client import Client

    async def one() -> T | None:
        return await anext(answers, None)

    with asyncio.Runner() as runner:
        client = runner.run(Client(folder, url).__aenter__())
        answers = ask(client)
        warning = runner.get_loop().create_task(warn_if_scheduler_is_silent(client))
        try:
            while (answer := runner.run(one())) is not None:
                yield answer
        finally:
            warning.cancel()
            runner.run(answers.aclose())
            runner.run(client.__aexit__())


def follow_entries(
    log: Logs,
    folder: Path | None,
    url: str | None,
    after: int = 0,
    format: str | None = None,
    reader: Path | None = None,
) -> Iterator[list[Entry]]:
    """Yield batches of the facts above `after`, as they are committed.

    A text log is read to its end, and not followed further.
    """
    if is_remote(log, folder, url) and not (format or reader):
        entries = _fetch(folder, url, lambda client: client.facts(after, follow=True))
        yield from ([entry] for entry in entries)
        return
    with open_log(log, folder, None, follow=True, format=format, reader=reader) as source:
        if source.log is None:
            found = source.format.follow()
        else:
            found = (link.record.entries() for link in _follow_file(source.log, after))
        yield from ([entry for entry in batch if entry.seq > after] for batch in found)


def _follow_file(log: LogReader, after: int) -> Iterator[Link]:
    number = max(0, log.number_at(after + 1) - 1)
    opened = log.path.stat()
    while True:
        for link in log.links(number + 1):
            number = link.record.number
            yield link
        time.sleep(POLL_S)
        if not log.path.exists() or log.path.stat().st_ino != opened.st_ino:
            raise BadInput(f"{log.path} was removed or replaced")
        if log.head.number < number:
            raise DamagedLog(log.path, "it was there, and now the log ends before it", number)
