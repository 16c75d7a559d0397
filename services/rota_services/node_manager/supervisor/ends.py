"""Says how a job ended, from the exit of each stage's leader and from what its cgroup knows."""

import resource
import signal
import sys

from msgspec.structs import replace

from rota_events.inputs import End
from rota_events.model.resources import MEMORY, describe_amount
from rota_events.times import SECOND
from rota_services.node_manager import cgroups
from rota_services.node_manager.supervisor.journal import SupervisedJob
from rota_services.node_manager.supervisor.protocol import (
    NEVER_STARTED,
    NODE_AT_FAULT,
    OUT_OF_MEMORY,
    RUNTIME_LOST,
)

CLEANED_UP = (0, OUT_OF_MEMORY, NEVER_STARTED, NODE_AT_FAULT)
"""The exit codes of a `cleanup` that need not be tried again."""
EXIT_KILLED = 128 + signal.SIGKILL
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

STOPPED = End(how="stopped")
LEASE_OVER = End(how="stopped", detail="its node lost touch with the scheduler")
VANISHED = End(how="vanished", detail="the node restarted, or its supervisor was killed")
NO_CONTAINER = End(how="start-failed", detail="its container's process is gone", blame="job")
UNRECORDED = End(how="start-failed", detail="the node's folder is full or cannot be written")


def after_exit(job: SupervisedJob, code: int, usage: resource.struct_rusage) -> End | None:
    """Return the job's end, as far as it is known now that the leader of its stage has exited."""
    if job.stage == "run":
        end = job.end or End(how="exited")
        if job.plan.proxy:
            return replace(end, exit_code=code)
        cpu_us = round((usage.ru_utime + usage.ru_stime) * SECOND)
        peak = usage.ru_maxrss * MAXRSS_UNIT
        return replace(end, exit_code=code, cpu_us=cpu_us, peak_memory_bytes=peak)
    if job.stage == "prepare" and code and not job.end:
        return _failed_start(code, "it could not be prepared", cause=code)
    if job.stage == "cleanup" and job.end:
        return _after_cleanup(job.end, code, job.plan.memory_bytes)
    return job.end


def _after_cleanup(end: End, code: int, limit_bytes: int) -> End:
    """Return the end with what a `cleanup` found out, which its exit code says."""
    if code == OUT_OF_MEMORY:
        return _out_of_memory(end, limit_bytes)
    if code == RUNTIME_LOST and end.how == "exited":
        return End(how="vanished", detail="the container runtime was stopped or restarted")
    if code in (NEVER_STARTED, NODE_AT_FAULT) and end.how == "exited":
        return _failed_start(125, "its container could not be started", cause=code)
    return end


def _failed_start(exit_code: int, problem: str, *, cause: int) -> End:
    return End(
        how="start-failed",
        exit_code=exit_code,
        detail=f"{problem}; its output says why",
        blame="node" if cause == NODE_AT_FAULT else "job",
    )


def with_memory_use(job: SupervisedJob, end: End) -> End:
    """Return the end with what the job's cgroup knows of its memory."""
    limit_bytes = job.plan.memory_bytes
    if job.report.started and limit_bytes and (peak := cgroups.peak_memory_bytes(job.cgroup)):
        end = replace(end, peak_memory_bytes=peak)
    if not cgroups.ran_out_of_memory(job.cgroup):
        return end
    end = _out_of_memory(end, limit_bytes)
    if limit_bytes and cgroups.reached_its_limit(job.cgroup):
        return end
    return replace(end, detail="it was killed because its node ran out of memory", blame="node")


def _out_of_memory(end: End, limit_bytes: int) -> End:
    """Return the end of a job that lost a process to the kernel. Such a job never succeeds."""
    asked = f" (it asked for {describe_amount(MEMORY, limit_bytes)})" if limit_bytes else ""
    exit_code = end.exit_code or EXIT_KILLED
    return replace(end, exit_code=exit_code, detail=f"out of memory{asked}", blame="job")
