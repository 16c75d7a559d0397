"""Keeps what Slurm's files say of each job in a temporary database.

A submission's line gives neither the job's size nor an array's tasks, and completion records come
in the order of their ends. So the files are indexed first, on disk, since they can be long.
"""

import sqlite3
from collections.abc import Iterator

import msgspec

from rota_replay.importers.lines import Line


class SlurmAttempt(msgspec.Struct, kw_only=True):
    """What is known of one attempt. Only a completion record has a `state`, times and a line."""

    job: str
    partition: str = ""
    nodes: str = ""
    cpus: int = 0
    name: str = ""
    user: str = ""
    time_limit_us: int | None = None
    state: str = ""
    exit_code: int = 0
    submitted_us: int = 0
    started_us: int = 0
    ended_us: int = 0
    file: str = ""
    number: int = 0
    text: str = ""


_decode = msgspec.json.Decoder(SlurmAttempt).decode

# Times are whole seconds. Within one, what was running ends first, and a job that both starts and
# ends there comes before those that go on, so that no two jobs overlap unless they must have.
_MOMENTS = """
    SELECT submitted AS at, 1 AS phase, rowid AS place, 0 AS step, data FROM records
    UNION ALL SELECT started, 2 + (ended > started), rowid, 1, data FROM records
    UNION ALL SELECT ended, 2 * (ended = started), rowid, 2, data FROM records
    ORDER BY at, phase, place, step
"""
STEPS = ("submitted", "started", "ended")


class JobIndex:
    """The starts and ends of each job in slurmctld.log, and all completion records."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            """
            CREATE TABLE starts (job TEXT PRIMARY KEY, data BLOB);
            CREATE TABLE turns (job TEXT, at INT, is_end INT, PRIMARY KEY (job, at, is_end));
            CREATE TABLE records (
                job TEXT, submitted INT, started INT, ended INT, state TEXT, data BLOB,
                UNIQUE (job, ended, started, state)
            );
            """
        )

    def close(self) -> None:
        self._database.close()

    def add_start(self, start: SlurmAttempt) -> None:
        row = start.job, msgspec.json.encode(start)
        self._database.execute("INSERT OR IGNORE INTO starts VALUES (?, ?)", row)
        self.add_turn(start.job, start.started_us, is_end=False)

    def add_turn(self, job: str, at_us: int, is_end: bool) -> None:
        """Add the time of a line that starts an attempt, or that ends one which was running."""
        self._database.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, ?)", (job, at_us, is_end))

    def ends_later(self, job: str, after_us: int) -> bool:
        """Return whether the log shows the end of the attempt that runs now, at a later time."""
        query = "SELECT is_end FROM turns WHERE job = ? AND at > ? ORDER BY at, is_end DESC"
        row = self._database.execute(query, (job, after_us)).fetchone()
        return bool(row and row[0])

    def add_record(self, record: SlurmAttempt) -> None:
        """Add a record, unless another part of the file has had it."""
        times = record.submitted_us, record.started_us, record.ended_us
        row = record.job, *times, record.state, msgspec.json.encode(record)
        self._database.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)", row)

    def record(self, job: str, since_us: int) -> SlurmAttempt | None:
        """Return the job's first record that ends at this time or later."""
        query = "SELECT data FROM records WHERE job = ? AND ended >= ? ORDER BY ended, rowid"
        row = self._database.execute(query, (job, since_us)).fetchone()
        return _decode(row[0]) if row else None

    def has_later_record(self, record: SlurmAttempt) -> bool:
        query = "SELECT count(*) FROM records WHERE job = ? AND ended >= ? AND started >= ?"
        found = self._database.execute(query, (record.job, record.ended_us, record.started_us))
        return bool(found.fetchone()[0] > 1)

    def about(self, job: str, since_us: int) -> SlurmAttempt | None:
        """Return the job's next record, or else its first start."""
        if record := self.record(job, since_us):
            return record
        row = self._database.execute("SELECT data FROM starts WHERE job = ?", (job,)).fetchone()
        return _decode(row[0]) if row else None

    def tasks_of(self, array: str) -> list[str]:
        """Return the array's tasks, or the parts of a heterogeneous job, that either file has."""
        within = "(job > ?1 || '_' AND job < ?1 || '`') OR (job > ?1 || '+' AND job < ?1 || ',')"
        query = " UNION ".join(f"SELECT job FROM {e} WHERE {within}" for e in ("starts", "records"))
        tasks = [row[0] for row in self._database.execute(query, (array,))]
        return sorted(tasks, key=lambda task: (len(task), task))

    def runs_outside_the_log(self) -> int:
        """Return how many records are of a run, and of a job that the log never starts."""
        query = "SELECT data FROM records WHERE job NOT IN (SELECT job FROM starts)"
        return sum(bool(_decode(data).nodes) for (data,) in self._database.execute(query))

    def moments(self) -> Iterator[Line]:
        """Yield each record three times, in the order of time, with one of `STEPS` as message."""
        for at_us, _, _, step, data in self._database.execute(_MOMENTS):
            record = _decode(data)
            fields = {"record": record}
            place = record.file, record.number, record.text
            yield Line(*place, fields, STEPS[step], at_us, counted=STEPS[step] == "ended")
