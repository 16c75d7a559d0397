"""What `rota shell` and a node say to each other about a job's terminal. None of it is logged.

The client asks and the node answers. Each direction is a stream of bytes, and each request names
its place in that stream, so a request can be repeated after any loss. Only one chunk is under way
in each direction. A slow reader therefore slows the writer, and nothing piles up between them.
"""

from typing import Annotated

from msgspec import Meta

from rota_events.model.spec import Name, Value, WindowSize
from rota_events.protocol.queries import Natural

MAX_CHUNK_BYTES = 1 << 16
HELD_S = 1.0
"""How long a node waits for output before it answers that there is none."""


class TerminalRequest(Value, frozen=True, kw_only=True, tag_field="type"):
    """The base of the requests about the terminal of one attempt."""

    job: Name
    attempt: Natural


class ReadTerminal(TerminalRequest, frozen=True, kw_only=True, tag="read"):
    """Confirms the output before `offset`, and asks for what follows."""

    offset: Natural


class WriteTerminal(TerminalRequest, frozen=True, kw_only=True, tag="write"):
    """Gives the input from `offset` on, which may be none, and the window's size."""

    offset: Natural
    data: Annotated[bytes, Meta(max_length=MAX_CHUNK_BYTES)] = b""
    size: WindowSize | None = None


class HangUp(TerminalRequest, frozen=True, kw_only=True, tag="hang-up"):
    """Closes the terminal, which sends HUP to the job."""


AnyTerminalRequest = ReadTerminal | WriteTerminal | HangUp


class TerminalAnswer(Value, frozen=True, kw_only=True):
    """The node's answer to any of the requests.

    A read gets `data`, or else `ended` and the `exit_code` once the job has ended and all its
    output is confirmed. A write is told how much input has been `taken` since the start. An `error`
    says why the terminal cannot be used.
    """

    data: bytes = b""
    ended: bool = False
    exit_code: int | None = None
    taken: int = 0
    error: str = ""
