"""Defines what is saved of an allocation, and reads how it ended from its pod."""

import re
from hashlib import sha256
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from rota_events.inputs import End, Report
from rota_events.model.resources import MEMORY, describe_amount
from rota_events.protocol.messages import Start
from rota_events.protocol.subjects import escape
from rota_services.node_manager.backends.kubernetes.views import PodView

EXIT_BAD_IMAGE = 125
EXIT_BAD_COMMAND = 127
EXIT_KILLED = 137
BAD_IMAGE = ("InvalidImageName", "ErrImageNeverPull")
PULL_FAILED = ("ErrImagePull", "ImagePullBackOff", *BAD_IMAGE)
MISSING = End(how="evicted", detail="its pod was deleted while Rota was not watching")
USAGE = re.compile(r"rota: (?P<peak>\d{1,18}) bytes, (?P<cpu>\d{1,18}) (?P<unit>[un]s)\n")
"""What `pods.LEAVES_ITS_USAGE` makes the container's termination message."""


class PodRecord(Struct, kw_only=True):
    """One allocation. `uid` is saved before its pod is bound, so no other pod ever runs for it.

    `stopping` is the end that it gets if its pod is stopped in time, and `end` is the one that it
    has got. That is reported only once the pod is gone.
    """

    cluster: str
    order: Start
    namespace: str
    name: str
    report: Report
    uid: str = ""
    deleted_us: int | None = None
    stopping: End | None = None
    end: End | None = None


class RecordStore(Protocol):
    """Keeps records for the next node-manager. Its methods may raise OSError."""

    def save(self, record: PodRecord) -> None: ...

    def remove(self, record: PodRecord) -> None: ...


def owner_of(cluster: str, node: str) -> str:
    """Return what marks the pods of one node of one cluster, as a label's value."""
    return sha256(f"{escape(cluster)}.{escape(node)}".encode()).hexdigest()[:12]


def name_prefix(owner: str) -> str:
    return f"rota-{owner}-"


def has_run(pod: PodView) -> bool:
    """Return whether the job's command began. A kubelet makes up an exit for one that did not."""
    ended = pod.exit and pod.exit.started_us and pod.exit.reason != "StartError"
    return bool(pod.running or ended)


def own_end(record: PodRecord, pod: PodView) -> End | None:
    """Return the end of a job that has ended before anybody interfered with it, or else None."""
    ended = pod.exit
    if ended is None or (record.deleted_us is not None and ended.finished_us >= record.deleted_us):
        return None
    if ended.reason == "StartError":
        detail = ended.message.rpartition("container process: ")[2]
        return End(how="start-failed", exit_code=EXIT_BAD_COMMAND, detail=detail, blame="job")
    if not ended.started_us or pod.reason or (pod.disruption and record.deleted_us is None):
        return None
    if ended.reason == "OOMKilled":
        limit = record.order.resources.get(MEMORY)
        asked = f" (it asked for {describe_amount(MEMORY, limit)})" if limit else ""
        code = ended.code or EXIT_KILLED
        return End(how="exited", exit_code=code, detail=f"out of memory{asked}", blame="job")
    return End(how="exited", exit_code=ended.code)


def forced_end(record: PodRecord, pod: PodView) -> End:
    """Return the end of a job whose pod was stopped or refused, by Rota or by Kubernetes."""
    code = pod.exit.code if pod.exit and has_run(pod) else None
    said = ": ".join(filter(None, [pod.reason, pod.message]))
    if record.stopping and record.stopping.how == "stopped":
        return End(how="stopped", exit_code=code)
    if record.stopping and record.report.started:
        return End(how="evicted", exit_code=code, detail="it started too late, and was stopped")
    if record.stopping:
        return record.stopping
    if record.deleted_us is not None or not (said or pod.disruption):
        return End(how="evicted", exit_code=code, detail=pod.disruption or "its pod was deleted")
    if not (record.report.started or pod.reason):
        return End(how="start-failed", detail=said or pod.disruption)
    if not record.report.started:
        return End(how="evicted", detail=f"the kubelet refused its pod: {said}")
    if pod.reason in ("Evicted", "DeadlineExceeded"):
        # The job may be what ran its node short, and would then be queued again for ever.
        return End(how="vanished", detail=f"the kubelet stopped its pod: {said}")
    return End(how="evicted", exit_code=code, detail=said or pod.disruption)


def with_usage(end: End, pod: PodView) -> End:
    """Return the end with the job's peak memory and CPU time, if its shell has left them."""
    if not (used := pod.exit and USAGE.fullmatch(pod.exit.message)):
        return end
    cpu_us = int(used["cpu"]) // (1000 if used["unit"] == "ns" else 1)
    return replace(end, peak_memory_bytes=int(used["peak"]), cpu_us=cpu_us)


def end_of_waiting(waiting: tuple[str, str] | None) -> End:
    """Return the end of a job whose container has not started in time, or never can."""
    if waiting and waiting[0] in PULL_FAILED:
        detail = describe_waiting(waiting)
        return End(how="start-failed", exit_code=EXIT_BAD_IMAGE, detail=detail, blame="job")
    why = f": {describe_waiting(waiting)}" if waiting else ""
    return End(how="start-timeout", detail=f"its pod did not start in time{why}")


def describe_waiting(waiting: tuple[str, str]) -> str:
    reason, message = waiting
    what = "its image cannot be pulled" if reason in PULL_FAILED else reason
    return f"{what}: {message}" if message else what


def describe_slow_start(record: PodRecord) -> str:
    """Return where to look, since a slow pull or a missing volume shows only in a pod's events."""
    command = f"kubectl describe pod --namespace {record.namespace} {record.name}"
    return f"the kubelet has not started its pod yet; `{command}` says why"
