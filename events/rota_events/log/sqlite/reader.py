"""Reading a SQLite log, from any thread, whether or not a scheduler is writing it.

Every record is checked against its hash, and in a walk against its neighbour too. Reading records
holds no transaction open, so a slow reader never keeps the write-ahead file from being folded in.
"""

import sqlite3
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain, starmap
from pathlib import Path
from threading import Lock
from typing import Any, Self

import msgspec

from rota_events.errors import BadInput
from rota_events.facts import Entry, InputRefused
from rota_events.garbage import collector_paused
from rota_events.log.chain import DamagedLog, Head, Link, checked_hash, decode_link, extend
from rota_events.log.record import Record, RecordStart, decode_start
from rota_events.log.sqlite.database import (
    CAUSE,
    HAS_CAUSE,
    open_reader,
    read_error,
    remove_side_files,
)
from rota_events.log.sqlite.derived import places_of_ids, unpack_job, unpack_snapshot
from rota_events.state import State
from rota_events.state.entities import Job

END = 2**63 - 1
BATCH_ROWS = 512
BATCH_BYTES = 4 << 20
STARTS_KEPT = 1_000

Row = tuple[Any, ...]
_Stored = tuple[Path, int, bytes, str]
"""A record's file, number, bytes and stated hash."""


class MissingArchive(BadInput):
    """Old records were moved to a file that is no longer where the log says."""


class LogReader:
    """An open SQLite log: its records, snapshots and indexes. It implements `History`.

    Of the records that were asked for singly, the last `records_kept` stay decoded in memory.
    """

    def __init__(self, path: str | Path, *, untouched: bool = False, records_kept: int = 0) -> None:
        self.path = Path(path)
        self.connection = open_reader(self.path)
        self._untouched = untouched
        self._lock = Lock()
        self._archives: dict[str, LogReader] = {}
        self._decode_kept = lru_cache(records_kept)(decode_link)
        self.facts_by_id = lru_cache(records_kept)(self._facts_by_id)
        self._start_of = lru_cache(STARTS_KEPT)(self._read_start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for archive in self._archives.values():
            archive.close()
        with self._lock:
            self.connection.close()
        self._decode_kept.cache_clear()
        self.facts_by_id.cache_clear()
        if not self._untouched:
            remove_side_files(self.path)

    def query(self, sql: str, *parameters: object) -> list[Row]:
        """Run a statement and return all its rows."""
        try:
            with self._lock:
                return self.connection.execute(sql, parameters).fetchall()
        except UnicodeEncodeError:
            return []  # The log holds only valid text, so nothing equals this parameter.
        except (sqlite3.Error, UnicodeError, MemoryError) as error:
            raise read_error(self.path, error) from None

    def scan(self, sql: str, *parameters: object) -> Iterator[Row]:
        """Yield a statement's rows, for a table too large to hold. Use it from one thread.

        Unlike the other methods, it holds a transaction open while it is read.
        """
        try:
            yield from iter(self.connection.execute(sql, parameters).fetchone, None)
        except (sqlite3.Error, UnicodeError, MemoryError) as error:
            raise read_error(self.path, error) from None

    @property
    def head(self) -> Head:
        """The log's end, as its `head` table states it."""
        highest = 0
        with suppress(DamagedLog):  # The walk names the first record that a cut file lacks.
            highest = self.query("SELECT coalesce(max(number), 0) FROM records")[0][0]
        rows = self.query("SELECT number, hash, seq, at_us FROM head")
        if len(rows) != 1 or [type(each) for each in rows[0]] != [int, str, int, int]:
            raise DamagedLog(self.path, "its head table, which says where it ends, is unreadable")
        head = Head(*rows[0])
        if head.number < highest:
            raise DamagedLog(self.path, "it has records after the end that its head table states")
        return head

    def links(self, first: int = 1, last: int | None = None) -> Iterator[Link]:
        """Yield records `first` to `last` (by default the present end), with their bytes."""
        end = self.head
        yield from self.walk(first, end.number if last is None else min(last, end.number), end)

    def walk(self, first: int, last: int, end: Head | None = None) -> Iterator[Link]:
        """Yield records as `links` does, for a caller that says itself where the log ends."""
        if first > last:
            return
        if first > 1 and first - 1 == self.archived:
            # The archive may be elsewhere. A walk that comes from it checks this joint.
            start = self.link(first).record
            head = Head(first - 1, start.previous, start.seq - 1, start.at_us)
        else:
            head = self.link(first - 1).head if first > 1 else Head()
        # Many a walk ends in its first record.
        for link in chain([self.link(first)], starmap(decode_link, self._stored(first + 1, last))):
            head = extend(self.path, head, link)
            if end and head.number == end.number and head != end:
                raise DamagedLog(self.path, "it does not match the log's head table", last)
            yield link

    def link(self, number: int) -> Link:
        return self._decode_kept(*next(self._batch(number, number)))

    def _facts_by_id(self, number: int) -> tuple[Record, dict[str, list[int]]]:
        """Return a record, and for each id the indexes of the facts that name it."""
        record = self.link(number).record
        return record, places_of_ids(record)

    def undecoded(self, first: int, last: int | None = None) -> Iterator[tuple[int, bytes]]:
        """Yield each record's number and bytes, checked against its hash but not its neighbour."""
        for row in self._stored(first, self.head.number if last is None else last):
            checked_hash(*row)
            yield row[1:3]

    def _stored(self, first: int, last: int) -> Iterator[_Stored]:
        while first <= last:
            for row in self._batch(first, last):
                first = row[1] + 1
                yield row

    def _batch(self, first: int, last: int) -> Iterator[_Stored]:
        """Yield at least one record, from `first` on."""
        rows = self._rows(first, min(last, first + BATCH_ROWS - 1))
        if not rows or rows[0][0] != first:
            yield from self.archive_of(first)._batch(first, last)
            return
        for expected, (number, digest, body) in enumerate(rows, first):
            if number != expected:
                return
            if not isinstance(body, bytes) or not isinstance(digest, bytes):
                raise DamagedLog(self.path, "its row is unreadable", number)
            yield self.path, number, body, digest.decode("latin-1")

    def _rows(self, first: int, last: int) -> list[Row]:
        sql = "SELECT number, CAST(hash AS BLOB), body FROM records WHERE number BETWEEN ? AND ?"
        rows: list[Row] = []
        size = 0
        try:
            with self._lock, closing(self.connection.execute(sql, (first, last))) as cursor:
                while size < BATCH_BYTES and (row := cursor.fetchone()):
                    rows.append(row)
                    size += len(row[2]) if isinstance(row[2], bytes) else 0
        except (sqlite3.Error, UnicodeError, MemoryError) as error:
            if first == last:
                raise read_error(self.path, error, first) from None
            # SQLite reads a row ahead, so only a read of one record can name the damaged one.
            return rows or self._row(first)
        return rows

    def _row(self, number: int) -> list[Row]:
        sql = "SELECT number, CAST(hash AS BLOB), body FROM records WHERE number = ?"
        try:
            return self.query(sql, number)
        except DamagedLog as damage:
            raise DamagedLog(self.path, damage.cause, number) from None

    @property
    def archived(self) -> int:
        """The number of the last record that was moved to an archive, or 0."""
        return int(self.query("SELECT coalesce(max(last), 0) FROM archives")[0][0])

    def archive_of(self, number: int) -> "LogReader":
        """Return the archive that holds this record."""
        rows = self.query(
            "SELECT first, last, file FROM archives WHERE ? BETWEEN first AND last", number
        )
        if not rows:
            raise DamagedLog(self.path, "it is missing", number)
        first, last, file = rows[0]
        if file not in self._archives:
            place = self.path.resolve().parent / file
            beside = self.path.resolve().with_name(place.name)
            found = [path for path in (place, beside) if path.exists()]
            if not found:
                raise MissingArchive(
                    f"records {first} to {last} of {self.path} were moved to {place}, "
                    "which is not there: put it back, or beside the log"
                )
            if found[0].samefile(self.path):
                raise DamagedLog(self.path, "it is missing", number)
            self._archives[file] = LogReader(found[0])
        return self._archives[file]

    def records(self, first: int = 1, last: int | None = None) -> Iterator[Record]:
        return (link.record for link in self.links(first, last))

    def entries(self, after: int = 0) -> Iterator[Entry]:
        """Yield the facts whose `seq` is above `after`."""
        for record in self.records(max(1, self.number_at(after + 1)) if after else 1):
            entries = record.entries()
            yield from entries if record.seq > after else (e for e in entries if e.seq > after)

    def number_at(self, seq: int) -> int:
        """Return the number of the last record that begins at or before `seq`, or 0."""
        return self.last_number_where(lambda start: start.seq <= seq)

    def last_number_where(self, is_reached: Callable[[RecordStart], bool]) -> int:
        """Return the last record whose start passes the test, or 0. All before it must pass too."""
        numbers = range(1, self.head.number + 1)
        kept = self.archived
        low = kept if kept < len(numbers) and is_reached(self._start_of(kept + 1)) else 0
        return bisect_left(numbers, True, low, key=lambda n: not is_reached(self._start_of(n)))

    def _read_start(self, number: int) -> RecordStart:
        [(_, stored)] = self.undecoded(number, number)
        try:
            return decode_start(stored)
        except (ValueError, RecursionError):
            self.link(number)  # This raises an error that says what is wrong with the record.
            raise

    def snapshot_before(self, seq: int = END, at_us: int = END) -> tuple[State, int]:
        """Return the last undamaged snapshot within both bounds, and its record's number."""
        below = min(seq, END)
        with suppress(DamagedLog):
            while rows := self.query(
                "SELECT number, seq FROM snapshots WHERE seq <= ? AND at_us <= ?"
                " ORDER BY seq DESC LIMIT 1",
                below,
                at_us,
            ):
                number, below = rows[0][0], rows[0][1] - 1
                state = self.snapshot_after(number)
                if state and state.seq <= seq and state.at_us <= at_us:
                    return state, number
        return State(), 0

    def snapshot_after(self, number: int) -> State | None:
        """Return the snapshot taken after this record, unless it is missing or damaged."""
        with collector_paused(), suppress(DamagedLog):
            rows = self.query("SELECT checksum, body FROM snapshots WHERE number = ?", number)
            snapshot = rows and unpack_snapshot(rows[0][0], rows[0][1], self.link(number).hash)
            return State(snapshot) if snapshot else None
        return None

    @property
    def indexes_jobs(self) -> bool:
        """Whether finished jobs are indexed. An archive has only records and snapshots."""
        return self.query("SELECT jobs FROM indexed") == [(1,)]

    def finished(self, ref: str, user: str = "", upto: int = END) -> Job | None:
        """Return the finished job with this id, or else the last one with this name.

        For a name, the user's own jobs come first.
        """
        by_id = self._jobs("job = ? AND +seq <= ?", ref, upto)
        return by_id[-1] if by_id else self.last_named(ref, user, upto=upto)

    def last_named(
        self, name: str, user: str, *, seen_before: int = END, upto: int = END
    ) -> Job | None:
        """Return the last finished job with this name within both bounds, the user's own first."""
        latest = (
            "name = ? AND name != '' AND user = ? AND seen < ? AND +seq <= ?"
            " ORDER BY seen DESC LIMIT 1"
        )
        named = self._jobs(latest, name, user, seen_before, upto) or [
            job
            for other in self._users_of(name)
            for job in self._jobs(latest, name, other, seen_before, upto)
        ]
        return max(named, key=lambda job: job.seen, default=None)

    def cancelled_by(self, job: str) -> list[Job]:
        """Return the finished jobs whose `cause` is this job, or one of its tasks."""
        return self._jobs(f"{HAS_CAUSE} AND {CAUSE} >= ? AND {CAUSE} < ?", job, f"{job}/")

    def _users_of(self, name: str) -> Iterator[str]:
        """Yield the users who have a job of this name, with one index step for each."""
        sql = (
            "SELECT user FROM finished WHERE name = ? AND name != '' AND user {} ?"
            " ORDER BY user LIMIT 1"
        )
        rows = self.query(sql.format(">="), name, "")
        while rows:
            yield rows[0][0]
            rows = self.query(sql.format(">"), name, rows[0][0])

    def keyed(self, user: str, key: str) -> list[str]:
        """Return the ids of the jobs that the user submitted with this key."""
        sql = "SELECT job FROM keys WHERE user = ? AND key = ? AND job != '' ORDER BY seq"
        return [job for (job,) in self.query(sql, user, key)]

    def keyed_from(self, user: str, prefix: str) -> dict[str, str]:
        """Return the user's keys that begin with this text, each with a job that it gave."""
        return {key: job for key, job, _ in self.key_rows_from(user, prefix)}

    def key_rows_from(self, user: str, prefix: str) -> list[Row]:
        """Return the key, the id and the `seq` of each of the user's jobs whose key so begins."""
        sql = "SELECT key, job, seq FROM keys WHERE user = ? AND key >= ? AND key < ? AND job != ''"
        return self.query(sql, user, prefix, prefix + chr(sys.maxunicode))

    def refusal(self, user: str, key: str) -> str:
        """Return why a submission with this key was last refused, or an empty text."""
        sql = "SELECT max(seq) FROM keys WHERE user = ? AND key = ? AND job = ''"
        seq = self.query(sql, user, key)[0][0]
        fact = next(self.entries(seq - 1)).fact if seq else None
        return fact.reason if isinstance(fact, InputRefused) and fact.key == key else ""

    def finished_jobs(self, after: int = 0, upto: int = END) -> Iterator[Job]:
        """Yield the jobs that finished at a `seq` above `after`, up to `upto`, in order."""
        sql = (
            "SELECT seq, checksum, body FROM finished WHERE seq > ? AND seq <= ?"
            " ORDER BY seq LIMIT ?"
        )
        while rows := self.query(sql, after, upto, BATCH_ROWS):
            yield from self._unpack(row[1:] for row in rows)
            after = max(after + 1, rows[-1][0])

    def last_finished(self, count: int, after: int = 0, upto: int = END) -> list[Job]:
        """Return the last `count` jobs to finish, in the order in which they did."""
        return self._jobs("seq > ? AND seq <= ? ORDER BY seq DESC LIMIT ?", after, upto, count)[
            ::-1
        ]

    def finished_tasks(self, array: str) -> list[Job]:
        """Return the array's finished tasks, ordered by index.

        A task's id is its array's, a dot and its index, and `/` is the character after the dot.
        """
        tasks = self._jobs("job > ? AND job < ?", f"{array}.", f"{array}/")
        return sorted((job for job in tasks if job.array == array), key=lambda job: job.index or 0)

    def some_tasks(self, array: str, most: int) -> list[Job]:
        """Return the array's finished tasks, or the first `most` of them by their ids as text."""
        return self._jobs(
            "job > ? AND job < ? ORDER BY job LIMIT ?", f"{array}.", f"{array}/", most
        )

    def last_submission(self, user: str) -> int:
        """Return the `seq` at which the user's last submission begins, or END if none."""
        last = "SELECT key FROM keys WHERE user = ?1 AND job != '' ORDER BY seq DESC LIMIT 1"
        sql = f"SELECT min(seq) FROM keys WHERE user = ?1 AND key = ({last}) AND job != ''"
        rows = self.query(sql, user)
        return int(rows[0][0] or END)

    def finished_of(self, user: str, since: int) -> list[Job]:
        """Return the user's finished jobs and arrays, without tasks, seen from `since` on."""
        return self._jobs(
            "seq > ?1 AND seen >= ?1 AND user = ?2 AND NOT instr(job, '.')", since, user
        )

    def _jobs(self, where: str, *parameters: object) -> list[Job]:
        sql = f"SELECT checksum, body FROM finished WHERE {where}"
        return list(self._unpack(self.query(sql, *parameters)))

    def _unpack(self, rows: Iterable[Row]) -> Iterator[Job]:
        for checksum, body in rows:
            job = unpack_job(checksum, body)
            if job is None:
                raise DamagedLog(self.path, "its index of finished jobs fails its checksum")
            yield job

    @property
    def mentions_upto(self) -> int:
        """The number of the last record in the index of ids. Later ones must be read."""
        return int(self.query("SELECT coalesce(max(mentions), 0) FROM indexed")[0][0])

    def mentioning(self, name: str) -> list[int]:
        """Return the numbers of the indexed records that name this id, in order."""
        rows = self.query("SELECT numbers FROM mentions WHERE id = ? ORDER BY upto", name)
        try:
            return [n for (body,) in rows for n in msgspec.msgpack.decode(body, type=list[int])]
        except (msgspec.DecodeError, TypeError):
            raise DamagedLog(self.path, "its index of ids is unreadable") from None
