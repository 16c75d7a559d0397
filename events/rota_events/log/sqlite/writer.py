"""Writing the SQLite log. An append is one synced transaction, and the commit point.

Only what a decision may look up (finished jobs, keys) is indexed in that transaction. The index
of ids is built in batches, with each snapshot. A snapshot is due once the records since the last
one outweigh it, so snapshots cost a fixed share of the writing, and a restart reads a tail whose
length depends on the live work and not on the history.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from sqlite3 import Connection

import msgspec

from rota_events.garbage import collector_paused
from rota_events.log.chain import DamagedLog, Head, Link, chain_error
from rota_events.log.record import Record, hash_of
from rota_events.log.sqlite.database import (
    INSERT_RECORD,
    MARK_AS_COPY,
    SET_HEAD,
    open_writer,
    transaction,
    writer_lock,
)
from rota_events.log.sqlite.derived import finished_rows, key_rows, mentions_in, pack_snapshot
from rota_events.log.sqlite.reader import LogReader
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.fold import apply

SNAPSHOT_EVERY_BYTES = 1 << 20


class LogWriter(LogReader):
    """The one writer of a log, which it creates if need be. Raises `LogInUse` for a second.

    Its methods block, so an event loop uses it through `AsyncLogWriter`. Write from one thread at a
    time. Reads have a connection of their own, so they may come from another thread, and do not
    wait for a sync.

    `rewound` is true of a backup, a salvage or an import, until a record is appended to it.
    """

    def __init__(self, path: str | Path, snapshot_every_bytes: int = SNAPSHOT_EVERY_BYTES) -> None:
        with ExitStack() as stack:
            stack.enter_context(writer_lock(Path(path)))
            self.write_connection = stack.enter_context(closing(open_writer(Path(path))))
            super().__init__(path)
            stack.callback(super().close)
            self._head = super().head
            self._snapshot_every_bytes = snapshot_every_bytes
            self._snapshot_bytes, self._tail_bytes = self._check_and_measure_tail()
            self.rewound = bool(self.query("SELECT 1 FROM sqlite_master WHERE name = 'copied'"))
            self._open = stack.pop_all()

    def close(self) -> None:
        self._open.close()

    @property
    def head(self) -> Head:
        """The log's end. The next record has a `number` and `seq` one higher."""
        return self._head

    def _check_and_measure_tail(self) -> tuple[int, int]:
        """Return the last snapshot's size, and the size of the records after it."""
        if self._head.number and self.link(self._head.number).head != self._head:
            cause = "it does not match the log's head table"
            raise DamagedLog(self.path, cause, self._head.number)
        if not self.indexes_jobs:
            raise DamagedLog(self.path, "it has no index of jobs, as an archive has none")
        last = self.query("SELECT number, size FROM snapshots ORDER BY number DESC LIMIT 1")
        number, size = last[0] if last else (0, 0)
        tail = self.query("SELECT total(length(body)) FROM records WHERE number > ?", number)
        return size, int(tail[0][0])

    def restore(self) -> State:
        """Return the state at the log's end, from a snapshot and the records after it."""
        with collector_paused():
            state, number = self.snapshot_before()
            for record in self.records(number + 1):
                fold_record(state, record)
        return state

    def append(self, stored: bytes, record: Record, finished: Sequence[Job] = ()) -> Head:
        """Commit the record, whose bytes are `stored`, and index the jobs that it finished.

        After `WriteFailed`, call again with the same arguments; a repeat never adds it twice.
        """
        return self.append_all([(Link(record, stored, hash_of(stored)), finished)])

    def append_all(self, batch: Iterable[tuple[Link, Sequence[Job]]]) -> Head:
        """Commit several records in one synced transaction, as `append` does one."""
        size = 0
        with transaction(self.path, self.write_connection):
            # Read again, since a commit that reported failure may have reached the disk.
            head = Head(*self.write_connection.execute("SELECT * FROM head").fetchall()[0])
            for link, finished in batch:
                number = link.record.number
                if number <= head.number and self.link(number).hash == link.hash:
                    continue
                if cause := chain_error(head, link.record):
                    raise ValueError(f"record {number} cannot be appended: {cause}")
                self._insert(link, finished)
                head = link.head
                size += len(link.stored)
            self.write_connection.execute(SET_HEAD, head)
            if self.rewound:
                self.write_connection.execute("DROP TABLE IF EXISTS copied")
        self._head, self.rewound = head, False
        self._tail_bytes += size
        return head

    def _insert(self, link: Link, finished: Sequence[Job]) -> None:
        record, writer = link.record, self.write_connection
        writer.execute(INSERT_RECORD, (record.number, link.hash, link.stored))
        if finished:
            rows = finished_rows(record, finished)
            writer.executemany("INSERT INTO finished VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        if keys := key_rows(record):
            writer.executemany("INSERT INTO keys VALUES (?, ?, ?, ?)", keys)

    def mark_as_copy(self) -> None:
        """Note that the log may lack a cluster's latest records; see `rewound`."""
        with transaction(self.path, self.write_connection):
            self.write_connection.execute(MARK_AS_COPY)

    @property
    def snapshot_due(self) -> bool:
        return self._tail_bytes >= max(self._snapshot_every_bytes, self._snapshot_bytes)

    def save_snapshot(self, state: State) -> None:
        """Store a snapshot of `state`, which must be as of the last record and not change.

        `WriteFailed` here loses nothing, and the next try is due after as many bytes again.
        """
        head = self._head
        if state.seq != head.seq:
            raise ValueError(f"the state is at {state.seq}, and the log at {head.seq}")
        if not head.number:
            return
        self._tail_bytes = 0
        self._snapshot_bytes = write_snapshot(self, self.write_connection, state, head)


def write_snapshot(log: LogReader, writer: Connection, state: State, head: Head) -> int:
    """Store the state as of `head`, index the ids up to there, and return the snapshot's size."""
    size, checksum, body = pack_snapshot(state.snapshot, head.hash)
    encode = msgspec.msgpack.Encoder().encode
    with transaction(log.path, writer):
        writer.execute(
            "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?, ?, ?)",
            (head.number, head.seq, head.at_us, size, checksum, body),
        )
        # Inside the transaction, since `rota log archive` also indexes, beside a scheduler.
        mentions = mentions_in(log.records(log.mentions_upto + 1, head.number))
        writer.executemany(
            "INSERT INTO mentions VALUES (?, ?, ?)",
            ((name, head.number, encode(mentions[name])) for name in sorted(mentions)),
        )
        writer.execute("UPDATE indexed SET mentions = max(mentions, ?)", (head.number,))
    return size


def fold_record(state: State, record: Record) -> list[Job]:
    """Apply a record's facts to the state, and return the jobs that they finished."""
    at_us = record.at_us
    facts = enumerate(record.facts, record.seq)
    return [job for seq, fact in facts if (job := apply(state, seq, at_us, fact)) is not None]
