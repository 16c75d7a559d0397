"""Joins the core of one Kubernetes node to the API server, the node's folder and a clock."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import structlog
from msgspec.structs import replace

from rota_events.clocks import uptime_us
from rota_events.errors import BadInput
from rota_events.folder import write_private
from rota_events.model.capabilities import Capabilities
from rota_events.times import SECOND
from rota_services.node_manager.backends.commands import Command
from rota_services.node_manager.backends.interface import Backend, Deliver, KeptAllocation
from rota_services.node_manager.backends.kubernetes.api import Api, ApiError
from rota_services.node_manager.backends.kubernetes.calls import (
    ApiResult,
    BindPod,
    CreatePod,
    DeletePod,
    FinishOutput,
    FollowOutput,
    ListPods,
    PodCall,
)
from rota_services.node_manager.backends.kubernetes.core import KubernetesCore, KubernetesInput
from rota_services.node_manager.backends.kubernetes.objects import OWNER_LABEL, Object, read_pod
from rota_services.node_manager.backends.kubernetes.output import OutputCopier
from rota_services.node_manager.backends.kubernetes.pods import pod_of
from rota_services.node_manager.backends.kubernetes.records import PodRecord, owner_of
from rota_services.node_manager.backends.kubernetes.views import (
    ObservedNode,
    PodChanged,
    WatchEnded,
)
from rota_services.node_manager.output.files import output_path

log = structlog.get_logger()

STATE_FOLDER = "kubernetes"
NODE_FILE = "node.json"
SERVER_FILE = "server"
FORBIDDEN, NOT_FOUND, CONFLICT = 403, 404, 409
INVALID = (400, 413, 422)
FORBIDDEN_FOR_NOW = (
    *("exceeded quota", "status unknown for quota"),
    *("cannot create resource", "not yet ready to handle request"),
)
"""A quota, a right and a server's start-up may pass. A policy would forbid the pod for ever."""


class SharedByNodes(NamedTuple):
    """What all the nodes of one node-manager share. An error in any of `tasks` ends them all."""

    api: Api
    template: Object
    labels: dict[str, str]
    max_output_bytes: int
    tasks: asyncio.TaskGroup


class DiskRecords:
    """Keeps each record in a file of the node's folder, with the node as it was last seen."""

    def __init__(self, node_folder: Path) -> None:
        self._root = node_folder / STATE_FOLDER

    def load(self) -> list[PodRecord]:
        self._root.mkdir(0o700, exist_ok=True)
        files = sorted(self._root.glob("rota-*.json"))
        return [msgspec.json.decode(each.read_bytes(), type=PodRecord) for each in files]

    def save(self, record: PodRecord) -> None:
        write_private(self._root / f"{record.name}.json", msgspec.json.encode(record).decode())

    def remove(self, record: PodRecord) -> None:
        self.position_file(record).unlink(missing_ok=True)
        (self._root / f"{record.name}.json").unlink(missing_ok=True)

    def position_file(self, record: PodRecord) -> Path:
        return self._root / f"{record.name}.copied"

    def tie_to(self, server: str, has_pods: bool) -> None:
        """Raise BadInput if the pods are another API server's, where they would seem to be gone."""
        path = self._root / SERVER_FILE
        if has_pods and path.exists() and (before := path.read_text()) != server:
            raise BadInput(
                f"this node still has pods at {before}, not {server}: use that cluster's "
                f"kubeconfig, or delete {path} if the two are the same"
            )
        write_private(path, server)

    def load_node(self) -> ObservedNode | None:
        try:
            return msgspec.json.decode((self._root / NODE_FILE).read_bytes(), type=ObservedNode)
        except (OSError, msgspec.DecodeError):
            return None

    def save_node(self, node: ObservedNode) -> None:
        write_private(self._root / NODE_FILE, msgspec.json.encode(node).decode())


class KubernetesBackend(Backend):
    """Runs one node's jobs as pods. `has_left` is set once it has asked to leave the cluster."""

    capabilities = Capabilities(container_runtime="kubernetes", pods_on="Kubernetes")

    def __init__(self, site: SharedByNodes, folder: Path, node: ObservedNode) -> None:
        self.node = node
        self.core: KubernetesCore | None = None
        self._site, self._api = site, site.api
        self._folder = folder.absolute()
        self._records = DiskRecords(self._folder)
        saved = self._records.load_node()
        self.has_left = bool(saved and saved.withdrawn)
        self._tasks: set[asyncio.Task[None]] = set()
        self._watching: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._copiers: dict[str, OutputCopier] = {}
        self._offered = asyncio.Event()
        self._warned: list[str] = []

    @property
    def member_of(self) -> str:
        return self.core.member_of if self.core else ""

    @member_of.setter
    def member_of(self, cluster: str) -> None:
        if self.core and cluster != self.core.member_of:
            self.core.member_of = cluster
            asyncio.get_running_loop().call_soon(self._step, [])  # It may now know its orphans.

    async def open(self, deliver: Deliver) -> list[KeptAllocation]:
        try:
            records = self._records.load()
            self._records.tie_to(self._api.server, any(each.uid for each in records))
            self._records.save_node(self.node)
        except (OSError, msgspec.DecodeError) as error:
            raise BadInput(f"cannot use {self._folder / STATE_FOLDER}: {error}") from None
        kept = [KeptAllocation(each.report, str(self._output_of(each))) for each in records]
        self._deliver = deliver
        session = os.urandom(8).hex()
        self.core = KubernetesCore(self.node, self._api.namespace, session, self._records, records)
        self._step([])
        try:
            await self._offered.wait()
        except asyncio.CancelledError:
            await self.close()
            raise
        return kept

    def carry_out(self, commands: list[Command]) -> None:
        self._step(commands)

    def update(self, node: ObservedNode) -> None:
        """Take note of how Kubernetes now describes the node."""
        changed, self.node = node != self.node, node
        if changed and self.core:
            with suppress(OSError):  # It only lets a node join while the API server is away.
                self._records.save_node(node)
            self._step([node])

    async def close(self) -> None:
        self.core = None
        if self._timer:
            self._timer.cancel()
        for copier in self._copiers.values():
            copier.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _step(self, events: Sequence[KubernetesInput]) -> None:
        if (core := self.core) is None:
            return
        now = uptime_us()
        effects = core.handle(events, now)
        if offer := effects.offer:
            self.has_left |= offer.leaving
            labels = offer.labels | self._site.labels | self.capabilities.as_labels()
            self.announce(replace(offer, labels=labels))
            self._offered.set()
        if effects.reports:
            self._deliver(effects.reports)
        for call in effects.calls:
            if isinstance(call, FollowOutput):
                self._copier_of(core.record_of(call.allocation))
            elif isinstance(call, ListPods):
                if self._watching:
                    self._watching.cancel()
                self._watching = self._spawn(self._list_and_watch(call))
            elif isinstance(call, CreatePod | FinishOutput):
                work = self._create if isinstance(call, CreatePod) else self._finish_output
                self._spawn(self._answer(call, partial(work, core.record_of(call.allocation))))
            else:
                self._spawn(self._answer(call, partial(self._bind_or_delete, call)))
        if effects.warnings and effects.warnings != self._warned:
            self._warned = effects.warnings
            log.warning("; ".join(dict.fromkeys(effects.warnings)), node=self.node.name)
        if self._timer:
            self._timer.cancel()
        if (deadline_us := core.next_deadline_us()) is not None:
            delay_s = (deadline_us - now) / SECOND
            self._timer = asyncio.get_running_loop().call_later(delay_s, self._step, [])

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._tasks.add(task := self._site.tasks.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _list_and_watch(self, call: ListPods) -> None:
        api, here = self._api, f"spec.nodeName={self.node.name}"
        try:
            unbound, _ = await api.list(
                f"namespaces/{api.namespace}/pods",
                fieldSelector="spec.nodeName=",
                labelSelector=OWNER_LABEL,
            )
            bound, version = await api.list("pods", fieldSelector=here)
        except ApiError as error:
            self._step([ApiResult(call, error=str(error))])
            return
        self._step([ApiResult(call, pods=[read_pod(p, api.namespace) for p in unbound + bound])])
        async for pod, gone in api.watch("pods", version, fieldSelector=here):
            if self._watching is not asyncio.current_task():
                return
            self._step([PodChanged(read_pod(pod, api.namespace), gone)])
        self._step([WatchEnded()])

    async def _answer(self, call: PodCall, work: Callable[[], Awaitable[str | None]]) -> None:
        try:
            result = ApiResult(call, uid=await work() or "")
        except BadInput as error:
            result = ApiResult(call, error=str(error), refused=True)
        except ApiError as error:
            result = ApiResult(call, error=str(error))
        self._step([result])

    async def _bind_or_delete(self, call: BindPod | DeletePod) -> None:
        try:
            if isinstance(call, BindPod):
                await self._api.bind_pod(call.namespace, call.name, call.uid, self.node.name)
            else:
                await self._api.delete_pod(call.namespace, call.name, call.uid)
        except ApiError as error:
            if error.status not in (NOT_FOUND, CONFLICT):
                raise

    async def _finish_output(self, record: PodRecord) -> None:
        await self._copier_of(record).finish()
        del self._copiers[record.name]

    async def _create(self, record: PodRecord) -> str:
        """Return the uid of the record's pod, or raise BadInput if Kubernetes will not have it."""
        owner = owner_of(record.cluster, self.node.name)
        pod = pod_of(self._site.template, record.name, owner, record.cluster, record.order)
        try:
            made = await self._api.create_pod(record.namespace, pod)
        except ApiError as error:
            passing = any(words in str(error) for words in FORBIDDEN_FOR_NOW)
            if error.status in INVALID or (error.status == FORBIDDEN and not passing):
                raise BadInput(str(error)) from None
            if error.status != CONFLICT:
                raise
            kind, named = f"namespaces/{record.namespace}/pods", f"metadata.name={record.name}"
            found, _ = await self._api.list(kind, fieldSelector=named)
            if not found:
                raise
            made = found[0]
        return str(made["metadata"]["uid"])

    def _copier_of(self, record: PodRecord) -> OutputCopier:
        if record.name not in self._copiers:
            self._copiers[record.name] = OutputCopier(
                self._api,
                record.namespace,
                record.name,
                self._output_of(record),
                self._records.position_file(record),
                self._site.max_output_bytes,
            )
        return self._copiers[record.name]

    def _output_of(self, record: PodRecord) -> Path:
        order = record.order
        return output_path(self._folder, record.cluster, order.job, order.attempt, order.rank)
