"""`rota log verify`, `backup`, `salvage` and `archive`, which look after a log's file."""

import sqlite3
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from rota.cli.debugging.log.printing import (
    describe_size,
    print_lines,
    print_result,
    print_written,
    size_fields,
)
from rota.cli.support.log_source import (
    LogArgument,
    folder_log,
    local_log,
    open_log,
    position_option,
)
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_note
from rota_events.errors import BadInput
from rota_events.log.chain import DamagedLog, Head
from rota_events.log.maintenance import archiving, copying, verifying
from rota_events.log.sqlite.database import has_writer, is_database
from rota_replay.inspect.time_travel import LogReplayer

SAFE_FOR_TWO_WRITERS = (3, 51, 3)


NewLog = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="FILE", help="The file for the new log. It must not exist yet."
    ),
]


def verify(
    log: LogArgument = None, json: Json = False, folder: Dir = None, url: Url = None
) -> None:
    """Check that a log's file is not damaged.

    This checks the hash chain, the snapshots and the indexes. If it finds damage, it names the
    first damaged record and exits with status 1. To check the scheduler's decisions instead, use
    `rota check`.
    """
    try:
        with open_log(log, folder, url) as source:
            sound, damage = verifying.verify(source)
    except DamagedLog as error:
        sound, damage = Head(), error
    found = damage and {"record": damage.number, "cause": damage.cause}
    fields = {"ok": damage is None, **size_fields(sound), "damage": found}
    if damage is None:
        print_result(
            json, fields, f"sound: {describe_size(sound)}; last hash {sound.hash or 'none'}"
        )
        return
    print_result(json, fields, str(damage), f"sound up to there: {describe_size(sound)}")
    raise typer.Exit(1)


def backup(
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The file for the copy, which must not exist yet, or - for standard output.",
        ),
    ],
    log: LogArgument = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Copy a log to a new file, and verify the copy.

    The cluster may keep running. The copy ends at a whole record. To copy the cluster's keys and
    the log's archives too, use `rota backup`.
    """
    if output != Path("-"):
        print_written(json, output, _copy_log(log, folder, url, output))
        return
    if json:
        raise BadInput("--json and `-o -` both need standard output: give -o a file")
    if sys.stdout.isatty():
        raise BadInput(
            "a terminal would garble the copy: redirect it to a file, and start a container "
            "without a terminal (`docker compose exec -T`, or `kubectl exec` without -t)"
        )
    with TemporaryDirectory(prefix="rota-") as scratch:
        head = _copy_log(log, folder, url, Path(scratch, "log.db"))
        with Path(scratch, "log.db").open("rb") as copy:
            print_lines(iter(lambda: copy.read(1 << 20), b""))
    print_note(f"copied {describe_size(head)}")


def _copy_log(log: str | None, folder: Path | None, url: str | None, output: Path) -> Head:
    with open_log(log, folder, url) as source:
        if source.log and source.log.indexes_jobs:
            head = copying.backup(source.log, output)
            if source.log.archived:
                print_note("the copy refers to the log's archives: `rota backup` copies those too")
        else:
            head = copying.rebuild(source.links(), output)
    if log is None and (folder_log(folder).parent / "access").exists():
        print_note("the copy lacks the members' keys: `rota backup` copies those too")
    return head


def salvage(
    output: NewLog, log: LogArgument = None, json: Json = False, folder: Dir = None
) -> None:
    """Copy the undamaged part of a damaged log to a new file.

    The copy has the records before the first damaged one, and new indexes. LOG is not changed.
    """
    log = local_log(log, folder)
    if log != "-" and is_database(Path(log)):
        head, damage, claimed = copying.salvage_file(Path(log), output)
    else:
        with open_log(log, None, None) as source:
            head, damage, claimed = copying.salvage(source.links(), output)
    lost = claimed.seq - head.seq if claimed else None
    found = damage and {"record": damage.number, "cause": damage.cause}
    fields = {"file": plain(output), **size_fields(head), "damage": found, "facts_lost": lost}
    lines = [f"{output}: {describe_size(head)}"]
    if damage:
        lines.append(f"stopped at record {head.number + 1}: {damage.cause}")
        lines.append(f"facts left behind: {'unknown' if lost is None else format(lost, ',')}")
    print_result(json, fields, *lines)


def archive(
    log: LogArgument = None,
    before: Annotated[
        str | None,
        position_option(
            help="Move the records before this point: a fact's number, a time in UTC, or a time "
            "before the log's end, such as -30d. Default: all but the last record.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The archive file to write. Default: a new file beside the log.",
        ),
    ] = None,
    json: Json = False,
    folder: Dir = None,
) -> None:
    """Move a log's old records to an archive file.

    The log refers to the archive, so commands such as `rota replay` still read the whole history.
    The cluster may keep running.

    \b
    Example:
      rota log archive --before -30d
    """
    log = local_log(log, folder)
    with open_log(log, None, None) as source:
        if source.log is None or source.log.path != Path(log):
            raise BadInput(f"{source.name} is not a SQLite log on disk, so it has nothing to move")
        if has_writer(source.log.path) and sqlite3.sqlite_version_info < SAFE_FOR_TWO_WRITERS:
            print_note(
                f"SQLite {sqlite3.sqlite_version} can, very rarely, damage a file that has two "
                "writers: keep a backup, or archive while the scheduler is stopped"
            )
        replayer = LogReplayer(source)
        moved = archiving.archive(source.log, replayer.seq_at(replayer.position(before)), output)
    if moved is None:
        print_result(
            json, {"file": None, "first": None, "last": None}, "nothing is old enough to move"
        )
    else:
        fields: dict[str, object] = moved._asdict() | {"file": plain(moved.file)}
        print_result(json, fields, f"{moved.file}: records {moved.first:,} to {moved.last:,}")
