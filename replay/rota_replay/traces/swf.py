"""Reading the Standard Workload Format: header lines that start with `;`, then 18 numbers a job."""

import math
import re

from rota_events.errors import BadInput
from rota_events.times import SECOND
from rota_replay.traces.model import MAX_PROCESSORS, Trace, TraceJob

COLUMNS = 18
ID, SUBMIT, RUN, GIVEN, ASKED, TIME_ASKED, USER = 0, 1, 3, 4, 7, 8, 11


def looks_like_swf(first_line: str) -> bool:
    cells = first_line.split()
    return first_line.lstrip().startswith(";") or (
        len(cells) > 1 and all(re.fullmatch(r"-?[\d.]+", cell) for cell in cells)
    )


def read_swf(source: str, lines: list[str], processors: int | None) -> Trace:
    trace = Trace(processors or _size_in_header(source, lines))
    for number, line in enumerate(lines, 1):
        if cells := line.partition(";")[0].split():
            try:
                trace.add(_job(cells, source, number))
            except BadInput as error:
                trace.skip_damaged(str(error))
    return trace


def _size_in_header(source: str, lines: list[str]) -> int:
    header = "\n".join(line for line in lines if line.lstrip().startswith(";"))
    for key in ("MaxProcs", "MaxNodes"):
        found = re.search(rf"^\s*;\s*{key}\s*:[ \t]*(\d[\d,]{{0,15}})", header, re.M | re.I)
        if found and 0 < (size := int(found[1].replace(",", ""))) <= MAX_PROCESSORS:
            return size
    raise BadInput(f"{source}: the header has no MaxProcs; give the cluster's size with --cpu N")


def _job(cells: list[str], source: str, number: int) -> TraceJob:
    if len(cells) < COLUMNS:
        raise BadInput(
            f"{source}:{number}: a job in the Standard Workload Format has {COLUMNS} numbers, "
            f"and this line has {len(cells)}"
        )
    submit, run, given, asked, limit, user = (
        _number(cells, column, source, number)
        for column in (SUBMIT, RUN, GIVEN, ASKED, TIME_ASKED, USER)
    )
    return TraceJob(
        name=cells[ID],
        user=f"user{user:.0f}" if user >= 0 else "",
        submit_us=round(submit * SECOND),
        run_us=round(run * SECOND),
        processors=math.ceil(asked if asked > 0 else given),
        limit_us=max(round(limit * SECOND), 0) or None,
    )


def _number(cells: list[str], column: int, source: str, line: int) -> float:
    try:
        if abs(value := float(cells[column])) < 2**63:
            return value
    except ValueError:
        pass
    raise BadInput(f"{source}:{line}: column {column + 1} is {cells[column]!r}, not a number")
