"""Keeps the pseudo-terminals of `rota shell`'s jobs, and serves each to its owner over the bus.

Output stays in the kernel's buffer until the client asks for it, so a job that writes faster than
its client reads is made to wait. Nothing that passes through is stored. The terminals belong to the
node-manager's process, so they hang up when it stops.
"""

import asyncio
import os
import termios
from collections.abc import Callable
from contextlib import suppress

import msgspec
import structlog

from rota_events.bus import Bus, Message, decode, encode
from rota_events.errors import BadInput
from rota_events.inputs import End, Report
from rota_events.model.spec import Terminal
from rota_events.protocol import subjects
from rota_events.protocol.messages import Start
from rota_events.protocol.terminals import (
    HELD_S,
    MAX_CHUNK_BYTES,
    AnyTerminalRequest,
    HangUp,
    ReadTerminal,
    TerminalAnswer,
    WriteTerminal,
)
from rota_events.times import SECOND

log = structlog.get_logger()

TICK_US = SECOND // 2
MARGIN_US = 2 * SECOND
"""The scheduler gets this long to cancel the job first, so that the log says why it ended."""
IUTF8 = getattr(termios, "IUTF8", 0x4000)  # Python names it only from 3.13.
UNKNOWN = "the node no longer has it, as happens when its node-manager is restarted"

DECODER = msgspec.json.Decoder(AnyTerminalRequest)

Answer = Callable[[TerminalAnswer], None]


class PseudoTerminal:
    """One allocation's terminal. `device` is the path of the job's side.

    That side stays open until the allocation has ended. Otherwise the system could give its path
    to somebody else's terminal while the job is still about to open it.
    """

    def __init__(self, order: Start, settings: Terminal) -> None:
        self.order = order
        self.end: End | None = None
        self.started = False
        self.silent_us = 0
        self.closed_because = ""
        self.timeout_us = settings.disconnect_timeout_us + MARGIN_US
        self._size = settings.size
        self._chunk = b""
        self._confirmed = self._taken = 0
        self._reader: tuple[Answer, asyncio.TimerHandle] | None = None
        self._loop = asyncio.get_running_loop()
        self._master, self._slave = os.openpty()
        self.device = os.ttyname(self._slave)
        os.set_blocking(self._master, False)
        termios.tcsetwinsize(self._master, self._size)
        modes = termios.tcgetattr(self._slave)
        modes[0] |= IUTF8
        if settings.piped_output:
            modes[1] &= ~termios.OPOST
        if settings.piped_input:
            modes[3] &= ~termios.ECHO
        termios.tcsetattr(self._slave, termios.TCSANOW, modes)

    def read(self, request: ReadTerminal, answer: Answer) -> None:
        """Answer as soon as there is output, or after HELD_S."""
        if request.offset == self._confirmed + len(self._chunk):
            self._confirmed, self._chunk = request.offset, b""
        elif request.offset != self._confirmed:
            raise BadInput("its output is being read by another client")
        self._answer_reader(TerminalAnswer())
        self._reader = answer, self._loop.call_later(HELD_S, self._answer_reader, TerminalAnswer())
        self._loop.add_reader(self._master, self._send_output)
        self._send_output()

    def write(self, request: WriteTerminal) -> TerminalAnswer:
        """Pass on as much of the new input as the terminal has room for."""
        if request.offset > self._taken:
            raise BadInput("some of its input is missing")
        if request.size and request.size != self._size:
            self._size = request.size
            termios.tcsetwinsize(self._master, request.size)
        with suppress(OSError):  # It is full, and the client will offer the rest again.
            while new := request.data[self._taken - request.offset :]:
                self._taken += os.write(self._master, new)
        return TerminalAnswer(taken=self._taken)

    def note_end(self, end: End) -> None:
        self.end = end
        if self._reader:
            self._send_output()

    def hang_up(self, because: str) -> None:
        if not self.closed_because:
            self.closed_because = because
            self._answer_reader(TerminalAnswer(error=because))
            os.close(self._master)

    def close(self, because: str) -> None:
        self.hang_up(because)
        os.close(self._slave)

    def _send_output(self) -> None:
        if not self._chunk:  # or else it is asked for again, and must be the same
            with suppress(OSError):  # There is no more just now.
                while more := os.read(self._master, MAX_CHUNK_BYTES - len(self._chunk)):
                    self._chunk += more
        if self._chunk:
            self._answer_reader(TerminalAnswer(data=self._chunk))
        elif self.end:
            self._answer_reader(TerminalAnswer(ended=True, exit_code=self.end.exit_code))

    def _answer_reader(self, message: TerminalAnswer) -> None:
        if self._reader:
            (answer, timer), self._reader = self._reader, None
            timer.cancel()
            self._loop.remove_reader(self._master)
            answer(message)


class TerminalServer:
    """Keeps one node's terminals by allocation, and hangs up those whose client has gone."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._terminals: dict[str, PseudoTerminal] = {}
        self._timer: asyncio.TimerHandle | None = None

    def open(self, order: Start, settings: Terminal) -> str:
        """Make a terminal for the allocation, and return its device. Raises OSError."""
        if earlier := self._terminals.pop(order.allocation, None):  # of another cluster or log
            earlier.close(UNKNOWN)
        self._terminals[order.allocation] = terminal = PseudoTerminal(order, settings)
        self._keep_ticking()
        return terminal.device

    def note(self, report: Report) -> None:
        if terminal := self._terminals.get(report.allocation):
            terminal.started |= report.started
            if report.end:
                terminal.note_end(report.end)

    def on_request(self, message: Message) -> None:
        asker = message._replace(data=b"")

        def answer(value: TerminalAnswer) -> None:
            self._bus.answer(asker, encode(value))

        if message.reply and not subjects.may_answer(message.subject, message.reply):
            log.warning("refused a request that cannot be answered", reply=message.reply[:100])
            return
        try:
            request = decode(message.data, DECODER)
            terminal = self._find(request, subjects.speaker(message.subject))
            terminal.silent_us = 0
            if isinstance(request, HangUp):
                terminal.hang_up("its client has hung up")
                answer(TerminalAnswer())
            elif isinstance(request, ReadTerminal):
                terminal.read(request, answer)
            else:
                answer(terminal.write(request))
        except BadInput as error:
            answer(TerminalAnswer(error=str(error)))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._terminals:
            self._terminals.popitem()[1].close("the node-manager was stopped")

    def _find(self, request: AnyTerminalRequest, user: str) -> PseudoTerminal:
        for terminal in reversed(self._terminals.values()):
            order = terminal.order
            if (order.job, order.attempt) == (request.job, request.attempt):
                if order.user != user:
                    raise BadInput("only the job's owner may use its terminal")
                if terminal.closed_because:
                    raise BadInput(terminal.closed_because)
                return terminal
        raise BadInput(UNKNOWN)

    def _keep_ticking(self) -> None:
        if self._terminals and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(TICK_US / SECOND, self._tick)

    def _tick(self) -> None:
        """Count silence in ticks, so that time for which this process stood still is left out."""
        self._timer = None
        for allocation, terminal in list(self._terminals.items()):
            if terminal.started or terminal.end:
                terminal.silent_us += TICK_US
            if terminal.silent_us > terminal.timeout_us:
                terminal.hang_up("the node heard nothing from its client for too long")
            if terminal.end and terminal.closed_because:
                self._terminals.pop(allocation).close(terminal.closed_because)
        self._keep_ticking()
