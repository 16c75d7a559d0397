"""Brings a pool's machines into line with the log, once.

The order of the steps is what makes absence count. The log is asked first, then the requests are
read, and only then does the listing begin. A machine is named in the log before it is asked for. So
one that a listing has, and that the log lacks afterwards, is an orphan.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, Protocol

from msgspec.structs import replace

from rota_events.clocks import steady_us, wall_us
from rota_events.protocol.messages import PoolOrder
from rota_events.protocol.queries import PoolView
from rota_events.times import MINUTE
from rota_services.providers.core import MachineRequest, has_vanished, next_step
from rota_services.providers.provider import Provider, ProviderError, Refusal
from rota_services.providers.request_store import RequestStore, StoredRequest

OWNERS_GRACE_US = MINUTE
"""How long the site that made a local machine has to end it, before another calls it gone."""

ProviderOutcome = Literal["created", "gone"] | Refusal


class Controller(Protocol):
    """What a `Reconciler` needs of the `PoolController` that runs it."""

    clocks: "RequestClocks"

    async def view(self) -> PoolView: ...

    def report(self, node: str, outcome: ProviderOutcome, detail: str = "") -> None: ...

    def failed(self, action: str, error: Exception) -> None: ...

    def busy(self) -> set[str]: ...

    def begin(self, node: str, work: Callable[[], Awaitable[None]]) -> None: ...

    def may_destroy(self, node: str) -> bool: ...


def _as_provider_error(error: Exception) -> ProviderError:
    return error if isinstance(error, ProviderError) else ProviderError(str(error))


class RequestClocks:
    """Gives each request a clock that began as the wall clock, and that nobody can set.

    A request's `until_us` is a wall time, since queue-watchers on several machines share it.
    """

    def __init__(self) -> None:
        self._ahead_us: dict[str, tuple[int, int]] = {}
        """For each node, its request's `until_us`, and how far its clock is from the steady one."""

    def ahead_us(self, node: str, request: MachineRequest, longest_us: int) -> int:
        """Return what to add to a steady time. The request has at most `longest_us` left."""
        until_us, ahead_us = self._ahead_us.get(node, (None, 0))
        if until_us != request.until_us:
            ahead_us = max(wall_us(), request.until_us - longest_us) - steady_us()
            self._ahead_us[node] = request.until_us, ahead_us
        return ahead_us

    def keep_only(self, nodes: set[str]) -> None:
        self._ahead_us = {node: each for node, each in self._ahead_us.items() if node in nodes}


class Reconciler:
    def __init__(self, controller: Controller, provider: Provider, requests: RequestStore) -> None:
        self._controller = controller
        self._provider = provider
        self._requests = requests

    async def run(self, pool: PoolView) -> None:
        controller, busy = self._controller, self._controller.busy()
        stored = {
            node: await self._requests.read(node) for node in pool.machines if node not in busy
        }
        orders = [order for order in pool.orders if order.node in stored]
        controller.clocks.keep_only(set(pool.machines))
        began_us = steady_us()
        try:
            listed = await self._provider.listing()
        except (ProviderError, OSError) as error:
            controller.failed("list", error)
            for order in orders:
                self._without_a_listing(order, stored[order.node].request, error)
            return
        for order in orders:
            await self._on_order(order, stored[order.node], order.node in listed, began_us)
        made = [node for node in pool.made if node in stored]
        for node in made:
            request = stored[node].request
            if self._can_see(request) and has_vanished(
                request, node in listed, began_us + self._ahead_us(node, request)
            ):
                controller.begin(node, partial(self._clean_up_vanished, node))
        if unknown := listed - set(pool.machines) - busy:
            for node in sorted(unknown - set((await controller.view()).machines)):
                self._destroy(node)
        await self._provider.maintain([node for node in made if node in listed])

    def _ahead_us(self, node: str, request: MachineRequest) -> int:
        longest_us = max(self._provider.patience_us, OWNERS_GRACE_US)
        return self._controller.clocks.ahead_us(node, request, longest_us)

    def _can_see(self, request: MachineRequest) -> bool:
        """Return whether this queue-watcher's listing would have the request's machine."""
        return not self._provider.is_local or request.site == self._provider.site.name

    def _without_a_listing(
        self, order: PoolOrder, request: MachineRequest, error: Exception
    ) -> None:
        """Refuse a node that was never asked for, unless the listing's error may pass."""
        failure = _as_provider_error(error)
        if request.stage == "free" and order.action == "create" and not failure.unsure:
            self._controller.report(order.node, failure.outcome, str(failure))

    async def _on_order(
        self, order: PoolOrder, stored: StoredRequest, listed: bool, began_us: int
    ) -> None:
        node, request = order.node, stored.request
        if order.action == "destroy" and request.stage != "spent":
            elsewhere = request.site and not self._can_see(request)
            until_us = wall_us() + OWNERS_GRACE_US if elsewhere else request.until_us
            request = replace(request, stage="spent", until_us=until_us)
            if not await self._requests.replace(node, stored, request):
                return
        if request.stage == "spent" and self._provider.is_local and self._can_see(request):
            request = replace(
                request, until_us=0
            )  # here, a create is over before anything else runs
        step = next_step(order, request, listed, began_us + self._ahead_us(node, request))
        if step == "create":
            self._controller.begin(node, partial(self._create, node, stored))
        elif step == "destroy":
            self._destroy(node)
        elif step == "error":
            self._controller.report(node, step, f"{node} was asked for, and has not appeared")
        elif step != "wait":
            self._controller.report(node, step)

    async def _create(self, node: str, free: StoredRequest) -> None:
        site = self._provider.site.name
        request = MachineRequest(
            stage="asked", until_us=wall_us() + self._provider.patience_us, site=site
        )
        self._ahead_us(node, request)  # Its clock starts now.
        if not (asked := await self._requests.replace(node, free, request)):
            return
        try:
            await self._provider.create(node)
        except (ProviderError, OSError) as error:
            self._controller.failed("create", error)
            failure = _as_provider_error(error)
            if not failure.unsure:
                over = (
                    MachineRequest(stage="asked", site=site)
                    if failure.outcome == "error"
                    else MachineRequest()
                )
                self._controller.report(node, failure.outcome, str(failure))
                await self._settle(node, asked, over)
        else:
            await self._settle(node, asked, MachineRequest(stage="made", site=site))
            self._controller.report(node, "created")

    async def _settle(self, node: str, asked: StoredRequest, request: MachineRequest) -> None:
        """Record that the request is over. A name that was spent meanwhile stays spent."""
        if not await self._requests.replace(node, asked, request):
            spent = await self._requests.read(node)
            await self._requests.replace(node, spent, replace(spent.request, until_us=0))

    def _destroy(self, node: str) -> None:
        if self._controller.may_destroy(node):
            self._controller.begin(node, partial(self._call_destroy, node))

    async def _call_destroy(self, node: str) -> None:
        try:
            await self._provider.destroy(node)
        except (ProviderError, OSError) as error:
            self._controller.failed("destroy", error)

    async def _clean_up_vanished(self, node: str) -> None:
        if self._controller.may_destroy(node):  # it may have left a disk, or jobs
            await self._call_destroy(node)
        self._controller.report(node, "gone", f"{node} went away: {self._provider.hint(node)}")
