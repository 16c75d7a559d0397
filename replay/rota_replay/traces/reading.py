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
from rota_replay.traces.sacct_json import json_start, read_sacct_json
from rota_replay.traces.swf import looks_like_swf, read_swf
from rota_replay.traces.table import header_line

MAX_TRACE_BYTES = 1 << 30
SCENARIO_SUFFIXES = {".yaml", ".yml", ".json", ".jsonl", ".ndjson"}
NODE = "cluster"
HEADLESS_ROW = r'\s*"?\d|[\w.-]*\|.*\|'


def read_workload(
    path: str | Path,
    processors: int | None = None,
    fields: str = "",
    delimiter: str = "",
    skip_unlimited: bool = False,
) -> Scenario | Trace:
    """Read a scenario, an SWF trace or `sacct` output, gzipped or not."""
    source = source_name(path)
    data = _read_bytes(path, source)
    # Job names are whatever bytes their owners typed, and must not spoil a whole history.
    text = decode_text(data, source, errors="replace")
    if not text or text.isspace():
        raise BadInput(f"{source} is empty")
    trace = _read_trace(Path(path), source, text, processors, fields, delimiter)
    if trace is None:
        return parse_scenario(decode_text(data, source), source)
    if trace.skipped[DAMAGED] > len(trace.jobs):  # It is the format that is wrong, not some rows.
        raise BadInput(trace.first_damage)
    if trace.first_damage:
        trace.notes.append(f"damaged rows are skipped; the first is {trace.first_damage}")
    if skip_unlimited:
        trace.skip_unlimited()
    elif unlimited := sum(job.limit_us is None for job in trace.jobs):
        trace.notes.append(
            f"jobs that asked for no time run with no time limit ({unlimited:,} of "
            f"{len(trace.jobs):,}); --skip-unlimited leaves them out"
        )
    if not trace.jobs:
        raise BadInput(f"{source} holds no job that could run{describe_skipped(trace, ': ')}")
    return trace


def _read_trace(
    path: Path, source: str, text: str, processors: int | None, fields: str, delimiter: str
) -> Trace | None:
    """Read the text as the kind of trace that it is, or return None if it is no trace."""
    if (start := json_start(text)) is not None:
        if fields or delimiter:
            raise BadInput(f"{source} is JSON, which has no columns: omit --fields and --delimiter")
        return read_sacct_json(source, text[start:], processors)
    if path.suffix.lower() in SCENARIO_SUFFIXES:
        return None
    lines = text.split("\n")
    first = next(line for line in lines if line.strip())
    if not fields and (looks_like_swf(first) or ".swf" in path.suffixes):
        return read_swf(source, lines, processors)
    if fields or header_line(lines) is not None or re.match(HEADLESS_ROW, first):
        return read_sacct(source, lines, processors, fields, delimiter)
    return None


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
