"""Keeps a Rota node for each Kubernetes node that is selected, or that has a folder here.

A node that has left keeps its shell, which serves its jobs' output.
"""

import asyncio
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from rota_events.bus import Bus
from rota_events.errors import BadInput
from rota_events.model.resources import Resources
from rota_events.model.spec import JobSpec
from rota_events.protocol.messages import Start
from rota_services.monitoring.monitor import MONITOR, watch_node
from rota_services.node_manager.backends.interface import NodeSettings
from rota_services.node_manager.backends.kubernetes.api import Api, ApiError
from rota_services.node_manager.backends.kubernetes.backend import (
    FORBIDDEN,
    INVALID,
    NOT_FOUND,
    DiskRecords,
    KubernetesBackend,
    SharedByNodes,
)
from rota_services.node_manager.backends.kubernetes.objects import (
    Object,
    drops_output,
    read_node,
    requests_of,
)
from rota_services.node_manager.backends.kubernetes.pods import pod_of
from rota_services.node_manager.backends.kubernetes.rights import RIGHTS, describe_missing
from rota_services.node_manager.backends.kubernetes.views import ObservedNode
from rota_services.node_manager.core import NodeManager
from rota_services.node_manager.discovery import NodeDescription
from rota_services.node_manager.folder import file_name
from rota_services.node_manager.shell import NodeShell

log = structlog.get_logger()

RETRY_S = 2
UNAUTHORIZED = 401
DELETED = "its Kubernetes node was deleted"
DESELECTED = "its Kubernetes node no longer matches the selector"
OLD_CONTAINERD = (
    "this node's containerd drops the last output of a job that ends while it writes much: "
    "upgrade it to 1.6.22, 1.7.3 or later"
)
SAMPLE = Start(
    allocation="a0",
    job="j0",
    token=0,
    attempt=1,
    user="",
    priority=0,
    resources=JobSpec().resources,
    spec=JobSpec(command=["true"], image="busybox"),
    within_us=0,
)
"""The job with which the template is tried, in a dry run."""


class RunningNode(NamedTuple):
    backend: KubernetesBackend
    shell: NodeShell
    task: asyncio.Task[None]


class KubernetesNodes:
    """Runs all the nodes of one node-manager. To the monitor, it stands as the worst of them."""

    def __init__(
        self, bus: Bus, settings: NodeSettings, api: Api, template: Object, selector: str
    ) -> None:
        self._bus, self._api, self._selector = bus, api, selector
        self._tasks = asyncio.TaskGroup()
        self._site = SharedByNodes(
            api, template, settings.labels, settings.max_output_bytes, self._tasks
        )
        self._tolerations = template.get("spec", {}).get("tolerations", [])
        self._added: Resources = {}
        """What a pod takes beyond its job's resources, as for a sidecar."""
        self._folders = settings.folder.parent
        self._authenticated = settings.authenticated
        self._nodes: dict[str, RunningNode] = {}
        saved = (DiskRecords(each).load_node() for each in self._folders.glob("*"))
        self._views = {node.name: node for node in saved if node}
        self._trouble = ""

    @property
    def standing(self) -> str:
        return "member" if all(core.standing == "member" for core in self._cores()) else "unknown"

    @property
    def complaint(self) -> str:
        return next((core.complaint for core in self._cores() if core.complaint), "")

    @property
    def lease_until_us(self) -> int:
        return min((core.lease_until_us for core in self._cores()), default=0)

    def _cores(self) -> list[NodeManager]:
        cores = (node.shell.core for node in self._nodes.values())
        return [core for core in cores if core and core.standing != "removed"]

    async def run(self) -> None:
        """Run until cancelled, and leave the pods running. Raise BadInput for a wrong setting."""
        watch_node(self, self._allocations)
        MONITOR.probes["kubernetes"] = lambda: self._trouble
        try:
            async with self._tasks:
                self._tasks.create_task(self._rejoin())
                await self._follow_nodes()
        except* BadInput as errors:
            raise errors.exceptions[0] from None

    def _allocations(self) -> int:
        return sum(node.backend.core.running for node in self._nodes.values() if node.backend.core)

    async def _follow_nodes(self) -> None:
        checked = False
        while True:
            try:
                if not checked:
                    await self._check_settings()
                    checked = True
                await self._list_and_watch()
            except (ApiError, BadInput) as error:
                # An API server that has been away may deny rights until it has read them all.
                if isinstance(error, BadInput) and not self._trouble:
                    raise
                if str(error) != self._trouble:
                    log.warning("cannot list the nodes", reason=str(error))
                self._trouble = str(error)
                # If they waited for the API server to join, the scheduler would give up their jobs.
                for node in list(self._views.values()):
                    self._update(node)
            await asyncio.sleep(RETRY_S)

    async def _check_settings(self) -> None:
        api = self._api
        try:
            missing = [right for right in RIGHTS if not await api.allows(right)]
        except ApiError as error:
            if error.status == UNAUTHORIZED:
                raise BadInput(f"{error}. Check the kubeconfig's credentials") from None
            raise
        if missing:
            raise BadInput(describe_missing(missing, api.namespace))
        try:
            pod = pod_of(self._site.template, "rota-dry-run", "none", "", SAMPLE)
        except (AttributeError, KeyError, TypeError) as error:
            raise BadInput(f"--pod-template is not laid out as a pod is: {error}") from None
        try:
            pod = await api.create_pod(api.namespace, pod, dryRun="All")
        except ApiError as error:
            if error.status == NOT_FOUND:
                raise BadInput(f"{error}. Create it, or give another --namespace") from None
            if error.status in INVALID:
                raise BadInput(f"--pod-template does not make a valid pod. {error}") from None
            if error.status != FORBIDDEN:
                raise
            log.warning("Kubernetes would refuse a sample job's pod", reason=str(error))
        taken = requests_of(pod["spec"])
        self._added = {name: max(n - SAMPLE.resources.get(name, 0), 0) for name, n in taken.items()}

    def _read(self, node: Object) -> ObservedNode:
        """Return a node's view, less the room that the next pod needs beyond its job's resources.

        The kubelet would otherwise refuse every job that asked for all that is offered.
        """
        view = read_node(node, self._tolerations)
        if view.name not in self._nodes and drops_output(node):
            log.warning(OLD_CONTAINERD, node=view.name)
        room = {name: max(n - self._added.get(name, 0), 0) for name, n in view.allocatable.items()}
        return replace(view, allocatable=room)

    async def _list_and_watch(self) -> None:
        try:
            listed, version = await self._api.list("nodes", labelSelector=self._selector)
        except ApiError as error:
            if error.status in INVALID:
                raise BadInput(f"--selector is not valid. {error}") from None
            raise
        self._trouble = ""
        if not (listed or self._views):
            log.warning("no Kubernetes node matches the selector yet", selector=self._selector)
        for name in self._views.keys() - {each["metadata"]["name"] for each in listed}:
            await self._withdraw(name)
        for each in listed:
            self._update(self._read(each))
        async for each, gone in self._api.watch("nodes", version, labelSelector=self._selector):
            if gone:
                await self._withdraw(each["metadata"]["name"])
            else:
                self._update(self._read(each))

    async def _withdraw(self, name: str) -> None:
        """Have a node leave: at once if it has been deleted, and otherwise when its jobs end."""
        node = self._views[name]
        if not node.deleted:
            found, _ = await self._api.list("nodes", fieldSelector=f"metadata.name={name}")
            node = replace(node, withdrawn=DESELECTED if found else DELETED, deleted=not found)
        self._update(node)

    def _update(self, node: ObservedNode) -> None:
        self._views[node.name] = node
        if running := self._nodes.get(node.name):
            running.backend.update(node)
            return
        folder = self._folders / file_name(node.name)
        backend = KubernetesBackend(self._site, folder, node)
        described = NodeDescription(name=node.name, capacity=node.allocatable)
        shell = NodeShell(
            self._bus, folder, described, backend, authenticated=self._authenticated, local=False
        )
        self._nodes[node.name] = RunningNode(backend, shell, self._tasks.create_task(shell.run()))

    async def _rejoin(self) -> None:
        """Start afresh each node that left at its own wish, and can take work again."""
        while True:
            await asyncio.sleep(1)
            for name, (backend, shell, task) in list(self._nodes.items()):
                removed = shell.core and shell.core.standing == "removed"
                if removed and backend.has_left and not backend.node.withdrawn:
                    task.cancel()
                    await asyncio.wait([task])
                    del self._nodes[name]
                    self._update(self._views[name])
