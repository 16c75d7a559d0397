"""Telling a trace from a scenario by its content, and turning a trace into a scenario."""

import re
import zlib
from pathlib import Path

from rota_events.errors import BadInput
from rota_events.files.text import decode_text, open_binary, source_name, without_gzip
from rota_events.model.resources import CPU, MILLI
from rota_events.model.spec import MAX_NAME_LENGTH, Fake, JobSpec
from rota_replay.scenario.model import NodeJoins, Scenario, Step, submission
from rota_replay.scenario.reader import parse_scenario
from rota_replay.traces.model import DAMAGED, Trace, TraceJob
from rota_replay.traces.sacct import read_sacct
from rota_replay.traces.swf import looks_like_swf, read_swf
from rota_replay.traces.table import header_line

MAX_TRACE_BYTES = 1 << 30
SCENARIO_SUFFIXES = {".yaml", ".yml", ".json", ".jsonl", ".ndjson"}
NODE = "cluster"
HEADLESS_ROW = r'\s*"?\d|[\w.-]*\|.*\|'


def read_workload(
    path: str | Path, processors: int | None = None, fields: str = "", delimiter: str = ""
) -> Scenario | Trace:
    """Read a scenario, an SWF trace or `sacct` output, gzipped or not."""
    source = source_name(path)
    data = _read_bytes(path, source)
    # Job names are whatever bytes their owners typed, and must not spoil a whole history.
    lines = decode_text(data, source, errors="replace").split("\n")
    first = next((line for line in lines if line.strip()), "")
    if not first:
        raise BadInput(f"{source} is empty")
    if Path(path).suffix.lower() in SCENARIO_SUFFIXES:
        return parse_scenario(decode_text(data, source), source)
    if not fields and (looks_like_swf(first) or ".swf" in Path(path).suffixes):
        trace = read_swf(source, lines, processors)
    elif fields or header_line(lines) is not None or re.match(HEADLESS_ROW, first):
        trace = read_sacct(source, lines, processors, fields, delimiter)
    else:
        return parse_scenario(decode_text(data, source), source)
    if trace.skipped[DAMAGED] > len(trace.jobs):  # It is the format that is wrong, not some rows.
        raise BadInput(trace.first_damage)
    if trace.first_damage:
        trace.notes.append(f"damaged rows are skipped; the first is {trace.first_damage}")
    if not trace.jobs:
        raise BadInput(f"{source} holds no job that could run{describe_skipped(trace, ': ')}")
    return trace


def describe_skipped(trace: Trace, lead: str = "") -> str:
    counts = ", ".join(f"{count:,} {reason}" for reason, count in trace.skipped.most_common())
    return counts and f"{lead}skipped {trace.skipped.total():,} rows ({counts})"


def as_scenario(trace: Trace) -> Scenario:
    """Return a scenario that submits the trace's jobs to a single node.

    One node holds all the processors, since a trace does not say how jobs may be split.
    """
    jobs = sorted(trace.jobs, key=lambda job: job.submit_us)
    join = NodeJoins(node=NODE, capacity={CPU: trace.processors * MILLI})
    return Scenario(steps=[Step(at_us=jobs[0].submit_us, action=join), *map(_submit, jobs)])


def _submit(job: TraceJob) -> Step:
    spec = JobSpec(
        name=job.name[:MAX_NAME_LENGTH],
        resources={CPU: job.processors * MILLI},
        time_limit_us=job.limit_us,
        fake=Fake(duration_us=job.run_us),
    )
    return Step(at_us=job.submit_us, action=submission(spec, user=job.user))


def _read_bytes(path: str | Path, source: str) -> bytes:
    try:
        with open_binary(str(path)) as file:
            data = without_gzip(file).read(MAX_TRACE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{source}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_TRACE_BYTES:
        raise BadInput(f"{source}: the file is over the limit of {MAX_TRACE_BYTES >> 30} GiB")
    if data.startswith(b"SQLite format 3"):
        raise BadInput(f"{source} is a log; `rota whatif` runs one again")
    return data
