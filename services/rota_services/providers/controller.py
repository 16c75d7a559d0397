"""Reconciles one pool whenever there is an order for it, and otherwise at its polling interval."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from time import monotonic

import structlog

from rota_events.bus.nats import NatsBus
from rota_events.bus.work_queue import NATS_ERRORS
from rota_events.errors import RotaError
from rota_events.files.units import parse_duration
from rota_events.inputs import Provided
from rota_events.model.pool_options import provider_problems
from rota_events.protocol import subjects
from rota_events.protocol.queries import PoolView
from rota_events.protocol.wire import encode
from rota_events.times import SECOND
from rota_services.providers.command import CommandProvider
from rota_services.providers.local import LocalProvider
from rota_services.providers.outputs import GoneNodeOutputs
from rota_services.providers.provider import Provider, ProviderError, WatcherSite
from rota_services.providers.reconcile import ProviderOutcome, Reconciler, RequestClocks
from rota_services.providers.request_store import RequestStore
from rota_services.providers.slurm import SlurmProvider

log = structlog.get_logger()

PROVIDERS: dict[str, type[Provider]] = {
    "local": LocalProvider,
    "slurm": SlurmProvider,
    "command": CommandProvider,
}
LOCAL_POLL, REMOTE_POLL = "2s", "30s"
SHORTEST_PAUSE_S = 0.2
DESTROY_AGAIN_S = 30
MAX_AT_ONCE = 16


class PoolController:
    """Runs one pool's provider.

    `view` asks the current leader about the pool. `failures` counts by pool and action.
    """

    def __init__(
        self,
        bus: NatsBus,
        site: WatcherSite,
        cluster: str,
        view: Callable[[], Awaitable[PoolView]],
        failures: Counter[tuple[str, ...]],
        pool: str,
    ) -> None:
        self.wake = asyncio.Event()
        self._view = view
        self.clocks = RequestClocks()
        self._bus = bus
        self._site = site
        self._cluster = cluster
        self._pool = pool
        self._failures = failures
        self._provider: Provider | None = None
        self._poll_s = SHORTEST_PAUSE_S * 10
        self._outputs = GoneNodeOutputs(bus)
        self._work: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)
        self._destroyed: dict[str, float] = {}

    async def run(self) -> None:
        """Run until cancelled. The pool's machines are left as they are."""
        try:
            with closing(self._outputs):
                while True:
                    self.wake.clear()
                    with self._logging_errors():
                        await self._reconcile()
                    await asyncio.sleep(SHORTEST_PAUSE_S)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(self._poll_s):
                            await self.wake.wait()
        finally:
            for task in self._work.values():
                task.cancel()
            if self._provider:
                await self._provider.close()

    async def _reconcile(self) -> None:
        pool = await self.view()
        if not (kind := PROVIDERS.get(pool.config.provider)):
            return
        if problem := next(provider_problems(pool.config), None):  # the scheduler does not check
            for order in pool.orders:
                self.report(order.node, "error", problem[1])
            return
        self._provider = provider = kind(self._site, self._cluster, self._pool, pool.config)
        poll = provider.option("poll") or (LOCAL_POLL if provider.is_local else REMOTE_POLL)
        self._poll_s = parse_duration(poll) / SECOND
        await self._outputs.serve(provider, pool.wanted)
        await Reconciler(self, provider, await RequestStore.open(self._bus, self._cluster)).run(
            pool
        )

    async def view(self) -> PoolView:
        return await self._view()

    def report(self, node: str, outcome: ProviderOutcome, detail: str = "") -> None:
        """Tell the scheduler what has become of a node."""
        log.info("reporting on a machine", node=node, outcome=outcome, detail=detail)
        word = Provided(node=node, outcome=outcome, detail=detail)
        self._bus.publish(subjects.provided(self._pool), encode(word))

    def failed(self, action: str, error: Exception) -> None:
        self._failures[self._pool, action] += 1
        log.warning("provider failed", pool=self._pool, action=action, reason=str(error))

    def busy(self) -> set[str]:
        return set(self._work)

    def begin(self, node: str, work: Callable[[], Awaitable[None]]) -> None:
        """Start work on a node in the background. The node is `busy` until that is done."""

        async def in_slot() -> None:
            try:
                async with self._slots:
                    with self._logging_errors():
                        await work()
            finally:
                del self._work[node]
                self.wake.set()

        self._work[node] = asyncio.create_task(in_slot())

    def may_destroy(self, node: str) -> bool:
        """Return whether to destroy the node now. A machine may be slow to go, so repeats wait."""
        now = monotonic()
        self._destroyed = {name: at for name, at in self._destroyed.items() if at > now}
        if node in self._destroyed:
            return False
        self._destroyed[node] = now + DESTROY_AGAIN_S
        log.info("destroying a machine", node=node)
        return True

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        """Log any error and go on.

        A pool's trouble must not stop submissions, and is tried again.
        """
        try:
            yield
        except (*NATS_ERRORS, RotaError, ProviderError) as error:
            log.warning("cannot update the pool", pool=self._pool, reason=str(error) or repr(error))
        except Exception:
            log.exception("cannot update the pool", pool=self._pool)
