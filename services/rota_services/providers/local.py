"""The `local` provider, where a machine is a folder on this host with a node-manager in it.

Like a node of `rota up`, its node-manager stops with the queue-watcher while its jobs go on, and is
started again for as long as the node is wanted. Processes are recognised by their arguments, so
there is no record of them that a crash could leave wrong.
"""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic

import psutil

from rota_events.model.resources import GPU, MILLI
from rota_events.times import SECOND
from rota_services.node_manager.discovery import known_gpus
from rota_services.node_manager.folder import IDENTITY_FILE, node_folder
from rota_services.node_manager.supervisor.client import stop_all_jobs
from rota_services.providers.provider import Provider, ProviderError, inherited_variables

MARK_FILE = "machine"
GPUS_FILE = "gpus"
STOP_GRACE_S = 5
LOOK_AGAIN_S = 0.05
NAME_OPTION = "--name="


class LocalProvider(Provider):
    is_local = True
    _children: dict[subprocess.Popen[bytes], list[str]] = {}
    """This process's children. All pools share them, so they are reaped even if a pool goes."""

    @property
    def patience_us(self) -> int:
        return 10 * SECOND

    async def create(self, node: str) -> None:
        if count := self.config.capacity.get(GPU, 0) // MILLI:
            self._assign_gpus(node, count, await asyncio.to_thread(known_gpus))
        self._start(node)

    def _assign_gpus(self, node: str, count: int, known: list[str] | None) -> None:
        """Give the node GPUs that no other machine in this folder has, until it is destroyed."""
        files = (mark.with_name(GPUS_FILE) for mark in self.folder.glob(f"nodes/*/{MARK_FILE}"))
        taken = {gpu for file in files if file.exists() for gpu in file.read_text().split(",")}
        if known is None:
            known = list(map(str, range(len(taken) + count)))
        free = [gpu for gpu in known if gpu not in taken]
        if len(free) < count:
            detail = f"a node needs {count} GPU(s), and {len(free)} of {len(known)} here are free"
            raise ProviderError(detail, "capacity")
        self._node_folder(node).mkdir(0o711, parents=True, exist_ok=True)
        (self._node_folder(node) / GPUS_FILE).write_text(",".join(free[:count]))

    async def listing(self) -> set[str]:
        """Return the nodes whose node-manager runs, or ever got as far as taking its folder."""
        nodes = set(self._managers())
        for mark in self.folder.glob(f"nodes/*/{MARK_FILE}"):
            if mark.with_name(IDENTITY_FILE).exists():
                nodes.add(mark.read_text())
        return set(filter(self.is_own, nodes))

    async def destroy(self, node: str) -> None:
        await self._stop_managers({node})
        await stop_all_jobs(self._node_folder(node))
        (self._node_folder(node) / MARK_FILE).unlink(missing_ok=True)

    async def maintain(self, nodes: list[str]) -> None:
        running = self._managers() if nodes else {}
        for node in nodes:
            if node not in running:
                self._start(node)

    async def close(self) -> None:
        await self._stop_managers(set(filter(self.is_own, self._managers())))

    def _node_folder(self, node: str) -> Path:
        return node_folder(self.folder, node)

    @property
    def _arguments(self) -> list[str]:
        # -P: a folder named `rota` in the working directory must not be imported.
        return ["-P", "-m", "rota", "node-manager", f"--dir={self.folder}"]

    def _start(self, node: str) -> None:
        variables = inherited_variables() | self.node_variables(node)
        self._node_folder(node).mkdir(0o711, parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            variables["CUDA_VISIBLE_DEVICES"] = (self._node_folder(node) / GPUS_FILE).read_text()
        if not (self._node_folder(node) / IDENTITY_FILE).exists():
            (self._node_folder(node) / MARK_FILE).write_text(node)
        command = [sys.executable, *self._arguments, NAME_OPTION + node]
        with open(self.log_of(node), "ab") as log:
            child = subprocess.Popen(
                command,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._children[child] = command

    def _managers(self) -> dict[str, list[psutil.Process]]:
        for ended in [child for child in self._children if child.poll() is not None]:
            del self._children[ended]
        # Just after a process starts, the system may give its arguments as empty.
        own = {child.pid: command for child, command in self._children.items()}
        found: dict[str, list[psutil.Process]] = {}
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                words = own.get(pid) or process.cmdline()
                if words[1:-1] == self._arguments and process.uids().real == os.getuid():
                    found.setdefault(words[-1].removeprefix(NAME_OPTION), []).append(process)
        return found

    async def _stop_managers(self, nodes: set[str]) -> None:
        began, told = monotonic(), set()
        while left := [p for node, each in self._managers().items() if node in nodes for p in each]:
            how = signal.SIGTERM if monotonic() < began + STOP_GRACE_S else signal.SIGKILL
            for process in left:
                if (process.pid, how) not in told:
                    told.add((process.pid, how))
                    with suppress(psutil.Error):
                        process.send_signal(how)
            await asyncio.sleep(LOOK_AGAIN_S)
