"""The SQLite file: its tables, how it is opened, and what its errors mean to a person.

`records` and `head` are the log. `archives` says where old records went. Every other table is
derived from the records and can be built again.

Closing any descriptor of a file drops every POSIX lock that the process holds on it, SQLite's
too. So an existing log is only ever opened through SQLite, and the writer's lock is another file.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rota_events.errors import BadInput, RotaError
from rota_events.locks import lock_file
from rota_events.log.chain import DamagedLog, require_format
from rota_events.log.record import FORMAT
from rota_events.log.sqlite.file_system import network_file_system

APPLICATION_ID = int.from_bytes(b"Rota")
SQLITE_MAGIC = b"SQLite format 3\0"
BUSY_TIMEOUT_S = 60

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE records (number INTEGER PRIMARY KEY, hash TEXT NOT NULL, body BLOB NOT NULL);
CREATE TABLE head (
    number INTEGER NOT NULL, hash TEXT NOT NULL, seq INTEGER NOT NULL, at_us INTEGER NOT NULL);
INSERT INTO head VALUES (0, '', 0, 0);
CREATE TABLE archives (last INTEGER PRIMARY KEY, first INTEGER NOT NULL, file TEXT NOT NULL);
CREATE TABLE snapshots (
    number INTEGER PRIMARY KEY, seq INTEGER NOT NULL, at_us INTEGER NOT NULL,
    size INTEGER NOT NULL, checksum TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX snapshots_by_place ON snapshots (seq, at_us);
CREATE TABLE finished (
    seq INTEGER PRIMARY KEY, job TEXT NOT NULL, name TEXT NOT NULL, user TEXT NOT NULL,
    seen INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX finished_by_id ON finished (job);
CREATE INDEX finished_by_name ON finished (name, user, seen) WHERE name != '';
CREATE TABLE keys (
    user TEXT, key TEXT, seq INTEGER, job TEXT NOT NULL, PRIMARY KEY (user, key, seq))
    WITHOUT ROWID;
CREATE TABLE mentions (
    id TEXT, upto INTEGER, numbers BLOB NOT NULL, PRIMARY KEY (id, upto)) WITHOUT ROWID;
CREATE TABLE indexed (jobs INTEGER NOT NULL, mentions INTEGER NOT NULL);
INSERT INTO indexed VALUES (1, 0);
COMMIT;
"""
HAS_CAUSE = """instr(body, '"cause":')"""
CAUSE = "json_extract(CAST(body AS TEXT), '$.cause')"
# It is not in SCHEMA, since logs of the first release need it too. Few rows are parsed for it.
INDEX_CAUSES = (
    f"CREATE INDEX IF NOT EXISTS finished_by_cause ON finished ({CAUSE}) WHERE {HAS_CAUSE}"
)
MARK_AS_COPY = "CREATE TABLE IF NOT EXISTS copied (unused)"
INSERT_RECORD = "INSERT INTO records VALUES (?, ?, ?)"
SET_HEAD = "UPDATE head SET number = ?, hash = ?, seq = ?, at_us = ?"

_OUTSIDE_CAUSES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_TOOBIG,
}


class LogInUse(BadInput):
    """Another process writes this log."""


class WriteFailed(RotaError):
    """The disk refused a write. The log is sound, and the same write may be tried again."""


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def read_error(path: Path, error: Exception, number: int | None = None) -> BadInput:
    """Return the error to show for SQLite's: the file is either unreachable or damaged."""
    if _code(error) in _OUTSIDE_CAUSES:
        return BadInput(f"cannot read {path}: {error}")
    return DamagedLog(path, f"SQLite says: {error}", number)


def _connect(path: Path, options: str) -> sqlite3.Connection:
    """Connect, and read the file's header so that an unusable file fails here."""
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?{options}",
        uri=True,
        timeout=BUSY_TIMEOUT_S,
        isolation_level=None,
        check_same_thread=False,
    )
    with _closed_on_error(connection):
        # Without this, SQLite refuses the whole of a file that is shorter than its header says.
        connection.execute("PRAGMA writable_schema = ON")
        connection.execute("PRAGMA user_version").fetchall()
    return connection


def _connect_reader(path: Path) -> sqlite3.Connection:
    # A reader that cannot see the writer's locks would otherwise rebuild the writer's index.
    may_be_remote = _side_file(path, "-shm").exists() and has_writer(path)
    options = "mode=ro&readonly_shm=1" if may_be_remote and network_file_system(path) else "mode=ro"
    try:
        return _connect(path, options)
    except sqlite3.OperationalError as error:
        # A read-only or full disk takes no side files for WAL; with none there, nobody writes.
        journal = _side_file(path, "-wal")
        refused = _code(error) in (
            sqlite3.SQLITE_READONLY,
            sqlite3.SQLITE_CANTOPEN,
            sqlite3.SQLITE_IOERR,
        )
        if not refused or (journal.exists() and journal.stat().st_size):
            raise
        return _connect(path, "immutable=1")


def is_database(path: Path) -> bool:
    """Return whether the path is a SQLite file, without opening it except through SQLite."""
    if not path.is_file() or path.stat().st_size < 2:
        return False
    try:
        _connect(path, "immutable=1").close()
    except (sqlite3.Error, UnicodeError) as error:
        return _code(error) not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)
    return True


def _side_file(path: Path, ending: str) -> Path:
    return Path(f"{path.resolve()}{ending}")


def has_writer(path: Path) -> bool:
    """Return whether the log has a writer, on any machine, or had one that crashed."""
    return _side_file(path, ".lock").exists()


def remove_side_files(path: Path) -> None:
    """Have SQLite fold the write-ahead file in and remove it, if nobody else uses the log.

    A reader makes side files, and cannot remove them. This is left undone wherever SQLite's locks
    might hide a writer.
    """
    if _side_file(path, "-wal").exists() and not has_writer(path) and not network_file_system(path):
        with suppress(sqlite3.Error, UnicodeError):
            _connect(path, "mode=rw").close()


def open_reader(path: Path) -> sqlite3.Connection:
    """Open a connection that cannot change the log.

    One that could would, on closing, delete the write-ahead file of a writer whose locks it cannot
    see, as on some network file systems.
    """
    if not path.exists():
        raise BadInput(f"there is no log at {path}")
    try:
        connection = _connect_reader(path)
        with _closed_on_error(connection):
            connection.execute("PRAGMA query_only = ON")
            _require_log(path, connection)
    except (sqlite3.Error, UnicodeError) as error:
        raise _unusable(path, error) from None
    return connection


def _require_regular_file(path: Path) -> None:
    """Refuse a device, which would pass for an empty file and have its mode changed."""
    if os.path.exists(path) and not path.is_file():
        raise BadInput(f"{path} cannot hold a log: it is not a regular file")


def open_writer(path: Path) -> sqlite3.Connection:
    """Open a connection that syncs every commit.

    An absent or empty file becomes an empty log that only this user can read.
    """
    _require_regular_file(path)
    try:
        with suppress(FileExistsError):
            os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            sync_folder(path.parent)
        connection = _connect(path, "mode=rw")
        with _closed_on_error(connection):
            connection.execute("PRAGMA writable_schema = RESET")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")
            if not connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall():
                path.chmod(0o600)
                connection.executescript(SCHEMA)
            _require_log(path, connection)
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            connection.execute(f"PRAGMA journal_size_limit = {64 << 20}").fetchall()
            with suppress(sqlite3.Error):  # Without it, as on a full disk, a retry is only slower.
                connection.execute(INDEX_CAUSES)
    except (OSError, sqlite3.Error, UnicodeError) as error:
        if isinstance(error, OSError) or _code(error) in _OUTSIDE_CAUSES:
            raise BadInput(f"cannot write {path}: {error}") from None
        raise _unusable(path, error) from None
    return connection


@contextmanager
def _closed_on_error(connection: sqlite3.Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.close()
        raise


def _unusable(path: Path, error: Exception) -> BadInput:
    if _code(error) == sqlite3.SQLITE_NOTADB:
        return BadInput(f"{path} is not a SQLite log")
    return read_error(path, error)


def _require_log(path: Path, connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA application_id").fetchall() != [(APPLICATION_ID,)]:
        raise BadInput(f"{path} is not a Rota log")
    require_format(path, connection.execute("PRAGMA user_version").fetchall()[0][0])


@contextmanager
def transaction(path: Path, connection: sqlite3.Connection) -> Iterator[None]:
    """Run the block as one transaction. Raises `WriteFailed` if the disk refuses it."""
    try:
        connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            connection.execute("COMMIT")
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")
    except sqlite3.Error as error:
        if _code(error) in _OUTSIDE_CAUSES:
            raise WriteFailed(f"cannot write {path}: {error}") from None
        raise read_error(path, error) from None


def sync_folder(folder: Path) -> None:
    """Sync a folder, so that a new name in it survives a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def writer_lock(path: Path) -> Iterator[None]:
    """Hold the lock that keeps a second writer out of this log. Raises `LogInUse`."""
    _require_regular_file(path)
    name = _side_file(path, ".lock")
    try:
        name.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = lock_file(name)
    except BlockingIOError:
        raise LogInUse(f"{path} is being written by another process") from None
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    with lock:
        try:
            yield
        finally:
            name.unlink(missing_ok=True)
