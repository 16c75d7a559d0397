"""A real cluster for one test."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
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
from rota_replay.check import Rule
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
    """Call `condition` until it returns a true value, and return that value.

    After `timeout` seconds, raise an `AssertionError` that names `what`.
    """
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.03)
    return value


def is_gone(process: psutil.Process) -> bool:
    """Return whether the process has ended. A zombie has."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Cluster:
    """A real cluster in `folder`, as a context manager that leaves no process behind.

    Start it with `up` or `bare`. When the `with` block ends without an error, the log must pass
    `assert_clean` with `rules`. Creating one skips the test if nats-server is not installed.

    `log` is the log's path, `output` is the file that collects the processes' messages, and `env`
    is an environment in which `rota` commands find this cluster.
    """

    def __init__(self, folder: str | Path, rules: "Iterable[Rule | str | Path]" = ()) -> None:
        try:
            find_nats_server()
        except BadInput:
            pytest.skip("nats-server is not installed")
        self.folder = Path(folder)
        self._rules = list(rules)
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
                    assert_clean(log.entries(), self._rules)

    def up(self, *options: str) -> Self:
        """Start `rota up` with these options, wait until it is ready, and return self.

        This also restarts a cluster that was stopped. Raises `AssertionError` if it does not start.
        """
        self.process = self.spawn([*ROTA, "up", *options], stdout=subprocess.PIPE)
        try:
            if not self.process.stdout or self.process.stdout.readline() != b"rota: ready\n":
                raise AssertionError(self.output.read_text(errors="replace"))
        except BaseException:
            self.close()
            raise
        return self

    def bare(self) -> Self:
        """Start or restart only a nats-server, and return self. Add workers with `worker`."""
        self.folder.mkdir(exist_ok=True)
        server = NatsServer(self.folder)
        self.connection = server.connection
        self.process = self.spawn(server.command)
        (self.folder / "url").write_text(server.connection.url)
        port = int(server.connection.url.rpartition(":")[2])
        eventually(lambda: listens(port), "nats-server")
        return self

    def worker(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Start `rota` with these arguments in the background, and return its process."""
        return self.spawn([*ROTA, *arguments])

    def spawn(self, command: list[str], stdout: int | None = None) -> subprocess.Popen[bytes]:
        """Start any command in the background with `env`, and return its process."""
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
        """Send the signal `how` to `rota up` or the bare server, and return its exit status."""
        if self.process is None:
            raise AssertionError("the cluster was never started")
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def children(self) -> dict[str, psutil.Process]:
        """Return the processes of `rota up` by name, such as scheduler or local-1."""
        return PidFile(self.folder / PID_FILE).read()

    def client(self, **options: Any) -> Client:
        """Return a `Client` of this cluster, to use in `async with`."""
        return Client(self.folder, **options)

    def rota(
        self, *arguments: object, status: int | None = 0, **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """Run a `rota` command against this cluster, and return the completed process.

        `options` go to `subprocess.run`. Raises `AssertionError` unless the exit status is
        `status`. `status=None` accepts any.
        """
        options = {"env": self.env, "text": True, "timeout": PATIENCE, **options}
        result = subprocess.run([*ROTA, *map(str, arguments)], capture_output=True, **options)
        if status not in (None, result.returncode):
            raise AssertionError(f"exit status {result.returncode}: {result.stderr}")
        return result

    def json(self, *arguments: object) -> Any:
        """Run a `rota` command with --json, and return its parsed output."""
        return json.loads(self.rota(*arguments, "--json").stdout)

    def facts(self, *types: str) -> list[Fact]:
        """Return the log's facts of these types, such as "job.finished", or all of them."""
        with LogReader(self.log) as log:
            return [each.fact for each in log.entries() if not types or each.fact.type in types]

    def descendants(self) -> list[psutil.Process]:
        """Return the cluster's running processes, including supervisors and jobs."""
        found: dict[psutil.Process, None] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == str(self.folder):
                    found |= dict.fromkeys([process, *process.children(recursive=True)])
        return [process for process in found if not is_gone(process)]

    def close(self) -> None:
        """Kill all the cluster's processes, and wait until they are gone."""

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
    """Return whether something accepts connections on this loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
