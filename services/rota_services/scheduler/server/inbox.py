"""What has arrived and is not yet decided. Nothing in a body is believed about who sent it.

Each kind of traffic has a bounded lane of its own, and every turn serves them all. So a flood of
submissions, queries or rubbish delays an exit, a cancel or a heartbeat by one turn at most.
Past a bound, a person is told so; a worker is not, since it sends again.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from rota_events import inputs
from rota_events.bus import MAX_MESSAGE_BYTES, Bus, Message
from rota_events.errors import BadInput
from rota_events.inputs import AnyInput, AnyRequest, Join, Observe, Progress, Reject, Submit
from rota_events.protocol import subjects
from rota_events.protocol.messages import Heartbeat, Reply
from rota_events.protocol.publishing import Published
from rota_events.protocol.queries import Answer, AnyQuery
from rota_events.protocol.wire import decode, encode
from rota_services.scheduler.server.publish_lease import Gate

MAX_BEATS = 100_000
MAX_QUESTIONS = 10_000
BUSY = "the scheduler has too many requests waiting: try again"

_FROM_NODE = msgspec.json.Decoder(Join | Progress | Heartbeat | Observe)
_REQUEST = msgspec.json.Decoder(AnyRequest)
_INTAKE = msgspec.json.Decoder(list[Submit | Reject])
_PROVIDED = msgspec.json.Decoder(inputs.Provided)
_PUBLISHED = msgspec.json.Decoder(Published)
_QUERY = msgspec.json.Decoder(AnyQuery)


class Parcel(NamedTuple):
    """Inputs that came in one message, and what to do with their replies after the commit."""

    inputs: list[AnyInput]
    answer: Callable[[list[Reply]], None] | None = None
    size: int = 0


class Question(NamedTuple):
    query: AnyQuery
    user: str
    message: Message


class Lane:
    def __init__(self, capacity: int, per_turn: int) -> None:
        """Both count inputs."""
        self.parcels: deque[Parcel] = deque()
        self._capacity = capacity
        self._per_turn = per_turn
        self._inputs = self._bytes = 0

    def put(self, parcel: Parcel) -> bool:
        if self._inputs >= self._capacity or self._bytes >= MAX_MESSAGE_BYTES // 4:
            return False
        self.parcels.append(parcel)
        self._inputs += len(parcel.inputs)
        self._bytes += parcel.size
        return True

    def take(self) -> list[Parcel]:
        taken, enough = [], self._inputs - self._per_turn
        while self.parcels and self._inputs > enough:
            taken.append(parcel := self.parcels.popleft())
            self._inputs -= len(parcel.inputs)
            self._bytes -= parcel.size
        return taken


class Inbox:
    """`pool_of` gives the pool that a known node belongs to ("" for none), or None."""

    def __init__(self, bus: Bus, pool_of: Callable[[str], str | None], gate: Gate) -> None:
        self.arrived = asyncio.Event()
        self._bus = bus
        self._pool_of = pool_of
        self._gate = gate
        self._beats: dict[tuple[str, int], Heartbeat] = {}
        self._questions: deque[Question] = deque()
        self._reports = Lane(100_000, 5_000)
        self._requests = Lane(10_000, 1_000)
        self._submissions = Lane(2_000, 250)
        self._rejects = Lane(1_000, 100)
        self._lanes = (self._reports, self._requests, self._submissions, self._rejects)

    async def listen(self) -> list[Callable[[], None]]:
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
        return bool(self._beats or self._questions) or any(lane.parcels for lane in self._lanes)

    def take_parcels(self) -> list[Parcel]:
        return [parcel for lane in self._lanes if lane.parcels for parcel in lane.take()]

    def take_beats(self) -> list[Heartbeat]:
        beats, self._beats = self._beats, {}
        return list(beats.values())

    def next_question(self) -> Question | None:
        return self._questions.popleft() if self._questions else None

    def _receive(self, read: Callable[[str, Message], None], message: Message) -> None:
        speaker = ""
        try:
            speaker = subjects.speaker(message.subject)
            read(speaker, message)
        except BadInput as error:
            reject = Reject(input=message.subject, reason=str(error), user=speaker)
            self._rejects.put(Parcel([reject], self._replier(message)))
        self.arrived.set()

    def _replier(self, message: Message) -> Callable[[list[Reply]], None]:
        asker = message._replace(data=b"")
        return lambda replies: self._bus.answer(asker, encode(replies[0]))

    def _on_report(self, node: str, message: Message) -> None:
        report = decode(message.data, _FROM_NODE)
        if report.node != node:
            raise BadInput(f"node {node!r} may not speak for node {report.node!r}")
        if not isinstance(report, Heartbeat):
            self._reports.put(Parcel([report], size=len(message.data)))
        elif len(self._beats) < MAX_BEATS:
            self._beats[node, report.incarnation] = report

    def _on_provided(self, pool: str, message: Message) -> None:
        provided = decode(message.data, _PROVIDED)
        if self._pool_of(provided.node) not in (pool, None):
            raise BadInput(f"pool {pool!r} may not speak for node {provided.node!r}")
        self._reports.put(Parcel([provided], size=len(message.data)))

    def _on_intake(self, _: str, message: Message) -> None:
        """A queue-watcher has taken each user from the subject that the submission came on."""
        batch: list[AnyInput] = [
            _as_from(each.user, False, each) if isinstance(each, Submit) else each
            for each in decode(message.data, _INTAKE)
        ]
        if not batch:
            raise BadInput("a batch of no submissions")
        asker = message._replace(data=b"")
        self._submissions.put(
            Parcel(batch, lambda all: self._bus.answer(asker, encode(all)), len(message.data))
        )

    def _on_request(self, user: str, message: Message, admin: bool) -> None:
        request = _as_from(user, admin, decode(message.data, _REQUEST))
        if isinstance(request, Submit) and not admin:
            raise BadInput("submissions go through the work queue")
        lane = self._submissions if isinstance(request, Submit) else self._requests
        if not lane.put(Parcel([request], self._replier(message), len(message.data))):
            self._bus.answer(message, encode(Reply(seq=0, error=BUSY)))

    def _on_published(self, user: str, message: Message) -> None:
        """A test request may name any user, since it can touch only fakes."""
        published = decode(message.data, _PUBLISHED)
        asker = message._replace(data=b"")

        def answer(replies: list[Reply]) -> None:
            self._bus.answer(asker, encode(replies))

        batch: list[AnyInput] = [
            _as_from(each.user or user, True, each) if isinstance(each, inputs.Request) else each
            for each in published.inputs
        ]
        if refusal := self._gate.refusal(published):
            answer([Reply(seq=0, error=refusal)])
        elif not batch:
            answer([Reply(seq=self._gate.seq)])
        elif not self._requests.put(Parcel(batch, answer, len(message.data))):
            answer([Reply(seq=0, error=BUSY)])

    def _on_query(self, user: str, message: Message) -> None:
        """A query changes nothing, so a malformed one is only answered, and not logged."""
        try:
            if len(self._questions) >= MAX_QUESTIONS:
                raise BadInput(BUSY)
            query = decode(message.data, _QUERY)
        except BadInput as error:
            self._bus.answer(message, encode(Answer[None](error=str(error))))
        else:
            self._questions.append(Question(query, user, message._replace(data=b"")))


def _as_from(user: str, admin: bool, request: AnyRequest) -> AnyRequest:
    if isinstance(request, Submit):
        request = replace(request, earlier=[])
    if isinstance(request, Submit | inputs.JobRequest):
        return replace(request, user=user, admin=admin, past={})
    return replace(request, user=user, admin=admin)
