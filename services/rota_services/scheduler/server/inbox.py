"""Decodes the messages that arrive, and keeps them until the scheduler is ready for them.

Each kind of traffic has a bounded queue of its own, and every decision takes from them all. So a
flood of submissions, queries or malformed messages delays an exit, a cancel or a heartbeat by one
decision at most. When a queue is full, a person is told to try again. A worker is told nothing,
since it sends again by itself.

The sender of a message is taken from its subject, and never from its body. A message that asks for
its answer at a subject where none may be sent is refused, so that nothing takes effect unanswered.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec
import structlog
from msgspec.structs import replace

from rota_events import inputs
from rota_events.bus import MAX_MESSAGE_BYTES, Bus, Message
from rota_events.errors import BadInput
from rota_events.inputs import (
    AnyInput,
    AnyRequest,
    Join,
    Observe,
    Progress,
    Reject,
    Submit,
    Withdraw,
)
from rota_events.protocol import subjects
from rota_events.protocol.messages import Heartbeat, Reply, note_ignored
from rota_events.protocol.publishing import Published
from rota_events.protocol.queries import Answer, AnyQuery, EndWait, ListProblems, RenewWait, WaitFor
from rota_events.protocol.wire import decode, decode_strictly, encode, find_unknown_field
from rota_services.monitoring.monitor import MONITOR
from rota_services.scheduler.loop import InputBatch, OnReplies
from rota_services.scheduler.server.fatal_submissions import DeathCounts
from rota_services.scheduler.server.publish_lease import TestEventLease

log = structlog.get_logger()

T = TypeVar("T")

MAX_HEARTBEATS = 100_000
LARGE_BATCH_BYTES = 1 << 20
MAX_QUERIES = 10_000
BUSY = "the scheduler has too many requests waiting: try again"


class _Typed(msgspec.Struct):
    """The fields of a submission that can be read at no cost in memory."""

    type: str = ""
    user: str = ""
    key: str = ""


_FROM_NODE = msgspec.json.Decoder(Join | Progress | Heartbeat | Observe)
_REQUEST = msgspec.json.Decoder(AnyRequest)
_INTAKE = msgspec.json.Decoder(list[Submit | Reject | Withdraw])
_ENVELOPES = msgspec.json.Decoder(list[_Typed])
_PROVIDED = msgspec.json.Decoder(inputs.Provided)
_PUBLISHED = msgspec.json.Decoder(Published)
_QUERY = msgspec.json.Decoder(AnyQuery)


class PendingQuery(NamedTuple):
    """Holds a query that has not been answered yet, and the messages that asked it."""

    query: AnyQuery
    user: str
    askers: list[Message]


class QueryQueue:
    """Queues queries, with one entry for those of a user that are the same.

    A client asks again when an answer is slow. If each repeat were work of its own, a busy
    scheduler would get ever further behind.
    """

    def __init__(self) -> None:
        self._pending: OrderedDict[tuple[str, bytes, str], PendingQuery] = OrderedDict()
        self._askers = self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._pending)

    def put(self, query: AnyQuery, user: str, message: Message) -> None:
        """Add a query, or raise BadInput if the queue is full."""
        if self._askers >= MAX_QUERIES or self._bytes >= MAX_MESSAGE_BYTES // 4:
            raise BadInput(BUSY)
        is_held = isinstance(query, RenewWait) or (isinstance(query, WaitFor) and not query.name)
        key = (user, message.data, message.reply if is_held else "")  # A wait holds one asker.
        if key not in self._pending:
            self._pending[key] = PendingQuery(query, user, [])
            self._bytes += len(message.data)
        self._pending[key].askers.append(message._replace(data=b""))
        self._askers += 1

    def take(self) -> PendingQuery | None:
        if not self._pending:
            return None
        (_, data, _), pending = self._pending.popitem(last=False)
        self._askers -= len(pending.askers)
        self._bytes -= len(data)
        return pending


class BatchQueue:
    """Queues the batches of one kind of traffic, up to `capacity` inputs.

    It gives out about `per_decision` inputs at a time, and never splits a batch.
    """

    def __init__(self, capacity: int, per_decision: int) -> None:
        self.batches: deque[tuple[InputBatch, int]] = deque()
        self._capacity = capacity
        self._per_decision = per_decision
        self._inputs = self._bytes = 0

    def put(self, batch: InputBatch, size: int = 0) -> bool:
        """Add a batch that came in `size` bytes, or return False if the queue is full."""
        if self._inputs >= self._capacity or self._bytes >= MAX_MESSAGE_BYTES // 4:
            return False
        self.batches.append((batch, size))
        self._inputs += len(batch.inputs)
        self._bytes += size
        return True

    def take(self) -> list[InputBatch]:
        """Remove and return the batches for one decision."""
        taken, enough = [], self._inputs - self._per_decision
        while self.batches and self._inputs > enough:
            batch, size = self.batches.popleft()
            taken.append(batch)
            self._inputs -= len(batch.inputs)
            self._bytes -= size
        return taken


class Inbox:
    """Subscribes to the scheduler's subjects, and queues what arrives.

    `pool_of` returns the pool of a known node ("" if it has none), or None for an unknown node.
    `arrived` is set by every message.
    """

    def __init__(
        self,
        bus: Bus,
        pool_of: Callable[[str], str | None],
        lease: TestEventLease,
        deaths: DeathCounts,
    ) -> None:
        self.arrived = asyncio.Event()
        self._bus = bus
        self._pool_of = pool_of
        self._lease = lease
        self._deaths = deaths
        self.heartbeats: dict[tuple[str, int], Heartbeat] = {}
        self._queries = QueryQueue()
        self._reports = BatchQueue(100_000, 5_000)
        self._requests = BatchQueue(10_000, 1_000)
        self._submissions = BatchQueue(2_000, 250)
        self._rejects = BatchQueue(1_000, 100)
        self._queues = (self._reports, self._requests, self._submissions, self._rejects)

    async def listen(self) -> list[Callable[[], None]]:
        """Subscribe, and return the functions that unsubscribe."""
        readers: dict[str, Callable[[str, Message], None]] = {
            subjects.ALL_REPORT: self._on_report,
            subjects.ALL_PROVIDED: self._on_provided,
            subjects.ALL_INTAKE: self._on_intake,
            subjects.ALL_CONTROL: partial(self._on_request, admin=False),
            subjects.ALL_ADMIN: partial(self._on_request, admin=True),
            subjects.ALL_PUBLISH: self._on_published,
            subjects.ALL_QUERY: self._on_query,
        }
        return [
            await self._bus.subscribe(pattern, partial(self._receive, read))
            for pattern, read in readers.items()
        ]

    def __bool__(self) -> bool:
        return bool(self.heartbeats or self._queries) or any(
            queue.batches for queue in self._queues
        )

    def take_batches(self) -> list[InputBatch]:
        return [batch for queue in self._queues if queue.batches for batch in queue.take()]

    def take_heartbeats(self) -> list[Heartbeat]:
        beats, self.heartbeats = self.heartbeats, {}
        return list(beats.values())

    def next_query(self) -> PendingQuery | None:
        return self._queries.take()

    def _receive(self, read: Callable[[str, Message], None], message: Message) -> None:
        speaker = ""
        try:
            speaker = subjects.speaker(message.subject)
            if message.reply and not subjects.may_answer(message.subject, message.reply):
                reason = subjects.describe_unsafe_reply(message.subject, message.reply)
                raise BadInput(f"{reason}, or the default one")
            read(speaker, message)
        except BadInput as error:
            reject = Reject(input=message.subject, reason=str(error), user=speaker)
            self._rejects.put(InputBatch([reject], self._replier(message)))
        self.arrived.set()

    def _replier(self, message: Message, unknown: Sequence[str] = ()) -> OnReplies:
        asker = message._replace(data=b"")
        return lambda replies: self._bus.answer(asker, encode(note_ignored(replies[0], unknown)))

    def _queue(
        self, queue: BatchQueue, received: AnyInput, message: Message, unknown: Sequence[str] = ()
    ) -> None:
        """Queue a single input, with its reply if the sender has asked for one."""
        batch = InputBatch([received], self._replier(message, unknown) if message.reply else None)
        if not queue.put(batch, len(message.data)):
            self._bus.answer(message, encode(Reply(seq=0, error=BUSY)))

    def _on_report(self, node: str, message: Message) -> None:
        report = _decode_report(message, _FROM_NODE)
        if report.node != node:
            raise BadInput(f"node {node!r} may not speak for node {report.node!r}")
        if not isinstance(report, Heartbeat):
            self._queue(self._reports, report, message)
        elif len(self.heartbeats) < MAX_HEARTBEATS:
            self.heartbeats[node, report.incarnation] = report
            if message.reply:
                self._bus.answer(message, encode(Reply(seq=report.as_of)))

    def _on_provided(self, pool: str, message: Message) -> None:
        provided = _decode_report(message, _PROVIDED)
        if self._pool_of(provided.node) not in (pool, None):
            raise BadInput(f"pool {pool!r} may not speak for node {provided.node!r}")
        self._queue(self._reports, provided, message)

    def _on_intake(self, _: str, message: Message) -> None:
        """Queue submissions from a queue-watcher.

        The users in the body are believed, since the queue-watcher took each from the subject that
        the submission came on.
        """
        received: list[AnyInput] = [
            self._deaths.refusal((each.user, each.key)) or _with_sender(each.user, False, each)
            if isinstance(each, Submit)
            else each
            for each in self._decode_intake(message.data)
        ]
        if not received:
            raise BadInput("a batch of no submissions")
        asker = message._replace(data=b"")
        batch = InputBatch(received, lambda replies: self._bus.answer(asker, encode(replies)))
        self._submissions.put(batch, len(message.data))

    def _decode_intake(self, data: bytes) -> Sequence[Submit | Reject | Withdraw]:
        """Decode a batch. A large one is a single submission, which may kill even in this step."""
        envelopes = decode(data, _ENVELOPES) if len(data) > LARGE_BATCH_BYTES else []
        large = [(each.user, each.key) for each in envelopes if each.type == "job.submit"]
        if len(envelopes) == len(large) == 1 and (refusal := self._deaths.refusal(large[0])):
            return [refusal]
        with self._deaths.working_on(large):
            return decode(data, _INTAKE)

    def _on_request(self, user: str, message: Message, admin: bool) -> None:
        request, unknown = _decode_request(message, _REQUEST)
        request = _with_sender(user, admin, request)
        if isinstance(request, Submit) and not admin:
            raise BadInput("submissions go through the work queue")
        queue = self._submissions if isinstance(request, Submit) else self._requests
        self._queue(queue, request, message, unknown)

    def _on_published(self, user: str, message: Message) -> None:
        """Queue test events. A test request may name any user, since it can touch only fakes."""
        asker = message._replace(data=b"")
        unknown: list[str] = []

        def answer(replies: list[Reply]) -> None:
            self._bus.answer(asker, encode([note_ignored(replies[0], unknown), *replies[1:]]))

        try:
            published, unknown = _decode_request(message, _PUBLISHED)
        except BadInput as error:
            refused = [Reply(seq=0, error=str(error))]
            reject = Reject(input=message.subject, reason=str(error), user=user)
            self._rejects.put(InputBatch([reject], lambda _: answer(refused)))
            return
        received: list[AnyInput] = [
            _with_sender(each.user or user, True, each)
            if isinstance(each, inputs.Request)
            else each
            for each in published.inputs
        ]
        if refusal := self._lease.refusal(published, user):
            answer([refusal])
        elif not received:
            answer([Reply(seq=self._lease.seq)])
        elif not self._requests.put(InputBatch(received, answer), len(message.data)):
            answer([Reply(seq=0, error=BUSY)])

    def _on_query(self, user: str, message: Message) -> None:
        """Queue a query.

        A malformed one is answered and not logged, since queries change nothing.
        """
        try:
            is_plain = subjects.is_plain_inbox(message.reply)
            query, _ = _decode_request(message, _QUERY)
            if isinstance(query, EndWait) and is_plain:  # Rota's own clients expect no answer.
                self._bus.answer(message, encode(Answer[None]()))
            if isinstance(query, ListProblems):  # It asks why the loop has stopped, so cannot wait.
                self._bus.answer(message, encode(Answer(value=MONITOR.find_problems())))
            else:
                self._queries.put(query, user, message)
        except BadInput as error:
            self._bus.answer(message, encode(Answer[None](error=str(error))))


def _decode_report(message: Message, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode a worker's report. A newer worker may send fields that this scheduler lacks."""
    by_hand = subjects.is_plain_inbox(message.reply)
    return (decode_strictly if by_hand else decode)(message.data, decoder)


def _decode_request(message: Message, decoder: msgspec.json.Decoder[T]) -> tuple[T, list[str]]:
    """Return a person's request, and a description of the first field that was ignored, if any.

    A request from a plain inbox is refused for an unknown field. Any other is not, since programs
    have always been allowed to send one in that way.
    """
    value = decode(message.data, decoder)
    if not (unknown := find_unknown_field(message.data, value)):
        return value, []
    if subjects.is_plain_inbox(message.reply):
        raise BadInput(unknown)
    log.warning("a field was ignored", subject=message.subject, reason=unknown)
    return value, [unknown]


def _with_sender(user: str, admin: bool, request: AnyRequest) -> AnyRequest:
    """Return the request with its real sender, and without the fields that the scheduler fills."""
    if isinstance(request, Submit):
        request = replace(request, earlier=[], withdrawn=False)
    if isinstance(request, Submit | inputs.JobRequest):
        return replace(request, user=user, admin=admin, past={})
    return replace(request, user=user, admin=admin)
