"""Reading Slurm's accounting records. Only whole jobs that ran to an end are replayed."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from rota_events.errors import BadInput
from rota_events.times import DAY, EPOCH, HOUR, MINUTE, SECOND
from rota_replay.traces.model import Trace, TraceJob
from rota_replay.traces.table import Table, read_table

COMMAND = (
    "sacct --allusers --allocations --parsable2 --starttime now-30days "
    "--format JobID,User,Submit,Start,End,ElapsedRaw,ReqCPUS,AllocCPUS,Timelimit,State"
)
PROCESSOR_COLUMNS = ("reqcpus", "ncpus", "alloccpus", "reqtres", "alloctres")
IDENTIFYING_COLUMNS = ("cluster", "jobid", "jobidraw", "submit", "start", "elapsed", "elapsedraw")
UNFINISHED = {"PENDING", "RUNNING", "SUSPENDED", "PD", "R", "S"}
NO_VALUE = {"", "unknown", "none", "unlimited", "partition_limit", "partition+", "invalid", "n/a"}

T = TypeVar("T")


class Row:
    """One row's cells by column. `place` is its file and line, for errors."""

    def __init__(self, place: str, cells: dict[str, str]) -> None:
        self.place = place
        self.cells = cells

    @property
    def identity(self) -> tuple[str, ...]:
        """The cells that tell one run of a job from another.

        An id alone is not enough: it comes again when its job is requeued, or on another cluster.
        """
        return tuple(self.cells.get(column, "") for column in IDENTIFYING_COLUMNS)

    def text(self, *columns: str) -> str:
        """Return the first of these columns that is not empty."""
        return next((cell for column in columns if (cell := self.cells.get(column))), "")

    def value(self, column: str, parse: Callable[[str], T], example: str) -> T | None:
        """Parse a cell, or return None if sacct printed that it has no value."""
        cell = self.cells.get(column, "")
        if cell.lower() in NO_VALUE:
            return None
        try:
            return parse(cell)
        except (ValueError, OverflowError):
            raise BadInput(
                f"{self.place}: {column} is {cell!r}, where sacct would print such as {example}"
            ) from None

    def time_us(self, column: str) -> int | None:
        return self.value(column, _time_us, "2025-01-31T14:05:00 (unset SLURM_TIME_FORMAT)")

    def duration_us(self, column: str, raw_unit_us: int) -> int | None:
        """Read a duration from the column's `Raw` form, or else from the column itself."""
        raw = self.value(f"{column}raw", _count, "90")
        return self.value(column, _duration_us, "1-02:30:00") if raw is None else raw * raw_unit_us


class SacctTrace:
    """Builds a trace from rows, counting each run of a job once."""

    def __init__(self, source: str, processors: int | None) -> None:
        if processors is None:
            raise BadInput(
                f"{source}: sacct does not say how large the cluster is; give its cores with "
                "--cpu N (the last number of `sinfo --noheader --format %C`)"
            )
        self.trace = Trace(processors)
        self._seen: set[tuple[str, ...]] = set()

    def add(self, row: Row, number: int) -> None:
        if reason := _not_a_finished_job(row):
            self.trace.skipped[reason] += 1
        elif row.identity in self._seen:  # Exports of adjoining periods share the jobs that span.
            self.trace.skipped["repeated"] += 1
        else:
            try:
                self.trace.add(_job(row, number))
                self._seen.add(row.identity)
            except BadInput as error:
                self.trace.skip_damaged(str(error))


def read_sacct(
    source: str, lines: list[str], processors: int | None, fields: str, delimiter: str
) -> Trace:
    table = read_table(source, lines, fields, delimiter)
    if missing := _missing(table):
        raise BadInput(f"{source} lacks the columns {', '.join(missing)}. Get them with: {COMMAND}")
    history = SacctTrace(source, processors)
    trace = history.trace
    if not {"timelimit", "timelimitraw"} & set(table.columns):
        trace.notes.append(f"no Timelimit column, so nothing can be backfilled by time: {COMMAND}")
    for number, cells in table.rows():
        if cells is None:
            trace.skipped["wrong number of columns"] += 1
        else:
            history.add(Row(f"{source}:{number}", cells), number)
    return trace


def _missing(table: Table) -> list[str]:
    has = set(table.columns)
    needed = {
        "JobID": has & {"jobid", "jobidraw"},
        "Submit": "submit" in has,
        "Elapsed (or Start and End)": has & {"elapsed", "elapsedraw"} or has >= {"start", "end"},
        "ReqCPUS (or AllocCPUS)": has & set(PROCESSOR_COLUMNS),
    }
    return [name for name, found in needed.items() if not found]


def _not_a_finished_job(row: Row) -> str:
    if "." in row.text("jobid", "jobidraw"):
        return "job step"
    if row.text("state").upper() in UNFINISHED or row.text("end").lower() == "unknown":
        return "unfinished"
    return ""


def _job(row: Row, number: int) -> TraceJob:
    submit_us = row.time_us("submit")
    run_us = row.duration_us("elapsed", SECOND)
    if run_us is None:
        start_us, end_us = row.time_us("start"), row.time_us("end")
        run_us = 0 if start_us is None or end_us is None else end_us - start_us
    sizes = (row.value(column, _processors, "16") for column in PROCESSOR_COLUMNS)
    return TraceJob(
        name=row.text("jobid", "jobidraw") or f"line{number}",
        user=row.text("user", "uid"),
        submit_us=-1 if submit_us is None else submit_us,
        run_us=run_us,
        processors=next(filter(None, sizes), 0),
        limit_us=max(row.duration_us("timelimit", MINUTE) or 0, 0) or None,
    )


def _time_us(text: str) -> int:
    """Read a time as UTC. sacct prints local time with no zone, and only differences matter."""
    if text.isdigit():
        return int(text) * SECOND
    moment = datetime.fromisoformat(text.replace("/", "-"))
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


def _duration_us(text: str) -> int:
    found = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)(?:\.\d+)?", text)
    if not found:
        raise ValueError(text)
    units = zip(found.groups("0"), (DAY, HOUR, MINUTE, SECOND), strict=True)
    return sum(int(count) * unit for count, unit in units)


def _count(text: str) -> int:
    if not (number := float(text)).is_integer():
        raise ValueError(text)
    return int(number)


def _processors(text: str) -> int:
    """Read a count, which sacct may shorten to `1.50K`, or the `cpu` of a list of resources."""
    if "=" in text:
        text = dict(part.partition("=")[::2] for part in text.split(",")).get("cpu", "0")
    return round(float(text[:-1]) * 1024) if text.endswith("K") else _count(text)
