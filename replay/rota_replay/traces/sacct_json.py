"""Reading `sacct --json`, by giving each job the cells that `sacct` would have printed for it.

Slurm's versions differ in two ways that matter here. Older ones write a number plainly, with null
for no value, and newer ones as `{"set": true, "infinite": false, "number": 60}`. A job's state is
a word in older ones, and in newer ones a list of the state and its flags. `time.start` is not
read, because older versions put the time at which the job became eligible there.
"""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct, field

from rota_events.errors import BadInput
from rota_replay.traces.model import Trace
from rota_replay.traces.sacct import COMMAND, Row, SacctTrace

NO_VAL = 0xFFFF_FFFE
"""Slurm's 32-bit "no value". The next number is its "infinite"."""
START_WITHIN = 4096
START = re.compile(r'^[ \t]*(\[\s*)?\{\s*"', re.M)
SLURMS_KEYS = re.compile(r'"(submission|plugins?)"\s*:')
BETWEEN_DOCUMENTS = re.compile(r"(?<=[}\]])[ \t]*\n\s*(?=[{\[])")


class _Number(Struct):
    set: bool = True
    infinite: bool = False
    number: float = 0


Number = float | _Number | None


class _Times(Struct):
    submission: Number
    elapsed: Number
    end: Number = NO_VAL
    limit: Number = None
    """In minutes. The other times are in seconds."""


class _JobState(Struct):
    current: str | list[str] = ""


class _Required(Struct):
    cpus: Number = field(name="CPUs", default=None)


class _Resource(Struct):
    type: str | None = None
    count: Number = None


class _Resources(Struct):
    requested: list[_Resource] | None = None
    allocated: list[_Resource] | None = None


class _Parent(Struct):
    """The array or the heterogeneous job that a job is part of. With none, `job_id` is 0."""

    job_id: Number = None
    task_id: Number = None
    job_offset: Number = None


class _SlurmJob(Struct):
    job_id: Number
    time: _Times
    cluster: str | None = None
    user: str | None = None
    state: _JobState = field(default_factory=_JobState)
    required: _Required = field(default_factory=_Required)
    tres: _Resources = field(default_factory=_Resources)
    array: _Parent = field(default_factory=_Parent)
    het: _Parent = field(default_factory=_Parent)


class _SlurmError(Struct):
    description: str | None = None
    error: str | None = None


class _Export(Struct):
    jobs: list[Raw] | None = None
    errors: list[_SlurmError] = []


def json_start(text: str) -> int | None:
    """Return where Slurm's JSON begins, after any pasted command or warning, or else None."""
    start = START.search(text, 0, START_WITHIN)
    if start and SLURMS_KEYS.search(text) and re.search(r'"(jobs|job_id)"\s*:', text):
        return start.start()
    return None


def read_sacct_json(source: str, text: str, processors: int | None) -> Trace:
    """Read one export, several that were joined, or the jobs that `jq` picked out of them."""
    history = SacctTrace(source, processors)
    for number, raw in enumerate(_jobs(source, text, history.trace.notes), 1):
        place = f"{source}: job number {number}"
        try:
            job = msgspec.json.decode(raw, type=_SlurmJob, strict=False)
        except msgspec.ValidationError as error:
            history.trace.skip_damaged(f"{place} is not as `sacct --json` writes one: {error}")
        else:
            history.add(Row(place, _cells(job)), number)
    return history.trace


def _jobs(source: str, text: str, notes: list[str]) -> Iterator[Raw]:
    for document in BETWEEN_DOCUMENTS.split(text):
        try:
            export: _Export | list[Raw] = msgspec.json.decode(document, type=_Export | list[Raw])
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadInput(
                f"{source} is not whole `sacct --json` output: {error}. Export it again, or get a "
                f"much smaller file with: {COMMAND}"
            ) from None
        if isinstance(export, list):
            yield from export
            continue
        for each in export.errors[:1]:
            problem = each.description or each.error
            notes.append(f"sacct reported an error, so jobs may be missing: {problem}")
        yield from [Raw(document)] if export.jobs is None else export.jobs


def _cells(job: _SlurmJob) -> dict[str, str]:
    state = job.state.current
    return {
        "cluster": job.cluster or "",
        "jobid": _job_id(job),
        "user": job.user or "",
        "state": state if isinstance(state, str) else "".join(state[:1]),
        "submit": _text(job.time.submission),
        "end": "Unknown" if _text(job.time.end) == "0" else "",
        "elapsedraw": _text(job.time.elapsed),
        "timelimitraw": _text(job.time.limit),
        "reqcpus": _text(job.required.cpus),
        "reqtres": _cpus(job.tres.requested),
        "alloctres": _cpus(job.tres.allocated),
    }


def _job_id(job: _SlurmJob) -> str:
    """Return the id that the column JobID shows: `7`, `7_1` in an array, or `7+1`."""
    for parent, mark, index in (
        (job.array.job_id, "_", job.array.task_id),
        (job.het.job_id, "+", job.het.job_offset),
    ):
        if _text(parent) not in ("", "0") and _text(index):
            return f"{_text(parent)}{mark}{_text(index)}"
    return _text(job.job_id)


def _cpus(resources: list[_Resource] | None) -> str:
    return next((_text(each.count) for each in resources or () if each.type == "cpu"), "")


def _text(number: Number) -> str:
    """Return the number in digits, or an empty text if it is unset or infinite."""
    if isinstance(number, _Number):
        number = number.number if number.set and not number.infinite else None
    return "" if number is None or not 0 <= number < NO_VAL else f"{number:.0f}"
