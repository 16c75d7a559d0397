"""What the shell needs of whatever runs a node's work. `commands` says what each must do."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from rota_events.inputs import Report
from rota_events.times import SECOND
from rota_services.node_manager.backends.commands import Command
from rota_services.node_manager.backends.fake import FakeBackend
from rota_services.node_manager.supervisor.protocol import Kept, now_us

Deliver = Callable[[list[Report]], None]


class Backend(Protocol):
    test: bool
    """Whether it runs test jobs, and no others."""

    labels: dict[str, str]
    """What it adds to the node's."""

    async def open(self, deliver: Deliver) -> list[Kept]:
        """Take back all that is held. From then on, give `deliver` each report that changes."""

    def carry_out(self, commands: list[Command]) -> None:
        """In order, and without blocking. Their times are those of `now_us`."""

    async def close(self) -> None:
        """Leave the work running."""


class LiveFake:
    """The fake back end on the real clock. Opened again, it still has its jobs."""

    test = True

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        self._fake = FakeBackend()
        self._deliver: Deliver | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def open(self, deliver: Deliver) -> list[Kept]:
        self.carry_out([])
        self._deliver = deliver
        return [Kept(report) for report in self._fake.reports()]

    def carry_out(self, commands: list[Command]) -> None:
        now = now_us()
        if (reports := self._fake.handle(commands, now)) and self._deliver:
            self._deliver(reports)
        if self._timer:
            self._timer.cancel()
        if (deadline_us := self._fake.next_deadline_us()) is not None:
            delay_s = (deadline_us - now) / SECOND
            self._timer = asyncio.get_running_loop().call_later(delay_s, self.carry_out, [])

    async def close(self) -> None:
        self._deliver = None
        if self._timer:
            self._timer.cancel()
