"""A real cluster for a test, as a context manager that leaves no process behind.

On the way out, its log must pass the checker.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil
import pytest

from rota.client import Client
from rota.pytest_plugin import assert_clean
from rota_events.bus.connection import Connection
from rota_events.errors import BadInput
from rota_events.facts import Fact
from rota_events.log.sqlite.reader import LogReader
from rota_services.launch.children import PidFile
from rota_services.launch.nats_server import NatsServer, find_nats_server
from rota_services.launch.up import PID_FILE

T = TypeVar("T")

ROTA = [sys.executable, "-m", "rota"]
PATIENCE = 60
MARK = "TEST_CLUSTER_MARK"


def eventually(
    condition: Callable[[], T], what: str = "the condition", timeout: float = PATIENCE
) -> T:
    """The condition's first true value."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.03)
    return value


def is_gone(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Cluster:
    def __init__(self, folder: str | Path) -> None:
        try:
            find_nats_server()
        except BadInput:
            pytest.skip("nats-server is not installed")
        self.folder = Path(folder)
        self.log = self.folder / "log.db"
        self.output = self.folder.with_name(f"{self.folder.name}.stderr")
        self.env = {name: text for name, text in os.environ.items() if "ROTA_" not in name}
        self.env |= {"ROTA_DIR": str(self.folder), MARK: str(self.folder)}
        self.process: subprocess.Popen[bytes] | None = None
        self.connection: Connection | None = None
        self._started: list[subprocess.Popen[bytes]] = []
        self.folder.parent.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.close()
        if self.output.exists():
            print(self.output.read_text(errors="replace")[-20_000:])
        if failure is None and self.log.exists():
            with LogReader(self.log) as log:
                if log.head.number:
                    assert_clean(log.entries())

    def up(self, *options: str) -> Self:
        """Start `rota up`, again if it was stopped, and wait until it is ready."""
        self.process = self.spawn([*ROTA, "up", *options], stdout=subprocess.PIPE)
        try:
            if not self.process.stdout or self.process.stdout.readline() != b"rota: ready\n":
                raise AssertionError(self.output.read_text(errors="replace"))
        except BaseException:
            self.close()
            raise
        return self

    def bare(self) -> Self:
        """Start only a nats-server, again if it was killed, which --dir then finds."""
        self.folder.mkdir(exist_ok=True)
        server = NatsServer(self.folder)
        self.connection = server.connection
        self.process = self.spawn(server.command)
        (self.folder / "url").write_text(server.connection.url)
        port = int(server.connection.url.rpartition(":")[2])
        eventually(lambda: listens(port), "nats-server")
        return self

    def worker(self, *arguments: str) -> subprocess.Popen[bytes]:
        return self.spawn([*ROTA, *arguments])

    def spawn(self, command: list[str], stdout: int | None = None) -> subprocess.Popen[bytes]:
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

    def stop(self, how: int = signal.SIGTERM) -> int:
        """Signal `rota up` or the bare server, and give its exit status."""
        if self.process is None:
            raise AssertionError("the cluster was never started")
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def children(self) -> dict[str, psutil.Process]:
        """Those of `rota up`, by name: nats-server, scheduler, queue-watcher, local-1…"""
        return PidFile(self.folder / PID_FILE).read()

    def client(self, **options: Any) -> Client:
        return Client(self.folder, **options)

    def rota(
        self, *arguments: object, status: int | None = 0, **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """Run a command against this cluster. `status=None` takes any exit status."""
        options = {"env": self.env, "text": True, "timeout": PATIENCE, **options}
        result = subprocess.run([*ROTA, *map(str, arguments)], capture_output=True, **options)
        if status not in (None, result.returncode):
            raise AssertionError(f"exit status {result.returncode}: {result.stderr}")
        return result

    def json(self, *arguments: object) -> Any:
        return json.loads(self.rota(*arguments, "--json").stdout)

    def facts(self, *types: str) -> list[Fact]:
        with LogReader(self.log) as log:
            return [each.fact for each in log.entries() if not types or each.fact.type in types]

    def descendants(self) -> list[psutil.Process]:
        """Everything started for this cluster that still runs, supervisors and jobs included."""
        found: dict[psutil.Process, None] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == str(self.folder):
                    found |= dict.fromkeys([process, *process.children(recursive=True)])
        return [process for process in found if not is_gone(process)]

    def close(self) -> None:
        def all_killed() -> bool:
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


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
