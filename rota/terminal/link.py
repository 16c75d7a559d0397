"""Carries input and output between this process and a job's terminal on its node."""

import asyncio
import os
import signal
from contextlib import suppress

from rota.client.session import read_answer
from rota.terminal import local
from rota_events.bus import Bus, NoAnswer, encode
from rota_events.errors import RotaError, Unreachable
from rota_events.protocol import subjects
from rota_events.protocol.terminals import (
    HELD_S,
    AnyTerminalRequest,
    HangUp,
    ReadTerminal,
    TerminalAnswer,
    WriteTerminal,
)
from rota_events.protocol.views import JobView
from rota_events.times import SECOND, describe_duration

LOST_ANSWER_S = HELD_S + 2
ASK_AGAIN_S = 0.1
SILENT_S = 3.0
KEEP_ALIVE_S = 0.5
FIRST_PAUSE_S = 0.005
END_OF_FILE = b"\x04"


class TerminalLost(Unreachable):
    """The job's terminal can no longer be used."""


class TerminalLink:
    """The connection to the terminal of a job that has started.

    Input and output move independently, so Ctrl-C does not wait behind a flood of output.
    """

    def __init__(self, bus: Bus, job: JobView, timeout_us: int) -> None:
        self._bus = bus
        self._job, self._attempt, self._node = job.job, job.attempt, job.nodes[0]
        self._subject = subjects.terminal(self._node, bus.user)
        self._timeout_us = timeout_us
        self._typed: asyncio.Queue[bytes] = asyncio.Queue(1)
        self._news = asyncio.Event()
        self._input_ended = self._warned = self._answered = self._mid_line = False

    async def run(self) -> int | None:
        """Return the job's exit code, if it has one, once all its output is written.

        Raises TerminalLost.
        """
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGWINCH, self._news.set)
        try:
            with local.raw_mode():
                async with asyncio.TaskGroup() as group:
                    others = [group.create_task(each) for each in (self._listen(), self._send())]
                    exit_code = await self._receive()
                    for each in others:
                        each.cancel()
            return exit_code
        except* (RotaError, OSError) as errors:
            error = errors.exceptions[0]
        finally:
            loop.remove_signal_handler(signal.SIGWINCH)
        raise error

    async def hang_up(self) -> None:
        """Close the terminal. If the node does not hear this, it does so itself in a while."""
        with suppress(RotaError):
            request = HangUp(job=self._job, attempt=self._attempt)
            await self._bus.request(self._subject, encode(request), HELD_S)

    def end_line(self) -> None:
        """End the job's last line, such as a prompt, so that a message can follow."""
        if self._mid_line:
            self._mid_line = False
            local.print_on_stderr("\n")

    def interject(self, text: str) -> None:
        """Print a note on a line of its own, in the middle of the job's output."""
        self.end_line()
        local.print_on_stderr(f"rota: {text}\n")

    async def _receive(self) -> int | None:
        offset = 0
        while True:
            request = ReadTerminal(job=self._job, attempt=self._attempt, offset=offset)
            answer = await self._ask(request)
            if answer.ended:
                return answer.exit_code
            if answer.data:
                await local.write_output(answer.data)
                offset += len(answer.data)
                self._mid_line = not answer.data.endswith(b"\n")

    async def _listen(self) -> None:
        is_terminal = os.isatty(local.STDIN)
        while data := await local.read_input():
            await self._typed.put(data)
            self._news.set()
        if is_terminal:
            raise TerminalLost("the terminal in which `rota shell` runs was closed")
        self._input_ended = True
        self._news.set()

    async def _send(self) -> None:
        """Send input and the window's size as they come, and an empty write while nothing does."""
        offset, unsent, pause_s = 0, b"", FIRST_PAUSE_S
        while True:
            self._news.clear()
            if not unsent and not self._typed.empty():
                unsent = self._typed.get_nowait()
            elif not unsent and self._input_ended:
                unsent = END_OF_FILE  # Again and again, since each ends only one read.
            request = WriteTerminal(
                job=self._job,
                attempt=self._attempt,
                offset=offset,
                data=unsent,
                size=local.window_size(),
            )
            taken = (await self._ask(request)).taken
            pause_s = FIRST_PAUSE_S if taken > offset else min(2 * pause_s, KEEP_ALIVE_S)
            offset, unsent = taken, unsent[taken - offset :]
            if unsent:
                await asyncio.sleep(pause_s)
            elif self._typed.empty():
                with suppress(TimeoutError):
                    async with asyncio.timeout(KEEP_ALIVE_S):
                        await self._news.wait()

    async def _ask(self, request: AnyTerminalRequest) -> TerminalAnswer:
        """Repeat the request until it is answered, or the disconnect timeout has passed."""
        now, silent_s = asyncio.get_running_loop().time, 0.0
        while True:
            began = now()
            with suppress(NoAnswer):
                data = await self._bus.request(self._subject, encode(request), LOST_ANSWER_S)
                break
            await asyncio.sleep(ASK_AGAIN_S)
            silent_s += min(now() - began, LOST_ANSWER_S)  # This process may have been stopped.
            self._check_silence(silent_s)
        self._answered = True
        if self._warned:
            self._warned = False
            self.interject("the node answers again")
        answer = read_answer(data, TerminalAnswer)
        if answer.error:
            raise TerminalLost(answer.error)
        return answer

    def _check_silence(self, silent_s: float) -> None:
        whom = "its node-manager" if self._bus.connected else "NATS"
        timeout = describe_duration(self._timeout_us)
        if silent_s * SECOND > self._timeout_us:
            never = self._bus.connected and not self._answered
            hint = "; it may be from a version of Rota that has no terminals" if never else ""
            raise TerminalLost(f"{whom} has not answered for {timeout}{hint}")
        if silent_s >= SILENT_S and not self._warned:
            self._warned = True
            self.interject(f"{self._job} is cut off: {whom} does not answer; waiting {timeout}")
