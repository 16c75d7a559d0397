"""The `fake` back end: the model in `fake`, run on the real clock."""

import asyncio

from rota_events.clocks import uptime_us
from rota_events.times import SECOND
from rota_services.node_manager.backends.commands import Command
from rota_services.node_manager.backends.fake import FakeBackend
from rota_services.node_manager.backends.interface import (
    Backend,
    Deliver,
    KeptAllocation,
    NodeSettings,
    Serve,
)
from rota_services.node_manager.shell import serve_this_machine


def prepare(settings: NodeSettings) -> Serve:
    return serve_this_machine(settings, LiveFakeBackend())


class LiveFakeBackend(Backend):
    """Runs test jobs as timers. It still has its jobs if it is closed and opened again."""

    test = True

    def __init__(self) -> None:
        self._fake = FakeBackend()
        self._deliver: Deliver | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def open(self, deliver: Deliver) -> list[KeptAllocation]:
        self.carry_out([])
        self._deliver = deliver
        return [KeptAllocation(report) for report in self._fake.reports()]

    def carry_out(self, commands: list[Command]) -> None:
        now = uptime_us()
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
