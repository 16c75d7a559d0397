"""One round of bringing a pool's machines into line with the log.

The order of the steps is what makes absence count: the log is asked first, then the claims are
read, and only then does the listing begin. A machine is named in the log before it is asked for,
so one that a listing has, and that the log lacks afterwards, is an orphan.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, Protocol

from msgspec.structs import replace

from rota_events.clocks import wall_us
from rota_events.protocol.messages import PoolOrder
from rota_events.protocol.queries import PoolView
from rota_events.times import MINUTE
from rota_services.providers.claims import Claims, Held
from rota_services.providers.core import Claim, has_vanished, next_step
from rota_services.providers.provider import Failure, Provider, Refusal

OWNERS_TURN_US = MINUTE
"""How long the site that made a local machine has to end it, before another calls it gone."""

Outcome = Literal["created", "gone"] | Refusal


class Keeper(Protocol):
    """What a round needs of the one who runs it."""

    async def view(self) -> PoolView: ...

    def tell(self, node: str, outcome: Outcome, detail: str = "") -> None: ...

    def failed(self, action: str, error: Exception) -> None: ...

    def busy(self) -> set[str]: ...

    def begin(self, node: str, work: Callable[[], Awaitable[None]]) -> None: ...

    def may_destroy(self, node: str) -> bool: ...


def _as_failure(error: Exception) -> Failure:
    return error if isinstance(error, Failure) else Failure(str(error))


class Round:
    def __init__(self, keeper: Keeper, provider: Provider, claims: Claims) -> None:
        self._keeper = keeper
        self._provider = provider
        self._claims = claims

    async def run(self, pool: PoolView) -> None:
        keeper, busy = self._keeper, self._keeper.busy()
        held = {node: await self._claims.read(node) for node in pool.machines if node not in busy}
        orders = [order for order in pool.orders if order.node in held]
        began_us = wall_us()
        try:
            listed = await self._provider.listing()
        except (Failure, OSError) as error:
            keeper.failed("list", error)
            for order in orders:
                self._without_a_listing(order, held[order.node].claim, error)
            return
        for order in orders:
            await self._obey(order, held[order.node], order.node in listed, began_us)
        made = [node for node in pool.made if node in held]
        for node in made:
            if self._can_see(held[node].claim) and has_vanished(
                held[node].claim, node in listed, began_us
            ):
                keeper.begin(node, partial(self._bury, node))
        if strangers := listed - set(pool.machines) - busy:
            for node in strangers - set((await keeper.view()).machines):
                self._destroy(node)
        await self._provider.look_after([node for node in made if node in listed])

    def _can_see(self, claim: Claim) -> bool:
        return not self._provider.is_local or claim.site == self._provider.site.name

    def _without_a_listing(self, order: PoolOrder, claim: Claim, error: Exception) -> None:
        """Unless the trouble may pass, a node not yet asked for is refused in the same words."""
        failure = _as_failure(error)
        if claim.stage == "free" and order.action == "create" and not failure.unsure:
            self._keeper.tell(order.node, failure.outcome, str(failure))

    async def _obey(self, order: PoolOrder, held: Held, listed: bool, began_us: int) -> None:
        node, claim = order.node, held.claim
        if order.action == "destroy" and claim.stage != "spent":
            elsewhere = claim.site and not self._can_see(claim)
            until_us = wall_us() + OWNERS_TURN_US if elsewhere else claim.until_us
            claim = replace(claim, stage="spent", until_us=until_us)
            if not await self._claims.replace(node, held, claim):
                return
        if claim.stage == "spent" and self._provider.is_local and self._can_see(claim):
            claim = replace(claim, until_us=0)  # here, a create is over before anything else runs
        step = next_step(order, claim, listed, began_us)
        if step == "create":
            self._keeper.begin(node, partial(self._create, node, held))
        elif step == "destroy":
            self._destroy(node)
        elif step == "error":
            self._keeper.tell(node, step, f"{node} was asked for, and has not appeared")
        elif step != "wait":
            self._keeper.tell(node, step)

    async def _create(self, node: str, free: Held) -> None:
        site = self._provider.site.name
        claim = Claim(stage="asked", until_us=wall_us() + self._provider.patience_us, site=site)
        if not (asked := await self._claims.replace(node, free, claim)):
            return
        try:
            await self._provider.create(node)
        except (Failure, OSError) as error:
            self._keeper.failed("create", error)
            failure = _as_failure(error)
            if not failure.unsure:
                over = Claim(stage="asked", site=site) if failure.outcome == "error" else Claim()
                self._keeper.tell(node, failure.outcome, str(failure))
                await self._settle(node, asked, over)
        else:
            await self._settle(node, asked, Claim(stage="made", site=site))
            self._keeper.tell(node, "created")

    async def _settle(self, node: str, asked: Held, claim: Claim) -> None:
        """Record that the request is over. A name that was spent meanwhile stays spent."""
        if not await self._claims.replace(node, asked, claim):
            spent = await self._claims.read(node)
            await self._claims.replace(node, spent, replace(spent.claim, until_us=0))

    def _destroy(self, node: str) -> None:
        if self._keeper.may_destroy(node):
            self._keeper.begin(node, partial(self._clear_away, node))

    async def _clear_away(self, node: str) -> None:
        try:
            await self._provider.destroy(node)
        except (Failure, OSError) as error:
            self._keeper.failed("destroy", error)

    async def _bury(self, node: str) -> None:
        if self._keeper.may_destroy(node):  # it may have left a disk, or jobs
            await self._clear_away(node)
        self._keeper.tell(node, "gone", f"{node} went away: {self._provider.hint(node)}")
