"""Making one log from another: import, backup and salvage.

A new file is built under a temporary name and takes its own only once it is whole and synced.
No file with anything in it is ever replaced.
"""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rota_events.clock_steps import step_of
from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.log.chain import DamagedLog, Head, Link, seal
from rota_events.log.record import FORMAT, Record
from rota_events.log.source import Source
from rota_events.log.sqlite.database import (
    INSERT_RECORD,
    MARK_AS_COPY,
    SET_HEAD,
    open_writer,
    sync_folder,
    transaction,
)
from rota_events.log.sqlite.reader import END, LogReader
from rota_events.log.sqlite.writer import SNAPSHOT_EVERY_BYTES, LogWriter, fold_record
from rota_events.state import State
from rota_events.state.entities import Job

FACTS_IN_A_RECORD = 1000


class Salvaged(NamedTuple):
    """The result of a salvage.

    `damage` is what ended the copy, and `claimed` is where the original says that it ends.
    """

    head: Head
    damage: DamagedLog | None
    claimed: Head | None


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """Give a temporary path to build at, which becomes `target` if the block succeeds."""
    try:
        _require_free(target)
        target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with TemporaryDirectory(prefix=".rota-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            journal = Path(f"{draft}-wal")
            if journal.exists() and journal.stat().st_size:
                raise BadInput(f"cannot write {target}: the disk did not take all of it")
            _require_free(target)
            draft.replace(target)
        sync_folder(target.parent)
    except OSError as error:
        raise BadInput(f"cannot write {target}: {error.strerror}") from None


def _require_free(target: Path) -> None:
    """Refuse a target that exists, unless it is an empty file such as `mktemp` leaves."""
    for taken in (target, Path(f"{target}-wal")):
        if taken.is_symlink() or (taken.exists() and (not taken.is_file() or taken.stat().st_size)):
            raise BadInput(f"{taken} already exists, and is never written over: name a new file")


def rebuild(
    links: Iterable[Link], target: Path, snapshot_every_bytes: int = SNAPSHOT_EVERY_BYTES
) -> Head:
    """Write a new log of these records, with every snapshot and index derived afresh."""
    state, remaining = State(), iter(links)

    def next_batch() -> Iterator[tuple[Link, list[Job]]]:
        size = 0
        while size < snapshot_every_bytes and (link := next(remaining, None)):
            size += len(link.stored)
            yield link, fold_record(state, link.record)

    with new_file(target) as draft, LogWriter(draft, snapshot_every_bytes) as log:
        head = None
        while head != (head := log.append_all(next_batch())):
            if log.snapshot_due:
                log.save_snapshot(state)
        log.mark_as_copy()
    return head


def write_records_only(links: Iterable[Link], path: Path) -> Head:
    """Write the records with no index. No scheduler can go on from such a file."""
    head = Head()
    with closing(open_writer(path)) as writer, transaction(path, writer):
        for link in links:
            writer.execute(INSERT_RECORD, (link.record.number, link.hash, link.stored))
            head = link.head
        writer.execute(SET_HEAD, head)
        writer.execute("UPDATE indexed SET jobs = 0")
    return head


def links_of_facts(source: Source) -> Iterator[Link]:
    """Wrap bare facts in records that have no inputs, in epoch 0, which no scheduler has."""
    head = Head()
    for at_us, moment in groupby(_in_order(source), key=lambda entry: entry.at_us):
        facts = (entry.fact for entry in moment)
        while some := list(islice(facts, FACTS_IN_A_RECORD)):
            record = Record(
                format=FORMAT,
                cluster="",
                epoch=0,
                number=head.number + 1,
                seq=head.seq + 1,
                at_us=at_us,
                previous=head.hash,
                inputs=[],
                caused=[],
                facts=some,
            )
            link = seal(record)
            head = link.head
            yield link


def _in_order(source: Source) -> Iterator[Entry]:
    """Yield the facts, refusing a gap in `seq` or an unexplained step back in time.

    Facts name each other by `seq`, so they cannot be numbered anew.
    """
    at_us = -END
    for expected, entry in enumerate(source.entries(), 1):
        if entry.seq != expected or entry.at_us < at_us + min(step_of(entry.fact), 0):
            fault = "goes back in time" if entry.seq == expected else f"is not number {expected}"
            raise BadInput(
                f"{source.name} cannot become a SQLite log: fact {entry.seq} {fault}. "
                "Every command reads it as it is."
            )
        at_us = entry.at_us
        yield entry


def backup(log: LogReader, target: Path, with_archives: bool = False) -> Head:
    """Copy the log as of one commit, even while it is written, and verify the copy's records.

    `with_archives` copies its archives too, to the folder of `target`.
    """
    with new_file(target) as draft:
        draft.touch(0o600)
        try:
            with closing(sqlite3.connect(draft)) as copy:
                log.connection.backup(copy)
                with copy:
                    copy.execute(MARK_AS_COPY)
                    copy_archive_list(log, copy, target)
                    if with_archives:
                        _copy_archives(log, copy, target)
        except sqlite3.Error as error:
            raise BadInput(f"cannot copy {log.path} to {target}: {error}") from None
        try:
            with LogReader(draft) as copied:
                deque(copied.links(copied.archived + 1), maxlen=0)
                return copied.head
        except DamagedLog as damage:
            raise DamagedLog(log.path, damage.cause, damage.number) from None


def _copy_archives(log: LogReader, copy: sqlite3.Connection, target: Path) -> None:
    """Back up each archive that the copy lists, and list it by its name beside `target`."""
    names = {}
    for last, first in copy.execute("SELECT last, first FROM archives ORDER BY last").fetchall():
        names[last] = f"{target.stem}.{first}-{last}.db"
        with new_file(target.with_name(names[last])) as draft:
            draft.touch(0o600)
            with closing(sqlite3.connect(draft)) as archive:
                log.archive_of(last).connection.backup(archive)
                with archive:
                    _rename_archives(archive, names)
            with LogReader(draft) as copied:
                deque(copied.links(first), maxlen=0)
    _rename_archives(copy, names)


def _rename_archives(connection: sqlite3.Connection, names: dict[int, str]) -> None:
    rows = [(name, last) for last, name in names.items()]
    connection.executemany("UPDATE archives SET file = ? WHERE last = ?", rows)


def copy_archive_list(log: LogReader, copy: sqlite3.Connection, target: Path) -> None:
    """List the log's archives in the copy, by paths that hold once it is at `target`."""
    for last, first, file in log.query("SELECT last, first, file FROM archives"):
        place = archive_name(log.path.resolve().parent / file, target)
        copy.execute("INSERT OR REPLACE INTO archives VALUES (?, ?, ?)", (last, first, place))


def archive_name(archive: Path, log: Path) -> str:
    """Return how a log refers to an archive: by name if it is beside the log, else by path."""
    archive = archive.resolve()
    return archive.name if archive.parent == log.resolve().parent else str(archive)


def salvage(links: Iterable[Link], target: Path, claimed: Head | None = None) -> Salvaged:
    """Copy the records before the first damaged one. Later ones would fold into a false state."""
    found: list[DamagedLog] = []

    def sound() -> Iterator[Link]:
        try:
            yield from links
        except DamagedLog as damage:
            if damage.number == 1:
                raise BadInput(f"nothing can be salvaged: record 1: {damage.cause}") from None
            found.append(damage)

    return Salvaged(rebuild(sound(), target), found[0] if found else None, claimed)


def salvage_file(path: Path, target: Path) -> Salvaged:
    """Salvage a SQLite log, trusting only its records, and changing no byte of it."""
    with LogReader(path, untouched=True) as log:
        claimed = None
        with suppress(DamagedLog):
            claimed = log.head
        return salvage(log.walk(1, claimed.number if claimed else END), target, claimed)
