"""Sends test events to a live cluster, and folds its log as that grows."""

import asyncio
import os
from collections.abc import Awaitable, Callable

import msgspec
from msgspec.structs import replace

from rota_events.bus import Bus
from rota_events.clocks import steady_us
from rota_events.errors import BadInput
from rota_events.facts import ConfigApplied, Entry
from rota_events.inputs import Configure
from rota_events.log.record import Record
from rota_events.model.config import Config
from rota_events.protocol import subjects
from rota_events.protocol.messages import Heartbeat, Reply
from rota_events.protocol.publishing import LEASE_TAKEN, RUN_PREFIX, Published, PublishedInput
from rota_events.protocol.queries import Answer, FindJobs, Found
from rota_events.protocol.wire import decode, encode
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.fold import apply
from rota_replay.simulator.fleet import FromFleet
from rota_services.scheduler.core import next_deadline_us

Call = Callable[[str, bytes], Awaitable[bytes]]
OnReply = Callable[[Reply], None]

_REPLY = msgspec.json.Decoder(Reply)
_FOUND = msgspec.json.Decoder(Answer[Found])
_REPLIES = msgspec.json.Decoder(list[Reply])


class LeaseTaken(BadInput):
    """Another run has the test-event lease."""


class FakesKept(BadInput):
    """The fakes of a `rota publish --keep` have the lease, and waiting would not free it."""


class RemoteCluster:
    """Stands for the live cluster towards the fleet.

    `real_config` is the last configuration that was not a test's. `changed` is set whenever a
    record or an order arrives.
    """

    def __init__(self, bus: Bus, call: Call, prefix: str = RUN_PREFIX) -> None:
        self.run = f"{prefix}{os.urandom(6).hex()}"
        self.state = State()
        self.real_config = Config()
        self.outbox: list[tuple[PublishedInput, OnReply | None]] = []
        self.changed = asyncio.Event()
        self._bus = bus
        self._call = call
        self._wall_ahead_us = -steady_us()
        """The scheduler's clock is at least this far ahead of our steady one."""
        self._polled_us = 0
        self._acted_until_us = 0
        """The scheduler has acted on the deadlines up to this time of its own clock."""

    @property
    def seq(self) -> int:
        return self.state.seq

    def allocations_on(self, node: str) -> list[str]:
        return [allocation.id for allocation in self.state.allocations_on(node)]

    def receive(self, message: FromFleet) -> None:
        if isinstance(message, Heartbeat):
            self._bus.publish(subjects.report(message.node), encode(message))
        else:
            self.outbox.append((message, None))

    def fold(self, record: Record) -> list[Entry]:
        entries = list(record.entries())
        for seq, at_us, fact in entries:
            apply(self.state, seq, at_us, fact)
            if isinstance(fact, ConfigApplied) and not fact.test:
                self.real_config = fact.config
        self._wall_ahead_us = record.at_us - steady_us()
        self.changed.set()
        return entries

    def fake_jobs(self) -> list[Job]:
        return [job for job in self.state.jobs.values() if is_played(job, RUN_PREFIX)]

    def fake_nodes(self) -> list[Node]:
        nodes = self.state.nodes.values()
        return [
            node for node in nodes if node.test and (node.pool or node.home.startswith(RUN_PREFIX))
        ]

    def fakes_have_a_deadline(self) -> bool:
        """Return whether the scheduler will yet act on a fake because time passes.

        The deadlines of real work do not count, since they may be days away.
        """
        state = self.state
        fakes = replace(
            state.snapshot,
            jobs={name: job for name, job in state.jobs.items() if job.test},
            allocations={name: each for name, each in state.allocations.items() if each.test},
            nodes={name: node for name, node in state.nodes.items() if node.test},
            pools={name: pool for name, pool in state.pools.items() if pool.config.test},
        )
        return next_deadline_us(State(fakes), self._acted_until_us) is not None

    async def poll_scheduler(self) -> None:
        """Find out up to what time the scheduler has acted on its deadlines.

        The log cannot say, since a job's wait to preempt may end with no fact. But the scheduler
        looks at its deadlines between two queries that come one after the other.
        """
        asked_us = steady_us() + self._wall_ahead_us
        answer = decode(
            await self._call(subjects.query(self._bus.user), encode(FindJobs())), _FOUND
        )
        if answer.value:
            await self.caught_up(answer.value.seq)
            self._acted_until_us, self._polled_us = self._polled_us, asked_us

    async def flush(self) -> None:
        """Send the outbox as one record, and return once that record has been folded."""
        batch, self.outbox = self.outbox, []
        replies = await self._exchange(Published(run=self.run, inputs=[each for each, _ in batch]))
        await self.caught_up(max(reply.seq for reply in replies))
        for (_, on_reply), reply in zip(batch, replies, strict=True):
            if on_reply:
                on_reply(reply)

    async def configure(self, config: Config) -> None:
        """Apply a configuration as an administrator would, and not as a test event."""
        answer = await self._call(subjects.admin(self._bus.user), encode(Configure(config=config)))
        reply = decode(answer, _REPLY)
        if reply.error:
            raise BadInput(f"the earlier configuration could not be put back: {reply.error}")
        await self.caught_up(reply.seq)

    async def renew_lease(self, last: bool = False, clear: bool = False) -> int:
        """Take or renew the test-event lease, or release it with `last`.

        With `clear`, it is taken even from kept fakes. Return the log's last `seq`.
        """
        return (await self._exchange(Published(run=self.run, last=last, clear=clear)))[0].seq

    async def caught_up(self, seq: int) -> None:
        """Wait until the fact `seq` has been folded."""
        while self.seq < seq:
            self.changed.clear()
            await self.changed.wait()

    async def _exchange(self, published: Published) -> list[Reply]:
        answer = await self._call(subjects.publish(self._bus.user), encode(published))
        replies = decode(answer, _REPLIES)
        if replies[0].error == LEASE_TAKEN and replies[0].notes:
            raise FakesKept(replies[0].notes[0])
        if replies[0].error and not replies[0].seq:
            raise (LeaseTaken if replies[0].error == LEASE_TAKEN else BadInput)(replies[0].error)
        return replies


def is_played(job: Job, run: str) -> bool:
    """Return whether a run of this prefix submitted the fake job. A retry's key does not say."""
    return job.test and (job.key.startswith(run) or bool(job.spec.retry_of))
