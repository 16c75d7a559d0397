"""Turning a server's denial of a subject into an error for the request that used it.

The server reports a denial on the connection and not in a reply, so the request would otherwise
only time out.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rota_events.bus.connection import Connection
from rota_events.errors import BadInput

_ACTIONS = {
    "submit": "submit jobs",
    "control": "change jobs",
    "admin": "act as an admin",
    "publish": "publish test events",
    "fakes": "publish test events",
    "query": "look at the cluster",
    "output": "read jobs' output",
    "terminal": "use a terminal",
    "any-output": "read others' output",
}


class DenialWatcher:
    """Knows the requests in progress, and interrupts those whose subject the server denies."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._subjects: dict[asyncio.Timeout, str] = {}

    @asynccontextmanager
    async def watching(self, subject: str) -> AsyncIterator[None]:
        """Raise `BadInput` from the block if the server denies `subject` meanwhile."""
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._subjects[scope] = subject.lower()  # nats-py gives errors in lower case.
                yield
        except TimeoutError:
            if scope.expired():
                raise _denial(subject, self._connection) from None
            raise
        finally:
            self._subjects.pop(scope, None)

    def on_error(self, error: Exception) -> None:
        """Interrupt the requests that this error of the connection denies, if it is a denial."""
        denied = str(error).partition('permissions violation for publish to "')[2].partition('"')[0]
        if denied.startswith("rota.part."):
            denied = f"rota.submit.{denied.rpartition('.')[2]}"
        for scope, subject in self._subjects.items():
            if subject == denied and not scope.expired():
                scope.reschedule(0)


def _denial(subject: str, connection: Connection) -> BadInput:
    action = _ACTIONS.get(subject.partition(".")[2].partition(".")[0], f"publish to {subject}")
    who = f"the {connection.role} {connection.user!r}" if connection.role else repr(connection.user)
    return BadInput(f"permission denied: {who} may not {action}")
