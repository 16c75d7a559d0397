"""Checks the cluster as a client sees it: the server, the workers, the nodes and the jobs."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote
from time import monotonic

from nats.js.errors import APIError, NotFoundError

from rota.client import Client
from rota.doctor.findings import Finding, abbreviate
from rota.doctor.workers import FIXES, SEE_LOG
from rota_events.bus.connection import read_connection
from rota_events.bus.nats import NatsBus
from rota_events.bus.work_queue import CONSUMER, NATS_ERRORS, STREAM, declare_consumer
from rota_events.errors import RotaError
from rota_events.folder import cluster_folder
from rota_events.model.capabilities import SLURM_LABEL
from rota_events.protocol.queries import Pools
from rota_events.protocol.views import JobView, NodeView
from rota_events.times import rfc3339
from rota_events.version import VERSION
from rota_services.access.members import MemberRegistry
from rota_services.scheduler.replication.streams import OLDEST_SAFE_SERVER

API_TIMEOUT_S = 5
ANSWER_S = 10.0
WATCHER_PATIENCE_S = 6
"""A queue-watcher that has just started may wait this long for what a dead one held."""
POLL_S = 0.1

POOL_FIXES = {
    "quota": "raise the quota, or lower the pool's max_nodes",
    "capacity": "wait, or add a pool of another type",
    "rate-limit": "wait, or raise the option `poll`",
    "boot-timeout": "read the node-manager's log, or raise the pool's boot_timeout",
}


class ClusterCheck:
    """Connects to the cluster, and collects `findings`.

    It also learns whether the cluster uses Slurm, which decides whether Slurm is checked.
    """

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.uses_slurm = False

    async def run(self, folder: Path | None, url: str | None) -> None:
        try:
            async with Client(folder, url) as client:
                if isinstance(client.bus, NatsBus):
                    of_queue = await _check_queue_as_worker(client.bus, folder)
                    self.findings += [_check_server(client.bus), *of_queue]
                await self._ask_scheduler(client)
        except RotaError as error:
            fix = "start a cluster with `rota up`, or name one with --dir or --url"
            self.findings.append(Finding("server", "problem", str(error), fix))

    async def _ask_scheduler(self, client: Client) -> None:
        for part, problem in (await client.problems()).items():
            fix = FIXES.get(part, SEE_LOG)
            self.findings.append(Finding("scheduler", "problem", f"it says: {problem}", fix))
        try:
            async with asyncio.timeout(ANSWER_S):  # This answer is small, whatever the cluster.
                pools = await client.pools()
            view = await client.cluster()
            never_fit = await _jobs_that_never_fit(client, view.jobs)
        except TimeoutError:
            problem = f"the scheduler is connected, but gave no answer in {ANSWER_S:g} s"
            fix = "run `rota doctor` on its machine, or read its standard error"
            self.findings.append(Finding("scheduler", "problem", problem, fix))
            return
        except RotaError as error:
            fix = "start `rota scheduler`, or read its standard error"
            self.findings.append(Finding("scheduler", "problem", str(error), fix))
            return
        live = {name: pool.config for name, pool in pools.pools.items() if not pool.dropped}
        self.uses_slurm = any(SLURM_LABEL in node.labels for node in view.nodes) or any(
            config.provider == "slurm" for config in live.values()
        )
        self.findings += [
            Finding(
                "scheduler", "ok", f"the scheduler answers, and its log is at fact {view.seq:,}"
            ),
            *_check_clock(view.clock_set),
            *check_nodes(view.nodes, bool(live)),
            *_check_jobs(never_fit),
            *_check_pools(pools),
        ]


def _check_server(bus: NatsBus) -> Finding:
    found = bus.client.connected_server_version
    version = (found.major or 0, found.minor or 0, found.patch or 0)
    message = f"NATS {_dotted(version)} answers at {bus.connection!r}"
    if version < OLDEST_SAFE_SERVER and len(bus.client.servers) > 1:
        message += ", and in a cluster of servers this version can lose acknowledged messages"
        return Finding("server", "problem", message, f"use {_dotted(OLDEST_SAFE_SERVER)} or later")
    return Finding("server", "ok", message)


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


async def _check_queue_as_worker(bus: NatsBus, folder: Path | None) -> list[Finding]:
    """Check the work queue, which no member may see. A head's folder has a worker's credentials."""
    if bus.connection.role in (None, "worker"):
        return await _check_queue(bus)
    path = MemberRegistry(cluster_folder(folder)).worker_credentials
    unchecked = "JetStream and the queue-watchers were not checked"
    try:
        worker = read_connection(path, bus.connection.url) if os.access(path, os.R_OK) else None
        if worker and worker.tls == bus.connection.tls:
            workers_bus = await NatsBus.connect(worker)
            try:
                return await _check_queue(workers_bus)
            finally:
                await workers_bus.close()
    except RotaError as error:
        fix = f"mend {path}, which the scheduler and the queue-watcher need in order to start"
        return [Finding("jetstream", "problem", f"{unchecked}: {error}", fix)]
    fix = "run `rota doctor` on the head, as the account that owns the cluster's folder"
    return [Finding("jetstream", "note", f"{unchecked}: that needs a worker's credentials", fix)]


async def _check_queue(bus: NatsBus) -> list[Finding]:
    try:
        await bus.client.jetstream(timeout=API_TIMEOUT_S).account_info()
        store, watcher = await _check_store(bus), await _check_queue_watcher(bus)
    except NATS_ERRORS as error:
        message = f"JetStream does not answer, so nothing can be submitted: {error}"
        return [Finding("jetstream", "problem", message, "start nats-server with --jetstream")]
    return [store, watcher]


async def _check_store(bus: NatsBus) -> Finding:
    """Check that JetStream can write. It still answers questions once its store is gone."""
    try:
        await declare_consumer(bus.client)
    except NotFoundError:
        pass  # No work queue has been made yet.
    except APIError as error:
        message = f"JetStream cannot write, so submissions may be lost: {error.description}"
        return Finding("jetstream", "problem", message, FIXES["jetstream"])
    return Finding("jetstream", "ok", "JetStream is enabled")


async def _check_queue_watcher(bus: NatsBus) -> Finding:
    """Check that a queue-watcher is taking submissions.

    One that is at work keeps a request for more submissions open.
    """
    streams = bus.client.jetstream(timeout=API_TIMEOUT_S)
    give_up, waiting = monotonic() + WATCHER_PATIENCE_S, ""
    while monotonic() < give_up:
        with suppress(NotFoundError):
            consumer = await streams.consumer_info(STREAM, CONSUMER)
            if consumer.num_waiting:
                return Finding("queue-watcher", "ok", "a queue-watcher is taking submissions")
            waiting = f", and {consumer.num_pending:,} are waiting" if consumer.num_pending else ""
        await asyncio.sleep(POLL_S)
    message = f"no queue-watcher is taking submissions{waiting}"
    return Finding("queue-watcher", "problem", message, "start `rota queue-watcher`")


def _check_clock(clock_set: str) -> Iterator[Finding]:
    if clock_set:
        message = f"the scheduler's clock was set {clock_set}, and its deadlines moved with it"
        yield Finding("clock", "note", message, "check that its machine has the right time")


def check_nodes(nodes: list[NodeView], has_pools: bool) -> Iterator[Finding]:
    for node in nodes:
        name = quote(node.node)
        if node.state == "lost":
            fix = f"start its node-manager; if it is gone for good, run `rota node remove {name}`"
            yield Finding("nodes", "problem", f"{node.node} is lost", fix)
        elif node.state in ("held", "draining"):
            message = f"{node.node} is {node.state}: {node.reason}"
            yield Finding("nodes", "note", message, f"rota node resume {name}")
    joined = (node for node in nodes if node.state in ("up", "held", "draining") and not node.test)
    if others := [node.node for node in joined if node.version != VERSION]:
        message = f"another version of Rota than {VERSION} runs on {abbreviate(others)}"
        yield Finding("nodes", "note", message, "install one version everywhere, and restart there")
    if (serving := sum(node.state == "up" for node in nodes)) or has_pools:
        yield Finding("nodes", "ok", f"{serving:,} in service")
    else:
        fix = "resume a node, start `rota node-manager`, or configure a pool"
        yield Finding("nodes", "problem", "no node is in service, so no job can run", fix)


async def _jobs_that_never_fit(client: Client, jobs: list[JobView]) -> list[JobView]:
    """Return the ready jobs that can never start. They are the ready jobs that have a reason."""
    suspects = [job.job for job in jobs if job.reason and not job.held]
    if not suspects:
        return []
    found = await client.find(*suspects)
    pairs = zip(found.jobs, found.views, strict=True)
    return [view for job, view in pairs if job.waiting and view.reason]


def _check_jobs(never_fit: list[JobView]) -> Iterator[Finding]:
    by_reason: dict[str, list[str]] = {}
    for job in never_fit:
        by_reason.setdefault(job.reason, []).append(job.job)
    for reason, ids in by_reason.items():
        fix = "add a node or a pool, raise the limit, or cancel the jobs with `rota cancel`"
        yield Finding("jobs", "problem", f"{abbreviate(ids)} cannot start: {reason}", fix)
    if not never_fit:
        yield Finding("jobs", "ok", "no waiting job asks for more than the cluster can give")


def _check_pools(pools: Pools) -> Iterator[Finding]:
    for name, pool in pools.pools.items():
        if pool.dropped and not pool.machines:
            continue
        if pool.blocked:
            message = f"{name} is blocked until {rfc3339(pool.blocked_until_us or 0)}"
            fix = POOL_FIXES.get(
                pool.blocked, "correct the pool's options, and run `rota config apply`"
            )
            reason = ": ".join(filter(None, [pool.blocked, pool.blocked_detail]))
            yield Finding("pools", "problem", f"{message} ({reason})", fix)
        else:
            message = f"{name} has {len(pool.machines)} of at most {pool.config.max_nodes} nodes"
            yield Finding("pools", "ok", message)
        if ending := [node for node in pool.machines if node not in pool.wanted]:
            fix = "if this lasts, read the queue-watcher's standard error"
            yield Finding(
                "pools",
                "note",
                "these machines are not needed, but have not been destroyed yet:  "
                f"{abbreviate(ending)}",
                fix,
            )
