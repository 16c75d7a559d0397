"""How workers and clients reach each other: in memory (`memory`), or through NATS (`nats`).

Published messages may be lost, and are never kept to be sent late: senders repeat what matters.
Only the work queue of submissions stores anything. Bodies are JSON, of any size up to the limit.
"""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from rota_events.errors import BadInput, Unreachable
from rota_events.protocol import subjects
from rota_events.protocol.wire import decode as decode
from rota_events.protocol.wire import encode as encode

MAX_MESSAGE_BYTES = 512 << 20
MAX_QUEUED_SUBMISSIONS = 10_000
MAX_QUEUED_BYTES = 256 << 20


class NoAnswer(Unreachable):
    """The request may or may not have been acted on."""


class NobodyListening(NoAnswer):
    """The request reached nobody, so it is safe to send again."""


class QueueFull(BadInput):
    def __init__(self) -> None:
        super().__init__(
            f"too many submissions are waiting for the scheduler (the limit is "
            f"{MAX_QUEUED_SUBMISSIONS:,}, or {MAX_QUEUED_BYTES >> 20} MiB): "
            "this one was not taken; try again later"
        )


class Message(NamedTuple):
    subject: str
    data: bytes
    reply: str = ""


class Delivery(NamedTuple):
    """A submission, by its place in the work queue. With a `problem`, it could not be read."""

    position: int
    message: Message
    problem: str = ""


Handler = Callable[[Message], None]
"""Called on the event loop, in the order that one sender published. It must not block."""


class Bus(ABC):
    def __init__(self, user: str) -> None:
        self.user = user
        self.connections = 0
        """Rises with each reconnection, so that a brief gap in listening can be noticed."""
        self._inbox = f"{subjects.inbox(user)}.{os.urandom(8).hex()}"
        self._numbers = count()
        self._awaited: dict[str, asyncio.Future[bytes]] = {}
        self._requests: set[str] = set()

    @property
    @abstractmethod
    def connected(self) -> bool: ...

    @property
    def queue_problem(self) -> str:
        """Why `consume` cannot read the work queue, if it cannot."""
        return ""

    @abstractmethod
    def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        """Never blocks or fails. While disconnected, the message is dropped."""

    @abstractmethod
    async def subscribe(self, pattern: str, handler: Handler) -> Callable[[], None]:
        """`*` stands for one token. Outlasts reconnections, until the result is called."""

    @abstractmethod
    async def enqueue(self, message: Message) -> None:
        """Return once the submission is stored. Raises QueueFull or NoAnswer."""

    @abstractmethod
    async def consume(self, handler: Callable[[Delivery], None]) -> None:
        """Deliver submissions, oldest first, until cancelled. The unsettled then go to others."""

    @abstractmethod
    def settle(self, position: int) -> None:
        """Take a delivered submission out of the work queue."""

    @abstractmethod
    async def close(self) -> None: ...

    def answer(self, request: Message, data: bytes) -> None:
        if subjects.may_answer(request.subject, request.reply):
            self.publish(request.reply, data)

    @contextmanager
    def expecting(self, asked: str = "") -> Iterator[tuple[str, asyncio.Future[bytes]]]:
        """A reply subject for a question to `asked`, and the first answer that comes to it."""
        reply = f"{self._inbox}.{next(self._numbers)}{subjects.answerer(asked)}"
        self._awaited[reply] = asyncio.get_running_loop().create_future()
        try:
            yield reply, self._awaited[reply]
        finally:
            answer = self._awaited.pop(reply)
            if answer.done() and not answer.cancelled():
                answer.exception()  # or asyncio would print one that nobody asked for

    async def request(self, subject: str, data: bytes, timeout: float) -> bytes:
        """`subject` must end in this bus's `user`. Raises NoAnswer."""
        if not self.connected:
            raise NobodyListening("not connected")
        with self.expecting(subject) as (reply, answer):
            self.publish(subject, data, reply)
            self._requests.add(reply)
            try:
                async with asyncio.timeout(timeout):
                    return await answer
            except TimeoutError:
                raise NoAnswer(f"no answer in {timeout:g} s") from None
            finally:
                self._requests.remove(reply)

    def _give_up_requests(self) -> None:
        for reply in self._requests:
            self._resolve(reply, NoAnswer("no answer before the connection broke"))

    def _resolve(self, reply: str, result: bytes | NoAnswer) -> None:
        answer = self._awaited.get(reply)
        if answer is None or answer.done():
            return
        if isinstance(result, NoAnswer):
            answer.set_exception(result)
        else:
            answer.set_result(result)
