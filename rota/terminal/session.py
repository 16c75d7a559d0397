"""Takes the job of `rota shell` from its submission to its end, and leaves nothing behind."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress

from rota.cli.support.output import print_note_if_able
from rota.client import Client
from rota.client.session import Session
from rota.terminal.link import TerminalLink, TerminalLost
from rota_events.bus.login import Refused
from rota_events.errors import BadInput, RotaError, Unreachable
from rota_events.model.capabilities import outside_queue, pods_on
from rota_events.model.spec import JobSpec, Terminal
from rota_events.protocol.queries import RenewTerminal, TerminalStatus
from rota_events.protocol.views import JobView
from rota_events.times import describe_duration

RENEW_S = 0.5
FIRST_LOOK_S = 0.02
LOST_ANSWER_S = 2.0
EXPLAIN_AFTER_S = 0.3
EXPLAIN_EVERY_S = 5.0
LAST_WORD_S = 5.0
"""How long to wait for the scheduler once the terminal has closed."""
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
STOPS = {"timeout": "has reached its time limit", "preempted": "is being preempted"}


class ShellSession:
    """Runs one job with a terminal, for as long as this process wants it."""

    def __init__(self, client: Client, spec: JobSpec, terminal: Terminal) -> None:
        self._client = client
        self._session = Session(client.bus, patience=0, admin=False)
        self._spec = spec
        self._timeout_us = terminal.disconnect_timeout_us
        self._key = os.urandom(12).hex()
        self._job = ""
        self._status: TerminalStatus | None = None
        self._link: TerminalLink | None = None
        self._must_cancel = False
        self._warned_of_stop = False
        self._cause = ""

    async def run(self) -> int:
        """Return the exit status: the command's own, or 128 and the signal that ended the wait."""
        loop, work = asyncio.get_running_loop(), asyncio.create_task(self._run())
        caught: list[int] = []

        def on_signal(number: int) -> None:
            caught.append(number)
            work.cancel()

        for number in ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, on_signal, number)
        try:
            await asyncio.wait([work])
        finally:
            await self._leave()
        with suppress(asyncio.CancelledError, *((RotaError, OSError) if caught else ())):
            return work.result()  # After HUP, the errors of a closed terminal are no news.
        return 128 + caught[0]

    async def _run(self) -> int:
        await self._check_back_ends()
        await self._submit()
        view = await self._until(lambda view: view.started or view.finished)
        exit_code = None
        if view.started:
            print_note_if_able(f"{view.job} has started on {view.nodes[0]}")
            exit_code = await self._attach(view)
        self._must_cancel = False
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORD_S):
                view = await self._until(lambda view: view.finished)
                exit_code = 0 if view.state == "succeeded" else view.exit_code or 1
                if view.state != "succeeded" and view.reason != f"exit code {exit_code}":
                    if self._link:
                        self._link.end_line()
                    print_note_if_able(_describe_end(view))
        return exit_code if exit_code is not None and 0 <= exit_code < 256 else 1

    async def _check_back_ends(self) -> None:
        """Raise BadInput if every node that the job could get hands its jobs to another system."""
        wanted = self._spec.labels.items()
        queues = {
            outside_queue(node.labels) or pods_on(node.labels)
            for node in await self._client.nodes()
            if not node.test and self._spec.node in ("", node.node)
            if wanted <= node.labels.items()
        }
        if queues and all(queues) and (self._spec.node or not (await self._client.pools()).pools):
            names = " or ".join(sorted(queues))
            raise BadInput(
                f"the {names} back end cannot give a job a terminal, and no other node suits this "
                f"one: use {names}'s own command for that"
            )

    async def _submit(self) -> None:
        self._must_cancel = True
        try:
            made = await self._client.submit(self._spec, key=self._key)
        except BadInput:
            self._must_cancel = False
            raise
        if made.pending:
            raise Unreachable("the scheduler or the queue-watcher is not running")
        (self._job,) = made.jobs
        for note in made.notes:
            print_note_if_able(note)

    async def _attach(self, view: JobView) -> int | None:
        self._link = TerminalLink(self._client.bus, view, self._timeout_us)
        renewing = asyncio.create_task(self._keep_renewing(self._link))
        try:
            return await self._link.run()
        except TerminalLost as error:
            self._link.end_line()
            await self._renew()
            status = self._status or TerminalStatus(view=view)
            cancelled = "cancelled" in (status.stopping, status.view.state)
            why = (cancelled and status.view.reason) or error
            raise TerminalLost(f"{view.job} lost its terminal on {view.nodes[0]}: {why}") from None
        finally:
            renewing.cancel()

    async def _keep_renewing(self, link: TerminalLink) -> None:
        while True:
            await asyncio.sleep(RENEW_S)
            with suppress(BadInput):  # The link finds out by itself whether the terminal works.
                await self._renew()
            if self._status and self._status.stopping and not self._warned_of_stop:
                self._warned_of_stop = True
                what = STOPS.get(self._status.stopping, "is being stopped")
                grace = describe_duration(self._spec.grace_us)
                link.interject(f"{self._job} {what}, and will be killed within {grace}")

    async def _until(self, condition: Callable[[JobView], object]) -> JobView:
        """Renew the lease until the job meets the condition, and say why it waits meanwhile."""
        now, pause_s = asyncio.get_running_loop().time, FIRST_LOOK_S
        explain_at = now() + EXPLAIN_AFTER_S
        while not (self._status and condition(self._status.view)):
            if explain := now() >= explain_at:
                explain_at = now() + EXPLAIN_EVERY_S
            await asyncio.sleep(pause_s)
            pause_s = min(1.5 * pause_s, RENEW_S)
            answered = await self._renew(explain)
            if explain and not answered:
                self._say_why("the scheduler does not answer")
            elif explain and self._status and self._status.view.wait_cause:
                self._say_why(self._status.view.wait_cause)
        return self._status.view

    def _say_why(self, cause: str) -> None:
        if cause != self._cause and not self._link:
            hint = "" if self._cause else f" (`rota why {self._job}` says more; Ctrl-C gives up)"
            print_note_if_able(f"{self._job} is waiting: {cause}{hint}")
            self._cause = cause

    async def _renew(self, explain: bool = False) -> bool:
        """Renew the lease once, and return whether the scheduler answered."""
        query = RenewTerminal(job=self._job, explain=explain)
        try:
            self._status = await self._session.ask_once(query, TerminalStatus, LOST_ANSWER_S)
        except BadInput as error:
            raise BadInput(
                f"the cluster gives {self._job} no terminal, so its workers may need an upgrade: "
                f"{error}"
            ) from None
        except Unreachable as error:
            if isinstance(error, Refused):
                raise
            return False
        return True

    async def _leave(self) -> None:
        """Cancel the job unless it has ended. The hang-up comes second, so the log says why."""
        with suppress(RotaError, TimeoutError):
            async with asyncio.timeout(LAST_WORD_S):
                if self._must_cancel and not self._job:
                    await self._client.withdraw(self._key)
                elif self._must_cancel:
                    await self._client.cancel(self._job)
        if self._link:
            await self._link.hang_up()


def _describe_end(view: JobView) -> str:
    """Describe a job that did not succeed. What prepares a container writes to its output file."""
    hint = f"; see `rota logs {view.job}`" if "its output says why" in view.reason else ""
    return f"{view.job} {view.state}: {view.reason}{hint}"
