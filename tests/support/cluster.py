"""Real clusters for tests, as context managers that leave no process behind.

    with Cluster(tmp_path / "c").up("--cpu", "2") as cluster:   # a real `rota up`
        cluster.rota("submit", "--wait", "--", "true")

    with Cluster(tmp_path / "c").bare() as cluster:             # only a nats-server
        cluster.worker("scheduler")

On the way out, the log (if there is one) must pass the checker.
"""

import asyncio
import inspect
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rota import Client
from rota_events.errors import BadInput
from rota_events.log.reader import LogReader
from rota_replay.check import check
from rota_services.launch.children import Roster
from rota_services.launch.nats_server import NatsServer, find_nats_server
from rota_services.launch.up import ROSTER_FILE

ROTA = [sys.executable, "-m", "rota"]
PATIENCE = 60
MARK = "TEST_CLUSTER_MARK"


def eventually(condition, what="the condition", timeout=PATIENCE):
    """The condition's first true value."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.03)
    return value


async def until(condition, timeout=PATIENCE):
    """The same within an event loop. The condition may be async."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.01)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Cluster:
    def __init__(self, folder):
        try:
            find_nats_server()
        except BadInput:
            pytest.skip("nats-server is not installed")
        self.folder = Path(folder)
        self.log = self.folder / "log.db"
        self.output = self.folder.with_name(f"{self.folder.name}.stderr")
        self.env = {name: text for name, text in os.environ.items() if "ROTA_" not in name}
        self.env |= {"ROTA_DIR": str(self.folder), MARK: str(self.folder)}
        self.process = None
        self.connection = None
        self._started = []
        self.folder.parent.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.close()
        if self.output.exists():
            print(self.output.read_text(errors="replace")[-20_000:])
        if failure is None and self.log.exists():
            with LogReader(self.log) as log:
                assert check(log.entries()).violations == []

    def up(self, *options):
        """Start `rota up`, again if it was stopped, and wait until it is ready."""
        self.process = self.spawn([*ROTA, "up", *options], stdout=subprocess.PIPE)
        try:
            line = self.process.stdout.readline()
            assert line == b"rota: ready\n", self.output.read_text(errors="replace")
        except BaseException:
            self.close()
            raise
        return self

    def bare(self):
        """Start only a nats-server, again if it was killed, which --dir then finds."""
        self.folder.mkdir(exist_ok=True)
        server = NatsServer(self.folder)
        self.connection = server.connection
        self.process = self.spawn(server.command)
        (self.folder / "url").write_text(server.connection.url)
        port = int(server.connection.url.rpartition(":")[2])
        eventually(lambda: _listens(port), "nats-server")
        return self

    def worker(self, *arguments):
        return self.spawn([*ROTA, *arguments])

    def spawn(self, command, stdout=None):
        with self.output.open("ab") as output:
            process = subprocess.Popen(
                command,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=stdout or output,
                stderr=output,
            )
        self._started.append(process)
        return process

    def stop(self, how=signal.SIGTERM):
        """Signal `rota up` or the bare server, and give its exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def children(self):
        """Those of `rota up`, by name: nats-server, scheduler, queue-watcher, local-1…"""
        return Roster(self.folder / ROSTER_FILE).read()

    def client(self, **options):
        return Client(self.folder, **options)

    def rota(self, *arguments, status=0, **options):
        """Run a command against this cluster. `status=None` takes any exit status."""
        options = {"env": self.env, "text": True, "timeout": PATIENCE} | options
        result = subprocess.run([*ROTA, *map(str, arguments)], capture_output=True, **options)
        assert status in (None, result.returncode), (result.returncode, result.stderr)
        return result

    def json(self, *arguments):
        return json.loads(self.rota(*arguments, "--json").stdout)

    def facts(self, *types):
        with LogReader(self.log) as log:
            return [each.fact for each in log.entries() if not types or each.fact.type in types]

    def descendants(self):
        """Everything started for this cluster that still runs, supervisors and jobs included."""
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == str(self.folder):
                    found |= dict.fromkeys([process, *process.children(recursive=True)])
        return [process for process in found if not is_gone(process)]

    def close(self):
        def all_killed():
            left = self.descendants()
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            return not left

        eventually(all_killed, "the cluster's processes to end")
        for process in self._started:
            process.wait()
            if process.stdout:
                process.stdout.close()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
