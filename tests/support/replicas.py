"""Clusters whose every server and worker is a named process with a folder of its own.

with Site(tmp_path / "site", servers=3) as site:
    await site.unite()
    site.start("a", "scheduler", "--replicas", "3")
    site.kill("nats-0")

On the way out, each scheduler's log must pass the checker.
"""

import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import nats
import pytest
from nats.js.errors import NotFoundError

from rota import Client
from rota_events.bus.work_queue import NATS_ERRORS
from rota_events.errors import BadInput
from rota_events.log.sqlite.reader import LogReader
from rota_replay.check import check
from rota_services.launch.nats_server import find_nats_server
from rota_services.scheduler.replication.streams import require_safe_server
from tests.support.cluster import PATIENCE, ROTA, Cluster, eventually, until
from tests.support.paths import REPOSITORY
from tests.support.ports import free_ports

FETCHED = REPOSITORY / ".cache/nats-server"
UNITE_S = 12
"""Longer than a second election, which may come 9 s after the first."""
MOST_STARTS = 6


def is_recent(program):
    said = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    try:
        require_safe_server(said.stdout, copies=3)
    except BadInput:
        return False
    return True


def recent_server():
    for program in (find_nats_server(), FETCHED):
        if Path(program).exists() and is_recent(program):
            return str(program)
    return pytest.skip("needs nats-server 2.10.27 or later: scripts/install-system fetches it")


class Site(Cluster):
    def __init__(self, folder, servers=1, recent=False):
        super().__init__(folder)
        program = recent_server() if recent or servers > 1 else find_nats_server()
        self.folder.mkdir()
        self.processes = {}
        self._commands = {}
        self._variables = {}
        ports = free_ports(2 * servers)
        self.ports, self.route_ports = ports[:servers], ports[servers:]
        self.url = self.env["ROTA_URL"] = urls(self.ports)
        self.servers = [f"nats-{index}" for index in range(servers)]
        for index, (name, port) in enumerate(zip(self.servers, self.ports, strict=True)):
            command = [program, "-js", "-sd", self.folder / name, "-a", "127.0.0.1", "-p", port]
            if servers > 1:
                command += ["-n", name, "--cluster_name", "site"]
                command += ["--cluster", urls([self.route_ports[index]])]
                command += ["--routes", urls(self.route_ports)]
            self._commands[name] = command

    def reroute(self, name, routes, advertised):
        """Before entering: where this server finds the others, and what it tells them of itself."""
        self._commands[name][-1:] = [routes, "--cluster_advertise", advertised]

    def __enter__(self):
        try:
            self._start_servers()
        except BaseException:
            self.close()
            raise
        return self

    def _start_servers(self, life=1):
        for name in self.servers:
            self.restart(name)
        eventually(lambda: all(self.said(n, "is ready") >= life for n in self.servers), "NATS")

    async def unite(self):
        """Until a stream can have a copy on every server.

        About one start in twenty of nats-server 2.10.27 leaves out a server that has its routes,
        and whose answers never reach JetStream's leader. Starting them in turn does not help.
        """
        for life in range(2, MOST_STARTS + 1):
            with suppress(TimeoutError):
                return await self._place_a_stream()
            for name in self.servers:
                self.kill(name)
            self._start_servers(life)
        return await self._place_a_stream()

    async def _place_a_stream(self):
        """And remove it again."""

        async def placed():
            with suppress(*NATS_ERRORS):
                return await streams.add_stream(name="PROBE", num_replicas=len(self.servers))
            return False

        async def removed():
            with suppress(*NATS_ERRORS):
                with suppress(NotFoundError):
                    await streams.delete_stream("PROBE")
                return True
            return False

        async with await nats.connect(self.url.split(",")) as connection:
            streams = connection.jetstream(timeout=1)
            await until(placed, UNITE_S)
            await until(removed, UNITE_S)

    def __exit__(self, failure, *_):
        self.close()
        if failure:
            for name in self.processes:
                print(f"--- {name}\n{self.text(name)[-3000:]}")
            return
        assert not [name for name in self.processes if self.said(name, "Traceback")]
        for path in self.folder.glob("*/log.db"):
            with LogReader(path) as log:
                assert check(log.entries()).violations == []

    def start(self, name, *arguments, url=None, variables=None):
        """A worker, with the folder `name` and any further `variables` in its environment."""
        self._variables[name] = variables or {}
        place = ["--dir", self.folder / name, "--url", url or self.url]
        self._commands[name] = [*ROTA, *arguments, *place]
        return self.restart(name)

    def restart(self, name):
        self.output = self.folder / f"{name}.stderr"
        shared, self.env = self.env, self.env | self._variables.get(name, {})
        try:
            self.processes[name] = self.spawn(list(map(str, self._commands[name])))
        finally:
            self.env = shared
        return self.processes[name]

    def kill(self, name, how=signal.SIGKILL):
        self.processes[name].send_signal(how)
        return self.exit_status(name)

    def exit_status(self, name):
        return self.processes[name].wait(PATIENCE)

    def freeze(self, name):
        self.processes[name].send_signal(signal.SIGSTOP)

    def wake(self, name):
        self.processes[name].send_signal(signal.SIGCONT)

    def text(self, name):
        return (self.folder / f"{name}.stderr").read_text(errors="replace")

    def said(self, name, pattern):
        """How many times, over all its lives."""
        return len(re.findall(pattern, self.text(name)))

    def leads(self, name):
        return self.said(name, '"event": "leading"')

    def epoch(self, name):
        """The last in which it led."""
        return max(map(int, re.findall(r'"epoch": (\d+)', self.text(name))), default=0)

    def log_of(self, name):
        return self.folder / name / "log.db"

    def head(self, name):
        with suppress(BadInput), LogReader(self.log_of(name)) as log:
            return log.head
        return None

    def level(self, *names):
        """Whether these logs end in the same hash, and so are the same."""
        heads = {self.head(name) for name in names}
        return len(heads) == 1 and None not in heads

    def facts_of(self, name, *types):
        with LogReader(self.log_of(name)) as log:
            return [each.fact for each in log.entries() if each.fact.type in types]

    def client(self, patience=PATIENCE):
        return Client(self.folder, self.url, patience=patience)


def urls(ports):
    return ",".join(f"nats://127.0.0.1:{port}" for port in ports)
