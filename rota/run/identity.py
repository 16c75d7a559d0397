"""Checks that a log belongs to a jobs file.

The file's comments and layout do not count, and nor does what a job takes from the shell.
"""

import os
from hashlib import sha256
from pathlib import Path

import msgspec

from rota_events.errors import BadInput
from rota_events.facts import Submitted
from rota_events.files.submitter import CARRIED, as_submitted
from rota_events.inputs import Submit
from rota_events.log.sqlite.reader import LogReader
from rota_events.model.spec import JobSpec

KEY_PREFIX = "run:"
MOST_CHANGES_SHOWN = 5


def key_of(jobs: list[JobSpec]) -> str:
    """Return the key under which these jobs are submitted, which is a hash of their specs."""
    return KEY_PREFIX + sha256(msgspec.json.encode(jobs, order="deterministic")).hexdigest()[:32]


def check_log_is_for(log: Path, key: str, jobs: list[JobSpec], user: str) -> None:
    """Raise BadInput if the log has other jobs, or is another user's.

    Call this before any worker starts, because the workers would run whatever the log holds.
    """
    first = _first_submission(log)
    if first is None:
        return
    if not first.key.startswith(KEY_PREFIX):
        raise BadInput(f"{log} was not written by `rota run`; give another --log")
    if first.user != user:
        raise BadInput(f"{log} is a run of the user {first.user!r}; give another --log")
    if first.key != key:
        changes = _changes(_by_name(first.jobs), _by_name(as_submitted(jobs)))
        shown = "; ".join(changes[:MOST_CHANGES_SHOWN]) or "a folder or the order of jobs"
        more = "; and more" if changes[MOST_CHANGES_SHOWN:] else ""
        raise BadInput(
            f"the jobs file has changed since {log} began ({shown}{more}), so nothing was run. "
            "Change it back to resume; to start afresh, give another --log or delete this one."
        )


def _first_submission(log: Path) -> Submit | None:
    if not os.path.isfile(log) or not log.stat().st_size:
        return None
    with LogReader(log) as reader:
        for record in reader.records():
            keys = {fact.key for fact in record.facts if isinstance(fact, Submitted)}
            for each in record.inputs:
                if isinstance(each, Submit) and each.key in keys:
                    return each
    return None


def _by_name(jobs: list[JobSpec]) -> dict[str, dict[str, object]]:
    named: dict[str, dict[str, object]] = {}
    for number, job in enumerate(jobs, 1):
        own_env = {name: value for name, value in job.env.items() if name not in CARRIED}
        unique = job.name and repr(job.name) not in named
        fields = msgspec.structs.asdict(job) | {"env": own_env, "cwd": None, "inherited": None}
        named[repr(job.name) if unique else f"job number {number}"] = fields
    return named


def _changes(old: dict[str, dict[str, object]], new: dict[str, dict[str, object]]) -> list[str]:
    changes = [f"{name} is gone" for name in old if name not in new]
    for name, job in new.items():
        if name not in old:
            changes.append(f"{name} is new")
        elif fields := [key.removesuffix("_us") for key in job if job[key] != old[name][key]]:
            changes.append(f"{name} differs in {', '.join(fields)}")
    return changes
