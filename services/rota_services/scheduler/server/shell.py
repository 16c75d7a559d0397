"""The scheduler on a bus. Each turn: take what has arrived, decide, commit, and only then speak.

Whatever arrives during a commit makes the next batch. Between turns the state is exactly the
log's, and that is when heartbeats and queries are answered. A snapshot or a long list is made by a
thread, while the state stands still and heartbeats go on being answered.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import structlog

from rota_events.bus import Bus
from rota_events.clocks import steady_us, wall_us
from rota_events.errors import BadInput, RotaError
from rota_events.facts import InputRefused
from rota_events.inputs import AnyInput, Configure, Lead, Reject, Tick
from rota_events.log.record import decode_record, encode_record
from rota_events.model.config import Config
from rota_events.protocol import subjects
from rota_events.protocol.messages import PoolOrder, Reply
from rota_events.protocol.wire import encode
from rota_events.state import State
from rota_events.times import SECOND
from rota_services.monitoring.scheduler_metrics import SchedulerMetrics
from rota_services.scheduler.core import Decision, Liveness, Scheduler, attach_past, pool_orders
from rota_services.scheduler.server.answers import QueryHandler
from rota_services.scheduler.server.commit import CommitPoint, FileCommit
from rota_services.scheduler.server.inbox import Inbox, InputBatch
from rota_services.scheduler.server.publish_lease import TestEventLease

log = structlog.get_logger()

RESEND_POOL_ORDERS_US = 3 * SECOND
QUERY_TIME_PER_TURN_US = 20_000
SHORTEST_SLEEP_US = 1_000
MAX_PUBLISHED_BYTES = 8 << 20
STUCK_RETRY_US = SECOND
LISTEN_MEANWHILE_S = 0.05
LOOP_PASSES_TO_SEND = 2  # from the bus's outbox to its client's buffer, and on to the socket


async def run_scheduler(
    bus: Bus, path: Path | str, *, config: Config | None = None, allow_test_events: bool = False
) -> None:
    """Lead on the log at `path` until cancelled. With no `config`, the log's stands."""
    with closing(FileCommit(path)) as commit:
        await SchedulerShell(bus, commit, await commit.restore()).lead(config, allow_test_events)


class Undecidable(Exception):
    """Deciding raised. The state has been rebuilt, and nothing was logged."""


class SchedulerShell:
    def __init__(self, bus: Bus, commit: CommitPoint, state: State) -> None:
        self._bus = bus
        self._commit = commit
        self._core = Scheduler(state)
        self._liveness = Liveness()
        self._inbox = Inbox(bus, self._pool_of, TestEventLease(lambda: self._core.state))
        self._answers = QueryHandler(bus, commit.log)
        self._meter = SchedulerMetrics(lambda: self._core.state)
        self._deadline_us: int | None = None
        self._listen_at_us = 0
        self._resend_at_us = 0
        self._connections = bus.connections

    async def lead(self, config: Config | None = None, allow_test_events: bool = False) -> None:
        with ExitStack() as stack:
            stack.callback(self._answers.close)
            for unsubscribe in await self._inbox.listen():
                stack.callback(unsubscribe)
            await self._take_the_lead(config, allow_test_events)
            while True:
                await self._turn()
                await self._rest()

    async def _take_the_lead(self, config: Config | None, allow_test_events: bool) -> None:
        opening: list[AnyInput] = [
            Lead(
                cluster=os.urandom(6).hex(),
                scheduler=f"{socket.gethostname()}:{os.getpid()}",
                allow_test_events=allow_test_events,
                rewound=self._commit.log.rewound,
            )
        ]
        if config is not None and config != self._core.state.config:
            opening.append(Configure(config=config, user=self._bus.user))
        try:
            replies = await self._decide(opening)
        except Undecidable as error:
            raise RotaError(f"cannot lead on this log: {error}") from None
        if refusal := replies[-1].error:
            raise BadInput(refusal)
        snapshot = self._core.state.snapshot
        log.info("leading", cluster=snapshot.cluster, epoch=snapshot.epoch, seq=snapshot.seq)

    async def _turn(self) -> None:
        await self._commit.confirm()
        concluded = self._liveness.read_clocks(self._core.state, wall_us(), steady_us())
        concluded += self._listen_to_nodes()
        batches = self._inbox.take_batches()
        if concluded:
            batches.insert(0, InputBatch(concluded))
        if not batches and self._deadline_us is not None and self._deadline_us <= wall_us():
            batches.append(InputBatch([Tick()]))
        if batches:
            await self._settle(batches)
        if self._commit.chores_due:
            await self._while_answering_nodes(self._commit.keep_up(self._core.state))
        enough_us = steady_us() + QUERY_TIME_PER_TURN_US
        while steady_us() < enough_us and (pending := self._inbox.next_query()):
            await self._commit.confirm()
            if listing := self._answers.answer(self._core.state, pending):
                await self._while_answering_nodes(listing)
        if steady_us() >= self._resend_at_us:
            self._resend_at_us = steady_us() + RESEND_POOL_ORDERS_US
            await self._commit.confirm()
            self._send_pool_orders(pool_orders(self._core.state))

    async def _rest(self) -> None:
        """Until something arrives or is due."""
        if self._inbox:
            # Nodes should be starting the last decision's work while the next one is made.
            for _ in range(LOOP_PASSES_TO_SEND):
                await asyncio.sleep(0)
            return
        sleep_us = min(self._listen_at_us, self._resend_at_us) - steady_us()
        if self._deadline_us is not None:
            sleep_us = min(sleep_us, self._deadline_us - wall_us())
        arrived = self._inbox.arrived
        arrived.clear()
        loop = asyncio.get_running_loop()
        timer = loop.call_later(max(sleep_us, SHORTEST_SLEEP_US) / SECOND, arrived.set)
        try:
            await arrived.wait()
        finally:
            timer.cancel()

    async def _while_answering_nodes(self, work: Awaitable[None]) -> None:
        """What is concluded meanwhile is dropped: the next heartbeat or tick concludes it again."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=LISTEN_MEANWHILE_S))[0]:
                await self._commit.confirm()
                self._listen_to_nodes()
        finally:
            task.cancel()
        task.result()

    def _listen_to_nodes(self) -> list[AnyInput]:
        state, now_us = self._core.state, steady_us()
        concluded: list[AnyInput] = []
        if not self._bus.connected or self._connections != self._bus.connections:
            self._connections = self._bus.connections
            self._liveness.deaf()
        for beat in self._inbox.take_heartbeats():
            orders, found = self._liveness.heard(state, beat, now_us)
            self._bus.publish(subjects.orders(beat.node), encode(orders))
            concluded += found
        period_us = self._liveness.period_us(state)
        self._listen_at_us = min(self._listen_at_us, now_us + period_us)
        if now_us >= self._listen_at_us:
            self._listen_at_us = now_us + period_us
            if self._bus.connected:
                concluded += self._liveness.tick(state, now_us)
        return concluded

    async def _settle(self, batches: list[InputBatch]) -> None:
        inputs = [each for batch in batches for each in batch.inputs]
        try:
            replies = iter(await self._decide(inputs))
        except Undecidable:
            for batch in batches:
                await self._settle_alone(batch)
            return
        for batch in batches:
            own = list(islice(replies, len(batch.inputs)))
            if batch.answer:
                batch.answer(own)

    async def _settle_alone(self, batch: InputBatch) -> None:
        try:
            replies = [await self._decide_alone(each) for each in batch.inputs]
        except Undecidable:
            # Even a Reject fails, so the fault is in what was logged before. Nothing is
            # acknowledged, and a cancel or a new configuration may yet end it.
            self._deadline_us = wall_us() + STUCK_RETRY_US
            return
        if batch.answer:
            batch.answer(replies)

    async def _decide_alone(self, suspect: AnyInput) -> Reply:
        try:
            return (await self._decide([suspect]))[0]
        except Undecidable as error:
            reason = f"the scheduler failed on this input, and set it aside: {error}"
        user, key = getattr(suspect, "user", ""), getattr(suspect, "key", "")
        reject = Reject(input=suspect.type, reason=reason, user=user, key=key)
        return (await self._decide([reject]))[0]

    async def _decide(self, inputs: list[AnyInput]) -> list[Reply]:
        """Decide, commit and announce. The replies are for the caller to send."""
        history = self._commit.log
        try:
            inputs = [attach_past(self._core.state, each, history) for each in inputs]
            decision = self._core.decide(inputs, wall_us())
            self._deadline_us = self._core.next_deadline_us()
            stored = self._seal(inputs, decision) if decision.facts else b""
            # A record that could not be read back would keep the log from ever opening again.
            record = decode_record(stored) if stored else None
        except Exception as error:
            log.exception("deciding failed", inputs=len(inputs))
            self._core = Scheduler(await self._commit.restore())
            raise Undecidable(repr(error)[:500]) from error
        if record:
            with self._meter.committing(decision.facts):
                await self._commit.commit(stored, record, decision.finished)
        await self._commit.confirm()
        self._announce(decision, stored)
        seq = self._core.state.seq
        return [
            Reply(seq=seq, error=each.reason)
            if isinstance(each, Reject)
            else reply or Reply(seq=seq)
            for each, reply in zip(inputs, decision.replies, strict=True)
        ]

    def _seal(self, inputs: list[AnyInput], decision: Decision) -> bytes:
        return encode_record(self._core.record(inputs, decision, self._commit.head))

    def _announce(self, decision: Decision, stored: bytes) -> None:
        for node, orders in decision.orders.items():
            self._bus.publish(subjects.orders(node), encode(orders))
        self._send_pool_orders(decision.pool_orders)
        self._answers.finished(self._core.state, decision.finished)
        if 0 < len(stored) <= MAX_PUBLISHED_BYTES:  # followers ask for a larger one
            self._bus.publish(subjects.RECORDS, stored)
        for fact in decision.facts:
            if type(fact) is InputRefused:
                log.warning("refused", input=fact.input, user=fact.user, reason=fact.reason)

    def _send_pool_orders(self, orders: list[PoolOrder]) -> None:
        for order in orders:
            self._bus.publish(subjects.provide(order.pool), encode(order))

    def _pool_of(self, name: str) -> str | None:
        state = self._core.state
        if node := state.nodes.get(name):
            return node.pool
        return next((pool.name for pool in state.pools.values() if name in pool.machines), None)
