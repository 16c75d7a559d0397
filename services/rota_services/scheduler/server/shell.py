"""Drives the scheduler's loop on a live bus: reads the clocks, commits records and sends messages.

Between decisions the state is exactly the log's, and that is when heartbeats and queries are
answered. A snapshot or a long list is made by a thread, while the state stands still and heartbeats
go on being answered. The leader lease is confirmed before anything is sent.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable
from contextlib import ExitStack
from pathlib import Path

import structlog

from rota_events.bus import Bus
from rota_events.clocks import boot_id, steady_us, uptime_us, wall_us
from rota_events.errors import BadInput, RotaError
from rota_events.facts import ClockStepped, InputRefused
from rota_events.inputs import AnyInput, Configure, Lead
from rota_events.model.config import Config
from rota_events.protocol import subjects
from rota_events.protocol.messages import PoolOrder, Reply
from rota_events.protocol.wire import encode
from rota_events.state import State
from rota_events.times import SECOND, describe_step
from rota_services.monitoring.scheduler_metrics import SchedulerMetrics
from rota_services.scheduler.loop import InputBatch, SchedulerLoop, Uncommitted, Undecidable
from rota_services.scheduler.server.answers import QueryHandler
from rota_services.scheduler.server.commit import CommitPoint, FileCommit
from rota_services.scheduler.server.inbox import Inbox
from rota_services.scheduler.server.publish_lease import TestEventLease

log = structlog.get_logger()

QUERY_TIME_PER_STEP_US = 20_000
SHORTEST_SLEEP_US = 1_000
MAX_PUBLISHED_BYTES = 8 << 20
LISTEN_MEANWHILE_S = 0.05
LOOP_PASSES_TO_SEND = 2  # from the bus's outbox to its client's buffer, and on to the socket


async def run_scheduler(
    bus: Bus, path: Path | str, *, config: Config | None = None, allow_test_events: bool = False
) -> None:
    """Lead on the log at `path` until cancelled. With no `config`, the log's own is kept."""
    async with FileCommit.open(path) as commit:
        await SchedulerShell(bus, commit, await commit.restore()).lead(config, allow_test_events)


class SchedulerShell:
    """Leads a cluster once, from the `state` that the commit point's log ends with."""

    def __init__(self, bus: Bus, commit: CommitPoint, state: State) -> None:
        self._bus = bus
        self._commit = commit
        self._loop = SchedulerLoop(state, commit.log, boot=boot_id())
        self._inbox = Inbox(bus, self._pool_of, TestEventLease(lambda: self._loop.state))
        self._answers = QueryHandler(bus, commit.log)
        self._meter = SchedulerMetrics(lambda: self._loop.state)
        self._connections = bus.connections

    async def lead(self, config: Config | None = None, allow_test_events: bool = False) -> None:
        """Lead until cancelled, or until the commit point raises because the lead is lost."""
        with ExitStack() as stack:
            stack.callback(self._answers.close)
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
            )
        ]
        if config is not None and config != self._loop.state.config:
            opening.append(Configure(config=config, user=self._bus.user))
        replies: list[Reply] = []
        self._loop.add(InputBatch(opening, replies.extend))
        try:
            await self._decide()
        except Undecidable as error:
            raise RotaError(f"cannot lead on this log: {error}") from None
        if refusal := replies[-1].error:
            raise BadInput(refusal)
        snapshot = self._loop.state.snapshot
        log.info("leading", cluster=snapshot.cluster, epoch=snapshot.epoch, seq=snapshot.seq)

    async def _step(self) -> None:
        """Answer heartbeats, make one decision if any is needed, and then answer queries."""
        loop = self._loop
        await self._commit.confirm()
        self._listen_to_nodes(conclude=True)
        if not loop.has_backlog:  # or else messages wait in the inbox, which has bounds
            for batch in self._inbox.take_batches():
                loop.add(batch)
        try:
            await self._decide()
        except Undecidable:
            loop.recover(await self._commit.restore())
        if self._commit.chores_due:
            await self._while_answering_nodes(self._commit.keep_up(loop.state))
        await self._answer_queries()
        if orders := loop.pool_orders_due(steady_us()):
            await self._commit.confirm()
            self._send_pool_orders(orders)

    async def _sleep(self) -> None:
        """Wait until a message arrives or the loop has something to do."""
        if self._inbox or self._loop.has_backlog:
            # Nodes should be starting the last decision's work while the next one is made.
            for _ in range(LOOP_PASSES_TO_SEND):
                await asyncio.sleep(0)
            return
        sleep_us = max(self._loop.until_wake_us(wall_us(), steady_us()), SHORTEST_SLEEP_US)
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
        try:
            uncommitted = self._loop.decide(self._commit.head, wall_us(), now_us, slept_us)
        except Undecidable:
            log.exception("deciding failed")
            raise
        if uncommitted is None:
            return
        _, decision, link = uncommitted
        if link:
            with self._meter.committing(decision.facts):
                await self._commit.commit(link.stored, link.record, decision.finished)
        await self._commit.confirm()
        self._send_results(uncommitted)

    def _send_results(self, uncommitted: Uncommitted) -> None:
        _, decision, link = uncommitted
        outgoing = self._loop.committed(uncommitted)
        for node, orders in outgoing.orders.items():
            self._bus.publish(subjects.orders(node), encode(orders))
        self._send_pool_orders(outgoing.pool_orders)
        self._answers.finished(self._loop.state, decision.finished)
        if link and len(link.stored) <= MAX_PUBLISHED_BYTES:  # followers ask for a larger one
            self._bus.publish(subjects.RECORDS, link.stored)
        for on_replies, replies in outgoing.replies:
            on_replies(replies)
        for fact in decision.facts:
            if type(fact) is InputRefused:
                log.warning("refused", input=fact.input, user=fact.user, reason=fact.reason)
            elif type(fact) is ClockStepped:
                log.warning("the clock was set", by=describe_step(fact.by_us))

    async def _answer_queries(self) -> None:
        until_us = steady_us() + QUERY_TIME_PER_STEP_US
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
        return next((pool.name for pool in state.pools.values() if name in pool.machines), None)
