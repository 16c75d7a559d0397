"""Sends requests and queries to the scheduler, and sends them again where that is safe."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from rota_events.bus import Bus, NoAnswer, NobodyListening, decode, encode
from rota_events.errors import BadInput, Unreachable
from rota_events.inputs import AnyRequest
from rota_events.model.validation import Invalid
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply
from rota_events.protocol.queries import Answer, AnyQuery, ListProblems

T = TypeVar("T")

SCHEDULER = "the scheduler"
ASK_AGAIN_S = 0.05
ANSWER_TIMEOUT_S = 30.0
LOST_ANSWER_S = 4.0
ASK_WHY_S = 2.0


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def read_answer(data: bytes, kind: type[T]) -> T:
    """Decode an answer as `kind`, or raise Unreachable."""
    try:
        answer: T = decode(data, _decoder(cast(Any, kind)))
    except BadInput as error:
        raise Unreachable(f"the cluster's answer cannot be read: {error}") from None
    return answer


def read_reply(data: bytes) -> Reply:
    """Decode the reply to a request, and raise Invalid if the request was refused."""
    reply = read_answer(data, Reply)
    if reply.error:
        raise Invalid(reply.error, *reply.culprit)
    return reply


def _value_of(data: bytes, kind: type[T]) -> T:
    answer: Answer[T] = read_answer(data, Answer[kind])  # type: ignore[valid-type]
    if answer.value is None:
        raise BadInput(answer.error)
    return answer.value


def as_plain_text(value: object) -> str:
    """Return a path or a subclass of `str` as a plain string. Raises BadInput for anything else."""
    if not isinstance(value, str | os.PathLike):
        raise BadInput(f"expected text or a number, not {type(value).__name__}")
    return str(os.fspath(value))


_encode_with_paths = msgspec.json.Encoder(enc_hook=as_plain_text).encode


def encode_text(value: object) -> bytes:
    """Encode a message, and raise BadInput if a text in it is not valid UTF-8."""
    try:
        return _encode_with_paths(value)
    except UnicodeEncodeError as error:
        raise BadInput(f"{error.object[:80]!a} is not valid UTF-8") from None


class Session:
    """One user's calls over a bus.

    `patience` is how many seconds a call waits while nobody listens on its subject.
    """

    def __init__(self, bus: Bus, patience: float, admin: bool) -> None:
        self.bus = bus
        self.patience = patience
        self.admin = admin
        self._queries = subjects.query(bus.user)
        self._requests = (subjects.admin if admin else subjects.control)(bus.user)

    async def send(self, request: AnyRequest) -> Reply:
        """Send a request, and return its reply.

        The request is never repeated once it may have arrived, because a repeat could undo somebody
        else's later request.
        """
        try:
            data = await self.call(self._requests, encode_text(request), ANSWER_TIMEOUT_S)
        except NobodyListening:
            raise
        except NoAnswer as error:
            raise NoAnswer(
                f"{error}{await self._why()}; the request may still take effect"
            ) from None
        return read_reply(data)

    async def ask(self, query: AnyQuery, kind: type[T]) -> T:
        """Return the answer to a query, asking a second time if the first answer is lost."""
        try:
            return _value_of(await self.read(self._queries, encode_text(query)), kind)
        except NobodyListening:
            raise
        except NoAnswer as error:
            raise NoAnswer(f"{error}{await self._why()}") from None

    def tell(self, query: AnyQuery) -> None:
        """Send a query that has no answer, and may be lost."""
        self.bus.publish(self._queries, encode(query))

    async def problems(self) -> dict[str, str]:
        """Return the problems of the scheduler's health, or none if it does not say."""
        try:
            return await self.ask_once(ListProblems(), dict[str, str], ASK_WHY_S, 0)
        except (Unreachable, BadInput):  # An older scheduler refuses the query.
            return {}

    async def _why(self) -> str:
        problems = await self.problems()
        return f" ({'; '.join(problems.values())})" if problems else ""

    async def ask_once(
        self, query: AnyQuery, kind: type[T], timeout: float, patience: float | None = None
    ) -> T:
        """Return the answer to a query, or raise NoAnswer after `timeout` seconds."""
        data = await self.call(self._queries, encode_text(query), timeout, patience)
        return _value_of(data, kind)

    async def read(self, subject: str, data: bytes, whom: str = SCHEDULER) -> bytes:
        """Send a message that changes nothing, and return its answer.

        It is sent a second time if no answer comes, because a worker that dies loses the messages
        that it had taken.
        """
        try:
            return await self.call(subject, data, LOST_ANSWER_S, whom=whom)
        except NobodyListening:
            raise
        except NoAnswer:
            return await self.call(subject, data, ANSWER_TIMEOUT_S, whom=whom)

    async def ask_until_answered(self, query: AnyQuery, kind: type[T], takes: float = 0) -> T:
        """Repeat a query until it is answered, through restarts of the scheduler or of NATS.

        `takes` is how many seconds the scheduler may hold the answer back on purpose.
        """
        grace = LOST_ANSWER_S
        while True:
            try:
                return await self.ask_once(query, kind, takes + grace)
            except NobodyListening:
                await asyncio.sleep(ASK_AGAIN_S)
            except NoAnswer:
                grace = min(1.5 * grace, ANSWER_TIMEOUT_S)

    async def call(
        self,
        subject: str,
        data: bytes,
        timeout: float,
        patience: float | None = None,
        whom: str = SCHEDULER,
    ) -> bytes:
        """Send a message, and return its answer.

        While nobody listens, it is sent again for `patience` seconds. Errors name the receiver as
        `whom`.
        """
        now = asyncio.get_running_loop().time
        give_up = now() + (self.patience if patience is None else patience)
        with _name_in_errors(whom, self.bus):
            while True:
                try:
                    return await self.bus.request(subject, data, timeout)
                except NobodyListening:
                    if now() >= give_up:
                        raise
                await asyncio.sleep(ASK_AGAIN_S)


@contextmanager
def _name_in_errors(whom: str, bus: Bus) -> Iterator[None]:
    try:
        yield
    except NobodyListening:
        problem = f"{whom} is not running" if bus.connected else "the connection to NATS is down"
        raise NobodyListening(problem) from None
    except NoAnswer as error:
        raise NoAnswer(f"{whom} gave {error}") from None
