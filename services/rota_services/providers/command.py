"""The `command` provider, where the site's own programs create, list and destroy machines.

They learn names and amounts from variables, so nothing is ever spliced into their text. One that is
running when the queue-watcher stops is left to finish, so that no request is cut off half way.
"""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from tempfile import TemporaryFile
from time import monotonic
from typing import IO

from rota_events.files.units import parse_duration
from rota_events.times import SECOND, describe_duration
from rota_services.providers.provider import Provider, ProviderError, Refusal, inherited_variables

REFUSALS: dict[int, Refusal] = {80: "quota", 81: "capacity", 82: "rate-limit"}
DEFAULT_TIMEOUT = "2m"
MAX_LISTING_BYTES = 16 << 20
MAX_COMPLAINT_BYTES = 400
LOOK_AGAIN_S = 0.05


class CommandProvider(Provider):
    @property
    def patience_us(self) -> int:
        return parse_duration(self.option("timeout") or DEFAULT_TIMEOUT)

    async def create(self, node: str) -> None:
        await self._run("create", self._name_variables(node) | self.node_variables(node))

    async def destroy(self, node: str) -> None:
        await self._run("destroy", self._name_variables(node))

    async def listing(self) -> set[str]:
        """Return the nodes that `list` prints.

        A line that only resembles a name might stand for any machine, so it fails the whole
        listing.
        """
        printed = await self._run("list", {})
        if len(printed) > MAX_LISTING_BYTES:
            raise ProviderError(f"`list` printed more than {MAX_LISTING_BYTES >> 20} MiB")
        nodes = set()
        for line in map(str.strip, printed.decode(errors="replace").splitlines()):
            if self.prefix in line:
                node = line.removeprefix(self.prefix)
                if node == line or len(line.split()) > 1 or not line[-1].isdigit():
                    raise ProviderError(f"`list` must print one name a line, not {line[:200]!r}")
                nodes.add(node)
        return set(filter(self.is_own, nodes))

    def hint(self, node: str) -> str:
        return f"`list` does not print {self.prefix}{node}"

    def _name_variables(self, node: str) -> dict[str, str]:
        return {"ROTA_MACHINE": self.prefix + node, "ROTA_NODE_NAME": node}

    async def _run(self, action: str, variables: dict[str, str]) -> bytes:
        """Run one of the pool's commands, and return what it printed.

        Its output goes to files, because whatever it leaves running would keep a pipe open.
        """
        command = self.config.options[action]
        about = {"ROTA_CLUSTER": self.cluster, "ROTA_POOL": self.pool, "ROTA_PREFIX": self.prefix}
        with TemporaryFile() as printed, TemporaryFile() as complaint:
            process = subprocess.Popen(
                ["/bin/sh", "-c", command] if isinstance(command, str) else command,
                env=inherited_variables() | about | variables,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=complaint,
                start_new_session=True,
            )
            if status := await self._wait(action, process):
                detail = f"`{action}` ended with status {status}{_end_of_stderr(complaint)}"
                raise ProviderError(detail, REFUSALS.get(status, "error"))
            printed.seek(0)
            return printed.read(MAX_LISTING_BYTES + 1)

    async def _wait(self, action: str, process: subprocess.Popen[bytes]) -> int:
        give_up, late = monotonic() + self.patience_us / SECOND, False
        while process.poll() is None:
            if late := monotonic() >= give_up:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            await asyncio.sleep(LOOK_AGAIN_S)
        if late:
            raise ProviderError(
                f"`{action}` was killed after {describe_duration(self.patience_us)}"
            )
        return process.returncode


def _end_of_stderr(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_COMPLAINT_BYTES))
    words = file.read(MAX_COMPLAINT_BYTES).decode(errors="replace").split()
    return f": {' '.join(words)}" if words else ""
