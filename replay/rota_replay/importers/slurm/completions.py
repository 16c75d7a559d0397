"""Reads the records that Slurm's jobcomp/filetxt writes, one for each attempt that has ended."""

import re
from datetime import datetime

from rota_events.times import MINUTE, SECOND
from rota_replay.importers.lines import Line
from rota_replay.importers.slurm.job_index import SlurmAttempt

# A name is not quoted and may hold anything, so it runs to the last place where the rest fits.
_RECORD = re.compile(
    r"JobId=(\d+) UserId=([^\s(]*)\S* GroupId=\S+ Name=(.*) JobState=(\w+) Partition=(\S*) "
    r"TimeLimit=(\S+) StartTime=(\S+) EndTime=(\S+) NodeList=(\S*) NodeCnt=\d+ "
    r"ProcCnt=(\d{1,9})\b(.*)"
)
_SETTING = re.compile(r" (SubmitTime|ArrayJobId|ArrayTaskId|HetJobId|HetJobOffset|ExitCode)=(\S+)")


def parse_record(line: Line) -> SlurmAttempt | None:
    """Return the line's record, or None if it is not one."""
    found = _RECORD.search(line.text)
    if found is None:
        return None
    job, user, name, state, partition, limit, start, end, nodes, cpus, rest = found.groups()
    more = dict(_SETTING.findall(rest))
    if "ArrayTaskId" in more and "ArrayJobId" in more:
        job = f"{more['ArrayJobId']}_{more['ArrayTaskId']}"
    elif "HetJobOffset" in more and "HetJobId" in more:
        job = f"{more['HetJobId']}+{more['HetJobOffset']}"
    try:
        ended_us = slurm_time(end)
        started_us = min(_time(start, ended_us), ended_us)
        status, _, signal = more.get("ExitCode", "0:0").partition(":")
        return SlurmAttempt(
            job=job,
            partition=partition,
            nodes="" if nodes == "(null)" else nodes,
            cpus=int(cpus),
            name=name,
            user=user,
            time_limit_us=int(limit) * MINUTE if limit.isdecimal() and len(limit) < 8 else None,
            state=state,
            exit_code=(128 + int(signal) if int(signal) else int(status)) % 256,
            submitted_us=min(_time(more.get("SubmitTime", ""), started_us), started_us),
            started_us=started_us,
            ended_us=ended_us,
            file=line.file,
            number=line.number,
            text=line.text,
        )
    except ValueError:
        return None


def slurm_time(text: str) -> int:
    """Return a time in microseconds. Slurm writes no zone, so this machine's is assumed."""
    return round(datetime.fromisoformat(text).timestamp() * SECOND)


def _time(text: str, default_us: int) -> int:
    return slurm_time(text) if text[:1].isdecimal() else default_us
