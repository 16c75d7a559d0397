"""What every bus offers: publishing, requests, and the work queue of submissions.

asyncio is imported only where it is used. Importing `bus.connection` loads this module too, and a
command that only reads a log does that to learn the user's name.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from rota_events.errors import BadInput, Unreachable
from rota_events.protocol import subjects

if TYPE_CHECKING:
    import asyncio

MAX_MESSAGE_BYTES = 512 << 20
MAX_QUEUED_SUBMISSIONS = 10_000
MAX_QUEUED_BYTES = 256 << 20
TAKES_PAGES = "-paged"
"""Ends the reply subject of a request whose answer may come in pages."""


class NoAnswer(Unreachable):
    """A request got no answer. It may or may not have been acted on."""


class NobodyListening(NoAnswer):
    """The request reached nobody, so it is safe to send again."""


class QueueFull(BadInput):
    """The work queue has no room for another submission."""

    def __init__(self) -> None:
        super().__init__(
            f"too many submissions are waiting for the scheduler (the limit is "
            f"{MAX_QUEUED_SUBMISSIONS:,}, or {MAX_QUEUED_BYTES >> 20} MiB): "
            "this one was not taken; try again later"
        )


class Message(NamedTuple):
    """A published message. `reply` is the subject for its answer, if it wants one."""

    subject: str
    data: bytes
    reply: str = ""


class Delivery(NamedTuple):
    """A submission with its position in the work queue. `problem` says why it is unreadable.

    `more` says that other submissions may be waiting behind it.
    """

    position: int
    message: Message
    problem: str = ""
    more: bool = False


class _OpenRequest(NamedTuple):
    subject: str
    restart_timeout: Callable[[], None]


Handler = Callable[[Message], None]
"""Called on the event loop, in the order that one sender published. It must not block."""

Note = Callable[..., Any]
"""Logs an event with keyword details, as a structlog method does."""


class Bus(ABC):
    """A connection to the cluster's messaging, as one user."""

    def __init__(self, user: str) -> None:
        self.user = user
        self.connections = 0
        """Rises with each reconnection, so that a brief gap in listening can be noticed."""
        self._inbox = f"{subjects.inbox(user)}.{os.urandom(8).hex()}"
        self._numbers = count()
        self._awaited: dict[str, asyncio.Future[bytes]] = {}
        self._requests: dict[str, _OpenRequest] = {}

    @property
    @abstractmethod
    def connected(self) -> bool: ...

    @property
    def queue_problem(self) -> str:
        """The reason why `consume` cannot read the work queue, or an empty text."""
        return ""

    @abstractmethod
    def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        """Send a message without blocking or failing. While disconnected, it is dropped."""

    @abstractmethod
    async def subscribe(self, pattern: str, handler: Handler) -> Callable[[], None]:
        """Call `handler` with each matching message, and return a function that unsubscribes.

        In the pattern, `*` stands for one token. The subscription outlasts reconnections.
        """

    @abstractmethod
    async def enqueue(self, message: Message) -> None:
        """Store a submission in the work queue. Raises QueueFull or NoAnswer."""

    async def has_queued(self, subject: str) -> bool:
        """Return False if the work queue certainly holds no submission with this subject."""
        return True

    @abstractmethod
    async def consume(self, handler: Callable[[Delivery], None]) -> None:
        """Deliver submissions, oldest first, until cancelled.

        Those that were not settled then go to another consumer.
        """

    @abstractmethod
    def settle(self, position: int) -> None:
        """Take a delivered submission out of the work queue."""

    @abstractmethod
    async def close(self) -> None: ...

    def answer(self, request: Message, data: bytes) -> None:
        """Reply to a request, unless its reply subject is one that its sender may not name."""
        if subjects.may_answer(request.subject, request.reply):
            self.publish(request.reply, data)

    @contextmanager
    def expecting(
        self, asked: str = "", mark: str = ""
    ) -> "Iterator[tuple[str, asyncio.Future[bytes]]]":
        """Give a reply subject for a request to `asked`, and a future for its first answer."""
        import asyncio

        reply = f"{self._inbox}.{next(self._numbers)}{mark}{subjects.answerer(asked)}"
        self._awaited[reply] = asyncio.get_running_loop().create_future()
        try:
            yield reply, self._awaited[reply]
        finally:
            answer = self._awaited.pop(reply)
            if answer.done() and not answer.cancelled():
                answer.exception()  # or asyncio would print one that nobody asked for

    async def request(self, subject: str, data: bytes, timeout: float) -> bytes:
        """Send a request and return its answer. Raises NoAnswer.

        `subject` must end in this bus's `user`. The `timeout` starts again with each part of a long
        answer that arrives.
        """
        import asyncio

        if not self.connected:
            raise NobodyListening("not connected")
        now, scope = asyncio.get_running_loop().time, asyncio.timeout(timeout)

        def extend() -> None:
            if not scope.expired():
                scope.reschedule(now() + timeout)

        with self.expecting(subject, TAKES_PAGES) as (reply, answer):
            self.publish(subject, data, reply)
            self._requests[reply] = _OpenRequest(subject, extend)
            try:
                async with scope:
                    return await answer
            except TimeoutError:
                raise NoAnswer(f"no answer in {timeout:g} s") from None
            finally:
                del self._requests[reply]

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
