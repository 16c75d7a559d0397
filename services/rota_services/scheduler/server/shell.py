"""Drives the scheduler's loop on a live bus: reads the clocks, commits records and sends messages.

Between decisions the state is exactly the log's, and that is when heartbeats and queries are
answered. A snapshot or a long list is made by a thread, while the state stands still and heartbeats
go on being answered. Decisions are made by a thread too, and if one takes long, heartbeats get
interim answers. The leader lease is confirmed before anything is sent.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import structlog

from rota_events.bus import Bus
from rota_events.clocks import boot_id, steady_us, uptime_us, wall_us
from rota_events.errors import BadInput, RotaError
from rota_events.facts import ClockStepped, InputRefused, LeaderElected, PolicyFailed
from rota_events.inputs import AnyInput, Configure, Lead, Reject, Submit
from rota_events.log.record import Record
from rota_events.model.config import Config
from rota_events.policies import PolicyError
from rota_events.policies.registry import LOADED, describe_fallback
from rota_events.protocol import subjects
from rota_events.protocol.messages import PoolOrder, Reply
from rota_events.protocol.wire import encode
from rota_events.state import State
from rota_events.times import SECOND, describe_step
from rota_services.monitoring.monitor import MONITOR
from rota_services.monitoring.scheduler_metrics import SchedulerMetrics
from rota_services.scheduler.loop import InputBatch, Plan, SchedulerLoop, Uncommitted, Undecidable
from rota_services.scheduler.server.answers import QueryHandler
from rota_services.scheduler.server.commit import CommitPoint, FileCommit
from rota_services.scheduler.server.fatal_submissions import DeathCounts
from rota_services.scheduler.server.inbox import Inbox
from rota_services.scheduler.server.interim import InterimAnswers
from rota_services.scheduler.server.publish_lease import TestEventLease
from rota_services.scheduler.server.terminal_leases import CHECK_EVERY_US, TerminalLeases

log = structlog.get_logger()

LEAST_QUERY_TIME_US = 20_000
MOST_QUERY_TIME_US = 250_000
SHORTEST_SLEEP_US = 1_000
MAX_PUBLISHED_BYTES = 8 << 20
LISTEN_MEANWHILE_S = 0.05
STALLED_COMMIT_US = 5 * SECOND
"""A commit that takes longer waits for the disk or NATS, and not for its submissions."""
LONG_DECISION_US = 30 * SECOND
LOOP_PASSES_TO_SEND = 2  # from the bus's outbox to its client's buffer, and on to the socket


async def run_scheduler(
    bus: Bus, path: Path | str, *, config: Config | None = None, allow_test_events: bool = False
) -> None:
    """Lead on the log at `path` until cancelled. With no `config`, the log's own is kept."""
    async with FileCommit.open(path) as commit:
        await SchedulerShell(bus, commit, await commit.restore()).lead(config, allow_test_events)


class SchedulerShell:
    """Leads a cluster once, from the `state` that the commit point's log ends with.

    `on_record` is given each committed record, after its orders and replies have been sent.
    """

    def __init__(
        self,
        bus: Bus,
        commit: CommitPoint,
        state: State,
        on_record: Callable[[Record], None] = lambda record: None,
    ) -> None:
        self._on_record = on_record
        self._bus = bus
        self._commit = commit
        self._loop = SchedulerLoop(state, commit.log, boot=boot_id())
        self._deaths = DeathCounts(commit.log.path, commit.log)
        lease = TestEventLease(lambda: self._loop.state)
        self._inbox = Inbox(bus, self._pool_of, lease, self._deaths)
        self._interim = InterimAnswers()
        self._deciding_since_us: int | None = None
        self._state_lock = MONITOR.locks["scheduler"] = asyncio.Lock()
        MONITOR.probes["decision"] = self._slow_decision
        self._terminals = TerminalLeases(state)
        self._answers = QueryHandler(bus, commit.log, self._terminals)
        self._meter = SchedulerMetrics(lambda: self._loop.state)
        self._connections = bus.connections

    async def lead(self, config: Config | None = None, allow_test_events: bool = False) -> None:
        """Lead until cancelled, or until the commit point raises because the lead is lost."""
        with ExitStack() as stack:
            stack.callback(self._answers.close)
            stack.callback(self._deaths.close)
            for unsubscribe in await self._inbox.listen():
                stack.callback(unsubscribe)
            await self._take_the_lead(config, allow_test_events)
            while True:
                await self._step()
                await self._sleep()

    async def _take_the_lead(self, config: Config | None, allow_test_events: bool) -> None:
        opening: list[AnyInput] = [
            Lead(
                cluster=os.urandom(6).hex(),
                scheduler=f"{socket.gethostname()}:{os.getpid()}",
                allow_test_events=allow_test_events,
                rewound=self._commit.log.rewound,
                policies=sorted(LOADED),
            )
        ]
        if config is not None and config != self._loop.state.config:
            opening.append(Configure(config=config, user=self._bus.user))
        replies: list[Reply] = []
        self._loop.add(InputBatch(opening, replies.extend))
        while not replies:
            try:
                await self._decide()
            except Undecidable as error:
                if not isinstance(error.__cause__, PolicyError):
                    raise RotaError(f"cannot lead on this log: {error}") from None
                self._loop.recover(await self._commit.restore())
        if refusal := replies[-1].error:
            raise BadInput(refusal)
        snapshot = self._loop.state.snapshot
        log.info("leading", cluster=snapshot.cluster, epoch=snapshot.epoch, seq=snapshot.seq)

    async def _step(self) -> None:
        """Answer heartbeats, make one decision if any is needed, and then answer queries."""
        loop, began_us = self._loop, steady_us()
        await self._commit.confirm()
        self._listen_to_nodes(conclude=True)
        if cancels := self._terminals.expire(loop.state, began_us, self._bus.connected):
            loop.add(InputBatch(cancels))
        if not loop.has_backlog:  # or else messages wait in the inbox, which has bounds
            for batch in self._inbox.take_batches():
                (loop.add_suspect if self._has_suspect(batch) else loop.add)(batch)
        with self._answering_nodes_meanwhile():
            try:
                await self._decide()
            except Undecidable:
                loop.recover(await self._commit.restore())
        if self._commit.chores_due:
            await self._while_answering_nodes(self._commit.keep_up(loop.state))
        await self._answer_queries(steady_us() - began_us)
        if orders := loop.pool_orders_due(steady_us()):
            await self._commit.confirm()
            self._send_pool_orders(orders)

    def _has_suspect(self, batch: InputBatch) -> bool:
        submissions = (each for each in batch.inputs if isinstance(each, Submit))
        return any(self._deaths.is_suspect((each.user, each.key)) for each in submissions)

    async def _sleep(self) -> None:
        """Wait until a message arrives or the loop has something to do."""
        if self._inbox or self._loop.has_backlog:
            # Nodes should be starting the last decision's work while the next one is made.
            for _ in range(LOOP_PASSES_TO_SEND):
                await asyncio.sleep(0)
            return
        sleep_us = max(self._loop.until_wake_us(wall_us(), steady_us()), SHORTEST_SLEEP_US)
        sleep_us = min(sleep_us, CHECK_EVERY_US) if self._terminals else sleep_us
        arrived = self._inbox.arrived
        arrived.clear()
        timer = asyncio.get_running_loop().call_later(sleep_us / SECOND, arrived.set)
        try:
            await arrived.wait()
        finally:
            timer.cancel()

    async def _decide(self) -> None:
        """Make the loop's next decision, if it has one, commit it, and send what follows."""
        now_us = steady_us()
        slept_us = uptime_us() - now_us
        plan = self._loop.plan(wall_us(), now_us, slept_us)
        if plan is None:
            return
        self._interim.deciding_on(plan.inputs)
        submissions = [(each.user, each.key) for each in plan.inputs if type(each) is Submit]
        with self._deaths.working_on(submissions):
            uncommitted = await self._decide_in_a_thread(plan)
            decision, link = uncommitted.decision, uncommitted.link
            if link:
                with self._meter.committing(decision.facts):
                    await self._commit.commit(link.stored, link.record, decision.finished)
        self._interim.committed(self._loop.state, decision.facts)
        refused = [(each.user, each.key) for each in plan.inputs if type(each) is Reject]
        self._deaths.settled(submissions + refused)
        await self._commit.confirm()
        self._send_results(uncommitted)

    async def _decide_in_a_thread(self, plan: Plan) -> Uncommitted:
        async with self._state_lock:
            self._deciding_since_us = plan.steady_us
            try:
                return await asyncio.get_running_loop().run_in_executor(
                    None, self._loop.decide_on, plan, self._commit.head
                )
            except Undecidable as error:
                if not isinstance(error.__cause__, PolicyError):  # That one is reported as a fact.
                    log.exception("deciding failed")
                raise
            finally:
                self._deciding_since_us = None

    def _slow_decision(self) -> str:
        since_us = self._deciding_since_us
        if since_us is None or steady_us() - since_us < LONG_DECISION_US:
            return ""
        return f"one decision has taken {(steady_us() - since_us) // SECOND} s so far"

    @contextmanager
    def _answering_nodes_meanwhile(self) -> Iterator[None]:
        """Give heartbeats interim answers while the block runs, if it is not over at once."""
        with ExitStack() as stack:

            def begin() -> None:
                stack.callback(asyncio.create_task(self._give_interim_answers()).cancel)

            stack.callback(asyncio.get_running_loop().call_later(LISTEN_MEANWHILE_S, begin).cancel)
            yield

    async def _give_interim_answers(self) -> None:
        """Answer heartbeats until cancelled. They stay in the inbox, for a full answer later."""
        answered: dict[tuple[str, int], int] = {}
        decided_us = steady_us()
        while True:
            if self._deciding_since_us is not None:
                decided_us = steady_us()
            elif steady_us() - decided_us > STALLED_COMMIT_US:
                self._deaths.stop_counting()
            with suppress(Exception):  # If the lead is lost, the decision finds that out itself.
                async with asyncio.timeout(STALLED_COMMIT_US / SECOND):
                    await self._commit.confirm()
                for sender, beat in self._inbox.heartbeats.items():
                    if answered.get(sender) != beat.beat and (orders := self._interim.answer(beat)):
                        answered[sender] = beat.beat
                        self._bus.publish(subjects.orders(beat.node), encode(orders))
            await asyncio.sleep(LISTEN_MEANWHILE_S)

    def _send_results(self, uncommitted: Uncommitted) -> None:
        decision, link = uncommitted.decision, uncommitted.link
        outgoing = self._loop.committed(uncommitted)
        for node, orders in outgoing.orders.items():
            self._bus.publish(subjects.orders(node), encode(orders))
        self._send_pool_orders(outgoing.pool_orders)
        self._terminals.note(decision.facts)
        self._answers.finished(self._loop.state, decision.finished)
        if link and len(link.stored) <= MAX_PUBLISHED_BYTES:  # followers ask for a larger one
            self._bus.publish(subjects.RECORDS, link.stored)
        for on_replies, replies in outgoing.replies:
            on_replies(replies)
        if link:
            self._on_record(link.record)
        for fact in decision.facts:
            if type(fact) is InputRefused:
                log.warning("refused", input=fact.input, user=fact.user, reason=fact.reason)
            elif type(fact) in (PolicyFailed, LeaderElected):
                if fallback := describe_fallback(self._loop.state):
                    log.error("the policy is not in force", reason=fallback)
            elif type(fact) is ClockStepped:
                log.warning("the clock was set", by=describe_step(fact.by_us))

    async def _answer_queries(self, decided_for_us: int) -> None:
        """Answer queries for about as long as the decision took, so that neither starves."""
        until_us = steady_us() + min(max(decided_for_us, LEAST_QUERY_TIME_US), MOST_QUERY_TIME_US)
        while steady_us() < until_us and (pending := self._inbox.next_query()):
            await self._commit.confirm()
            if long_answer := self._answers.answer(self._loop.state, pending):
                await self._while_answering_nodes(long_answer)

    async def _while_answering_nodes(self, work: Awaitable[None]) -> None:
        """Await work that needs the state to stand still, and answer heartbeats meanwhile."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=LISTEN_MEANWHILE_S))[0]:
                await self._commit.confirm()
                self._listen_to_nodes(conclude=False)
        finally:
            task.cancel()
        task.result()

    def _listen_to_nodes(self, conclude: bool) -> None:
        now_us = steady_us()
        if self._connections != self._bus.connections:
            self._connections = self._bus.connections
            self._loop.note_disconnection()
        for beat in self._inbox.take_heartbeats():
            orders = self._loop.hear(beat, now_us, conclude=conclude)
            self._bus.publish(subjects.orders(beat.node), encode(orders))
        self._loop.check_nodes(now_us, connected=self._bus.connected, conclude=conclude)

    def _send_pool_orders(self, orders: list[PoolOrder]) -> None:
        for order in orders:
            self._bus.publish(subjects.provide(order.pool), encode(order))

    def _pool_of(self, name: str) -> str | None:
        state = self._loop.state
        if node := state.nodes.get(name):
            return node.pool
        pools = list(state.pools.values())  # A decision may be changing them.
        return next((pool.name for pool in pools if name in pool.machines), None)
