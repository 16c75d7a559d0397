"""Moving old records to a file of their own, while a scheduler writes the log or not.

The log keeps its indexes and a snapshot at its first remaining record, so a scheduler never needs
an archive; a reader of the past follows the log's list to it. Records leave the log only after
the archive is synced, read back and listed, so a crash at any step loses none.
"""

from collections import deque
from contextlib import closing, suppress
from pathlib import Path
from sqlite3 import Connection, OperationalError
from typing import NamedTuple

from rota_events.errors import BadInput
from rota_events.log.maintenance.copying import (
    archive_name,
    copy_archive_list,
    new_file,
    write_records_only,
)
from rota_events.log.sqlite.database import (
    LogInUse,
    has_writer,
    open_writer,
    transaction,
    writer_lock,
)
from rota_events.log.sqlite.file_system import network_file_system
from rota_events.log.sqlite.reader import LogReader
from rota_events.log.sqlite.writer import fold_record, write_snapshot

DELETE_AT_ONCE = 2000


class Archived(NamedTuple):
    file: Path
    first: int
    last: int


def archive(log: LogReader, before_seq: int, target: Path | None = None) -> Archived | None:
    """Move the records before the one that holds this fact. Returns None if there are none."""
    if not log.indexes_jobs:
        raise BadInput(f"{log.path} is itself an archive")
    if has_writer(log.path) and network_file_system(log.path):
        raise BadInput(
            f"{log.path} is on a network file system, where only one process may write: "
            "stop its scheduler first"
        )
    with writer_lock(Path(f"{log.path.resolve()}.archiving")):
        first, last = log.archived + 1, log.number_at(before_seq) - 1
        if last < first:
            return None
        target = target or log.path.with_name(f"{log.path.stem}.{first}-{last}.db")
        with closing(open_writer(log.path)) as writer:
            _snapshot_at(log, writer, last + 1)
            _write_archive(log, first, last, target)
            with transaction(log.path, writer):
                row = (last, first, archive_name(target, log.path))
                writer.execute("INSERT INTO archives VALUES (?, ?, ?)", row)
            _delete_upto(log, writer, last)
            # Beside a scheduler, or with no room for a second copy, new records reuse the space.
            with suppress(LogInUse, OperationalError), writer_lock(log.path):
                writer.execute("VACUUM")
    return Archived(target, first, last)


def _snapshot_at(log: LogReader, writer: Connection, number: int) -> None:
    head = log.link(number).head
    state, start = log.snapshot_before(head.seq)
    for record in log.records(start + 1, number):
        fold_record(state, record)
    write_snapshot(log, writer, state, head)


def _write_archive(log: LogReader, first: int, last: int, target: Path) -> None:
    numbers = log.query("SELECT number FROM snapshots WHERE number BETWEEN ? AND ?", first, last)
    with new_file(target) as draft:
        write_records_only(log.links(first, last), draft)
        with closing(open_writer(draft)) as copy, transaction(draft, copy):
            copy_archive_list(log, copy, target)
            for (number,) in numbers:
                rows = log.query("SELECT * FROM snapshots WHERE number = ?", number)
                copy.executemany("INSERT INTO snapshots VALUES (?, ?, ?, ?, ?, ?)", rows)
        with LogReader(draft) as written:
            deque(written.links(first), maxlen=0)


def _delete_upto(log: LogReader, writer: Connection, last: int) -> None:
    """Delete records in short transactions, so that a scheduler can append in between."""
    while (oldest := log.query("SELECT min(number) FROM records")[0][0]) <= last:
        with transaction(log.path, writer):
            upto = min(last, oldest + DELETE_AT_ONCE)
            writer.execute("DELETE FROM records WHERE number <= ?", (upto,))
