"""Orders for a node, and a back end driven by hand."""

from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from rota_events.clocks import uptime_us
from rota_events.model.spec import JobSpec
from rota_events.protocol.messages import Orders, Start
from rota_events.times import MINUTE, SECOND
from rota_services.node_manager.backends.commands import Forget, Launch, Terminate
from rota_services.node_manager.backends.process import ProcessBackend
from rota_services.node_manager.output.files import output_path
from tests.support.cluster import until

NODE_TIMEOUT_US = 30 * SECOND


def start(allocation="a1", spec=None, **fields):
    spec = spec or JobSpec(command="true")
    usual = {"job": f"j{allocation[1:]}", "token": 1, "attempt": 1, "user": "ada", "priority": 0}
    usual |= {"resources": spec.resources, "within_us": 10 * MINUTE}
    return Start(allocation=allocation, spec=spec, **usual | fields)


def orders(*given, **fields):
    usual = {"cluster": "c1", "epoch": 1, "seq": 1, "incarnation": 1}
    return Orders(orders=list(given), **usual | {"node_timeout_us": NODE_TIMEOUT_US} | fields)


def supervisors(folder):
    journal = str(Path(folder, "supervisor", "ledger"))
    return [
        each for each in psutil.process_iter(["cmdline"]) if journal in (each.info["cmdline"] or ())
    ]


class Driver:
    """Stands where the core does. `reports` has the newest of each allocation."""

    def __init__(self, folder, **settings):
        self.folder, self.settings = folder, settings
        self.cluster = f"c{uptime_us()}"
        self.backend = None
        self.reports = {}
        self.launched = 0

    async def open(self):
        self.backend = ProcessBackend(self.folder, **self.settings)
        self.reports = {}
        self._hear([kept.report for kept in await self.backend.open(self._hear)])

    async def close(self):
        await self.backend.close()
        self.backend = None

    def _hear(self, reports):
        self.reports |= {report.allocation: report for report in reports}

    def tell(self, *commands):
        self.backend.carry_out(list(commands))

    def launch(self, command, order=None, lease_until_us=None, **spec):
        self.launched += 1
        order = start(f"a{self.launched}", JobSpec(command=command, **spec), **order or {})
        self.tell(Launch(self.cluster, order, uptime_us() + order.within_us, lease_until_us))
        return order.allocation

    async def end(self, allocation):
        return await until(lambda: allocation in self.reports and self.reports[allocation].end)

    async def run(self, command, order=None, **spec):
        allocation = self.launch(command, order, **spec)
        return await self.end(allocation), self.output(allocation)

    def path(self, allocation):
        return output_path(self.folder, self.cluster, f"j{allocation[1:]}", 1)

    def output(self, allocation):
        path = self.path(allocation)
        return path.read_text() if path.exists() else ""

    async def first_line(self, allocation):
        await until(lambda: "\n" in self.output(allocation))
        return self.output(allocation).splitlines()[0]


@asynccontextmanager
async def driving(folder, **settings):
    """Afterwards no job and no supervisor is left."""
    driver = Driver(folder, **settings)
    await driver.open()
    try:
        yield driver
    finally:
        if driver.backend:
            await driver.close()
        await driver.open()
        for allocation in list(driver.reports):
            driver.tell(Terminate(allocation))
            await driver.end(allocation)
            driver.tell(Forget(allocation))
        await driver.close()
        await until(lambda: not supervisors(folder))
