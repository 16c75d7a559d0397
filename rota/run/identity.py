"""Checks that a log belongs to a jobs file, and finds the jobs that the file has changed.

The file's comments and layout do not count, and nor does what a job takes from the shell.
"""

import os
from datetime import datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.facts import Submitted
from rota_events.files.begin import with_time_zone
from rota_events.files.submitter import CARRIED, as_submitted
from rota_events.inputs import Retry, Submit
from rota_events.log.sqlite.reader import LogReader
from rota_events.model.references import retry_key
from rota_events.model.spec import DEPENDENCY_FIELDS, JobSpec

KEY_PREFIX = "run:"
MOST_CHANGES_SHOWN = 5
FIXED_FIELDS = {"name", "array", *DEPENDENCY_FIELDS}
"""These say which jobs a run has and how they hang together, so they cannot change."""


class Resumption(NamedTuple):
    """The key that a run began with, and the positions of the jobs that have changed since."""

    key: str
    changed: list[int]


def key_of(jobs: list[JobSpec]) -> str:
    """Return the key under which these jobs are submitted, which is a hash of their specs."""
    return KEY_PREFIX + sha256(msgspec.json.encode(jobs, order="deterministic")).hexdigest()[:32]


def check_log_is_for(log: Path, jobs: list[JobSpec], user: str, retry: bool) -> Resumption:
    """Raise BadInput if the log is another user's, or has other jobs and they cannot be changed.

    With `retry`, the jobs that have not succeeded may differ. Call this before any worker starts,
    because the workers would run whatever the log holds.
    """
    key = key_of(jobs)
    if not os.path.isfile(log) or not log.stat().st_size:
        return Resumption(key, [])
    with LogReader(log) as reader:
        if (first := _first_submission(reader)) is None:
            return Resumption(key, [])
        if not first.key.startswith(KEY_PREFIX):
            raise BadInput(f"{log} was not written by `rota run`; give another --log")
        if first.user != user:
            raise BadInput(f"{log} is a run of the user {first.user!r}; give another --log")
        logged = _LoggedFile(reader, first)
        if logged.key == key:
            return Resumption(first.key, [])
        changes, differing = _compare(logged.jobs, jobs)
        ended = {at: reader.finished(logged.ids[at]) for at in differing or ()}
    done = [
        _called(jobs[at], at) for at, job in ended.items() if job and job.outcome == "succeeded"
    ]
    if differing and retry and not done:
        return Resumption(first.key, differing)
    if not differing:
        advice = "A run's jobs, their order, their arrays and their dependencies are fixed."
    elif done:
        advice = f"{done[0]} has succeeded, so it cannot change."
    else:
        advice = "Add --retry to go on with the changed jobs."
    shown = "; ".join(changes[:MOST_CHANGES_SHOWN]) or "a variable or the order of jobs"
    more = "; and more" if changes[MOST_CHANGES_SHOWN:] else ""
    raise BadInput(
        f"the jobs file has changed since {log} began ({shown}{more}), so nothing was run. "
        f"{advice} Change the file back to resume; to start afresh, give another --log or delete "
        "this one."
    )


def _first_submission(reader: LogReader) -> Submit | None:
    for record in reader.records():
        keys = {fact.key for fact in record.facts if isinstance(fact, Submitted)}
        for each in record.inputs:
            if isinstance(each, Submit) and each.key in keys:
                return each
    return None


class _LoggedFile:
    """The jobs file as the log last took it: its `key`, its `jobs`, and each one's latest id."""

    def __init__(self, reader: LogReader, first: Submit) -> None:
        self.key, self.jobs = first.key, list(first.jobs)
        self.ids = reader.keyed(first.user, first.key)
        position, read_upto = {job: at for at, job in enumerate(self.ids)}, 0
        for seq in sorted(seq for _, _, seq in reader.key_rows_from(first.user, retry_key(""))):
            if seq <= read_upto:
                continue
            record = reader.link(reader.number_at(seq)).record
            read_upto = record.last_seq
            for each in record.inputs:
                if isinstance(each, Retry) and each.specs:
                    self.key = each.key
                    for spec in each.specs:
                        self.jobs[position[spec.retry_of]] = spec
            for fact in record.facts:
                if isinstance(fact, Submitted) and fact.spec and fact.spec.retry_of in position:
                    position[fact.job] = position[fact.spec.retry_of]
                    self.ids[position[fact.job]] = fact.job


def _called(job: JobSpec, position: int) -> str:
    return repr(job.name) if job.name else f"job number {position + 1}"


def _positions(jobs: list[JobSpec]) -> dict[str, int]:
    """Return each job's position, by its name or else by its number."""
    named: dict[str, int] = {}
    for at, job in enumerate(jobs):
        named[f"job number {at + 1}" if _called(job, at) in named else _called(job, at)] = at
    return named


def _compare(old: list[JobSpec], new: list[JobSpec]) -> tuple[list[str], list[int] | None]:
    """Return the changes in words, and the jobs that differ, or None if anything fixed does."""
    was, now, submitted = _positions(old), _positions(new), as_submitted(new)
    changes = [f"{name} is gone" for name in was if name not in now]
    differing, is_fixed = [], was != now
    for name, at in now.items():
        if name not in was:
            changes.append(f"{name} is new")
        elif fields := _differences(old[was[name]], new[at], submitted[at]):
            changes.append(f"{name} differs in {', '.join(e.removesuffix('_us') for e in fields)}")
            differing.append(at)
            is_fixed |= not FIXED_FIELDS.isdisjoint(fields)
    return changes, None if is_fixed else differing


def _differences(logged: JobSpec, written: JobSpec, submitted: JobSpec) -> list[str]:
    """Return the fields that differ, other than by what the shell and the clock have added."""
    carried = {name: text for name, text in logged.env.items() if name in CARRIED}
    begin = submitted.begin
    if begin != written.begin and logged.begins_on_a_date:
        just_before = datetime.fromisoformat(logged.begin).astimezone() - timedelta(seconds=1)
        begin = with_time_zone(written.begin, just_before.replace(tzinfo=None))
    sbatch = submitted.sbatch
    if sbatch and written.sbatch and logged.sbatch:
        origin = sbatch.env.keys() - written.sbatch.env.keys()
        kept = {name: text for name, text in logged.sbatch.env.items() if name in origin}
        sbatch = replace(sbatch, env=sbatch.env | kept)
    now = replace(
        submitted,
        env=carried | written.env,
        begin=begin,
        sbatch=sbatch,
        inherited=logged.inherited,
        retry_of=logged.retry_of,
    )
    return [name for name in now.__struct_fields__ if getattr(now, name) != getattr(logged, name)]
